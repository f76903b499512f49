"""The bodies and clothes of the built-in people, with COCO's 17 keypoints.

Each is modelled 1.75 m tall, facing +x. Its body's tint is the colour of its top.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.dump.records import Keypoints
from nameframe_core.world.models.catalog.builder import MATT, WHITE, MeshBuilder, circle, grid, pick
from nameframe_core.world.models.catalog.textures import pattern_material
from nameframe_core.world.models.meshes import Material, Mesh

TOPS = (
    *[(28, 30, 36), (232, 232, 228), (40, 54, 92), (110, 112, 118)] * 2,
    *[(168, 36, 40), (60, 110, 170), (70, 96, 64), (196, 170, 124), (214, 170, 48)],
    (206, 124, 140),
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

# Bones turn about y. Bone 0 is the trunk; each side then has these, the left first.
THIGH, KNEE, SHIN, FOOT, ARM, ELBOW, FOREARM = range(1, 8)
PER_SIDE = 7
PARENTS = (0, THIGH, THIGH, SHIN, 0, ARM, ARM)
HIP_M, KNEE_M, ANKLE_M, SHOULDER_M, ELBOW_M, HAND_M = 0.92, 0.5, 0.085, 1.42, 1.12, 0.8
PIVOTS_M = (HIP_M, KNEE_M, KNEE_M, ANKLE_M, SHOULDER_M, ELBOW_M, ELBOW_M)

_SKINS = ((232, 190, 164), (218, 168, 134), (190, 138, 102), (142, 96, 68), (96, 64, 48))
_HAIRS = ((24, 20, 18), (24, 20, 18), (62, 42, 28), (104, 70, 40), (186, 152, 96), (164, 162, 160))
_TROUSERS = ((36, 48, 76), (62, 84, 120), (26, 26, 30), (72, 72, 78), (160, 140, 108), (66, 52, 42))
_SHOES = ((24, 22, 22), (62, 42, 30), (226, 226, 222))
_SKIN = Material(roughness=0.6, tinted=False)
_CARRIED = ("nothing",) * 5 + ("backpack",) * 2 + ("bag", "bag", "shoulder bag", "phone", "parcel")
_Row = tuple[int, float, float, float, float, float]  # bone, x, y, z, half depth and half width


@dataclass(frozen=True)
class Figure:
    rest: Mesh
    bones: np.ndarray  # of each vertex, and then of each keypoint
    points: np.ndarray  # likewise
    swing: float
    carries: str


class _Tailor:
    """Builds one figure, and notes the bone of each vertex."""

    def __init__(self, look: int, is_riding: bool) -> None:
        self.builder, self.bones = MeshBuilder(), list[int]()
        self.random = random = np.random.default_rng([17, look])
        self.skin, self.hair, self.trousers, self.shoes = (
            pick(random, options) for options in (_SKINS, _HAIRS, _TROUSERS, _SHOES)
        )
        self.is_woman, self.build = look % 2 == 1, random.triangular(0.88, 0.98, 1.3)
        self.shoulder = (0.166 if self.is_woman else 0.19) * self.build**0.5
        self.hips = (0.18 if self.is_woman else 0.166) * self.build**0.8
        self.deep = 0.108 * self.build**1.3
        short = ["skirt", "dress", "shorts"] if self.is_woman and not is_riding else ["shorts"]
        self.legwear = pick(random, ["long"] * 5 + short)
        self.garment = pick(random, ("t-shirt", "t-shirt", "sweater", "jacket", "hoodie", "coat"))
        if is_riding and self.garment == "coat":
            self.garment = "jacket"
        weave = pick(random, ("cloth",) * 5 + ("striped cloth", "checked cloth"))
        self.top, self.cloth = pattern_material(weave, tinted=True), pattern_material("cloth")

    def form(
        self, rows: Sequence[_Row], color: ArrayLike, material: Material, sides: int = 8
    ) -> None:
        """Level rings. Cloth hangs a little unevenly."""
        bone, x, y, z, depth, width = np.array(rows).T[..., None]
        cos, sin = circle(sides, 0.9)
        folds = 1 + self.random.normal(0, 0.03 * bool(material.color_texture), (len(rows), sides))
        rings = grid(x + depth * cos * folds, y + width * sin * folds, z)
        self.builder.loft(rings, color, material, uv=rings[..., 1:] + rings[..., :1] * (0.6, 0))
        self.bones += np.repeat(bone.astype(int), sides).tolist()

    def lump(
        self,
        bone: int,
        centre: ArrayLike,
        radii: ArrayLike,
        color: ArrayLike,
        sides: int = 6,
        squareness: float = 0.85,
        material: Material = _SKIN,
    ) -> None:
        self.builder.ellipsoid(centre, radii, color, material, squareness, sides)
        self.bones += [bone] * (self.builder.vertex_count - len(self.bones))

    def trunk(self) -> None:
        deep, hips, shoulder, bust = self.deep, self.hips, self.shoulder, 0.018 * self.is_woman
        waist = (0.126 if self.is_woman else 0.15) * self.build**1.4
        belly = 0.09 * max(self.build - 1.05, 0)
        is_dress = self.legwear == "dress"
        hem = 0.55 if is_dress else {"coat": 0.7, "t-shirt": 0.93}.get(self.garment, 0.87)
        flare = 0.5 * (0.95 - hem) ** 2 * (1 + is_dress)
        rows: list[_Row] = [
            (0, 0, 0, hem, deep * 1.1 + flare, hips + 0.012 + flare / 3),
            (0, -0.008, 0, 0.97, deep * 1.1, hips + 0.006),
            (0, belly, 0, 1.05, deep + belly, (hips + waist) / 2),
            (0, 0.008 + belly, 0, 1.13, deep * 0.95 + belly, waist),
            (0, 0.008, 0, 1.22, deep * 1.02, (waist + shoulder * 0.9) / 2),
            (0, 0.008 + bust, 0, 1.3, deep * 1.1 + bust, shoulder * 0.9),
            (0, -0.006, 0, 1.39, deep * 0.98, shoulder * 0.97),
            (0, -0.014, 0, 1.445, deep * 0.72, shoulder * 0.92),
            (0, -0.018, 0, 1.478, 0.062, shoulder * 0.55),
            (0, -0.014, 0, 1.505, 0.052, 0.058),
        ]
        self.form(rows, WHITE, self.top, 12)
        if self.garment == "jacket":  # it hangs open
            shirt = [(0, x + depth - 0.012, 0, z, 0.02, 0.05) for _, x, _, z, depth, _ in rows[:9]]
            self.form(shirt, pick(self.random, TOPS), self.cloth, 4)
        if self.garment == "hoodie":
            self.lump(0, (-0.085, 0, 1.47), (0.065, 0.1, 0.065), WHITE, material=self.top)
        seat: list[_Row] = [
            (0, 0, 0, 0.8, 0.05, 0.1),
            (0, -0.012, 0, 0.87, deep * 1.02, hips * 0.98),
            (0, -0.008, 0, 0.97, deep * 0.98, hips * 0.92),
        ]
        if self.legwear == "skirt":
            seat[0] = (0, 0.02, 0, 0.58, 0.2, hips + 0.03)
        self.form(seat, self.trousers, self.cloth, 12)

    def leg(self, side: int, first: int) -> dict[str, tuple[float, ...]]:
        thigh, knee, shin, foot = range(first + THIGH, first + ARM)
        y, b = side * self.hips * 0.5, self.build**0.9
        loose = self.random.uniform(0.9, 1.1) if self.legwear == "long" else 0.74
        rows: list[_Row] = [
            (thigh, -0.005, y, 0.95, 0.086 * b, 0.076 * b),
            (thigh, 0, y, 0.8, 0.092 * b, 0.084 * b),
            (thigh, 0.008, y, 0.66, 0.078 * b, 0.072 * b),
            (thigh, 0.008, y * 0.96, 0.56, 0.064 * b, 0.06 * b),
            (knee, 0.008, y * 0.95, 0.5, 0.06 * b * loose**0.6, 0.056 * b * loose**0.6),
            (shin, -0.014, y, 0.37, 0.064 * b * loose**0.4, 0.057 * b * loose**0.4),
            (shin, -0.01, y, 0.24, 0.054 * loose, 0.049 * loose),
            (shin, -0.002, y, 0.075, 0.048 * loose, 0.042 * loose),
        ]
        covered = {"long": len(rows), "shorts": 4}.get(self.legwear, 2)
        self.form(rows[:covered], self.trousers, self.cloth)
        if covered < len(rows):
            self.form(rows[covered - 1 :], self.skin, _SKIN)
        self.lump(foot, (0.05, y * 1.05, 0.042), (0.13, 0.046, 0.042), self.shoes, 8)
        return {
            "hip": (thigh, 0, y, HIP_M),
            "knee": (knee, 0, y, KNEE_M),
            "ankle": (shin, 0, y, ANKLE_M),
        }

    def arm(self, side: int, first: int) -> dict[str, tuple[float, ...]]:
        arm, elbow, forearm = range(first + ARM, first + PER_SIDE + 1)
        top, out, b = side * self.shoulder, side * self.reach_m, self.build**0.9
        rows: list[_Row] = [
            (0, -0.012, top * 0.8, 1.462, 0.02, 0.02),
            (arm, -0.008, top * 0.97, 1.43, 0.05 * b, 0.046 * b),
            (arm, -0.006, (3 * top + out) / 4, 1.36, 0.056 * b, 0.05 * b),
            (arm, -0.005, (top + 2 * out) / 3, 1.25, 0.05 * b, 0.044 * b),
            (elbow, -0.005, out, 1.12, 0.04 * b, 0.037 * b),
            (forearm, 0, out, 1.04, 0.042 * b, 0.038 * b),
            (forearm, 0, out, 0.87, 0.028, 0.023),
        ]
        if self.garment == "t-shirt":
            self.form(rows[:4], WHITE, self.top)
            self.form([(*r[:4], r[4] * 0.88, r[5] * 0.88) for r in rows[3:]], self.skin, _SKIN)
        else:
            self.form(rows, WHITE, self.top)
        self.lump(forearm, (0.006, out, HAND_M + 0.005), (0.04, 0.02, 0.082), self.skin)
        return {
            "shoulder": (arm, 0, top, SHOULDER_M),
            "elbow": (elbow, 0, out, ELBOW_M),
            "wrist": (forearm, 0, out, 0.87),
        }

    @property
    def reach_m(self) -> float:
        """From its middle to a hand."""
        return max(self.shoulder, self.hips) + 0.042

    def head(self, has_helmet: bool) -> None:
        rows: list[_Row] = [
            (0, -0.012, 0, 1.47, 0.052, 0.054),
            (0, 0.002, 0, 1.525, 0.05, 0.047),
            (0, 0.026, 0, 1.54, 0.066, 0.05),
            (0, 0.016, 0, 1.575, 0.082, 0.064),
            (0, 0.008, 0, 1.62, 0.089, 0.072),
            (0, 0.005, 0, 1.675, 0.095, 0.075),
            (0, 0, 0, 1.72, 0.07, 0.056),
        ]
        skin, hair, random = self.skin, self.hair, self.random
        self.form(rows, skin, _SKIN, 10)
        self.lump(0, (0.101, 0, 1.617), (0.018, 0.014, 0.025), skin, 4)
        self.lump(
            0, (0.095, 0, 1.573), (0.007, 0.024, 0.007), np.multiply(skin, (0.8, 0.55, 0.55)), 4
        )
        for side in (-1, 1):
            self.lump(0, (0.088, side * 0.032, 1.645), (0.009, 0.015, 0.008), (40, 30, 28), 4)
            self.lump(0, (0.09, side * 0.033, 1.664), (0.008, 0.022, 0.005), hair, 4)
            self.lump(0, (0, side * 0.076, 1.63), (0.016, 0.009, 0.028), skin, 4)
        style = pick(
            random, ("long", "long", "tail", "bun") if self.is_woman else ("short", "beard")
        )
        is_long = style == "long"
        cover: list[_Row] = [
            (0, -0.062, 0, 1.42, 0.05, 0.09) if is_long else (0, -0.035, 0, 1.575, 0.04, 0.048),
            (0, -0.035, 0, 1.63, 0.072, 0.088 if is_long else 0.073),
            (0, -0.002, 0, 1.69, 0.103, 0.083),
            (0, 0, 0, 1.732, 0.078, 0.063),
            (0, 0, 0, 1.75, 0.002, 0.002),
        ]
        self.form(cover, hair, MATT, 10)
        if style in ("tail", "bun"):
            is_bun = style == "bun"
            self.lump(
                0, (-0.115, 0, 1.57 + 0.11 * is_bun), (0.04, 0.04, 0.12 - 0.08 * is_bun), hair
            )
        if style == "beard" and random.random() < 0.5:
            self.lump(0, (0.052, 0, 1.548), (0.048, 0.055, 0.026), hair)
        if has_helmet:
            self.lump(0, (-0.012, 0, 1.7), (0.135, 0.108, 0.085), pick(random, TOPS), 10, 1)
        elif random.random() < 0.2:
            color = pick(random, TOPS)
            self.lump(0, (0, 0, 1.705), (0.108, 0.089, 0.05), color, 8)
            self.lump(0, (0.11, 0, 1.69), (0.07, 0.065, 0.008), color)

    def carry(self, thing: str) -> None:
        """What the hands hold is modelled as it lies when the forearms hang down."""
        color, hand, out = (
            pick(self.random, (*_TROUSERS, *TOPS[8:])),
            PER_SIDE + FOREARM,
            self.reach_m,
        )
        if thing == "backpack":
            self.lump(0, (-self.deep - 0.06, 0, 1.23), (0.09, 0.145, 0.21), color, 8, 0.7)
        elif thing == "bag":
            self.lump(hand, (0, -out - 0.02, 0.58), (0.17, 0.05, 0.16), color, 8, 0.4)
        elif thing == "shoulder bag":
            self.lump(0, (-0.1, self.hips + 0.02, 0.97), (0.13, 0.05, 0.11), color, 8, 0.5)
        elif thing == "phone":
            self.lump(hand, (0.03, 0.03 - out, 0.76), (0.008, 0.036, 0.07), (20, 20, 22), 4)
        elif thing == "parcel":
            self.lump(hand, (0.05, 0, 0.85), (0.1, out - 0.02, 0.13), (184, 146, 100), 12, 0.15)


@cache
def figure(look: int, is_riding: bool = False) -> Figure:
    tailor, joints = _Tailor(look, is_riding), dict[str, tuple[float, ...]]()
    random = tailor.random
    tailor.trunk()
    tailor.head(has_helmet=is_riding and random.random() < 0.7)
    for name, side, first in (("left", 1, 0), ("right", -1, PER_SIDE)):
        own = {"eye": (0, 0.094, side * 0.032, 1.645), "ear": (0, 0, side * 0.08, 1.63)}
        limbs = own | tailor.leg(side, first) | tailor.arm(side, first)
        joints |= {f"{name}_{joint}": place for joint, place in limbs.items()}
    tailor.carry(carries := pick(random, _CARRIED[: 7 if is_riding else None]))
    marks = np.array([(0, 0.115, 0, 1.612), *(joints[name] for name in list(RADII)[1:])])
    rest, bones = tailor.builder.mesh(), np.r_[tailor.bones, marks[:, 0]].astype(int)
    points = np.r_[rest.vertices, marks[:, 1:]]
    return Figure(rest, bones, points, random.uniform(0.6, 1.2), carries)
