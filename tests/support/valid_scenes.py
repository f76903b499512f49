"""Scenarios whose frames have no fault, in the conditions that make `verify` doubt them."""

import trimesh
from ruamel.yaml import YAML

import nameframe_core as nf
from tests.support import scenes

ANY_WEATHER = {
    "time_of_day": {"choice": ["day", "golden", "low_sun", "dusk", "night"]},
    "clouds": {"uniform": [0, 1]},
    "rain": {"choice": [0, 0, 0.4, 1]},
}


def street(seed, resolution, frames, environment=ANY_WEATHER | {"fog": {"choice": [0, 0, 0.7]}}):
    scenario = scenes.example("street", resolution, seed=seed, environment=environment, frames=2)
    scenario["render"] = {"samples": 4}
    return scenario | {"sequence": {"count": frames // 2, "step_s": 0.05, "stride": 20}}


def drive(seed, resolution, frames, environment):
    """A front, a rear and a side camera on a car."""
    scenario = street(seed, resolution, frames, environment)
    scenario["actors"] = [
        {"class": "car", "model": "builtin:hatchback", "name": "hero", "autopilot": True}
    ]
    front, *others = (
        {"name": name, "attach_to": "hero", "resolution": list(resolution), "fov_deg": 80}
        | {"position": position, "look_at": target}
        for name, position, target in (
            ("front", [1.2, 0, 1.8], [20, 0, 1]),
            ("rear", [-2.4, 0, 1.6], [-20, 0, 1]),
            ("left", [0, 1.1, 1.6], [0, 20, 1]),
        )
    )
    sequence = {"count": frames // 12, "step_s": 0.05, "stride": 20}
    return scenario | {"camera": front, "cameras": others, "frames": 4, "sequence": sequence}


def track(seed, resolution, frames):
    scenario = scenes.example("track", resolution, seed=seed, environment=ANY_WEATHER)
    scenario["render"] = {"samples": 4}
    return scenario | {"track": {"loops": frames // 8, "stride": 100, "steer_noise": 0.1}}


def starter(folder, model, seed, resolution, frames, **options):
    """What `init --model` writes."""
    nf.init(folder, model=model, **options)
    [file] = folder.glob("scenarios/*.yaml")
    scenario = YAML(typ="safe", pure=True).load(file.read_text())
    scenario["camera"]["resolution"] = list(resolution)
    return scenario | {"seed": seed, "frames": frames}


def stl_part(folder, name):
    """A part with no colour of its own, in metres."""
    make = trimesh.creation
    legs = [make.box(bounds=[[0, 0, 0], far]) for far in ([0.08, 0.04, 0.005], [0.005, 0.04, 0.06])]
    shapes = {
        "bracket": trimesh.util.concatenate(legs),
        "washer": make.annulus(0.01, 0.025, 0.004),
        "pin": make.cylinder(0.005, 0.08),
        "block": make.box([0.06, 0.04, 0.03]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    shapes[name].export(folder / f"{name}.stl")
    return folder / f"{name}.stl"


def corpus(folder, shared, seed):
    """Yields (name, scenario) for 276 frames. The seed's parity chooses the models."""
    odd = seed % 2
    scans, photos = shared / "samples/catalogue/models", shared / "samples/backgrounds"
    models = [
        (stl_part(folder, ("bracket", "block")[odd]), {}),
        (scans / ("driller.ply", "cat.ply")[odd], {"units": "mm", "backgrounds": photos}),
        (stl_part(folder, ("washer", "pin")[odd]), {"backgrounds": photos}),
        (scans / ("eggbox.ply", "ape.ply")[odd], {"units": "mm"}),
        (shared / "models" / ("fox/Fox.glb", "kaykit_city/car_taxi.gltf")[odd], {}),
    ]
    for n, (model, options) in enumerate(models):
        size, frames = [((640, 480), 14), ((400, 300), 20), ((256, 192), 50)][min(n, 2)]
        options |= {"units": "cm"} if model.stem == "Fox" else {}
        scenario = starter(folder / model.stem, model, seed + 2 * n, size, frames, **options)
        yield f"model-{model.stem}", scenario
    yield "street", street(seed, (320, 180), 16)
    yield "track", track(seed, (256, 144), 40)
    yield "drive-night-rain", drive(seed, (320, 180), 24, {"time_of_day": "night", "rain": 1})
    yield "drive", drive(seed + 2, (256, 144), 12, ANY_WEATHER)
