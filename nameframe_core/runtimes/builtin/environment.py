"""A snapshot's light as the kernels take it: lamps in a grid, and pictures as panoramas."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.hdri import read_hdri
from nameframe_core.runtimes.builtin.layout import CELL_M, CELLS, RADIUS, Sky
from nameframe_core.runtimes.srgb import to_linear
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.snapshot import Snapshot

_HAZE_M, _RAIN_HAZE_M = 900.0, 220.0
_BLURRED, _SAMPLED, _WRAPPED = (24, 12), (256, 128), (256, 128)  # sizes
_SHARPNESS = 24, 5, 1  # powers of the cosine; the last gives the light on a matt surface
_SPOT_RAD, _SPOT_CONTRAST = 0.2, 6.0
_NO_IMAGE = np.zeros((0, 0, 3), np.float32)


def _lamp_cells(lamps: Sequence[Lamp]) -> dict[str, np.ndarray]:
    rows, cells = [], [np.zeros(0, np.int64)]
    for lamp in lamps:
        cone, reach = math.cos(math.radians(lamp.cone_deg)), lamp.reach_m
        rows.append((*lamp.position, *lamp.direction, *lamp.color, cone, reach**2, lamp.radius_m))
        # The sphere through the tip and the rim of a narrow beam holds all of it.
        lead = reach / (2 * cone) if cone > 0.71 else 0.0
        centre = complex(*lamp.position[:2]) + lead * complex(*lamp.direction[:2])
        radius = lead or reach
        span = np.arange(min(math.ceil(2 * radius / CELL_M) + 1, CELLS))
        x, y = (math.floor((c - radius) / CELL_M) + span for c in (centre.real, centre.imag))
        apart = abs((x[:, None] + 0.5 + 1j * (y + 0.5)) * CELL_M - centre)
        reached = (apart < radius + 0.71 * CELL_M) | (len(span) == CELLS)
        cells.append((x[:, None] % CELLS * CELLS + y % CELLS)[reached])
    table = np.array(rows, np.float64).reshape(-1, RADIUS + 1)
    table, cell = table.repeat([len(c) for c in cells[1:]], axis=0), np.concatenate(cells)
    order = np.argsort(cell, kind="stable")
    starts = np.searchsorted(cell[order], np.arange(CELLS**2 + 1))
    return {"lamps": table[order], "cell_starts": starts}


def _directions(width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a panorama's pixels, whose middle is along x; and each row's solid angle for a pixel."""
    down = (np.arange(height, dtype=np.float32)[:, None] + 0.5) * math.pi / height
    turn = (0.5 - (np.arange(width, dtype=np.float32) + 0.5) / width) * math.tau
    parts = np.sin(down) * np.cos(turn), np.sin(down) * np.sin(turn), np.cos(down)
    return np.dstack(np.broadcast_arrays(*parts)), np.sin(down) * 2 * math.pi**2 / (width * height)


@cache
def _blurs() -> np.ndarray:
    ways, angles = _directions(*_BLURRED)
    cosines = np.einsum("abc,dec->abde", ways, ways).clip(0)
    weights = np.array([cosines**power * angles for power in _SHARPNESS])
    return (weights / weights.sum(axis=(3, 4), keepdims=True)).reshape(*weights.shape[:3], -1)


def _resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _blurred(panorama: np.ndarray) -> np.ndarray:
    planes = _resized(panorama, _BLURRED).reshape(-1, 3).T.copy()
    return np.einsum("lyxp,cp->lyxc", _blurs(), planes).astype(np.float32, order="C")


def _chances(panorama: np.ndarray) -> np.ndarray:
    """Cumulative along each row. The last column is cumulative down the rows."""
    light = _resized(panorama, _SAMPLED).sum(axis=2, dtype=float)
    light = cv2.GaussianBlur(
        light, (3, 3), 0.6
    )  # a bright pixel is interpolated into its neighbours
    sums = ((light + 0.05 * light.mean() + 1e-9) * _directions(*_SAMPLED)[1]).cumsum(axis=1)
    return np.c_[sums / sums[:, -1:], sums[:, -1].cumsum() / sums[:, -1].sum()]


def _brightest_spot(panorama: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The panorama without it, and its direction, colour and radius as a sun's."""
    image = _resized(panorama, (512, 256))
    (ways, angles), level = _directions(512, 256), image.sum(axis=2)
    peak = ways.reshape(-1, 3)[cv2.GaussianBlur(level * angles, (0, 0), 2).argmax()]
    usual = _SPOT_CONTRAST * (level * angles).sum() / (4 * math.pi)
    over = (1 - usual / level.clip(usual + 1e-20)) * (
        (ways * peak).sum(axis=2) > math.cos(_SPOT_RAD)
    )
    spot = image * over[..., None]
    weights = (spot.sum(axis=2) * angles).astype(float)
    if not weights.sum():
        return image, peak, np.zeros(3), 0.0
    way = (ways * weights[..., None]).sum(axis=(0, 1)) / weights.sum()
    length = float(np.linalg.norm(way))
    color = (spot * angles[..., None]).sum(axis=(0, 1), dtype=float) / math.pi
    return image - spot, way / length, color, 2 * math.sqrt(max(1 - length, 1e-5))


def _wrapped(backdrop: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A backdrop before the camera and its mirror image behind, as bright as the sky."""
    half = _resized(backdrop, (_WRAPPED[0] // 2, _WRAPPED[1]))
    half = 0.25 + 0.75 * (half + 0.01) / (half.mean() + 0.01)
    whole = np.roll(np.hstack([half, half[:, ::-1]]), _WRAPPED[0] // 4, axis=1)
    return (whole * mean).astype(np.float32)


class Environment:
    """Keeps an HDRI on the device from frame to frame."""

    def __init__(self, device: Device, is_realistic: bool) -> None:
        self._device, self._is_realistic = device, is_realistic
        blurred = np.zeros((0, 0, 0, 3), np.float32)
        self._blank = device.put((_NO_IMAGE, _NO_IMAGE, blurred, np.zeros((0, 0))))
        self._file: Path | None = None

    def sky(self, snapshot: Snapshot) -> Sky:
        light, put = snapshot.light, self._device.put
        backdrop, panorama, blurred, chances = self._blank
        to_sun, sun, radius = np.array(light.to_sun), np.array(light.sun), light.sun_radius_rad
        heading, haze = 0.0, 1 / _HAZE_M + light.rain / _RAIN_HAZE_M
        if snapshot.backdrop is not None:
            picture, ahead = to_linear(snapshot.backdrop), snapshot.view.world_to_camera[2]
            backdrop, heading = put(picture), math.atan2(ahead[1], ahead[0])
        if snapshot.hdri:
            (panorama, blurred, chances), (way, sun, radius) = self._hdri(snapshot.hdri)
            heading, haze = math.atan2(to_sun[1], to_sun[0]), 0.0
            level = complex(*way[:2]) * complex(math.cos(heading), math.sin(heading))
            to_sun = np.array([level.real, level.imag, way[2]])
        elif snapshot.backdrop is not None:
            whole = _wrapped(picture, 0.7 * np.array(light.zenith) + 0.3 * np.array(light.horizon))
            panorama, blurred = put((whole, _blurred(whole)))
        return Sky(
            to_sun=tuple(to_sun.astype(float).tolist()),
            sun=tuple(sun.astype(float).tolist()),
            sun_radius=float(radius),
            zenith=light.zenith,
            horizon=light.horizon,
            ground=light.ground,
            clouds=float(light.clouds),
            rain=float(light.rain),
            darkness=float(light.darkness),
            haze_per_m=haze,
            backdrop=backdrop,
            panorama=panorama,
            blurred=blurred,
            chances=chances,
            heading=heading,
            has_hdri=bool(snapshot.hdri),
            **{name: put(array) for name, array in _lamp_cells(light.lamps).items()},
        )

    def _hdri(
        self, file: Path
    ) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, np.ndarray, float]]:
        """Paths are aimed at all of it. The fast quality takes its brightest spot as the sun."""
        if file != self._file:
            image, chances, sun = read_hdri(file), self._blank[3], (np.eye(3)[2], np.zeros(3), 0.0)
            if self._is_realistic:
                rest, chances = image, _chances(image)
            else:
                rest, way, color, radius = _brightest_spot(image)
                sun = way, color, radius
            self._arrays = self._device.put((image, _blurred(rest), chances))
            self._sun, self._file = sun, file
        return self._arrays, self._sun
