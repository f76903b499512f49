"""Convert another simulator's output to a dump. `formats` has a module for each."""
