"""How each stage's time and memory grow with a dump's length, and what extreme frames cost.

`length` or `extremes` runs one half. The first needs 3 GB of disk, and about ten minutes.
"""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from nameframe_core.derive.similar.relation import STORED
from tests.benchmarks.stages import measure
from tests.derive.augment.twins import write_video
from tests.plates import write_plates

STAGES = ("verify", "label", "metadata", "analytics", "report", "dataset", "validate", "augment")
SHORT, LONG = 2_000, 20_000
MOST_TIME, MOST_MEMORY = 11, 1.5
EXTREME_FRAMES = 4
SIGNING = ("dataset", "validate")  # the leak search may keep a signature for each image


def costs(frames, **shape):
    with TemporaryDirectory() as scratch:
        dump, out = Path(scratch, "dump"), Path(scratch)
        with ProcessPoolExecutor(1) as aside:  # a child's peak starts at its parent's size
            aside.submit(write_plates, dump, frames, **shape).result()
        write_video(out / "video.mp4", (np.full((90, 160, 3), n, np.uint8) for n in range(200)))
        return {stage: measure(stage, dump, out) for stage in STAGES}


def length():
    if shutil.disk_usage(gettempdir()).free < 3e9:
        sys.exit("The temporary folder needs 3 GB free.")
    short, long = costs(SHORT), costs(LONG)
    print(f"From {SHORT:,} to {LONG:,} frames (targets: {MOST_TIME} x and {MOST_MEMORY} x)")
    for stage in STAGES:
        a, b = short[stage], long[stage]
        time, memory = b.cpu_s / a.cpu_s, b.peak_mb / a.peak_mb
        line = f"  {stage:<10}{a.cpu_s:6.1f} to {b.cpu_s:6.1f} CPU s, {time:5.1f} x;"
        line += f"{a.peak_mb:6.0f} to {b.peak_mb:4.0f} MB, {memory:.2f} x"
        if stage in SIGNING:
            each_mb = STORED.itemsize / 2**20
            memory = (b.peak_mb - LONG * each_mb) / (a.peak_mb - SHORT * each_mb)
            line += f" ({memory:.2f} x without signatures)"
        print(line + "  MISSED" * (time > MOST_TIME or memory > MOST_MEMORY))


def extremes():
    for size_wh, things in (((3840, 2160), 150), ((1920, 1080), 5_000)):
        print(f"{EXTREME_FRAMES} frames of {size_wh[0]} x {size_wh[1]} with {things:,} things")
        for stage, cost in costs(EXTREME_FRAMES, size_wh=size_wh, things=things).items():
            each = cost.cpu_s / EXTREME_FRAMES
            print(f"  {stage:<10}{each:6.2f} CPU s a frame;{cost.peak_mb:6.0f} MB")


if __name__ == "__main__":
    for half in sys.argv[1:] or ("extremes", "length"):
        {"length": length, "extremes": extremes}[half]()
