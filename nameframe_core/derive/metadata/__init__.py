"""`metadata`: a dump and its labels as Parquet tables, with a dataset card."""
