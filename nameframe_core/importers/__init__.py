"""Bring another simulator's output across the boundary. A module for each foreign format."""
