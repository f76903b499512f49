"""Sound dumps of any length, made without the tracer: coloured plates that face the camera."""

import hashlib
import io
import json
import math

import cv2
import numpy as np

from nameframe_core.dump import png
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.rle import encode_patch

CLASSES = ("crate", "barrel", "cone")
STEPS = 20  # frames in a sequence
_WALL_M = 20
_LOOKING_EAST = [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]


def write_plates(path, frames, size_wh=(96, 64), things=4, first_sequence=0):
    """Every modality, 3D boxes and timings. Each sequence has a wall of its own, as a video has."""
    (path / "frames").mkdir(parents=True)
    with (path / "index.jsonl").open("w") as index, (path / "timings.jsonl").open("w") as timings:
        for number in range(frames):
            name, (sequence, step) = f"f{number:06}", divmod(number, STEPS)
            files = _frame(first_sequence + sequence, step, *size_wh, things)
            (path / "frames" / name).mkdir()
            for file, data in files.items():
                (path / "frames" / name / file).write_bytes(data)
            hashes = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
            line = {"frame": name, "sequence": f"s{sequence}", "step": step, "files": hashes}
            index.write(json.dumps(line) + "\n")
            seconds = {"frame": name, "world_s": 0.01, "render_s": 0.5, "encode_s": 0.02}
            timings.write(json.dumps(seconds) + "\n")
    classes = [{"name": "wall", "kind": "stuff"}, *({"name": c, "kind": "thing"} for c in CLASSES)]
    header = {"format_version": 1, "name": "plates", "complete": True, "frames": frames}
    header |= {"source": {"kind": "import"}, "classes": classes}
    (path / "dump.json").write_text(json.dumps(header))
    return path


def _frame(sequence, step, width, height, things):
    lasting, passing = np.random.default_rng(sequence), np.random.default_rng([sequence, step])
    wall = lasting.integers(10, 110, (4, 6, 3), np.uint8)
    rgb = cv2.resize(wall, (width, height))
    identity = np.full((height, width, 3), identity_color(things + 1), np.uint8)
    depth = np.full((height, width), _WALL_M, np.float32)
    actors, masks = [{"id": things + 1, "class": "wall", "color": identity_color(things + 1)}], {}
    columns = math.ceil(math.sqrt(things * width / height))
    cell = np.array([width // columns, height // math.ceil(things / columns)])
    sizes = (cell * lasting.uniform(0.5, 0.7, (things, 2))).astype(int)
    offsets = 1 + ((cell - sizes - 1) * passing.random((things, 2))).astype(int)
    paints = lasting.integers(150, 250, (things, 3))
    for n, (w, h) in enumerate(sizes.tolist()):
        x, y = (cell * (n % columns, n // columns) + offsets[n]).tolist()
        away, color, where = 6 + n % 5, identity_color(n + 1), np.s_[y : y + h, x : x + w]
        identity[where], rgb[where], depth[where] = color, paints[n], away
        metres = away / width  # of a pixel
        left, up = (width / 2 - x - w / 2) * metres, (height / 2 - y - h) * metres
        pose = [[1, 0, 0, away + 0.01], [0, 1, 0, left], [0, 0, 1, up], [0, 0, 0, 1]]
        box = {"actor_to_world": pose, "size": [0.02, w * metres, h * metres]}
        actors.append({"id": n + 1, "class": CLASSES[n % 3], "color": color, **box})
        counts = encode_patch(np.ones((h, w), bool), x, y, width, height)
        masks[n + 1] = {"size": [height, width], "counts": counts}
    K = [[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]
    camera = {"K": K, "world_to_camera": _LOOKING_EAST}
    record = {"width": width, "height": height, "camera": camera, "actors": actors}
    np.save(buffer := io.BytesIO(), depth)
    return {
        "amodal.json": json.dumps(masks).encode(),
        "depth.npy": buffer.getvalue(),
        "frame.json": json.dumps(record).encode(),
        "rgb.png": png.encode_png(rgb + passing.integers(0, 4, rgb.shape, np.uint8)),
        "seg.png": png.encode_png(identity),
    }
