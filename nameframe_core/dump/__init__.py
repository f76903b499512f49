"""The boundary: the raw dump's records, reader and writer, pixel runs and camera geometry."""
