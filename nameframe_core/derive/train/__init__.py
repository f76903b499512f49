"""`train`: a small reference detector, as a yardstick for a dataset."""
