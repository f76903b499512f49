"""Grade a dataset from its files alone. `stage.validate` is the way in."""
