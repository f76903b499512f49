"""The poses of the built-in people: they stand, walk, run, sit and ride.

In the side view a point is x + iz, and a turn is a product. A bone's angle is from hanging straight
down, forwards being positive. A pose's nodes are the keypoints, in order.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nameframe_core.world.models.catalog import figures
from nameframe_core.world.models.catalog.builder import grid
from nameframe_core.world.models.catalog.figures import HIP_M, PER_SIDE, Figure, figure
from nameframe_core.world.models.model import Pose

LOOKS, AMBIENT_LOOKS = 48, 96  # a job's hash holds the first number
CYCLE_M = 1.42  # walked in two steps
FASTEST_PACE = 2.4
_RUNNING_STRIDE = 1.7  # of a walker's


def _running(pace: float) -> float:
    return min(max((pace - 1.4) / 0.6, 0), 1)


def stride(pace: float) -> float:
    """The length of a step, over that at a walk."""
    return 1 + (_RUNNING_STRIDE - 1) * _running(pace)


def _limbs(thigh: float, shin: float, foot: float, arm: float, forearm: float) -> list[float]:
    return [thigh, (thigh + shin) / 2, shin, foot, arm, (arm + forearm) / 2, forearm]


def _gait(cycle: float, pace: float, person: Figure) -> list[float]:
    run, pace = _running(pace), min(pace, 1.2)
    angles = [-0.04 * pace - 0.12 * run]
    for side, phase in enumerate((math.tau * cycle, math.tau * cycle + math.pi)):
        thigh = pace * (0.1 + 0.1 * run + (0.36 + 0.14 * run) * math.sin(phase + 0.25))
        # The knee bends most as the leg swings through, and a little as it takes the weight.
        lifted, loaded = max(math.cos(phase + 0.45), 0), max(math.sin(phase - 0.9), 0)
        shin = thigh - pace * (0.06 + 0.2 * run + (1 + 0.4 * run) * lifted**2 + 0.16 * loaded**4)
        arm = -(0.33 * person.swing + 0.2 * run) * pace * math.sin(phase)
        forearm = arm + 0.2 + pace * 0.15 + max(arm, 0) * 0.8 * (1 - run) + 1.1 * run
        if person.carries == "parcel" or (side and person.carries == "phone"):
            arm, forearm = 0.1, 1.45 if person.carries == "parcel" else 1.9
        elif side and person.carries == "bag":
            arm = forearm = 0.4 * arm
        angles += _limbs(thigh, shin, 0.7 * shin, arm, forearm)
    return angles


def _posed(person: Figure, angles: Sequence[float], hip: complex | None = None) -> Pose:
    """Its feet are on the ground, unless the hip has a place."""
    turns = np.exp(1j * np.array(angles))
    shifts = [(hip or HIP_M * 1j) - HIP_M * 1j * turns[0]]
    for first in (0, PER_SIDE):
        joints = zip(figures.PARENTS, figures.PIVOTS_M, strict=True)
        for bone, (parent, z) in enumerate(joints, first + 1):
            above = parent + first if parent else 0
            shifts.append(shifts[above] + 1j * z * (turns[above] - turns[bone]))
    count, normals = len(person.rest.vertices), person.rest.normals.copy()
    turn, points = turns[person.bones], person.points.copy()
    side = (points[:, 0] + 1j * points[:, 2]) * turn + np.array(shifts)[person.bones]
    points[:, 0], points[:, 2] = side.real, side.imag - (0 if hip else side.imag.min())
    facing = (normals[:, 0] + 1j * normals[:, 2]) * turn[:count]
    normals[:, 0], normals[:, 2] = facing.real, facing.imag
    vertices = points[:count].astype(np.float32)
    mesh = replace(person.rest, vertices=vertices, normals=normals, rest=person.rest)
    return Pose(mesh, dict(enumerate(points[count:])))


def person_pose(look: int, walked_m: float = 0.0, pace: float = 0.0) -> Pose:
    """At a `pace` of 0 it stands, at 1 it walks, and from 2 it runs."""
    person = figure(look)
    return _posed(person, _gait(walked_m / CYCLE_M + look * 0.37, pace, person))


def sitting_pose(look: int) -> Pose:
    person, slouch = figure(look), look % 5 / 5
    forearm = {"phone": 1.9, "bag": 0.3}.get(person.carries, 1.15)
    left, right = _limbs(1.5, 0.25 * slouch, 0, 0.2, 1.15), _limbs(1.5, -0.1, 0, 0.2, forearm)
    return _posed(person, [0.1 - 0.25 * slouch, *left, *right])


def _reaching(offset: complex, upper_m: float, lower_m: float, bends: int) -> tuple[float, float]:
    """The angles of a limb's two bones. Its joint points forwards if `bends` is 1."""
    reach, aim = min(abs(offset), upper_m + lower_m - 1e-3), cmath.phase(offset * 1j)
    first, second = (
        math.acos((a**2 + reach**2 - b**2) / (2 * a * reach))
        for a, b in ((upper_m, lower_m), (lower_m, upper_m))
    )
    return aim + bends * first, aim - bends * second


def riding_pose(
    look: int,
    hip: complex,
    lean_rad: float,
    ankles: Sequence[complex],
    hands: complex,
    astride_m: float,
) -> Pose:
    """In the axes of what it rides. Each knee goes out by `astride_m`."""
    person, angles = figure(look, is_riding=True), [-lean_rad]
    shoulder = hip + (figures.SHOULDER_M - HIP_M) * 1j * cmath.rect(1, -lean_rad)
    arm_m = figures.SHOULDER_M - figures.ELBOW_M, figures.ELBOW_M - figures.HAND_M
    leg_m = HIP_M - figures.KNEE_M, figures.KNEE_M - figures.ANKLE_M
    for ankle in ankles:
        leg, arm = _reaching(ankle - hip, *leg_m, 1), _reaching(hands - shoulder, *arm_m, -1)
        angles += _limbs(*leg, -0.15, *arm)
    _, y, z = person.points.T
    is_leg = (person.bones > 0) & ((person.bones - 1) % PER_SIDE < figures.FOOT)
    out = is_leg * np.sign(y) * astride_m * ((HIP_M - z) / leg_m[0]).clip(0, 1)
    return _posed(replace(person, points=person.points + grid(0, out, 0)), angles, hip)
