"""The same street frames from the tracer and from Cycles: their time, and a detector's recall.

Needs Blender (`make install-blender`) and what bench_detector needs. Both render on the CPU.

python -m tests.benchmarks.bench_cycles [TOWNS] [SIDE_BY_SIDE.jpg]
"""

import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow.parquet as pq
from PIL import Image

import nameframe_core as nf
from nameframe_core.runtimes.contract import RUNTIMES
from nameframe_core.scenario.schema import Render
from tests.benchmarks.bench_detector import FIRST_SEED, TARGETS, detector, groups, matched
from tests.support import scenes
from tests.support.engines import actor_ids, frames_of

SAMPLES = {"builtin": Render().samples, "blender": 32}
TARGET = 8


def street(seed, runtime):
    """Two frames, 2 s apart. The first also pays for starting, and for taking in the town."""
    return scenes.junction(
        (640, 360),
        seed=seed,
        frames=2,
        sequence={"stride": 40},
        render={"samples": SAMPLES[runtime]},
        environment={"time_of_day": "day"},
    )


def cpu_s():
    """Of this process, and of the Blender that it has running."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children(recursive=True)))


def timed_capture(folder, seed, name):
    """The dump, and the CPU seconds of each frame's rendering."""
    runtime, seconds = RUNTIMES.load(name), []
    render = runtime.render

    def timed(self, snapshot):
        began = cpu_s()
        pixels = render(self, snapshot)
        seconds.append(cpu_s() - began)
        return pixels

    with patch.object(runtime, "render", timed):
        return scenes.captured(folder, street(seed, name), name, runtime=name), seconds


def count_found(dump, detect, present, found):
    labels = dump.with_suffix(".labels")
    nf.label(dump, labels)
    ledger = pq.read_table(labels / "instances").to_pylist()
    for frame in frames_of(dump):
        rows = [row for row in ledger if row["frame"] == frame.name and not row["rejected"]]
        hits = matched(detect(Image.open(frame / "rgb.png")), rows)
        for row in rows:
            present.update([*groups(row), (row["class"], "all")])
            found.update([*groups(row), (row["class"], "all")] * (row["actor_id"] in hits))


def main(towns=3, side_by_side=None):
    os.environ["NAMEFRAME_BLENDER_DEVICE"] = "cpu"
    detect, agreement = detector(), []
    seconds = {name: [] for name in SAMPLES}
    present, found = ({name: Counter() for name in SAMPLES} for _ in range(2))
    for seed in range(FIRST_SEED, FIRST_SEED + int(towns)):
        with TemporaryDirectory() as folder:
            frames = []
            for name in SAMPLES:
                dump, spent = timed_capture(Path(folder), seed, name)
                seconds[name].append(spent)
                count_found(dump, detect, present[name], found[name])
                frames.append(frames_of(dump))
            pairs = list(zip(*frames, strict=True))
            agreement += [(actor_ids(a) == actor_ids(b)).mean() for a, b in pairs]
            if side_by_side and seed == FIRST_SEED:
                images = [np.array(Image.open(frame / "rgb.png")) for frame in pairs[1]]
                Image.fromarray(np.hstack(images)).save(side_by_side, quality=82)
    for name, samples in SAMPLES.items():
        first, second = np.median(seconds[name], axis=0)
        print(f"{name}, {samples} samples: {second:.2f} CPU s a frame; the first, {first:.2f}")
        for (kind, group), count in sorted(present[name].items()):
            if kind in TARGETS:
                hits = found[name][kind, group]
                print(f"  {kind}, {group}: {hits} of {count}, {hits / count:.0%}")
    ratios = np.divide(seconds["blender"], seconds["builtin"])[:, 1]
    print(
        f"The tracer is {np.median(ratios):.1f} times as fast (target {TARGET}): {ratios.round(1)}"
    )
    print(f"Identity agrees in at least {min(agreement):.4%} of a frame's pixels")
    return np.median(ratios) >= TARGET


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
