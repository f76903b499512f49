"""Bring another simulator's output across the boundary. `formats` has a module for each."""
