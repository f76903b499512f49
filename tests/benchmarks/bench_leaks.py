"""Precision, recall and speed of leak detection, beside cleanvision on the same files.

Each scene becomes a YOLO dataset with no provenance, so only the pixels can give a leak away.
Run it with a Python that has cleanvision, or name one with --peer-python.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2

from nameframe_core.base.allocator import keep_freed_memory
from nameframe_core.derive.validate.leakage import find_leaks
from nameframe_core.derive.validate.pictures import Pictures
from nameframe_core.derive.validate.samples import Format
from nameframe_core.derive.validate.stage import validate
from tests.benchmarks import leak_scenes

LEAST_PRECISION = LEAST_RECALL = 0.98
LEAST_SPEED_RATIO = 2  # like for like: against cleanvision's duplicate checks alone
REPEATS = 3  # of the duplicate checks; the quickest run of each program counts

# cleanvision's imports are not timed.
CLEANVISION = """
import json, sys, time
from cleanvision import Imagelab

out, checks, seconds, sets = sys.argv[1], json.loads(sys.argv[2]), 0, []
for folder in sys.argv[3:]:
    start = time.process_time()
    lab = Imagelab(data_path=folder, verbose=False)
    lab.find_issues(checks, n_jobs=1, verbose=False)
    seconds += time.process_time() - start
    sets += lab.info["exact_duplicates"]["sets"] + lab.info["near_duplicates"]["sets"]
with open(out, "w") as file:
    json.dump({"seconds": seconds, "sets": sets}, file)
"""
DUPLICATE_CHECKS = {"exact_duplicates": {}, "near_duplicates": {}}


def write(scene, root, suffix):
    """Write the dataset. Gives each held-out file's kind, and its source if it has one."""

    def save(split, index, image):
        name = f"images/{split}/{index:04}{suffix}"
        for folder in ("images", "labels"):
            (root / folder / split).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / name), image)
        (root / f"labels/{split}/{index:04}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
        return root / name

    train = [save("train", index, image) for index, image in enumerate(scene.train)]
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [thing]\n")
    return {
        save("val", index, image): (kind, None if source is None else train[source])
        for index, (image, kind, source) in enumerate(scene.held_out)
    }


def scores(pairs, truth):
    """A reported pair is right only if it names the very source of the held-out image."""
    right = sum(truth[held_out][1] == source for source, held_out in pairs)
    leaks = sum(source is not None for _, source in truth.values())
    return right / max(len(pairs), 1), right / leaks


def run_ours(roots):
    start = time.process_time()
    results = {root: validate(root, workers=1) for root in roots}
    seconds = time.process_time() - start
    return seconds, {(r / a, r / b) for r, result in results.items() for a, b in result.leaks}


def time_leak_detection(roots):
    """From the files to the pairs, which is the job of cleanvision's duplicate checks."""
    start = time.process_time()
    for root in roots:
        dataset, files = Format("yolo", "yolo", root), sorted(root.glob("images/*/*"))
        for file, picture in zip(files, Pictures(1).read(files, "Reading"), strict=True):
            dataset.add(file.parent.name, file, picture, file)
        find_leaks([dataset], tuple, 1)
    return time.process_time() - start


def run_cleanvision(python, checks, roots, scratch):
    out = scratch / "cleanvision.json"
    command = [
        python,
        "-c",
        CLEANVISION,
        out,
        json.dumps(checks),
        *(root / "images" for root in roots),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"cleanvision did not run: {done.stderr.strip().splitlines()[-1]}")
    result = json.loads(out.read_text())
    sets = [[Path(name) for name in names] for names in result["sets"]]
    pairs = {(a, b) for s in sets for a in s for b in s if a.parent.name < b.parent.name}
    return result["seconds"], pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="score the scenes used for tuning")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--keep", type=Path, help="keep the renders here, for the next run")
    arguments = parser.parse_args()
    keep_freed_memory()  # as the command does; cleanvision's process inherits it
    scenes = leak_scenes.TUNING if arguments.tuning else leak_scenes.SCORED

    with tempfile.TemporaryDirectory() as temporary:
        scratch, truths = Path(temporary).resolve(), {}
        for name, (make, *recipe) in scenes.items():
            scene = make((arguments.keep or scratch / "renders") / name, *recipe)
            suffix = ".png" if make is leak_scenes.rendered else ".jpg"
            truths[scratch / name] = write(scene, scratch / name, suffix)
        images = len(list(scratch.glob("*/images/*/*")))
        ours, theirs, peer = [], [], arguments.peer_python
        for _ in range(REPEATS):
            ours.append(time_leak_detection(truths))
            theirs.append(run_cleanvision(peer, DUPLICATE_CHECKS, truths, scratch))
        our_whole, our_pairs = run_ours(truths)
        their_whole, _ = run_cleanvision(peer, None, truths, scratch)
    our_seconds, (their_seconds, their_pairs) = min(ours), min(theirs)

    whole = {file: fact for truth in truths.values() for file, fact in truth.items()}
    print(f"{'scene':10} {'leaks':>6} {'others':>6} {'precision':>10} {'recall':>7}   cleanvision")
    for name, truth in [*((root.name, t) for root, t in truths.items()), ("all", whole)]:
        others = sum(source is None for _, source in truth.values())
        a, b = (
            scores({p for p in pairs if p[1] in truth}, truth) for pairs in (our_pairs, their_pairs)
        )
        print(
            f"{name:10} {len(truth) - others:6} {others:6} {a[0]:10.3f} {a[1]:7.3f}"
            f"   {b[0]:.3f} {b[1]:.3f}"
        )
    planted = Counter(kind for kind, source in whole.values() if source)
    found = Counter(whole[file][0] for source, file in our_pairs if whole[file][1] == source)
    print("found:", ", ".join(f"{kind} {found[kind]}/{count}" for kind, count in planted.items()))
    ratio = their_seconds / our_seconds
    print(f"CPU ms an image, over {images} images:")
    for job, a, b in (
        ("leak detection, and cleanvision's duplicate checks", our_seconds, their_seconds),
        ("all of validate, and cleanvision's default checks", our_whole, their_whole),
    ):
        print(f"  {job}: {1000 * a / images:.2f} and {1000 * b / images:.2f}, ratio {b / a:.2f}")
    precision, recall = scores(our_pairs, whole)
    met = precision >= LEAST_PRECISION and recall >= LEAST_RECALL and ratio >= LEAST_SPEED_RATIO
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
