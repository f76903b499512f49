"""Formats of a few large files, which trainers stream: WebDataset, and Parquet for `datasets`."""
