"""Leak detection on real images, beside cleanvision and a DINOv2 nearest-neighbour search.

File names are scrambled, so only pixels and labels can give a leak away. DINOv2 gets the one
threshold that is best on these very sets. Run it with a Python that has cleanvision, torch and
transformers, or name one with --peer-python.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from nameframe_core.base.allocator import keep_freed_memory
from nameframe_core.derive.validate.stage import validate
from tests.benchmarks import leak_scenes

MOST_MS = 12
LEAST_RECALL = 0.95  # on each set that has leaks
MOST_ACCUSED = 1

# Each peer scores the held-out files of each folder. Imports and loading are not timed.
PEER = """
import json, sys, time
from pathlib import Path
{setup}
start, scores = time.process_time(), {{}}
for folder in map(Path, sys.argv[2:]):
    scores |= score(folder)
Path(sys.argv[1]).write_text(json.dumps([time.process_time() - start, scores]))
"""
PEERS = {
    "cleanvision": """
from cleanvision import Imagelab

def score(folder):
    lab = Imagelab(data_path=str(folder), verbose=False)
    lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}}, n_jobs=1, verbose=False)
    sets = lab.info["exact_duplicates"]["sets"] + lab.info["near_duplicates"]["sets"]
    return {f: 1 for s in sets if any(Path(f).parent.name == "train" for f in s) for f in s}
""",
    "DINOv2": """
import numpy as np, torch
from PIL import Image
from transformers import AutoModel
torch.set_num_threads(1)
model = AutoModel.from_pretrained("facebook/dinov2-small").eval()

@torch.inference_mode()
def embed(file):
    rgb = np.asarray(Image.open(file).convert("RGB").resize((224, 224), Image.BICUBIC)) / 255
    pixels = torch.tensor((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()
    vector = model(pixels.permute(2, 0, 1)[None]).pooler_output[0]
    return vector / vector.norm()

def score(folder):
    train = torch.stack([embed(file) for file in folder.glob("train/*")])
    return {str(file): float((train @ embed(file)).max()) for file in folder.glob("val/*")}
""",
}


def run_peer(python, name, roots, scratch):
    if not (out := scratch / f"{name}.json").exists():
        script, folders = PEER.format(setup=PEERS[name]), [root / "images" for root in roots]
        done = subprocess.run(
            [python, "-c", script, out, *folders], capture_output=True, check=False
        )
        if done.returncode:
            sys.exit(f"{name} did not run: {done.stderr.decode().strip().splitlines()[-1]}")
    seconds, scores = json.loads(out.read_text())
    return seconds, {Path(file): score for file, score in scores.items()}


def tally(accused, truth):
    """Leaks found, leaks, clean images flagged, and clean images."""
    leaks, valid = ({f for f, (_, t) in truth.items() if t is want} for want in (True, False))
    return len(accused & leaks), len(leaks), len(accused & valid), len(valid)


def f1(accused, truth):
    found, leaks, wrong, _ = tally(accused, truth)
    return 2 * found / (found + leaks + wrong)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--keep", type=Path, help="keep the sets and the peers' scores here")
    arguments = parser.parse_args()
    keep_freed_memory()  # as the command does; the peers' processes inherit it

    with tempfile.TemporaryDirectory() as temporary:
        scratch, truths = Path(arguments.keep or temporary).resolve(), {}
        for make in leak_scenes.DATASETS:
            make(dataset := leak_scenes.Dataset(scratch / make.__name__))
            truths[dataset.root] = dataset.truth
        images = len(list(scratch.glob("*/images/*/*")))
        whole = {file: fact for truth in truths.values() for file, fact in truth.items()}
        start = time.process_time()
        ours = {root / file for root in truths for _, file in validate(root, workers=1).leaks}
        results = {"NameFrame": (time.process_time() - start, ours)}
        for name in arguments.peers:
            seconds, scores = run_peer(arguments.peer_python, name, truths, scratch)
            cuts = ({f for f in scores if scores[f] >= least} for least in set(scores.values()))
            results[name] = seconds, max(cuts, key=lambda cut: f1(cut, whole), default=set())

    for name, (seconds, accused) in results.items():
        print(f"{name}: F1 {f1(accused, whole):.3f}, {1000 * seconds / images:.1f} CPU ms an image")
        for root, truth in truths.items():
            counts = "found {} of {} leaks, accused {} of {} clean".format(*tally(accused, truth))
            print(f"  {root.name:15} {counts}")
    planted = Counter(kind for kind, leaks in whole.values() if leaks)
    found = Counter(whole[file][0] for file in ours if whole[file][1])
    print(f"{images} images. Found:", ", ".join(f"{k} {found[k]}/{n}" for k, n in planted.items()))
    tallies = [tally(ours, truth) for truth in truths.values()]
    met = all(n >= LEAST_RECALL * of and wrong <= MOST_ACCUSED for n, of, wrong, _ in tallies)
    is_best = all(f1(ours, whole) >= f1(accused, whole) for _, accused in results.values())
    return 0 if met and is_best and 1000 * results["NameFrame"][0] <= MOST_MS * images else 1


if __name__ == "__main__":
    sys.exit(main())
