"""The whole of `label`, beside OpenCV's decoding alone and beside the usual per-instance loop."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from pycocotools import mask as coco_mask

import nameframe_core as nf
from tests.benchmarks.timing import cpu_seconds, crowded_dump
from tests.support.foreign import rehash

FRAMES = 40
NAIVE_FRAMES = 4


def decode(files):
    for file in files:
        cv2.imread(str(file))


def naive(files):
    for file in files:
        blue, green, red = cv2.split(cv2.imread(str(file)))
        ids = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
        shown = set(np.unique(ids[::2, ::2]).tolist())
        for actor in json.loads(file.with_name("frame.json").read_text())["actors"][1:]:
            r, g, b = actor["color"]
            if (code := r << 16 | g << 8 | b) in shown:
                mask = (ids == code).view(np.uint8)
                coco_mask.encode(np.asfortranarray(mask))
                cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)


def measure(title, dump):
    files, out = sorted(dump.glob("frames/*/seg.png")), dump.with_suffix(".labels")
    count = nf.label(dump, out).visible / FRAMES
    seconds = cpu_seconds(
        {"label": lambda: nf.label(dump, out, workers=1), "decode": lambda: decode(files)}
    )
    ours, decoding = (1000 * seconds[name] / FRAMES for name in ("label", "decode"))
    loop = (
        1000
        * cpu_seconds({"naive": lambda: naive(files[:NAIVE_FRAMES])}, 1)["naive"]
        / NAIVE_FRAMES
    )
    print(f"{title} ({count:.0f} instances), CPU ms a frame")
    print(f"  label {ours:.1f}; decoding {decoding:.1f}; per-instance loop {loop:.0f}")
    print(f"  {ours / decoding:.2f} x decoding (target: at most 1.5)")
    print(f"  {loop / ours:.0f} x faster than the loop (target: at least 12)")


def main():
    cv2.setNumThreads(1)
    with TemporaryDirectory() as scratch:
        measure(
            "As captured, with amodal masks", crowded_dump(Path(scratch, "a"), FRAMES, ["rgb.png"])
        )
        plain = crowded_dump(Path(scratch, "b"), FRAMES, ["rgb.png", "amodal.json"])
        measure("As captured, identity alone", plain)
        for file in plain.glob("frames/*/seg.png"):
            cv2.imwrite(str(file), cv2.imread(str(file)))
        rehash(plain)
        measure("Identity alone, as OpenCV saves it", plain)


if __name__ == "__main__":
    main()
