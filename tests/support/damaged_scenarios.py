"""Scenarios that between them set nearly every field, and odd values to put in their places."""

import json

from tests.support import scenes
from tests.support.gltf import PUPPET_BONES, puppet
from tests.support.mutation import ODD_VALUES

VALUES = [
    *ODD_VALUES,
    *({"uniform": pair} for pair in ([0, 1], [1, 0], [[0, 0, 0], [1, 1, 1]], [0, "x"])),
    *({"normal": pair} for pair in ([1, 0], [1, 9], [[0, 0, 1], 1])),
    *({"choice": options} for options in ([1], [[0, 0, 1], None], ["x", {"choice": [2]}])),
]


def seeds(folder):
    puppet(folder / "m.glb")
    figure = {"class": "figure", "model": "m.glb", "name": "hero", "height": 2, "yaw_deg": 9}
    figure |= {"animation": "Wave", "animation_time_s": 0.5, "keypoints": PUPPET_BONES}
    figure |= {"skeleton": [["spine", "left_hand"]], "region": [[-2, -2], [2, 2]]}
    crate = scenes.box([3, 0, 0], color=[9, 9, 9], surface="plain", allow_overlap=True, count=1)
    weather = {"time_of_day": "day", "rain": 0, "clouds": 1, "sun_elevation_deg": 40}
    pan = scenes.slow_pan(3) | {"actors": [crate], "sequence": {"count": 2, "stride": 2}}
    lens = {"orbit": {"distance": 5, "elevation_deg": 30, "off_center": 0.1}}
    lens |= {"k": [[99, 0, 32], [0, 99, 18], [0, 0, 1]], "effects": {"blur_px": 1, "noise": 2}}
    return [
        scenes.staged(figure, crate, environment=weather, seed=1, name="a", modalities=["rgb"]),
        pan | {"cameras": [{"name": "side", "roll_deg": 1}]},
        scenes.staged(
            crate,
            {"class": "part", "model": "m.glb", "pose": "upright", "units": "cm", "up": "z"},
            environment={"indoor": {"lamps": 2, "ceiling": 3, "fill": 0.5}, "backdrop": "sky"},
            ground={"size": 9, "color": "#808080"},
        )
        | {"camera": lens},
        scenes.example("street", (64, 36)),
        scenes.example("track", (64, 36)),
    ]


def as_yaml(document):
    return json.dumps(document).replace("NaN", ".nan").replace("Infinity", ".inf")
