"""What moves: roads and signals, drivers and walkers. It knows nothing of how they look."""
