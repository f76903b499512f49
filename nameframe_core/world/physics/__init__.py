"""Drop actors, and let them settle, in MuJoCo."""
