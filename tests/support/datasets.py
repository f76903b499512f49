"""Small clean datasets, written with no help from the product, and faults to plant in them."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

WIDTH, HEIGHT = 160, 100
NAMES = ["crate", "cone", "ball"]
COLORS = [(220, 60, 40), (40, 190, 90), (60, 80, 230)]
COUNTS = {"train": 8, "val": 3}


def frames(counts=None):
    """Split, stem, image and (class, x, y, w, h) rows: a box of each class on a plain ground."""
    rng = np.random.default_rng(5)
    for split, count in (counts or COUNTS).items():
        for index in range(count):
            image, rows = np.full((HEIGHT, WIDTH, 3), 120, np.uint8), []
            for label, column in enumerate(rng.permutation(3).tolist()):
                w, h, x, y = rng.integers((10, 10, 0, 0), (25, 30, 28, 70)).tolist()
                x += 53 * column
                image[y : y + h, x : x + w] = COLORS[label]
                rows.append((label, x, y, w, h))
            yield split, f"{split[:2]}{index}", image, rows


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def load(path):
    with Image.open(path) as image:
        return np.array(image)


def yolo_row(form, label, x, y, w, h):
    values = [x + w / 2, y + h / 2, w, h]
    if form == "seg":
        left, top, right, bottom = x + 0.5, y + 0.5, x + w - 0.5, y + h - 0.5
        values = [left, top, right, top, right, bottom, left, bottom]
    words = [f"{value / (WIDTH, HEIGHT)[i % 2]:.6f}" for i, value in enumerate(values)]
    if form == "pose":
        words += [*words[:2], "2", "0", "0", "0"]
    return " ".join([str(label), *words]) + "\n"


def write_yolo(root, form="box", counts=None):
    for split, stem, image, rows in frames(counts):
        save(root / f"images/{split}/{stem}.png", image)
        save(root / f"labels/{split}/{stem}.txt", "".join(yolo_row(form, *row) for row in rows))
    pose = "kpt_shape: [2, 3]\nflip_idx: [1, 0]\n" if form == "pose" else ""
    splits = "".join(f"{split}: images/{split}\n" for split in counts or COUNTS)
    save(root / "data.yaml", f"{splits}names: [{', '.join(NAMES)}]\n{pose}")
    return root


def write_coco(root):
    categories = [{"id": i, "name": n, "keypoints": ["a", "b"]} for i, n in enumerate(NAMES, 1)]
    files = {
        s: {"info": {}, "images": [], "annotations": [], "categories": categories} for s in COUNTS
    }
    for number, (split, stem, image, rows) in enumerate(frames(), 1):
        save(root / f"images/{split}/{stem}.png", image)
        entry = {"id": number, "file_name": f"{stem}.png", "width": WIDTH, "height": HEIGHT}
        files[split]["images"].append(entry)
        files[split]["annotations"] += [
            {
                "id": 10 * number + label,
                "image_id": number,
                "category_id": label + 1,
                "bbox": [x, y, w, h],
                "area": w * h,
                "iscrowd": 0,
                "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
                "keypoints": [x + 2, y + 2, 2, 0, 0, 0],
                "num_keypoints": 1,
            }
            for label, x, y, w, h in rows
        ]
    for split, content in files.items():
        save(root / f"annotations/instances_{split}.json", content)
    return root


def write_semantic(root, dtype=np.uint8):
    lines = []
    for split, stem, image, rows in frames():
        index = np.full((HEIGHT, WIDTH), np.iinfo(dtype).max, dtype)
        mask = np.zeros_like(image)
        for label, x, y, w, h in rows:
            index[y : y + h, x : x + w], mask[y : y + h, x : x + w] = label, COLORS[label]
        for kind, pixels in (("rgb", image), ("mask", mask), ("index", index)):
            save(root / f"{kind}/{stem}.png", pixels)
        lines.append({k: f"{k}/{stem}.png" for k in ("rgb", "mask", "index")} | {"split": split})
    save(
        root / "classes.json", [{"id": i, "name": n, "rgb": COLORS[i]} for i, n in enumerate(NAMES)]
    )
    save_lines(root / "manifest.jsonl", lines)
    return root


def save_lines(path, lines):
    save(path, "".join(json.dumps(line) + "\n" for line in lines))


def origins():
    return [
        {"stem": stem, "split": split, "sequence": None, "step": None, "group": stem}
        for split, stem, _, _ in frames()
    ]


def write_export(root, formats=("yolo", "coco"), val_frac=0.2):
    writers = {
        "yolo": write_yolo,
        "yolo-seg": lambda folder: write_yolo(folder, "seg"),
        "yolo-pose": lambda folder: write_yolo(folder, "pose"),
        "coco": write_coco,
        "semantic": write_semantic,
    }
    for name in formats:
        writers.get(name, lambda folder: folder.mkdir(parents=True))(root / name)
    save(
        root / "dataset.json",
        {"formats": formats, "sources": [], "settings": {"val_frac": val_frac}},
    )
    save_lines(root / "provenance.jsonl", origins())
    return root


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    save(path, content)


def replace(path, old, new):
    assert old in path.read_text()
    save(path, path.read_text().replace(old, new))


def checks(validation):
    return {finding.check for finding in validation.findings}


LABEL, IMAGE = Path("labels/train/tr0.txt"), Path("images/train/tr0.png")
BOX, POLYGON = "0 0.5 0.5 0.2 0.2\n", "0 0.1 0.1 0.4 0.1 0.4 0.4\n"


def _label(content):
    return lambda root: save(root / LABEL, content)


def _image(change):
    return lambda root: save(root / IMAGE, change((root / IMAGE).read_bytes()))


def _as(suffix, change=lambda data: data):
    def plant(root):
        pixels, file = load(root / IMAGE), (root / IMAGE).with_suffix(suffix)
        (root / IMAGE).unlink()
        save(file, pixels)
        save(file, change(file.read_bytes()))

    return plant


def _move(old, new):
    return lambda root: (root / old).rename(root / new)


def _config(old, new):
    return lambda root: replace(root / "data.yaml", old, new)


# The form, what is done to tr0, and the check that must then say that Ultralytics loses that image
# or its labels. With None, Ultralytics loads it. tests/peers holds Ultralytics to the same table.
YOLO_FILES = {
    "bom": ("box", _label(b"\xef\xbb\xbf" + BOX.encode()), None),
    "crlf and blank rows": ("box", _label(b"\r\n0 0.5 0.5 0.2 0.2 \r\n\r\n1 .1 .1 .1 .1"), None),
    "old mac line ends": ("box", _label(b"0 0.5 0.5 0.2 0.2\r1 .1 .1 .1 .1\r"), None),
    "tabs and exponents": ("box", _label("0.0\t5e-1\t0.5\t0.2\t0.2\n"), None),
    "just over the edge": ("box", _label("0 1.01 -0.01 0.2 0.2\n"), None),
    "no area": ("box", _label("0 0.5 0.5 0 0.2\n"), None),
    "upper-case image suffix": ("box", _move(IMAGE, IMAGE.with_suffix(".PNG")), None),
    "png named jpg": ("box", _move(IMAGE, IMAGE.with_suffix(".jpg")), None),
    "jpeg with a trailer": ("box", _as(".jpg", lambda data: data + b"more"), None),
    "webp": ("box", _as(".webp"), None),
    "tiff": ("box", _as(".tif"), None),
    "grey": ("box", lambda root: save(root / IMAGE, load(root / IMAGE)[..., 0]), None),
    "past the edge": ("box", _label("0 1.011 0.5 0.2 0.2\n"), "coordinates_out_of_range"),
    "negative": ("box", _label("0 -0.02 0.5 0.2 0.2\n"), "coordinates_out_of_range"),
    "negative width": ("box", _label("0 0.5 0.5 -0.001 0.2\n"), "coordinates_out_of_range"),
    "pixels": ("box", _label("0 80 50 20 20\n"), "coordinates_out_of_range"),
    "nan": ("box", _label("0 nan 0.5 0.2 0.2\n"), "malformed_label"),
    "overflow": ("box", _label("0 1e99 0.5 0.2 0.2\n"), "malformed_label"),
    "four values": ("box", _label(BOX + "0 0.5 0.5 0.2\n"), "malformed_label"),
    "a confidence": ("box", _label("0 0.5 0.5 0.2 0.2 0.9\n"), "malformed_label"),
    "decimal commas": ("box", _label("0 0,5 0,5 0,2 0,2\n"), "malformed_label"),
    "a class by name": ("box", _label("crate 0.5 0.5 0.2 0.2\n"), "malformed_label"),
    "a comment": ("box", _label("# checked\n" + BOX), "malformed_label"),
    "utf-16": ("box", _label(BOX.encode("utf-16")), "malformed_label"),
    "class past nc": ("box", _label("3 0.5 0.5 0.2 0.2\n"), "unknown_class"),
    "negative class": ("box", _label("-1 0.5 0.5 0.2 0.2\n"), "unknown_class"),
    "half a class": ("box", _label("0.5 0.5 0.5 0.2 0.2\n"), "unknown_class"),
    "upper-case label": ("box", _move(LABEL, LABEL.with_suffix(".TXT")), "lost_labels"),
    "label beside image": ("box", _move(LABEL, IMAGE.with_suffix(".txt")), "lost_labels"),
    "two suffixes": ("box", _move(LABEL, LABEL.with_suffix(".png.txt")), "lost_labels"),
    "no image": ("box", lambda root: (root / IMAGE).unlink(), "orphan_label"),
    "gif": ("box", _as(".gif"), "orphan_label"),
    "empty image": ("box", _image(lambda data: b""), "corrupt_image"),
    "cut png": ("box", _image(lambda data: data[: len(data) // 2]), "corrupt_image"),
    "damaged png": ("box", _image(lambda d: d[:90] + b"xx" + d[92:]), "corrupt_image"),
    "cut jpeg": ("box", _as(".jpg", lambda data: data[:-300]), "corrupt_image"),
    "nine pixels": ("box", lambda root: save(root / IMAGE, load(root / IMAGE)[:9]), "small_image"),
    "triangle": ("seg", _label(POLYGON), None),
    "box among polygons": ("seg", _label(POLYGON + BOX), "malformed_label"),
    "odd polygon": ("seg", _label("0 0.1 0.1 0.4 0.1 0.4 0.4 0.2\n"), "malformed_label"),
    "polygon outside": ("seg", _label("0 0 0 1.3 0 1.3 1\n"), "coordinates_out_of_range"),
    "polygon among files of boxes": ("box", _label(POLYGON), None),
    "one point": ("seg", _label(POLYGON + "0 0.5 0.5\n"), None),
    "hidden keypoint": ("pose", _label("0 .5 .5 .2 .2 .5 .5 2 .9 .9 1\n"), None),
    "a keypoint short": ("pose", _label("0 .5 .5 .2 .2 .5 .5 2\n"), "malformed_label"),
    "absent at -1": ("pose", _label("0 .5 .5 .2 .2 .5 .5 2 -1 -1 0\n"), "coordinates_out_of_range"),
    "absent outside": (
        "pose",
        _label("0 .5 .5 .2 .2 .5 .5 2 1.2 0 0\n"),
        "coordinates_out_of_range",
    ),
}


def link_images_from_elsewhere(root):
    (root / "images/train").rename(root / "raw")
    (root / "images/train").symlink_to(root / "raw", target_is_directory=True)


def _empty_val(root):
    for file in root.glob("*/val/*"):
        file.unlink()


def _listed(start):
    def plant(root):
        save(root / "train.txt", "".join(f"{start}images/train/tr{n}.png\n" for n in range(8)))
        replace(root / "data.yaml", "images/train", "train.txt")

    return plant


_NAMES = "names: [crate, cone, ball]"
# Likewise for data.yaml: with a check, Ultralytics cannot start.
YOLO_CONFIGS = {
    "names by number": ("box", _config(_NAMES, "names: {1: cone, 0: crate, '2': ball}"), None),
    "nc alone": ("box", _config(_NAMES, "nc: 3"), None),
    "validation": ("box", _config("val:", "validation:"), None),
    "roboflow's dots": ("box", _config(": images", ": ../images"), None),
    "a list": ("box", _config("train: images/train", "train: [images/train]"), None),
    "bom": ("box", _config("train:", "\ufefftrain:"), None),
    "absent test": ("box", _config("val:", "test: images/test\nval:"), None),
    "no val": ("box", _config("val: images/val\n", ""), "bad_config"),
    "valid": ("box", _config("val:", "valid:"), "bad_config"),
    "capital": ("box", _config("train:", "Train:"), "bad_config"),
    "wrong folder": ("box", _config("images/val", "images/other"), "bad_config"),
    "no names": ("box", _config(_NAMES, ""), "bad_config"),
    "wrong nc": ("box", _config(_NAMES, f"nc: 4\n{_NAMES}"), "bad_config"),
    "names from 1": ("box", _config(_NAMES, "names: {1: crate, 2: cone, 3: ball}"), "bad_config"),
    "short flip_idx": ("pose", _config("[1, 0]", "[0]"), "bad_config"),
    "empty val": ("box", _empty_val, "empty_split"),
    "another machine": ("box", _config("train:", "path: /gone/data\ntrain:"), "unportable_config"),
    "relative path": ("box", _config("train:", "path: ../sets/no\ntrain:"), "unportable_config"),
    "empty nc": ("box", _config(_NAMES, f"nc:\n{_NAMES}"), "bad_config"),
    "flip_idx as a number": ("box", _config(_NAMES, f"flip_idx: 1\n{_NAMES}"), "bad_config"),
    "dots in a list": ("box", _config("images/val", "[../images/val]"), "unportable_config"),
    "list from its folder": ("box", _listed("./"), None),
    "list from the current folder": ("box", _listed(""), "unportable_config"),
    "list from another machine": ("box", _listed("/gone/data/"), "unportable_config"),
    "list from cvat": ("box", _listed("data/"), "unportable_config"),
    "backslashes": ("box", _config("images/", "images\\"), "unportable_config"),
}


def jpeg(image, quality):
    data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(data, cv2.IMREAD_COLOR)
