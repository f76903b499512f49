"""Videos for the tests, and an augmented dump read back with none of our code."""

import json

import cv2
import numpy as np
import polars as pl
from PIL import Image

import nameframe_core as nf
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.augment.stage import augment
from tests.support.foreign import read_index

NO_RULES = nf.LabelRules(min_size=0, max_aspect=0)
COLORS = [(230, 30, 30), (30, 230, 30), (30, 30, 230)]
_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".avi": "MJPG", ".mkv": "FFV1"}


def write_video(path, images):
    """`images` are RGB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside, writer = path.with_name(f"aside{path.suffix.lower()}"), None
    for image in images:
        codec = cv2.VideoWriter.fourcc(*_CODECS[aside.suffix])
        writer = writer or cv2.VideoWriter(str(aside), codec, 25, image.shape[1::-1])
        writer.write(np.ascontiguousarray(image[..., ::-1]))
    writer.release()
    return aside.rename(path)


def flat_video(path, colors=COLORS, size=(64, 48)):
    return write_video(path, (np.full((*size[::-1], 3), color, np.uint8) for color in colors))


def busy_video(path):
    """Full of strong edges, which verification must not take for the scene's."""
    cells = np.random.default_rng(0).integers(0, 256, (5, 24, 32, 3), np.uint8)
    return write_video(path, cells.repeat(4, axis=1).repeat(4, axis=2))


def augmented_from(dump, to, video, workers=None, **settings):
    augment(dump, to, AugmentSettings(overlay_video_path=video, **settings), workers=workers)
    return to


def folders(dump):
    return [dump / "frames" / line["frame"] for line in read_index(dump)]


def read(file):
    if file.suffix == ".json":
        return json.loads(file.read_text())
    return np.load(file) if file.suffix == ".npy" else np.array(Image.open(file))


def rectangles_of(augmented):
    return [read(folder / "frame.json")["overlay"]["box"] for folder in folders(augmented)]


def covered(folder):
    """The pixels under the overlay of one frame."""
    record = read(folder / "frame.json")
    x, y, w, h = record["overlay"]["box"]
    mask = np.zeros((record["height"], record["width"]), bool)
    mask[y : y + h, x : x + w] = True
    return mask


def ledger(dump, out, rules=NO_RULES):
    nf.label(dump, out, rules)
    return pl.read_parquet(out / "instances/*.parquet").to_dicts()
