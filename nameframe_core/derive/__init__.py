"""Everything below the boundary: derived from a dump, cheaply, as often as wanted."""
