"""Semantic masks, with a legend and a manifest."""
