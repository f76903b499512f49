"""Find thumbnails that share pixels with a photograph: crops, at any size, mirrored or turned.

Each photograph is cut into overlapping tiles, so that any crop is much like one of them. Features
lay the thumbnail on that tile, and then all the pixels that the two share must agree.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.similar.alignment import feature_transform
from nameframe_core.derive.similar.retrieval import candidates
from nameframe_core.derive.similar.signatures import View, signature
from nameframe_core.dump.images import THUMBNAIL_PIXELS, shrunk

_PHOTOGRAPH_PIXELS = 640 * 480
_TILINGS = ((1, 1), (0.6, 3), (0.33, 5))  # a tile's share of each side, and how many lie along it
_STRETCHES = (1, 1.5, 1 / 1.5)  # features bear the rest, up to 2 to 1
_BATCH = 200  # photographs, whose tiles take 150 MB
# Photographs of one place crowd each other out, so a search goes on for as long as tiles are alike.
_FROM_EACH_RANKING, _MAX_MISSES = 16, 6
_MIN_OVERLAP = 0.25  # of the smaller image
_MIN_SHARED_PIXELS = 24 * 24
_MIN_DETAIL_CORRELATION, _MAX_LEVELS_APART = 0.95, 20
_ECC_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)


@dataclass(frozen=True)
class _Part:
    """A tile or a stretched form of an image."""

    number: int
    view: View
    to_image: np.ndarray  # 3 x 3, from the pixels of its features


def find_crops(
    thumbnails: Sequence[np.ndarray],
    photographs: Sequence[Callable[[], np.ndarray]],
    workers: int | None,
) -> Iterator[tuple[int, int]]:
    """The indices of each thumbnail and photograph that share pixels. All images are grey."""

    def stretched(n: int) -> list[_Part]:
        return [_part(n, thumbnails[n], stretch=stretch) for stretch in _STRETCHES]

    def tiled(n: int) -> tuple[np.ndarray, list[_Part]]:
        grey = shrunk(photographs[n](), _PHOTOGRAPH_PIXELS)
        return grey, list(_tiles(n, grey))

    def confirmed(listed: tuple[_Part, list[int]]) -> tuple[int, int] | None:
        query, near = listed
        misses = 0
        for tile in (tiles[n] for n in near):
            matrix, _ = feature_transform(query.view.signature, tile.view.signature)
            misses = misses + 1 if matrix is None else 0
            if misses == _MAX_MISSES:
                break
            if matrix is not None:
                whole = tile.to_image @ _square(matrix) @ np.linalg.inv(query.to_image)
                if _is_copy(thumbnails[query.number], greys[tile.number], whole):
                    return query.number, tile.number
        return None

    made = ordered_map(stretched, range(len(thumbnails)), workers)
    queries = [part for parts in made for part in parts]
    starts = range(0, len(photographs) if queries else 0, _BATCH)
    for start in track(starts, "Looking for copies of the photographs", len(starts)):
        numbers = range(len(photographs))[start : start + _BATCH]
        greys, tiles = dict[int, np.ndarray](), list[_Part]()
        for n, (grey, parts) in zip(numbers, ordered_map(tiled, numbers, workers), strict=True):
            greys[n] = grey
            tiles += parts
        near = candidates([q.view for q in queries], [t.view for t in tiles], _FROM_EACH_RANKING)
        yield from filter(None, ordered_map(confirmed, zip(queries, near, strict=True), workers))


def _tiles(number: int, grey: np.ndarray) -> Iterator[_Part]:
    for share, count in _TILINGS:
        height, width = (max(round(side * share), 1) for side in grey.shape)
        tops, lefts = np.linspace(0, np.subtract(grey.shape, (height, width)), count, dtype=int).T
        for top, left in product(tops, lefts):
            yield _part(number, grey[top : top + height, left : left + width], (left, top))


def _part(
    number: int, grey: np.ndarray, corner_xy: tuple[int, int] = (0, 0), stretch: float = 1
) -> _Part:
    """All are described at one size, so that a tile's features are those of a crop like it."""
    size_wh = np.array(grey.shape[::-1])
    wanted = size_wh * (THUMBNAIL_PIXELS / grey.size) ** 0.5 * stretch ** np.array([0.5, -0.5])
    made = signature(cv2.cvtColor(_resized(grey, wanted)[0], cv2.COLOR_GRAY2RGB))
    to_image = _scaling(size_wh / made.size_wh)
    to_image[:2, 2] += corner_xy
    return _Part(number, View(made), to_image)


def _is_copy(a: np.ndarray, b: np.ndarray, a_to_b: np.ndarray) -> bool:
    """Whether they agree wherever they overlap, but for their tone curves."""
    if abs(np.linalg.det(a_to_b)) < 1:
        a, b, a_to_b = b, a, np.linalg.inv(a_to_b)
    b, scaling = _resized(b, b.shape[::-1] / np.linalg.norm(a_to_b[:2, :2], axis=1))
    a, b = (cv2.GaussianBlur(each.astype(np.float32), (0, 0), 1) for each in (a, b))
    matrix = (scaling @ a_to_b)[:2].astype(np.float32)
    try:
        _, refined = cv2.findTransformECC(a, b, matrix, cv2.MOTION_AFFINE, _ECC_STOP, None, 1)  # type: ignore[call-overload]
    except cv2.error:  # it did not converge
        return False
    flags, size_wh = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, a.shape[::-1]
    shared = cv2.warpAffine(np.ones(b.shape, np.uint8), refined, size_wh, flags=flags)
    inside = cv2.erode(shared, np.ones((7, 7)), None, (-1, -1), 1, cv2.BORDER_CONSTANT, (0,)) > 0
    if inside.sum() < max(_MIN_OVERLAP * min(a.size, b.size), _MIN_SHARED_PIXELS):
        return False
    b = cv2.warpAffine(b, refined, size_wh, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    a = np.where(shared, a, b)
    powers = np.vander(b[inside] / 255, 4).astype(float)
    curve = np.linalg.solve(powers.T @ powers + 1e-6 * np.eye(4), powers.T @ a[inside])
    b, before = np.polyval(curve, b / 255).astype(np.float32), b
    # A change of tone may have clipped one colour, which no curve of grey can follow.
    tolerance = _MAX_LEVELS_APART + np.abs(b - before)[inside].mean() / 2
    p, q = ((each - cv2.blur(each, (5, 5)))[inside] for each in (a, b))
    is_alike = p @ q > _MIN_DETAIL_CORRELATION * np.sqrt((p @ p) * (q @ q))
    # No spot may stand out, so the same place with other objects is no copy.
    return bool(is_alike and np.abs(cv2.blur(a - b, (3, 3)))[inside].max() <= tolerance)


def _resized(grey: np.ndarray, size_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And the matrix from the old pixels to the new."""
    size_wh = np.maximum(np.rint(size_wh), 1).astype(int)
    method = cv2.INTER_AREA if size_wh.prod() < grey.size else cv2.INTER_LINEAR
    resized = cv2.resize(grey, size_wh.tolist(), interpolation=method)
    return resized, _scaling(size_wh / grey.shape[::-1])


def _scaling(factors_xy: np.ndarray) -> np.ndarray:
    return _square(np.column_stack([np.diag(factors_xy), (factors_xy - 1) / 2]))


def _square(affine: np.ndarray) -> np.ndarray:
    return np.vstack([affine, (0, 0, 1)])
