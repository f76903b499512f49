"""The static part of a world: the ground, the street, the track, or an engine's level."""
