"""Derive an augmented dump, with a moving video painted into its images and instance masks."""
