"""What deriving the street anew costs, over reading its files once; and the same when packed.

python -m tests.benchmarks.bench_rederive [DUMP]
"""

import hashlib
import io
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import nameframe_core as nf
from nameframe_core.base.allocator import keep_freed_memory
from nameframe_core.derive.similar.signature_cache import caching_signatures
from tests.benchmarks.timing import CACHE, cpu_seconds
from tests.support import scenes


def read_once(dump):
    for file in dump.glob("frames/*/*"):
        hashlib.sha256(data := file.read_bytes()).digest()
        if file.suffix == ".png":
            cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        else:
            np.load(io.BytesIO(data)) if file.suffix == ".npy" else json.loads(data)


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main(dump, out):
    def dataset():
        for folder in ("dataset", "cache"):
            shutil.rmtree(out / folder, ignore_errors=True)
        with caching_signatures(out / "cache"):  # as in a workspace
            nf.dataset([dump], out / "dataset", labels=[out / "labels"], workers=1)

    def validate():
        with caching_signatures(out / "cache"):
            nf.validate(out / "dataset", out / "validation", workers=1)

    frames = nf.pack(dump, out / "packed", workers=1).frames
    stages = {
        "verify": lambda: nf.verify(dump, workers=1),
        "label": lambda: nf.label(dump, out / "labels", workers=1),
        "dataset": dataset,
        "validate": validate,
    }
    others = {
        "reading": lambda: read_once(dump),
        "packed label": lambda: nf.label(out / "packed", out / "of-packed", workers=1),
    }
    took = cpu_seconds(stages | others)
    print(
        ", ".join(f"{name} {1000 * seconds / frames:.1f}" for name, seconds in took.items()),
        "ms a frame",
    )
    ratio, share = (
        sum(took[name] for name in stages) / took["reading"],
        size(out / "packed") / size(dump),
    )
    slower = took["packed label"] / took["label"]
    print(f"the four stages: {ratio:.1f} times reading (target: at most 5)")
    print(
        f"packed: {share:.0%} of the size (at most 45%), labels in {slower:.2f} times (at most 1.3)"
    )
    return ratio <= 5 and share <= 0.45 and slower <= 1.3


if __name__ == "__main__":
    keep_freed_memory()
    street = scenes.example("street", (768, 432))
    source = Path(sys.argv[1]) if sys.argv[1:] else scenes.captured(CACHE, street, "street")
    with TemporaryDirectory() as scratch:
        sys.exit(int(not main(source, Path(scratch))))
