"""The built-in people: jointed figures that walk, with COCO's 17 keypoints.

Each is modelled 1.75 m tall, facing +x. Its body's tint is the colour of its top.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.dump.records import Keypoints
from nameframe_core.world.models.catalog.builder import MATT, WHITE, MeshBuilder, circle, grid
from nameframe_core.world.models.catalog.textures import pattern_material
from nameframe_core.world.models.meshes import Material, Mesh
from nameframe_core.world.models.model import Pose

LOOKS = 48
CYCLE_M = 1.42  # walked in two steps
TOPS = (
    *[(28, 30, 36), (232, 232, 228), (40, 54, 92), (110, 112, 118)] * 2,
    *[
        (168, 36, 40),
        (60, 110, 170),
        (70, 96, 64),
        (196, 170, 124),
        (214, 170, 48),
        (206, 124, 140),
    ],
)
# For each keypoint, the metres from it out to the skin.
RADII = {"nose": 0.02} | {
    f"{side}_{joint}": radius
    for joint, radius in (
        *[("eye", 0.015), ("ear", 0.02), ("shoulder", 0.07), ("elbow", 0.05), ("wrist", 0.04)],
        *[("hip", 0.12), ("knee", 0.07), ("ankle", 0.06)],
    )
    for side in ("left", "right")
}
_LIMBS = (
    *[(15, 13), (13, 11), (16, 14), (14, 12), (11, 12), (5, 11), (6, 12), (5, 6), (5, 7), (6, 8)],
    *[(7, 9), (8, 10), (1, 2), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6)],
)
KEYPOINTS = Keypoints.named(list(RADII), _LIMBS)

_SKINS = ((232, 190, 164), (218, 168, 134), (190, 138, 102), (142, 96, 68), (96, 64, 48))
_HAIRS = ((24, 20, 18), (24, 20, 18), (62, 42, 28), (104, 70, 40), (186, 152, 96), (164, 162, 160))
_TROUSERS = ((36, 48, 76), (62, 84, 120), (26, 26, 30), (72, 72, 78), (160, 140, 108), (66, 52, 42))
_SHOES = ((24, 22, 22), (62, 42, 30), (226, 226, 222))
_SKIN = Material(roughness=0.6, tinted=False)

# Bones turn about y. Bone 0 is the trunk; each side then has these, the left first.
_THIGH, _KNEE, _SHIN, _FOOT, _ARM, _ELBOW, _FOREARM = range(1, 8)
_PER_SIDE = 7
_PARENTS = (0, _THIGH, _THIGH, _SHIN, 0, _ARM, _ARM)
_PIVOTS_Z = (0.92, 0.5, 0.5, 0.085, 1.42, 1.12, 1.12)


@dataclass(frozen=True)
class _Person:
    rest: Mesh
    bones: np.ndarray  # of each vertex, and then of each keypoint
    points: np.ndarray  # likewise
    swing: float


class _Figure:
    """A builder that notes the bone of each vertex."""

    def __init__(self) -> None:
        self.builder = MeshBuilder()
        self.bones: list[int] = []

    def form(self, rows: list[tuple], color: ArrayLike, material: Material, sides: int = 8) -> None:
        """Level rings, from rows of bone, x, y, z, half depth and half width."""
        bone, x, y, z, depth, width = np.array(rows).T[..., None]
        cos, sin = circle(sides, 0.85)
        self.builder.loft(grid(x + depth * cos, y + width * sin, z), color, material)
        self.bones += np.repeat(bone.astype(int), sides).tolist()

    def ellipsoid(
        self, bone: int, centre: tuple, radii: tuple, color: ArrayLike, sides: int = 6
    ) -> None:
        self.builder.ellipsoid(centre, radii, color, _SKIN, 0.85, sides)
        self.bones += [bone] * (self.builder.vertex_count - len(self.bones))


@cache
def _person(look: int) -> _Person:
    random, figure = np.random.default_rng([17, look]), _Figure()
    skin, hair, trousers, shoes = (
        options[random.integers(len(options))] for options in (_SKINS, _HAIRS, _TROUSERS, _SHOES)
    )
    woman, build = look % 2 == 1, random.uniform(0.92, 1.22)
    shoulder = (0.168 if woman else 0.19) * build**0.6
    waist, hips = (0.128 if woman else 0.152) * build**1.3, (0.178 if woman else 0.168) * build
    legwear = random.choice(["long"] * 5 + (["skirt"] * 3 if woman else ["shorts"]))
    coat, long_sleeves = random.random() < 0.25, random.random() < 0.6
    top, cloth = pattern_material("plaster", tinted=True), pattern_material("plaster")
    deep = 0.112 * build**1.3

    hem = 0.72 if coat else 0.9
    trunk = [
        (0, 0, 0, hem, deep * (1.35 if coat else 1.08), hips + (0.03 if coat else 0.012)),
        (0, 0, 0, 0.98, deep * 1.05, hips),
        (0, 0.005, 0, 1.11, deep * 0.95, waist),
        (0, 0.015, 0, 1.29, deep * 1.1, shoulder * 0.9),
        (0, 0, 0, 1.41, deep * 0.85, shoulder),
        (0, -0.01, 0, 1.465, 0.07, shoulder * 0.72),
        (0, -0.01, 0, 1.505, 0.052, 0.058),
    ]
    figure.form(trunk, WHITE, top, 12)
    seat = [
        (0, 0, 0, 0.8, 0.05, 0.1),
        (0, -0.005, 0, 0.87, deep, hips),
        (0, 0, 0, 0.97, 0.09, 0.14),
    ]
    if legwear == "skirt":
        seat[0] = (0, 0.02, 0, 0.56, 0.22, hips + 0.03)
    figure.form(seat, trousers, cloth, 12)
    _head(figure, random, skin, hair, long_hair=woman and random.random() < 0.8)
    if random.random() < 0.25:
        figure.ellipsoid(0, (-deep - 0.06, 0, 1.23), (0.09, 0.145, 0.21), _TROUSERS[look % 6], 8)

    joints: dict[str, tuple[float, ...]] = {}
    for name, side, first in (("left", 1, 0), ("right", -1, _PER_SIDE)):
        thigh, knee, shin, foot, arm, elbow, forearm = range(first + 1, first + 1 + _PER_SIDE)
        y, b, loose = side * hips * 0.52, build, 1.0 if legwear == "long" else 0.78
        leg = [
            (thigh, 0, y, 0.94, 0.088 * b, 0.078 * b),
            (thigh, 0.005, y, 0.76, 0.088 * b, 0.08 * b),
            (thigh, 0.005, y, 0.58, 0.068 * b, 0.064 * b),
            (knee, 0.005, y, 0.5, 0.064 * b * loose, 0.06 * b * loose),
            (shin, -0.01, y, 0.36, 0.066 * b * loose**0.5, 0.058 * b * loose**0.5),
            (shin, -0.005, y, 0.16, 0.05 * loose, 0.045 * loose),
            (shin, 0, y, 0.07, 0.05 * loose, 0.044 * loose),
        ]
        covered = {"long": len(leg), "shorts": 3, "skirt": 2}[legwear]
        figure.form(leg[:covered], trousers, cloth)
        if covered < len(leg):
            figure.form(leg[covered - 1 :], skin, _SKIN)
        figure.ellipsoid(foot, (0.05, y, 0.045), (0.13, 0.048, 0.045), shoes, 8)
        out = side * (max(shoulder, hips) + 0.045)
        sleeve = [
            (0, -0.005, side * (shoulder - 0.04), 1.46, 0.02, 0.02),
            (arm, 0, side * shoulder, 1.41, 0.058 * b, 0.052 * b),
            (arm, -0.005, (side * shoulder + 2 * out) / 3, 1.25, 0.052 * b, 0.045 * b),
            (elbow, -0.005, out, 1.12, 0.042 * b, 0.039 * b),
            (forearm, 0, out, 1.03, 0.042 * b, 0.038 * b),
            (forearm, 0, out, 0.87, 0.029, 0.026),
        ]
        figure.form(sleeve if long_sleeves or coat else sleeve[:3], WHITE, top)
        if not (long_sleeves or coat):
            figure.form(
                [(*row[:4], row[4] * 0.88, row[5] * 0.88) for row in sleeve[2:]], skin, _SKIN
            )
        figure.ellipsoid(forearm, (0.005, out, 0.8), (0.04, 0.022, 0.085), skin)
        if side < 0 and random.random() < 0.2:
            figure.ellipsoid(forearm, (0, out, 0.6), (0.16, 0.045, 0.14), _SHOES[look % 3], 8)
        joints |= {
            f"{name}_eye": (0, 0.094, side * 0.032, 1.645),
            f"{name}_ear": (0, 0, side * 0.08, 1.63),
            f"{name}_shoulder": (arm, 0, side * shoulder, 1.42),
            f"{name}_elbow": (elbow, 0, out, 1.12),
            f"{name}_wrist": (forearm, 0, out, 0.87),
            f"{name}_hip": (thigh, 0, y, 0.92),
            f"{name}_knee": (knee, 0, y, 0.5),
            f"{name}_ankle": (shin, 0, y, 0.085),
        }
    marks = np.array([(0, 0.115, 0, 1.612), *(joints[name] for name in list(RADII)[1:])])
    rest = figure.builder.mesh()
    bones = np.r_[figure.bones, marks[:, 0]].astype(int)
    return _Person(rest, bones, np.r_[rest.vertices, marks[:, 1:]], random.uniform(0.6, 1.2))


def _head(
    figure: _Figure, random: np.random.Generator, skin: tuple, hair: tuple, long_hair: bool
) -> None:
    rows = [
        (0, -0.005, 0, 1.48, 0.05, 0.05),
        (0, 0.005, 0, 1.525, 0.05, 0.047),
        (0, 0.025, 0, 1.54, 0.07, 0.052),
        (0, 0.012, 0, 1.6, 0.088, 0.07),
        (0, 0.005, 0, 1.67, 0.095, 0.075),
        (0, 0, 0, 1.72, 0.07, 0.056),
    ]
    figure.form(rows, skin, _SKIN, 12)
    figure.ellipsoid(0, (0.101, 0, 1.617), (0.018, 0.014, 0.025), skin, 4)
    figure.ellipsoid(
        0, (0.094, 0, 1.573), (0.007, 0.024, 0.007), np.multiply(skin, (0.8, 0.55, 0.55)), 4
    )
    for side in (-1, 1):
        figure.ellipsoid(0, (0.089, side * 0.032, 1.645), (0.009, 0.015, 0.008), (40, 30, 28), 4)
        figure.ellipsoid(0, (0.091, side * 0.033, 1.664), (0.008, 0.022, 0.005), hair, 4)
        figure.ellipsoid(0, (0, side * 0.076, 1.63), (0.016, 0.009, 0.028), skin, 4)
    capped = random.random() < 0.15
    cover = [
        (0, -0.055, 0, 1.42, 0.05, 0.09) if long_hair else (0, -0.035, 0, 1.575, 0.04, 0.048),
        (0, -0.035, 0, 1.63, 0.072, 0.088 if long_hair else 0.073),
        (0, -0.002, 0, 1.69, 0.103, 0.083),
        (0, 0, 0, 1.732, 0.078, 0.063),
        (0, 0, 0, 1.75, 0.002, 0.002),
    ]
    figure.form(cover, hair, MATT, 12)
    if capped:
        color = TOPS[random.integers(len(TOPS))]
        figure.ellipsoid(0, (0, 0, 1.705), (0.108, 0.089, 0.05), color, 8)
        figure.ellipsoid(0, (0.11, 0, 1.69), (0.07, 0.065, 0.008), color)


def _angles(cycle: float, pace: float, swing: float) -> list[float]:
    """Each bone's turn from hanging straight down, forwards being positive."""
    angles = [-0.04 * pace]
    for phase in (math.tau * cycle, math.tau * cycle + math.pi):
        thigh = pace * (0.1 + 0.36 * math.sin(phase + 0.25))
        # The knee bends most as the leg swings through, and a little as it takes the weight.
        lifted, loaded = max(math.cos(phase + 0.45), 0), max(math.sin(phase - 0.9), 0)
        shin = thigh - pace * (0.06 + 1.0 * lifted**2 + 0.16 * loaded**4)
        foot = 0.7 * shin
        arm = -0.33 * pace * swing * math.sin(phase)
        forearm = arm + 0.2 + pace * 0.15 + max(arm, 0) * 0.8
        angles += [thigh, (thigh + shin) / 2, shin, foot, arm, (arm + forearm) / 2, forearm]
    return angles


def person_pose(look: int, walked_m: float = 0.0, pace: float = 0.0) -> Pose:
    """`pace` runs from 0, standing, to 1, in full stride. Nodes are the keypoints, in order."""
    person = _person(look)
    # In the side view a point is x + iz, and a turn is a product.
    turns = np.exp(1j * np.array(_angles(walked_m / CYCLE_M + look * 0.37, pace, person.swing)))
    shifts = [0.92j * (1 - turns[0])]
    for first in (0, _PER_SIDE):
        for bone, (parent, z) in enumerate(zip(_PARENTS, _PIVOTS_Z, strict=True), first + 1):
            above = parent + first if parent else 0
            shifts.append(shifts[above] + 1j * z * (turns[above] - turns[bone]))
    count, points, normals = len(person.rest.vertices), person.points, person.rest.normals.copy()
    turn = turns[person.bones]
    side = (points[:, 0] + 1j * points[:, 2]) * turn + np.array(shifts)[person.bones]
    points = points.copy()
    points[:, 0], points[:, 2] = side.real, side.imag - side.imag.min()
    facing = (normals[:, 0] + 1j * normals[:, 2]) * turn[:count]
    normals[:, 0], normals[:, 2] = facing.real, facing.imag
    vertices = points[:count].astype(np.float32)
    mesh = replace(person.rest, vertices=vertices, normals=normals, rest=person.rest)
    return Pose(mesh, dict(enumerate(points[count:])))
