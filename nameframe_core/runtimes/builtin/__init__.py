"""The built-in ray tracer: numba on all cores, with no GPU or display."""
