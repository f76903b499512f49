"""`dataset`: labelled dumps to a split training set, in one or more formats."""
