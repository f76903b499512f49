"""Derive a twin of a dump, with a moving video painted into its pictures and its identity."""
