"""Read glTF 2.0 and GLB files into a Model."""
