"""The built-in runtime beside that of release 0.1.0, on that release's own two scenarios.

Needs a git checkout, and `pip install pyspng pygltflib` for the old release.

python -m tests.benchmarks.bench_renderer
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.benchmarks.timing import CACHE
from tests.support.outside import SHARED

RELEASE, ROOT, HOME = "6632c11", Path(__file__).parents[2], CACHE / "renderer"
TARGETS, MOST_ERROR, FRAMES, CONVERGED = {"model": 2.5, "street": 2}, 1.25, 49, 128
INIT = "import nameframe_core as nf, sys; nf.init('work', model=sys.argv[1], units='mm')"
# Both releases run this. For each line it steps the world, and renders and encodes a frame.
WORKER = f"""
import json, sys, time, zlib
from dataclasses import make_dataclass
from pathlib import Path
import numpy as np
import nameframe_core as nf
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.runtimes.capture import _encode, play

Frame = make_dataclass("Frame", ["snapshot", "content", "seconds"])
job, file = nf.compile_scenario(sys.argv[1]), Path(sys.argv[2])
tracer, frames = Tracer(job.plan.modalities, job.plan.samples, 1), play(job.plan, job.models)
for number, _ in enumerate(sys.stdin):
    began = time.process_time()
    pixels = tracer.render(snapshot := next(frames))
    _encode(job, Frame(snapshot, pixels, {{}}))
    facts = {{"seconds": time.process_time() - began, "error": None}}
    if number in (1, 6):
        if not (kept := file.with_suffix(f".{{number}}.npy")).exists():
            np.save(kept, Tracer(["rgb"], {CONVERGED}, 1).render(snapshot).rgb)
        facts["error"] = np.mean((pixels.rgb - np.load(kept).astype(float)) ** 2)
    truth = Tracer(["depth"], 4, 1).render(snapshot) if number == 1 else None
    facts["truth"] = truth and zlib.crc32(pixels.identity.tobytes() + truth.depth.tobytes())
    print(json.dumps(facts), flush=True)
"""


def start(tree, *words, **streams):
    paths = os.pathsep.join([str(tree), os.environ.get("PYTHONPATH", "")])
    command, variables = (
        [sys.executable, "-c", *map(str, words)],
        os.environ | {"PYTHONPATH": paths},
    )
    return subprocess.Popen(command, cwd=HOME, env=variables, text=True, **streams)


def compare(name, scenario, trees):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [
        start(tree, WORKER, scenario, HOME / f"{name}-{n}", **pipes) for n, tree in enumerate(trees)
    ]
    frames = [[], []]
    for _ in range(FRAMES + 1):  # they take turns
        for worker, own in zip(workers, frames, strict=True):
            print(file=worker.stdin, flush=True)
            own.append(json.loads(worker.stdout.readline()))
    for worker in workers:
        worker.communicate()
    old, new = (np.mean([frame["seconds"] for frame in own[1:]]) for own in frames)
    errors = [np.mean([f["error"] for f in own if f["error"]]) ** 0.5 for own in frames]
    is_same = frames[0][1]["truth"] == frames[1][1]["truth"]
    print(
        f"{name}: {old:.3f} CPU s a frame then, {new:.3f} now: {old / new:.2f} times the frames "
        f"(target {TARGETS[name]}); RMS error {errors[0]:.2f} then, {errors[1]:.2f} now; "
        f"identity and depth are {'the same' if is_same else 'of another world'}"
    )
    is_true = is_same or name == "street"  # whose towns have changed
    return old / new >= TARGETS[name] and errors[1] <= MOST_ERROR * errors[0] and is_true


def main():
    if not (old := HOME / RELEASE).exists():
        old.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
    start(old, INIT, SHARED / "samples/catalogue/models/driller.ply").wait()
    scenarios = {
        "model": HOME / "work/scenarios/driller.yaml",
        "street": old / "nameframe_core/scenario/examples/street.yaml",
    }
    return all([compare(name, file, (old, ROOT)) for name, file in scenarios.items()])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not main())
