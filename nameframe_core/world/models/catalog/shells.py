"""A vehicle's body as one smooth surface, and the windows, lamps and trim that lie on it.

The surface is where `Shell.distance` is 0. Points on it are found along rays from within.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.world.models.catalog.builder import MeshBuilder, grid, unit
from nameframe_core.world.models.catalog.designs import Design
from nameframe_core.world.models.meshes import Material

PAINT = Material(roughness=0.14, metallic=0.2)
GLOSS = Material(roughness=0.2, tinted=False)
HEADLAMP = replace(GLOSS, emission=(9.0, 8.4, 7.0), switches=("lights",))
TAIL_LAMP = replace(GLOSS, emission=(1.6, 0.03, 0.02), switches=("lights", "brake"))
BLACK = (22, 22, 24)
# Round half of a cross-section, from the sill. Its upper corner is at about 50.
_AROUND_RAD = np.radians([-45, -24, 0, 13, 23, 31, 37, 42, 46, 50, 54, 60, 71, 90])
_FROM_END_M = np.array([0, 0.006, 0.02, 0.045, 0.08, 0.13, 0.19, 0.26, 0.35])
_CROWN_M, _BEHIND_END_M, _LAYER_M = 0.05, 1.0, 0.004


def _smooth_max(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    return np.maximum(a, b) + np.maximum(width - abs(a - b), 0) ** 2 / (4 * width)


@dataclass(frozen=True)
class _Patch:
    origins: np.ndarray
    ways: np.ndarray
    color: ArrayLike
    material: Material
    lift_m: float
    sides: tuple[int, ...]
    uv: np.ndarray | None


class Shell:
    def __init__(self, design: Design) -> None:
        self.design, self._patches = design, list[_Patch]()
        length, width, height = design.size
        self.half_width_m, self.sill_m = width / 2, design.wheel_m * 0.6
        self.bumper_m, self.is_tall = self.sill_m + 0.28, height > 2
        waist, (rear_foot, rear_top, front_top, front_foot) = design.waist_m, design.cabin
        deck, dip = design.wheel_m * 2.3 if design.load else waist * 1.04, 0.045 * (height < 2.5)
        shares = -0.05, rear_foot, rear_top, (2 * front_top + rear_top) / 3, front_top, front_foot
        tops = deck * 0.97, deck, height - dip, height, height - dip, waist * 1.02
        bonnet = (1 + front_foot) / 2, 1.001
        self._x = np.linspace(-0.6, 0.6, 600) * length
        rough = np.interp(
            self._x / length + 0.5,
            (*shares, *bonnet),
            (*tops, waist * (0.66 + 0.36 * design.nose), waist * design.nose),
        )
        blur = np.exp(-0.5 * (np.arange(-20, 21) * length / 500 / (0.3 * design.round_m)) ** 2)
        self._top = np.convolve(np.pad(rough, 20, "edge"), blur / blur.sum(), "valid")
        self._flatness = 1 / np.hypot(1, np.gradient(self._top, self._x))
        self.cabin_m = self.x((rear_top + front_top) / 2)

    def x(self, share: float) -> float:
        return (share - 0.5) * self.design.size[0]

    def _bowed(self, x: np.ndarray, across: np.ndarray | float) -> np.ndarray:
        """Screens curve round towards the sides."""
        return x + (0.04 if self.is_tall else 0.17) * across * np.clip(x - self.cabin_m, -0.6, 1)

    def roof_line(self, x: np.ndarray, inset_m: float) -> np.ndarray:
        """The height that is so far inside the side view's outline."""
        x = self._bowed(x, 0.7)
        flatness = np.interp(x, self._x, self._flatness).clip(0.3)
        return np.interp(x, self._x, self._top) - _CROWN_M * 0.6 - inset_m / flatness

    def half_width(self, z: np.ndarray) -> np.ndarray:
        waist, lean = self.design.waist_m, 0.07 if self.is_tall else 0.34
        shoulder = np.clip((z - waist + 0.12) / 0.16, 0, 1) ** 2
        tuck = 0.3 * np.maximum(self.bumper_m + 0.1 - z, 0) ** 2
        return self.half_width_m - lean * np.maximum(z - waist, 0) - 0.035 * shoulder - tuck

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Roughly, in metres. It is negative inside."""
        x, y, z, design = points[..., 0], abs(points[..., 1]), points[..., 2], self.design
        across, half_length = (y / self.half_width_m) ** 2, design.size[0] / 2
        soft = design.round_m
        side = y - self.half_width(z) + 0.12 * soft * np.maximum(abs(x) - half_length + 1.3, 0) ** 2
        at = self._bowed(x, across)
        top = z - np.interp(at, self._x, self._top) + _CROWN_M * across
        rake = (0.02 if self.is_tall else 0.3) * (z - self.bumper_m) ** 2
        end = (
            abs(x) - half_length + soft * across * (0.3 + 0.5 * across) * (1 + 0.5 * (x > 0)) + rake
        )
        upper = _smooth_max(side, top * np.interp(at, self._x, self._flatness), soft * 0.7)
        return _smooth_max(upper, end, soft)

    def _cast(self, origins: np.ndarray, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where rays leave it, and its normals there."""
        reach, step = np.zeros((len(origins), 1)), max(self.design.size[0] * 0.55, 3)
        for _ in range(12):
            step /= 2
            reach += step * (self.distance(origins + (reach + step) * ways) < 0)[:, None]
        points = origins + reach * ways
        nudged = self.distance(points[:, None] + 0.012 * np.r_[np.eye(3), -np.eye(3)])
        return points, unit(nudged[:, :3] - nudged[:, 3:])

    def add_body(self, builder: MeshBuilder, paint: Material, dirt: float) -> None:
        """In slices along it, with arches cut for the wheels. Dirt rises from the sill."""
        design, half_length = self.design, self.design.size[0] / 2
        arch, axles = design.wheel_m * 1.15, np.array([self.x(axle) for axle in design.axles])
        about = arch * np.r_[np.cos(np.linspace(0, np.pi, 9)), 1.03, -1.03]
        corners = np.array([self.x(share) for share in design.cabin])[:, None] + (-0.08, 0, 0.08)
        ends, even = half_length - _FROM_END_M, np.linspace(-1, 1, 13)[1:-1] * half_length
        x = np.r_[ends, -ends, (axles[:, None] + about).ravel(), corners.ravel(), even]
        x = np.unique(x.clip(-half_length, half_length).round(3))[:, None]
        high = np.maximum(np.interp(x, self._x, self._top) - self.bumper_m, 0.1)
        rise = np.sin(_AROUND_RAD) * np.where(_AROUND_RAD < 0, self.bumper_m - self.sill_m, high)
        ways = unit(grid(0, self.half_width_m * np.cos(_AROUND_RAD), rise))
        origins = np.broadcast_to(grid(x, 0, self.bumper_m), ways.shape)
        found = self._cast(origins.reshape(-1, 3), ways.reshape(-1, 3))
        points, normals = (each.reshape(ways.shape) for each in found)
        gap = abs(x - axles).min(axis=1, keepdims=True)
        floor = np.where(gap < arch * 1.01, design.wheel_m + np.sqrt((arch**2 - gap**2).clip(0)), 0)
        points[..., 2] = np.maximum(points[..., 2], floor)
        points, normals = (
            np.concatenate([a, a[:, -2::-1] * (1, -1, 1)], 1) for a in (points, normals)
        )
        splashes = np.random.default_rng(len(x)).uniform(0.6, 1.2, (*points.shape[:2], 1))
        low = np.exp((self.sill_m - points[..., 2:]) / (0.1 + 0.45 * dirt)).clip(max=1) * splashes
        color = 255 - low * (50 + dirt * np.array([50, 68, 92]))
        builder.loft(points, color, paint, closed=False, normals=normals)
        for end in (slice(0, 7), slice(-7, None)):  # the lip under each bumper
            builder.loft(points[end, [0, -1]], color[end, [0, -1]], paint, closed=False)
        size = (2 * half_length - 0.7, design.size[1] - 0.5, design.wheel_m * 1.6)
        builder.boxes((0, 0, self.sill_m + size[2] / 2 - 0.03), size, (10, 10, 10))

    def patch(
        self,
        origins: np.ndarray,
        ways: ArrayLike,
        look: tuple[ArrayLike, Material],
        layer: int = 0,
        mirrored: bool = True,
        uv: np.ndarray | None = None,
    ) -> None:
        """Where a grid of rays leaves it. A higher layer lies over a lower one."""
        origins, ways = np.broadcast_arrays(origins, np.asarray(ways, float))
        lift_m, sides = 0.008 + layer * _LAYER_M, (1, -1)[: 1 + mirrored]
        self._patches.append(_Patch(origins, ways, *look, lift_m, sides, uv))

    def on_side(
        self, x: ArrayLike, z: ArrayLike, look: tuple, layer: int = 0, uv: np.ndarray | None = None
    ) -> None:
        self.patch(grid(x, 0, z), (0, 1, 0), look, layer, uv=uv)

    def on_end(
        self,
        end: int,
        across: tuple[float, float],
        z: tuple[float, float],
        look: tuple,
        layer: int = 0,
        roundness: float = 0.3,
        slant_m: float = 0.0,
        uv: np.ndarray | None = None,
    ) -> None:
        """On the nose (1) or the tail (-1). `across` is 0 in the middle and 1 at the corner."""
        u, v = rounded_grid(int(4 + 9 * (across[1] - across[0])), 4, roundness)
        side = (across[0] + (across[1] - across[0]) * u) * self.half_width_m / 0.88
        height = z[0] + (z[1] - z[0]) * v + slant_m * u**2
        origins = grid(end * (self.design.size[0] / 2 - _BEHIND_END_M), 0, height)
        if uv is not None:
            uv = uv[0] + grid(u if end > 0 else 1 - u, v) * (uv[2] - uv[0])
        self.patch(origins, unit(grid(end, side, 0)), look, layer, across[0] >= 0, uv)

    def add_patches(self, builder: MeshBuilder) -> None:
        origins = np.concatenate([patch.origins.reshape(-1, 3) for patch in self._patches])
        ways = np.concatenate([patch.ways.reshape(-1, 3) for patch in self._patches])
        (points, normals), first = self._cast(origins, ways), 0
        for patch in self._patches:
            rows = slice(first, first := first + patch.origins.size // 3)
            at, facing = (each[rows].reshape(patch.origins.shape) for each in (points, normals))
            for side in patch.sides:
                lifted, flip = at + patch.lift_m * facing, (1, side, 1)
                builder.loft(
                    lifted * flip, patch.color, patch.material, False, facing * flip, patch.uv
                )


def rounded_grid(columns: int, rows: int, roundness: float) -> tuple[np.ndarray, np.ndarray]:
    """Points over the unit square. A `roundness` of 1 draws its corners in to make a disc."""
    u, v = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
    u, v = u * np.sqrt(1 - roundness * v**2 / 2), v * np.sqrt(1 - roundness * u**2 / 2)
    return (u + 1) / 2, (v + 1) / 2
