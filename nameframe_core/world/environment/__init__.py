"""Light, weather, backdrops and HDRIs."""
