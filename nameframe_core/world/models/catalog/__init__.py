"""The built-in models and textures. Code makes them all, so nothing is downloaded."""
