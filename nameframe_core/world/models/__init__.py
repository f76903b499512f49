"""Geometry and materials: model files, the built-in shapes, and the catalog."""
