"""The refiner's examples: windows round objects and round false proposals, each time another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from nameframe_core.derive.train.examples import Examples, recolored
from nameframe_core.derive.train.layers import AMODAL, CLASS, PADDING, VISIBLE, Found, overlap
from nameframe_core.derive.train.loss import IGNORED, Wanted
from nameframe_core.derive.train.refiner import OUTLINE, TIGHT, WIDE, WINDOW, windows_round

IMAGES_AT_ONCE = 3
_RIGHT, _WRONG = 4, 2  # windows in each image
_PATCH_PX, _OBJECT_PX = 240, 80  # a window is cut from a patch, in whose middle the object is
_LEAST_VISIBLE = 0.2  # of what showed before an occluder was pasted


class _Patch(NamedTuple):
    pixels: np.ndarray
    box: np.ndarray
    amodal: np.ndarray
    mask: np.ndarray | None  # only if the box is its extent


def window_batches(
    examples: Examples,
    proposals: Mapping[int, Found],
    random: np.random.Generator,
) -> Iterator[tuple[Tensor, Tensor, Wanted]]:
    """One epoch of the images that have `proposals`: pixels, classes, and what is wanted."""
    steps = -(-len(proposals) // IMAGES_AT_ONCE)
    for numbers in np.resize(random.permutation(list(proposals)), (steps, IMAGES_AT_ONCE)).tolist():
        rights, wrongs = [], []
        for number in numbers:
            canvas, masks = examples.canvas(number), examples.masks(number)
            truth = examples.truths[number]
            for row, clarity in _true(proposals[number], truth, random):
                box, kind = truth[row, :CLASS], int(truth[row, CLASS])
                patch = _patch(canvas, box, masks == row + 1, random)
                rights.append((patch, kind, _absent(box, truth, examples.classes), clarity))
            for box, kind in _false(proposals[number], truth, random):
                patch = _patch(canvas, box, None, random)
                wrongs.append((patch, kind, _absent(box, truth, examples.classes), 0.75))
        others = [patch.pixels for patch, *_ in wrongs]
        made = []
        for number, (patch, kind, absent, clarity) in enumerate([*rights, *wrongs]):
            fronts = [(p, other) for p, other, *_ in rights if other != kind and p.mask is not None]
            patch = _varied(patch, others, 0.45 * clarity, random)
            if fronts and random.random() < 0.2 * clarity:
                front, other = fronts[random.integers(len(fronts))]
                patch = _behind(patch, *_moved(front, patch.box, random))
                absent = absent & (np.arange(len(absent)) != other)
            pixels, box, outline = _window(patch, random)
            is_right = number < len(rights)
            made.append((pixels, is_right * box, is_right * outline, kind, absent))
        if made:
            images, boxes, outlines, classes, absent = (
                torch.from_numpy(np.stack(each)) for each in zip(*made, strict=True)
            )
            yield images.permute(0, 3, 1, 2), classes, Wanted(boxes, outlines, absent)


def _shared(truth: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Labels x boxes: the IoU of their amodal boxes."""
    return overlap(torch.tensor(truth[:, None, AMODAL]), torch.tensor(boxes[:, AMODAL]))[0].numpy()


def _absent(box: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """Whether each class has no object near that box."""
    near = truth[_shared(truth, box[None])[:, 0] > 0.15, CLASS]
    return ~np.isin(np.arange(count), near) & (IGNORED not in near)


def _true(
    proposals: Found, truth: np.ndarray, random: np.random.Generator
) -> list[tuple[int, float]]:
    """Some objects' rows, and how clearly each shows, from 0 to 1.

    What even the head cannot find is mostly past recognition, and would teach the refiner to accept
    anything. It is seldom chosen, and not hidden further.
    """
    boxes, scores, classes = (each.numpy() for each in proposals)
    is_found = (_shared(truth, boxes) > 0.2) & (truth[:, CLASS, None] == classes)
    clarities = (2 * (is_found * scores).max(axis=1)).clip(0.01, 1)
    rows = np.tile(np.flatnonzero(truth[:, CLASS] != IGNORED), 2)
    chances = np.log(clarities[rows].clip(max=0.5)) + random.gumbel(size=len(rows))
    return [(row, clarities[row]) for row in rows[np.argsort(-chances)[:_RIGHT]]]


def _false(
    proposals: Found, truth: np.ndarray, random: np.random.Generator
) -> list[tuple[np.ndarray, int]]:
    """Some that touch no object of their class. The surer, the likelier."""
    boxes, scores, classes = (each.numpy() for each in proposals)
    is_alike = (truth[:, CLASS, None] == classes) | (truth[:, CLASS, None] == IGNORED)
    shared = _shared(truth, boxes) * is_alike
    rows = np.flatnonzero(shared.max(axis=0, initial=0) < 0.02)
    chances = 0.7 * np.log(scores[rows] + 1e-9) + random.gumbel(size=len(rows))
    return [(boxes[row], int(classes[row])) for row in rows[np.argsort(-chances)[:_WRONG]]]


def _extent(mask: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    return np.array([left, top, left + width, top + height], np.float32)


def _patch(
    canvas: np.ndarray, boxes: np.ndarray, mask: np.ndarray | None, random: np.random.Generator
) -> _Patch:
    """It is turned, unless that would leave an object's boxes unknown."""
    box, amodal = boxes[VISIBLE], boxes[AMODAL]
    middle, side = (amodal[:2] + amodal[2:]) / 2, max(*amodal[2:] - amodal[:2], 24)
    levels = None if mask is None else mask.view(np.uint8) * 255
    is_tight = levels is not None and np.abs(_extent(levels) - box).max() < 2 + 0.02 * side
    is_whole = is_tight and np.abs(amodal - box).max() < 1 + 0.03 * side
    angle = random.normal(0, 14) if is_whole or mask is None else 0
    zoom = _OBJECT_PX / side
    matrix = cv2.getRotationMatrix2D(tuple(map(float, middle - 0.5)), angle, float(zoom))
    matrix[:, 2] += _PATCH_PX / 2 - middle
    # Sampled finely and then averaged, a large object does not alias.
    fine = int(np.ceil(0.7 / zoom))
    matrix = matrix * fine + [0, 0, (fine - 1) / 2]

    def warped(image: np.ndarray, beyond: int) -> np.ndarray:
        large = cv2.warpAffine(image, matrix, (fine * _PATCH_PX,) * 2, borderValue=(beyond,) * 3)
        return cv2.resize(large, (_PATCH_PX,) * 2, interpolation=cv2.INTER_AREA)

    box, amodal = ((boxes - np.tile(middle, 4)) * zoom + _PATCH_PX / 2).reshape(2, 4)
    if is_tight and levels is not None and (moved := warped(levels, 0)).max() > 127:
        box = _extent(moved)
        return _Patch(warped(canvas, PADDING), box, box if is_whole else amodal, moved)
    return _Patch(warped(canvas, PADDING), box, amodal, None)


def _varied(
    patch: _Patch, others: Sequence[np.ndarray], hidden: float, random: np.random.Generator
) -> _Patch:
    """In other colours, and perhaps before another background, or behind a piece of one."""

    def other() -> np.ndarray:
        chosen = others[int(random.integers(len(others)))]
        return np.roll(chosen, random.integers(60, 180, 2), (0, 1))

    if patch.mask is not None:
        behind = other() if others and random.random() < 0.15 else patch.pixels
        own = recolored(patch.pixels, random, 1.2)
        if random.random() < 0.35:  # in part in shade, or of another colour than its scan
            own = _blended(own, recolored(own, random, 2), _one_side(patch.box, random))
        patch = patch._replace(pixels=_blended(behind, own, patch.mask))
    if not others or random.random() > hidden:
        return patch
    return _behind(patch, recolored(other(), random, 2), _occluder(patch.box, random))


def _one_side(box: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A mask of what lies beyond a line through the box."""
    (x, y), angle = random.uniform(box[:2], box[2:]), random.uniform(0, 2 * np.pi)
    rows, columns = np.ogrid[:_PATCH_PX, :_PATCH_PX]
    beyond = (columns - x) * np.cos(angle) + (rows - y) * np.sin(angle)
    return (beyond * 255 / random.uniform(2, 20)).clip(0, 255)


def _moved(front: _Patch, box: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """An object's pixels and mask, enlarged and laid across the box."""
    matrix = cv2.getRotationMatrix2D(
        (_PATCH_PX / 2,) * 2, random.normal(0, 30), random.uniform(0.7, 2.2)
    )
    matrix[:, 2] = matrix[:, 2] + random.normal(0, 0.35 * max(box[2:] - box[:2]), 2)
    assert front.mask is not None
    return [cv2.warpAffine(each, matrix, (_PATCH_PX,) * 2) for each in (front.pixels, front.mask)]


def _behind(patch: _Patch, front: np.ndarray, shape: np.ndarray) -> _Patch:
    pixels, box, amodal, mask = patch
    if mask is None:
        return _Patch(_blended(pixels, front, shape), box, amodal, None)
    rest = cv2.multiply(mask, 255 - shape, scale=1 / 255)
    if np.count_nonzero(rest > 127) <= _LEAST_VISIBLE * np.count_nonzero(mask > 127):
        return patch
    return _Patch(_blended(pixels, front, shape), _extent(rest), amodal, rest)


def _blended(behind: np.ndarray, front: np.ndarray, mask: np.ndarray) -> np.ndarray:
    share = mask.astype(np.float32) / 255
    return cv2.blendLinear(front, behind, share, 1 - share)


def _occluder(box: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rods, rings and lumps across the box."""
    shape, side = np.zeros((_PATCH_PX, _PATCH_PX), np.uint8), float(max(box[2:] - box[:2]))
    for _ in range(random.integers(1, 3)):
        through, angle = random.uniform(box[:2], box[2:]), random.uniform(0, 2 * np.pi)
        is_filled = random.random() < 0.4
        radii = side * random.uniform(0.2, (0.6, 1.0) if is_filled else (0.8, 3.0))
        middle = through + radii[0] * random.uniform(0.7, 1) * np.array(
            [np.cos(angle), np.sin(angle)]
        )
        outline = cv2.ellipse2Poly(
            middle.astype(int).tolist(), radii.astype(int).tolist(), int(np.degrees(angle)), 0, 360,
            int(random.choice([10, 10, 60, 90])),
        )  # fmt: skip
        if is_filled:
            cv2.fillPoly(shape, [np.asarray(outline)], (255,))
        else:
            width = 1 + int(side * random.uniform(0.05, 0.5))
            cv2.polylines(shape, [np.asarray(outline)], True, (255,), width)
    return cv2.GaussianBlur(shape, (0, 0), 0.9)


def _part(patch: _Patch, random: np.random.Generator) -> np.ndarray:
    """The box of one piece of the object, or of one end of it."""
    box = patch.box.copy()
    if patch.mask is not None:
        pieces = cv2.connectedComponentsWithStats((patch.mask > 127).view(np.uint8))[2][1:]
        if len(large := pieces[pieces[:, 4] > 0.15 * pieces[:, 4].sum()]) > 1:
            return large[random.integers(len(large)), :4].reshape(2, 2).cumsum(axis=0).flatten()
    for axis in random.permutation(2)[: random.integers(1, 3)]:
        side, length = axis + 2 * random.integers(2), box[axis + 2] - box[axis]
        box[side] += (1 if side < 2 else -1) * random.uniform(0.15, 0.55) * length
    return box


def _window(patch: _Patch, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Its pixels, boxes and outline. It is placed as a proposal would be: loosely, or on a part."""
    pixels, box, amodal, mask = patch
    seen, is_wide = amodal, random.random() < 0.45
    if random.random() < (0.5 if is_wide else 0.15):
        seen = amodal + (_part(patch, random) - amodal) * min(random.uniform(0.3, 1.3), 1)
    errors = (random.normal(0, 0.22 if is_wide else 0.16, 4) * random.random()).clip(-0.24, 0.35)
    seen = seen + np.tile(seen[2:] - seen[:2], 2) * errors * [-1, -1, 1, 1]
    window = windows_round(
        torch.tensor(seen[None], dtype=torch.float32), WIDE if is_wide else TIGHT
    )
    start, end = window.numpy().reshape(2, 2)

    def cut(image: np.ndarray, beyond: int) -> np.ndarray:
        steps = (end - start) / WINDOW
        matrix = np.c_[np.diag(steps), start + steps / 2 - 0.5]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (WINDOW,) * 2, flags=flags, borderValue=(beyond,) * 3)

    outline = np.zeros((OUTLINE, OUTLINE), np.float32)
    shares = ((box.reshape(2, 2) - start) / (end - start)).clip(0, 1).flatten()
    if mask is not None and (shown := cut(mask, 0)).max() > 127:
        outline += cv2.resize(shown, outline.shape, interpolation=cv2.INTER_AREA) / 255
        shares = _extent(shown) / WINDOW
    whole = ((amodal.reshape(2, 2) - start) / (end - start)).flatten()
    boxes = np.r_[shares, whole].astype(np.float32)
    return _photographed(cut(pixels, PADDING), random), boxes, outline


def _photographed(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From farther off, by a camera that shakes, sharpens and compresses."""
    pixels = recolored(pixels, random)
    if random.random() < 0.2:
        streak, reach = np.zeros((9, 9), np.float32), random.integers(-4, 5, 2)
        cv2.line(streak, (4 - reach).tolist(), (4 + reach).tolist(), (1,))
        pixels = cv2.filter2D(pixels, -1, streak / streak.sum())
    if random.random() < 0.5:
        return pixels
    side, sharpening = int(random.integers(WINDOW // 2, WINDOW)), random.uniform(0, 1)
    small = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
    small = cv2.addWeighted(
        small, 1 + sharpening, cv2.GaussianBlur(small, (0, 0), 1.2), -sharpening, 0
    )
    noisy = (small + random.normal(0, random.uniform(0, 4), small.shape)).clip(0, 255)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(70, 98))]
    stored = cv2.imdecode(
        cv2.imencode(".jpg", noisy.astype(np.uint8), quality)[1], cv2.IMREAD_COLOR
    )
    assert stored is not None
    return cv2.resize(stored, (WINDOW, WINDOW))
