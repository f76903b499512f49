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


def junction(resolution, **fields):
    """The plain town's central junction, from above a sidewalk, with traffic and people near."""
    near = [
        ("bus", "bus", 1, [[18, 1], [26, 2]]),
        ("truck", "truck", 1, [[26, -2], [32, -1]]),
        ("car", "hatchback", 1, [[-22, -2], [-15, -1]]),
        ("car", "taxi", 1, [[-16, 1], [-14, 2]]),
        ("car", "suv", 1, [[14, -2], [18, -1]]),
        ("car", "sedan", 2, [[32, 1], [50, 2]]),
        ("person", "person", 8, [[-16, -9.3], [-9, -7.1]]),
        ("person", "person", 5, [[-8, 7.1], [20, 9.3]]),
        ("person", "person", 6, [[8, -9.3], [20, -7.1]]),
    ]
    view = {"fov_deg": 70, "position": [-23, -7.7, 3.75], "look_at": [0, -3, 0.8]}
    return {
        "seed": 7,
        "scene": "street",
        "frames": 10,
        "sequence": {"count": 5, "stride": 5},
        "render": {"samples": 8},
        "camera": view | {"resolution": list(resolution)},
        "actors": [
            {"class": name, "model": f"builtin:{kind}", "autopilot": True}
            | {"count": count, "region": region}
            for name, kind, count, region in near
        ],
    } | fields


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
