"""Does a detector that has seen only our frames find a real drill in real photographs?

Each variant takes about half an hour of one core, and downloads facebook/dinov2-small. Dumps and
features are kept, so a second run only trains.

python -m tests.benchmarks.bench_transfer [randomised] [plain]
"""

import csv
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from ruamel.yaml import YAML
from torchvision.ops import box_iou

import nameframe_core as nf
from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.pipeline.workspace import Workspace
from tests.benchmarks import small_detector as detector
from tests.benchmarks.timing import CACHE
from tests.support import scenes
from tests.support.outside import SHARED

PHOTOGRAPHS = SHARED / "samples/real_photos"
TARGET = 0.6


def plain(scenario):
    """The same object, poses and viewpoints, alone on a grey floor under one light."""
    camera = {key: value for key, value in scenario["camera"].items() if key != "effects"}
    part = {k: v for k, v in scenario["actors"][0].items() if k not in ("color", "roughness")}
    light = {"sun_azimuth_deg": 45, "sun_elevation_deg": 60}
    rest = {"environment": light, "ground": {"surface": "plain"}, "photos": None}
    return scenario | rest | {"camera": camera, "actors": [part]}


VARIANTS = {"randomised": lambda scenario: scenario, "plain": plain}


def kept_features(images):
    key = [detector.BACKBONE, detector.LAYERS, detector.COLUMNS, *map(hash_file, images)]
    file = CACHE / f"features-{hash_value(key)[:16]}.pt"
    if not file.exists():
        torch.save(detector.features(images), file)
    return torch.load(file)


def measure(variant, folder):
    options = {"units": "mm", "backgrounds": SHARED / "samples/backgrounds"}
    _, path = nf.init(folder, model=PHOTOGRAPHS / "driller.ply", **options)
    scenes.write(path, VARIANTS[variant](YAML(typ="safe").load(path)))
    job, began = nf.compile_scenario(path), time.process_time()
    dump = CACHE / f"transfer-{job.job_hash[:12]}-{job.runtime_version}"
    nf.capture(job, dump)
    nf.dataset([dump], folder / "dataset", rules=Workspace(folder).settings().label)
    rendered = time.process_time()

    splits = []
    for split in ("train", "val"):
        images, boxes = detector.read_split(folder / "dataset/yolo", split)
        splits += [kept_features(images), boxes]
    head, synthetic = detector.train(*splits)
    trained = time.process_time()

    images, truth = detector.read_split(PHOTOGRAPHS, "val")
    found = head.detect(kept_features(images))
    ap50, ap = detector.average_precision(found, truth)
    print(f"{variant}: AP50 {ap50:.3f} and AP50:95 {ap:.3f} on {len(images)} photographs")
    print(f"  {len(splits[1])} frames to train; AP50 {synthetic:.3f} on {len(splits[3])} others")
    print(f"  {(rendered - began) / 60:.1f} CPU minutes to render")
    print(f"  {(trained - rendered) / 60:.1f} CPU minutes to train")
    print_misses(images, found, truth)
    return ap50


def print_misses(images, found, truth):
    """Where the surest box of a photograph is wrong, by how much of the drill shows."""
    with (PHOTOGRAPHS / "visibility.csv").open() as file:
        shows = {Path(row[0]).stem: float(row[1]) for row in list(csv.reader(file))[1:]}
    visible = np.array([shows[image.stem] for image in images])
    iou = np.array([box_iou(b[:1], t).item() for (b, _), t in zip(found, truth, strict=True)])
    for low, high in ((0, 0.5), (0.5, 0.75), (0.75, 1)):
        among = iou[(visible > low) & (visible <= high)]
        loose, elsewhere = ((among < 0.5) & (among > 0.1)).sum(), (among <= 0.1).sum()
        print(f"  {low:.0%}-{high:.0%} shows: of {len(among)}, {loose} loose, {elsewhere} wrong")


if __name__ == "__main__":
    CACHE.mkdir(exist_ok=True)
    figures = {}
    for name in sys.argv[1:] or VARIANTS:
        with TemporaryDirectory() as temporary:
            figures[name] = measure(name, Path(temporary))
    sys.exit(int(figures.get("randomised", TARGET) < TARGET))
