"""The constants that both processes share. Blender imports this file too, so it imports nothing."""

REQUEST, ARRAYS = "request.json", "arrays.npz"
FRAME, HIGH_DIGITS = "frame.exr", "high_digits.exr"
UNLIT = "unlit"  # a pass: the share of each pixel that unlit materials cover
INDEX_BASE = 32768  # Blender's object index has 15 bits, so larger numbers take a second pass

# What Blender's side prints. Anything else is Blender's own log.
ALIVE, DONE = "NAMEFRAME alive", "NAMEFRAME done"
RELEASE, REFUSED = "NAMEFRAME release: ", "NAMEFRAME refused: "
