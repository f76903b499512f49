"""The scenario that people write, and the one compiler that turns it into a CaptureJob."""
