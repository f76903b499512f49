"""The `track` scene: a closed driving course with branches."""
