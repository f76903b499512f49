"""The `street` scene: seeded city blocks."""
