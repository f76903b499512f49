"""The realistic quality against Cycles, on a bin of parts and on the street: error, and CPU time.

Needs Blender (`make install-blender`). Cycles' converged frames take ten CPU minutes, and are kept.

python -m tests.benchmarks.bench_realistic [SIDE_BY_SIDE.jpg]
"""

import os
import sys
from contextlib import closing
from itertools import islice

import numpy as np
from PIL import Image

import nameframe_core as nf
from nameframe_core.runtimes.contract import RUNTIMES
from nameframe_core.world.scenes.registry import play
from tests.benchmarks.timing import CACHE, cpu_s
from tests.support import scenes
from tests.support.outside import SHARED

HOME = CACHE / "realistic"
SAMPLES, CYCLES_SAMPLES, CONVERGED = 8, 32, 128
MOST_ERROR, LEAST_RATIO = 8, 5


def bin_of_parts():
    nf.init(HOME, model=SHARED / "models/cad/featuretype.STEP", scene="bin")
    return HOME / "scenarios/featuretype.yaml"


def street():
    day = {"time_of_day": "day"}
    return scenes.junction((640, 360), frames=2, sequence={"stride": 40}, environment=day)


def rendered(job, frames, runtime, samples, quality="fast", workers=1):
    """The last frame, and its CPU time. An earlier one pays for starting."""
    fields = {"samples": samples, "quality": quality, "modalities": ("depth", "identity", "rgb")}
    with closing(RUNTIMES.load(runtime)(job.plan.model_copy(update=fields), workers)) as own:
        for frame in frames:
            began = cpu_s()
            rgb = own.render(frame).rgb
        return rgb, cpu_s() - began


def compare(name, scenario):
    job, file = nf.compile_scenario(scenario), HOME / f"{name}.png"
    frames = list(islice(play(job.plan, job.models), 2))
    if not file.exists():
        Image.fromarray(rendered(job, frames[1:], "blender", CONVERGED)[0]).save(file)
    converged = np.array(Image.open(file))
    rivals = {
        "fast": rendered(job, frames, "builtin", SAMPLES),
        "realistic": rendered(job, frames, "builtin", SAMPLES, "realistic"),
        "Cycles": rendered(job, frames, "blender", CYCLES_SAMPLES),
    }
    errors = {
        key: np.sqrt(np.mean((rgb - 1.0 * converged) ** 2)) for key, (rgb, _) in rivals.items()
    }
    for key, (_, seconds) in rivals.items():
        print(f"{name}, {key}: {errors[key]:.1f} levels RMS, {seconds:.2f} CPU s", flush=True)
    ratio = rivals["Cycles"][1] / rivals["realistic"][1]
    print(f"{name}: {ratio:.1f} times as fast (targets: {LEAST_RATIO} times, {MOST_ERROR} levels)")
    row = np.hstack([rivals["fast"][0], rivals["realistic"][0], converged])
    return row, errors["realistic"] <= MOST_ERROR and ratio >= LEAST_RATIO


def main(side_by_side=None):
    os.environ["NAMEFRAME_BLENDER_DEVICE"] = "cpu"
    rows, are_met = zip(compare("bin", bin_of_parts()), compare("street", street()), strict=True)
    if side_by_side:
        Image.fromarray(np.vstack(rows)).save(side_by_side, quality=85)
    return all(are_met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
