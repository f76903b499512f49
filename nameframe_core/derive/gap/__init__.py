"""How the images that train a model differ from those that score it."""
