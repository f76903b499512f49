"""PLY, OBJ and STL files, as programs really write them."""
