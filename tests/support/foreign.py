"""Write and alter dumps as another program would: from the format alone, with none of our code."""

import hashlib
import json

import numpy as np
from PIL import Image


def color_of(actor_id):
    return [actor_id * 37 % 251 + 1, actor_id // 256 % 256, actor_id % 256]


def write_dump(path, id_maps, classes=("thing",), name="foreign", lines=None, images=None):
    """A dump with only the required fields. Actor n has the class `classes[n % len(classes)]`."""
    path.mkdir(parents=True)
    index = []
    for number, ids in enumerate(id_maps):
        ids = np.asarray(ids)
        line = {"frame": f"f{number:04}", **(lines[number] if lines else {})}
        folder = path / "frames" / line["frame"]
        folder.mkdir(parents=True)
        palette = np.array([[0, 0, 0], *map(color_of, range(1, ids.max() + 1))], np.uint8)
        Image.fromarray(palette[ids]).save(folder / "seg.png")
        if images is not False:
            rgb = images[number] if images else palette[ids] // 2 + 60
            Image.fromarray(rgb).save(folder / "rgb.png")
        actors = [
            {"id": n, "class": classes[n % len(classes)], "color": color_of(n)}
            for n in np.unique(ids[ids > 0]).tolist()
        ]
        record = {"width": ids.shape[1], "height": ids.shape[0], "actors": actors}
        (folder / "frame.json").write_text(json.dumps(record))
        index.append({**line, "files": {}})
    header = {
        "format_version": 1,
        "name": name,
        "complete": True,
        "frames": len(index),
        "source": {"kind": "import"},
        "classes": [{"name": c, "kind": "thing"} for c in classes],
    }
    (path / "dump.json").write_text(json.dumps(header))
    write_index(path, index)
    rehash(path)
    return path


def read_index(dump):
    return [json.loads(line) for line in (dump / "index.jsonl").read_text().splitlines()]


def write_index(dump, lines):
    (dump / "index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def rehash(dump):
    """Make the index agree with the files, as a faulty simulator's own would."""
    lines = read_index(dump)
    for line in lines:
        files = sorted((dump / "frames" / line["frame"]).iterdir())
        line["files"] = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in files}
    write_index(dump, lines)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def rectangles(seed, count=4, width=96, height=64):
    """An id map of `count` rectangles at random places."""
    random = np.random.default_rng(seed)
    ids = np.zeros((height, width), int)
    for actor_id in range(1, count + 1):
        x, y = random.integers(width - 24), random.integers(height - 24)
        ids[y : y + random.integers(12, 24), x : x + random.integers(12, 24)] = actor_id
    return ids


def tree_bytes(folder, leave_out=("timings.jsonl",)):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.name not in leave_out
    }
