"""Small scenarios for tests, as the dictionaries that their YAML would give."""

import json
from importlib.resources import files

from ruamel.yaml import YAML

import nameframe_core as nf

FOX_BONES = {
    "head": "b_Head_05",
    "hip": "b_Hip_01",
    "tail": "b_Tail03_014",
    "left_hand": "b_LeftHand_011",
    "right_hand": "b_RightHand_08",
    "left_foot": "b_LeftFoot02_018",
    "right_foot": "b_RightFoot02_022",
}


def example(example_name, resolution, **fields):
    """An example that ships, at another size."""
    file = files("nameframe_core.scenario") / "examples" / f"{example_name}.yaml"
    scenario = YAML(typ="safe", pure=True).load(file.read_text())
    scenario["camera"]["resolution"] = list(resolution)
    return scenario | fields


def yard(frames=4, resolution=(256, 144), **fields):
    """The example that ships, made small."""
    return example("yard", resolution, frames=frames, render={"samples": 4}) | fields


def staged(*actors, camera=None, **fields):
    """One frame of the given actors, from a level camera 1 m up at x = -8 that looks east."""
    view = {"resolution": [320, 200], "fov_deg": 90, "position": [-8, 0, 1], "look_at": [0, 0, 1]}
    scenario = {"frames": 1, "scene": "ground", "render": {"samples": 4}, "actors": list(actors)}
    return scenario | {"camera": view | (camera or {})} | fields


def box(position, size=(1, 1, 1), **fields):
    return {"class": "crate", "model": "builtin:box", "position": position, "size": size} | fields


def slow_pan(frames, metres_per_frame=0.02, **fields):
    """One sequence, in which the camera drifts sideways past a yard that stands still."""
    scenario = yard(frames, sequence={"step_s": 1}, **fields)
    far = metres_per_frame * frames
    keys = [
        {"time_s": time, "position": [-8, y, 2], "look_at": [0, y, 0.5]}
        for time, y in ((0, -far / 2), (frames - 1, far / 2))
    ]
    return scenario | {"camera": {"resolution": scenario["camera"]["resolution"], "path": keys}}


def write(path, scenario):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(scenario, indent=1))
    return path


def captured(folder, scenario, name="dump", **options):
    nf.capture(write(folder / f"{name}.yaml", scenario), folder / name, **options)
    return folder / name
