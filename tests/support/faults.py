"""Every kind of fault that verify must catch, as a way to plant it in one frame of a capture."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tests.support.foreign import edit_json, read_index, rehash, write_index


@dataclass
class FaultTarget:
    """A frame to corrupt, and another of the same dump to take things from."""

    dump: Path
    name: str
    other: str

    def file(self, name):
        return self.dump / "frames" / self.name / name

    def image(self, name):
        return np.array(Image.open(self.file(name)))

    def redraw(self, name, change):
        Image.fromarray(change(self.image(name)).astype(np.uint8)).save(self.file(name))

    def swap(self, name):
        shutil.copy(self.dump / "frames" / self.other / name, self.file(name))

    def redepth(self, change):
        np.save(self.file("depth.npy"), change(np.load(self.file("depth.npy"))).astype(np.float32))

    def record(self):
        return json.loads(self.file("frame.json").read_text())

    def mask(self, actor):
        return (self.image("seg.png") == actor["color"]).all(axis=2)

    def subject(self):
        """The largest thing that the image's edge does not cut, and no other thing touches."""
        things = self.record()["actors"][1:]
        masks = [self.mask(actor) for actor in things]
        crowd = np.any(masks, axis=0)

        def rank(n):
            halo = cv2.dilate(masks[n].astype(np.uint8), np.ones((3, 3))) > 0
            clear = masks[n][1:-1, 1:-1].sum() == masks[n].sum() > 0
            return masks[n].sum() * clear * (1 if (halo & crowd & ~masks[n]).any() else 100)

        return things[max(range(len(things)), key=rank)]

    def edit_subject(self, change):
        chosen = self.subject()["id"]
        edit_json(
            self.file("frame.json"),
            lambda f: change(next(a for a in f["actors"] if a["id"] == chosen)),
        )

    def edit_manifest(self, change):
        def signed(manifest):
            change(manifest)
            del manifest["hash"]
            text = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
            manifest["hash"] = hashlib.sha256(text.encode()).hexdigest()

        edit_json(self.file("spawn_manifest.json"), signed)


def _ray_lengths(target):
    record = target.record()
    (fx, _, cx), (_, fy, cy), _ = record["camera"]["K"]
    y, x = np.ogrid[: record["height"], : record["width"]]
    return np.sqrt(1 + ((x + 0.5 - cx) / fx) ** 2 + ((y + 0.5 - cy) / fy) ** 2)


def _move(target, axis, metres):
    """Move the subject along one of the camera's axes."""
    step = np.array(target.record()["camera"]["world_to_camera"])[axis, :3] * metres

    def move(actor):
        pose = np.array(actor["actor_to_world"])
        pose[:3, 3] += step
        actor["actor_to_world"] = pose.tolist()

    target.edit_subject(move)


def _erase_from_mask(target):
    ground = target.record()["actors"][0]["color"]
    gone = target.mask(target.subject())[..., None]
    target.redraw("seg.png", lambda seg: np.where(gone, ground, seg))
    edit_json(target.file("frame.json"), lambda f: f.pop("validation"))


def _erase_from_image(target):
    hole = cv2.dilate(target.mask(target.subject()).astype(np.uint8), np.ones((7, 7)))
    target.redraw("rgb.png", lambda rgb: cv2.inpaint(rgb, hole, 5, cv2.INPAINT_TELEA))


def _swap_colors(target):
    chosen = target.subject()

    def swap(record):
        place = np.array([np.array(a["actor_to_world"])[:3, 3] for a in record["actors"][1:]])
        here = next(a for a in record["actors"] if a["id"] == chosen["id"])
        far = record["actors"][1 + abs(place[:, 1] - here["actor_to_world"][1][3]).argmax()]
        here["color"], far["color"] = far["color"], here["color"]

    edit_json(target.file("frame.json"), swap)


def _unlist(target):
    chosen = target.subject()
    edit_json(target.file("frame.json"), lambda f: f["actors"].remove(chosen))


def _drop_from_index(target):
    write_index(target.dump, [n for n in read_index(target.dump) if n["frame"] != target.name])
    edit_json(target.dump / "dump.json", lambda h: h.update(frames=h["frames"] - 1))


def _cut_short(file):
    file.write_bytes(file.read_bytes()[:300])


def _tag_as_turned(target):
    tags = Image.Exif()
    tags[274] = 3
    Image.fromarray(target.image("rgb.png")).save(target.file("rgb.png"), exif=tags)


def _refuse_one(manifest):
    manifest["refused"].append(manifest["placed"].pop())


def blank_beyond(seg, side, share=0.5):
    """Black out a share of the mask, from its "bottom", "left", "top" or "right"."""
    view = np.rot90(seg, ("bottom", "left", "top", "right").index(side))
    view[round(len(view) * (1 - share)) :] = 0
    return seg


def _forget(target, *fields):
    edit_json(
        target.file("frame.json"), lambda f: [a.pop(n, None) for a in f["actors"] for n in fields]
    )


def _rescale_depth_without(factor, *fields):
    def corrupt(target):
        _forget(target, *fields)
        target.redepth(lambda depth: depth * factor)

    return corrupt


def _redraw(file, change):
    return lambda target: target.redraw(file, change)


def _redepth(change):
    return lambda target: target.redepth(change)


# name -> (how to plant it, the check that must fail, words that its message must hold)
FAULTS = {
    "changed file": (_redraw("rgb.png", lambda rgb: rgb ^ 1), "hashes", "does not match its hash"),
    "lost file": (lambda v: v.file("depth.npy").unlink(), "hashes", "depth.npy"),
    "lost folder": (lambda v: shutil.rmtree(v.file("")), "index", "folder is missing"),
    "folder not in index": (_drop_from_index, "index", "not in the index"),
    "unreadable rgb": (lambda v: _cut_short(v.file("rgb.png")), "images", "rgb.png"),
    "unreadable mask": (lambda v: _cut_short(v.file("seg.png")), "images", "seg.png"),
    "unreadable depth": (lambda v: _cut_short(v.file("depth.npy")), "images", "depth.npy"),
    "unreadable record": (lambda v: _cut_short(v.file("frame.json")), "records", "not valid JSON"),
    "small rgb": (_redraw("rgb.png", lambda rgb: rgb[::2, ::2]), "sizes", "rgb.png is"),
    "small mask": (_redraw("seg.png", lambda seg: seg[1:]), "sizes", "seg.png is"),
    "small depth": (_redepth(lambda depth: depth[:, 1:]), "sizes", "depth.npy is"),
    "colliding colours": (
        lambda v: v.edit_subject(lambda a: a.update(color=v.record()["actors"][0]["color"])),
        "colors",
        "collide",
    ),
    "anti-aliased mask": (
        _redraw("seg.png", lambda s: cv2.blur(s, (2, 2))),
        "colors",
        "anti-alias",
    ),
    "gamma": (
        _redraw("seg.png", lambda s: np.rint(255 * (s / 255) ** (1 / 2.2))),
        "colors",
        "gamma",
    ),
    "swapped channels": (_redraw("seg.png", lambda seg: seg[..., ::-1]), "colors", "swapped"),
    "truncation": (_redraw("seg.png", lambda s: np.maximum(s, 1) - 1), "colors", "truncation"),
    "unlisted actor": (_unlist, "colors", "drawn but not listed"),
    "unlisted class": (
        lambda v: v.edit_subject(lambda a: a.update({"class": "yeti"})),
        "records",
        "yeti",
    ),
    "actor moved aside": (lambda v: _move(v, 0, 1.0), "projection", "outside its projected 3D box"),
    "actor's colour swapped": (_swap_colors, "projection", "outside its projected 3D box"),
    "box too small": (
        lambda v: v.edit_subject(lambda a: a.update(size=[s / 2 for s in a["size"]])),
        "projection",
        "outside",
    ),
    "actor not in mask": (_erase_from_mask, "presence", "plain view"),
    "blank mask": (_redraw("seg.png", np.zeros_like), "presence", "counted"),
    "mask half blank": (_redraw("seg.png", lambda s: blank_beyond(s, "bottom")), "rgb", "is blank"),
    "mask upside down": (_redraw("seg.png", np.flipud), "rgb", "upside down"),
    "mask mirrored": (_redraw("seg.png", np.fliplr), "rgb", "mirrored"),
    "black image": (_redraw("rgb.png", np.zeros_like), "rgb", "black"),
    "black image with noise": (_redraw("rgb.png", lambda rgb: rgb % 3), "rgb", "black"),
    "image turned by EXIF": (_tag_as_turned, "images", "EXIF"),
    "another frame's image": (lambda v: v.swap("rgb.png"), "rgb", "image"),
    "shifted image": (_redraw("rgb.png", lambda rgb: np.roll(rgb, 3, axis=1)), "rgb", "image"),
    "actor not in image": (_erase_from_image, "rgb", "shows nothing there"),
    "depth in millimetres": (_redepth(lambda depth: depth * 1000), "depth", "millimetres"),
    "depth in centimetres": (_redepth(lambda depth: depth * 100), "depth", "centimetres"),
    "millimetres, no boxes": (_rescale_depth_without(1000, "size"), "depth", "millimetres"),
    "centimetres, no poses": (
        _rescale_depth_without(100, "size", "actor_to_world"),
        "depth",
        "centimetres",
    ),
    "depth of zeros": (_redepth(np.zeros_like), "depth", "zero"),
    "depth along the ray": (
        lambda v: v.redepth(lambda depth: depth * _ray_lengths(v)),
        "depth",
        "along the ray",
    ),
    "another frame's depth": (lambda v: v.swap("depth.npy"), "depth", "this frame's"),
    "another frame's amodal masks": (lambda v: v.swap("amodal.json"), "amodal", "amodal"),
    "manifest edited": (
        lambda v: edit_json(v.file("spawn_manifest.json"), _refuse_one),
        "spawns",
        "its own hash",
    ),
    "manifest against actors": (lambda v: v.edit_manifest(_refuse_one), "spawns", "never placed"),
    "manifest against job": (
        lambda v: v.edit_manifest(lambda m: m.update(world_hash="0")),
        "spawns",
        "another job",
    ),
    "manifest against index": (lambda v: v.swap("spawn_manifest.json"), "spawns", "index"),
}
_AGAINST_THE_INDEX = ("changed file", "lost file", "lost folder")


def plant(fault, target):
    """Corrupt the frame, and make the hashes agree, as the faulty simulator's own would."""
    FAULTS[fault][0](target)
    if fault not in _AGAINST_THE_INDEX:
        rehash(target.dump)


def strip(dump, keep=("rgb.png",)):
    """Leave only the required fields, and the files in `keep`."""

    def bare(record):
        actors = [{k: a[k] for k in ("id", "class", "color")} for a in record["actors"]]
        size = {"width": record["width"], "height": record["height"]}
        record.clear()
        record.update(size, actors=actors)

    for file in dump.glob("frames/*/*"):
        if file.name == "frame.json":
            edit_json(file, bare)
        elif file.name not in ("seg.png", *keep):
            file.unlink()
    edit_json(dump / "dump.json", lambda header: header.update(source={"kind": "import"}))
    rehash(dump)


def _rain(rgb, random):
    streaks = np.zeros(rgb.shape[:2], np.uint8)
    for x, y in random.integers(0, rgb.shape[1], (rgb.size // 400, 2)).tolist():
        cv2.line(streaks, (x, y), (x + 2, y + 12), 70, 1, cv2.LINE_AA)
    return cv2.GaussianBlur(rgb, (0, 0), 0.8) * 0.55 + 50 + streaks[..., None]


# What may happen to an image, and is no fault.
WEATHER = {
    "night": lambda rgb, random: rgb * 0.08 + random.normal(0, 1.5, rgb.shape),
    "rain": _rain,
    "fog": lambda rgb, random: rgb * 0.07 + 170,
    "noise": lambda rgb, random: rgb + random.normal(0, 25, rgb.shape),
    "blur": lambda rgb, random: cv2.GaussianBlur(rgb, (0, 0), 2),
    "overexposure": lambda rgb, random: rgb * 1.6,
}


def weather(name, dump):
    random = np.random.default_rng(0)
    for file in sorted(dump.glob("frames/*/rgb.png")):
        changed = WEATHER[name](np.array(Image.open(file)), random)
        Image.fromarray(np.rint(changed.clip(0, 255)).astype(np.uint8)).save(file)
    rehash(dump)
