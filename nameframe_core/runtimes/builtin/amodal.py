"""Amodal masks. Each thing is traced alone, and only where something else is seen."""

import numpy as np
from numba import njit

from nameframe_core.dump.rle import encode_runs
from nameframe_core.dump.runs import Runs
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.exposure import joined_runs
from nameframe_core.runtimes.builtin.layout import (
    FRONT,
    CameraRays,
    Geometry,
    KernelInputs,
    MaterialBuffers,
)
from nameframe_core.runtimes.builtin.pixels import centre_ray
from nameframe_core.runtimes.builtin.rays import trace_body
from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.runtimes.builtin.vectors import inner
from nameframe_core.world.snapshot import Body

_BITS = 16  # a word of the mask holds that many pixels of one column
_WORDS_IN_ROW = 64


@inner
def trace_amodal(
    y: int,
    x: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    patches: np.ndarray,
    owners: np.ndarray,
    words: np.ndarray,
) -> None:
    """`patches` has rows of body, left, top, right, bottom, and the number of its first word."""
    word, patch, beyond = y * _WORDS_IN_ROW + x, 0, len(patches)
    if word >= len(words):
        return
    while beyond - patch > 1:
        middle = (patch + beyond) >> 1
        patch, beyond = (middle, beyond) if patches[middle, 5] <= word else (patch, middle)
    body, left, bottom = patches[patch, 0], patches[patch, 1], patches[patch, 4]
    width, place = patches[patch, 3] - left, word - patches[patch, 5]
    column, top, bits = left + place % width, patches[patch, 2] + place // width * _BITS, 0
    none, how = (np.inf, -1, -1, 0.0, 0.0), (np.bool_(True), FRONT, np.bool_(False))
    for row in range(top, min(top + _BITS, bottom)):
        seen = owners[row, column]
        if seen >= 0 and seen != body:
            ray, floor = centre_ray(camera, column, row), np.int64(WIDTH)
            seen = trace_body(
                scene,
                buffers,
                body,
                np.int64(scene.body_roots[body]),
                camera.origin,
                ray,
                none,
                how[0],
                how[1],
                how[2],
                stack,
                floor,
            )[1]
        bits |= int(seen == body) << row - top
    words[word] = bits


@njit(cache=True, nogil=True)
def _runs(patches: np.ndarray, words: np.ndarray) -> np.ndarray:
    runs = [0 for _ in range(0)]  # empty, and of a type that numba can infer
    for patch in range(len(patches)):
        body, left, top, right, bottom, first = patches[patch]
        for x in range(left, right):
            inside = 0
            for start in range(top, bottom + 1, _BITS):
                place = first + (start - top) // _BITS * (right - left) + x - left
                bits = np.int64(words[place]) if start < bottom else 0
                for bit in range(0 if bits == inside * ((1 << _BITS) - 1) else _BITS):
                    if bits >> bit & 1 != inside:
                        if not inside:
                            runs.append(body)
                            runs.append(x)
                        runs.append(start + bit)
                        inside = 1 - inside
    return np.array(runs)


def amodal_runs(
    device: Device,
    bodies: list[Body],
    patches: np.ndarray,
    inputs: KernelInputs,
    owners: np.ndarray,
) -> np.ndarray:
    """Rows of body, column, top and bottom, within each body's patch of the image."""
    width, height = (patches[:, 2:] - patches[:, :2]).clip(0).astype(np.int64).T
    sizes = width * -(-height // _BITS) * np.array([body.is_thing for body in bodies], bool)
    table = np.c_[np.arange(len(bodies)), patches, sizes.cumsum() - sizes][sizes > 0]
    table, words = (
        np.ascontiguousarray(table, np.int64),
        device.empty((int(sizes.sum()),), np.uint16),
    )
    rows = range(-(-len(words) // _WORDS_IN_ROW))
    device.run(trace_amodal, rows, _WORDS_IN_ROW, *inputs, table, owners, words)
    return _runs(table, device.get(words)).reshape(-1, 4)


def encode_amodal(
    bodies: list[Body], bands: list[np.ndarray], shape: tuple[int, ...]
) -> dict[int, str]:
    height, width = shape
    if len(bands) > 1:
        runs = joined_runs(width, height, np.concatenate(bands))
    else:
        runs = Runs(width, height, *bands[0].T.astype(np.int32))
    ids = [bodies[number].actor.id for number in np.unique(runs.owner).tolist()]
    return dict(zip(ids, encode_runs(runs), strict=True))
