"""Aim an orbit that has a `span` at one of the actors, from where that one looks so large."""

import math
from dataclasses import replace

import numpy as np

from nameframe_core.dump.camera import yaw_rotation
from nameframe_core.world.cameras import CameraRig
from nameframe_core.world.draws import generator
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.simulation import Simulation

_TRIES = 24
_GOLDEN_DEG = 137.508


def framed(camera: CameraRig, simulation: Simulation, seed: int) -> CameraRig:
    """Each labelled class that is there is as likely to be its subject."""
    if "span" not in camera.orbit:
        return camera
    random = generator(seed, simulation.episode, f"subject.{camera.plan.name}")
    states = list(simulation.actors.values())
    by_class: dict[str, list[Placement]] = {}
    for state in [state for state in states if state.spec.plan.labelled] or states:
        by_class.setdefault(state.spec.plan.class_name, []).append(state.placement)
    alike = list(by_class.values()) or [[Placement(np.zeros(3), 0, np.ones(3))]]
    chosen = alike[random.integers(len(alike))]
    subject, orbit = chosen[random.integers(len(chosen))], camera.orbit
    target = subject.position + np.array([0, 0, subject.size[2] / 2])
    distance = camera.model.focal_px[0] * subject.size.max() / (orbit["span"] * camera.plan.width)
    up, taken = math.radians(orbit["elevation_deg"]), simulation.collision_index()
    for turn in range(_TRIES):
        azimuth = (
            orbit["azimuth_deg"]
            if _has_one_side(camera)
            else ((orbit["azimuth_deg"] + turn * _GOLDEN_DEG) % 360)
        )
        position = target + yaw_rotation(azimuth) @ (math.cos(up), 0, math.sin(up)) * distance
        # Neither the camera, nor what fills its view, may be inside something.
        near = (position + share * (target - position) for share in (0, 0.15, 0.3))
        if all(taken.blocker(Placement(p, 0, np.full(3, 0.02 * distance))) is None for p in near):
            break
        distance *= 1.06 if turn > 3 or _has_one_side(camera) else 1
    drawn = orbit | {"distance": float(np.linalg.norm(position - target)), "azimuth_deg": azimuth}
    return replace(camera, keys=np.array([[position, target]]), orbit=drawn)


def _has_one_side(camera: CameraRig) -> bool:
    """Whether the scenario limits the azimuth, so that the camera may only step back."""
    return bool(camera.plan.orbit and camera.plan.orbit.azimuth_deg != {"uniform": [0, 360]})
