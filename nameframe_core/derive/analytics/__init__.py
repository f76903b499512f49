"""`analytics`: coverage, gaps, drift and cost across dumps, from their metadata tables."""
