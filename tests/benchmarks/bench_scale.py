"""How each stage's time and memory grow with a dump's length, and what extreme frames cost.

`length` or `extremes` runs one half. The first needs 4 GB of disk, and about twenty minutes.
"""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from tests.benchmarks.stages import measure
from tests.support.augment import write_video
from tests.support.plates import write_plates

STAGES = ("verify", "label", "metadata", "analytics", "report", "dataset", "validate", "augment")
SHORT, LONG = 2_000, 20_000
MOST_TIME, MOST_MEMORY = 11, 1.5
EXTREME_FRAMES = 4


def prepared(folder, frames, **shape):
    """A dump in `folder`, and the video that `augment` needs."""
    with ProcessPoolExecutor(1) as aside:  # a child's peak starts at its parent's size
        aside.submit(write_plates, folder / "dump", frames, **shape).result()
    write_video(folder / "video.mp4", (np.full((90, 160, 3), n, np.uint8) for n in range(200)))
    return folder / "dump", folder


def growth(scratch):
    """Each long run comes between short ones, as a machine's speed drifts. Their mean counts."""
    long = prepared(scratch / "long", LONG)
    first, second, third, fourth = (prepared(scratch / str(n), SHORT) for n in range(4))
    for stage in STAGES:
        runs = [measure(stage, *each) for each in (first, second, long, third, fourth)]
        cost = runs.pop(2)
        means = {key: fmean(vars(run)[key] for run in runs) for key in vars(cost)}
        yield stage, SimpleNamespace(**means), cost


def length(scratch):
    if shutil.disk_usage(scratch).free < 4e9:
        sys.exit("The temporary folder needs 4 GB free.")
    print(f"From {SHORT:,} to {LONG:,} frames (targets: {MOST_TIME} x and {MOST_MEMORY} x)")
    for stage, a, b in growth(scratch):
        time, memory = b.cpu_s / a.cpu_s, b.peak_mb / a.peak_mb
        line = f"  {stage:<10}{a.cpu_s:6.1f} to {b.cpu_s:6.1f} CPU s, {time:5.1f} x;"
        line += f"{a.peak_mb:6.0f} to {b.peak_mb:4.0f} MB, {memory:.2f} x"
        print(line + "  MISSED" * (time > MOST_TIME or memory > MOST_MEMORY))


def extremes(scratch):
    for size_wh, things in (((3840, 2160), 150), ((1920, 1080), 5_000)):
        print(f"{EXTREME_FRAMES} frames of {size_wh[0]} x {size_wh[1]} with {things:,} things")
        places = prepared(scratch / str(things), EXTREME_FRAMES, size_wh=size_wh, things=things)
        for stage in STAGES:
            cost = measure(stage, *places)
            each = cost.cpu_s / EXTREME_FRAMES
            print(f"  {stage:<10}{each:6.2f} CPU s a frame;{cost.peak_mb:6.0f} MB")


if __name__ == "__main__":
    for half in sys.argv[1:] or ("extremes", "length"):
        with TemporaryDirectory() as folder:
            {"length": length, "extremes": extremes}[half](Path(folder))
