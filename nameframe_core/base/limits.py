"""Bounds on input, well above real use. reliability.md lists them."""

IMAGE_SIDE_PX = 16_384
IMAGE_PIXELS = 64_000_000
ACTORS_PER_FRAME = 100_000
FRAMES = 10_000_000
TRIANGLES_PER_MODEL = 10_000_000
NUMBERS_PER_MODEL = 500_000_000  # in its vertices, morph targets and clips, counted at each use
TEXTURE_PIXELS = 178_956_970  # Pillow's own
TEXELS_PER_MODEL = 2_000_000_000
FILE_BYTES = 2 << 30  # of any file that is read whole, unless it has a limit of its own
COCO_BYTES = 16 << 30
TABLE_BYTES = 16 << 20
YAML_BYTES = 1 << 20
YAML_VALUES = 200_000
YAML_DEPTH = 100
JSON_DEPTH = 200  # pydantic's own, which cannot be set
NAME_LENGTH = 100
