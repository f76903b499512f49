"""`evaluate`: score detections, and say where they fail."""
