"""What a lens, flow, normals and an exposure cost, and how well OpenCV agrees with the images.

python -m tests.benchmarks.bench_cameras
"""

import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import nameframe_core as nf
from nameframe_core.dump.reader import Dump
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.scenes.registry import play
from tests.benchmarks.timing import cpu_seconds
from tests.support import chessboards, scenes
from tests.support.lenses import LENSES, warp_agreement

LABELS = ["identity", "depth", "amodal"]
EVERYTHING = ["rgb", *LABELS]
ROUNDS = 7
HERO = {"class": "car", "model": "builtin:suv", "name": "hero", "autopilot": True}
DRIVING = {"attach_to": "hero", "position": [1.2, 0, 1.9], "look_at": [20, 0, 1], "fov_deg": 70}


def street(size, modalities, camera=None, frames=ROUNDS + 1):
    scenario = scenes.junction(size, frames=frames, sequence={"stride": 2})
    scenario["actors"].append(HERO | {"region": [[-40, -2], [-30, -1]]})
    scenario["camera"] |= camera or {}
    return scenario | {"modalities": modalities}


def rendering(folder, scenario):
    """Each call renders the next frame."""
    job = nf.compile_scenario(scenes.write(folder / "s.yaml", scenario))
    frames, tracer = list(play(job.plan, job.models)), Tracer(job.plan.modalities, 8, 1)
    tracer.render(frames.pop(0))
    return lambda: tracer.render(frames.pop(0))


def lens_cost(folder):
    lenses = {"pinhole": {}} | {name: LENSES[name] for name in ("barrel", "fisheye")}
    worst = 0
    for modalities, fov_deg in ((EVERYTHING, 70), (LABELS, 70)):
        scenarios = {
            name: street((640, 360), modalities, lens | {"fov_deg": fov_deg})
            for name, lens in lenses.items()
        }
        took = cpu_seconds({name: rendering(folder, s) for name, s in scenarios.items()}, ROUNDS)
        ratios = {name: took[name] / took["pinhole"] for name in list(lenses)[1:]}
        listed = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        print(f"{' '.join(modalities)}: pinhole {took['pinhole']:.3f} s; {listed} (target: 1.10)")
        worst = max(worst, *ratios.values())
    return worst <= 1.1


def flow_cost(folder, size):
    scenario = street(size, LABELS, DRIVING)
    job = nf.compile_scenario(scenes.write(folder / "s.yaml", scenario))
    tracer, frame = Tracer(LABELS, 8, 1), list(play(job.plan, job.models))[4]
    rivals = {
        "primary": lambda: tracer.primary(frame.view, tracer.prepare(frame)[2]),
        "without": rendering(folder, scenario),
        "with": rendering(folder, street(size, [*LABELS, "flow", "normals"], DRIVING)),
    }
    took = cpu_seconds(rivals, ROUNDS)
    passes = (took["with"] - took["without"]) / took["primary"]
    print(f"flow and normals, {size}: {passes:.2f} passes of {took['primary']:.3f} s (target: 2)")
    return passes <= 2


def exposure_cost(folder):
    exposures = {
        "none": {},
        "depth of field": {"aperture_m": 0.05, "focus_m": 10},
        "1/100 s": {"time_s": 0.01},
        "1/100 s, read in 1/33 s": {"time_s": 0.01, "readout_s": 0.03},
    }
    scenarios = {
        n: street((640, 360), EVERYTHING, DRIVING | {"exposure": e}, 3)
        for n, e in exposures.items()
    }
    took = cpu_seconds({name: rendering(folder, s) for name, s in scenarios.items()}, 2)
    print("exposure:", ", ".join(f"{name} {took[name] / took['none']:.1f} times" for name in took))


def agreement(folder):
    for name in ("barrel", "fisheye"):
        focal, curve_px = chessboards.calibration_errors(folder / name, LENSES[name])
        print(
            f"calibration, {name}: focal length off by {focal:.3%}, the curve by {curve_px:.2f} px"
        )
    matched, close, median_px = chessboards.stereo_errors(folder)
    print(f"SGBM: matches {matched:.1%}, {close:.1%} within 1 px, median {median_px:.2f} px")
    for name, camera in (("standing", {}), ("driving", DRIVING)):
        dump = Dump.open(scenes.captured(folder, street((640, 360), ["flow"], camera), name))
        least = min(warp_agreement(*pair) for pair in pairwise(dump.frames()))
        print(f"identity warped by flow, {name}: at least {least:.2%}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        met = [lens_cost(folder), flow_cost(folder, (640, 360)), flow_cost(folder, (1280, 720))]
        exposure_cost(folder)
        agreement(folder)
    sys.exit(not all(met))
