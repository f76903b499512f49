"""The refiner's examples: windows round objects and round false proposals, each time another."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from nameframe_core.derive.train import augment
from nameframe_core.derive.train.augment import blended, extent, recolored
from nameframe_core.derive.train.backbone import PATCH
from nameframe_core.derive.train.examples import Examples
from nameframe_core.derive.train.layers import (
    AMODAL,
    CLASS,
    OUTWARDS,
    PADDING,
    VISIBLE,
    Found,
    overlap,
)
from nameframe_core.derive.train.loss import IGNORED, NOTHING, Wanted
from nameframe_core.derive.train.refiner import CLASS_MAP, OUTLINE, TIGHT, WIDE, windows_round

IMAGES_AT_ONCE = 3
_RIGHT, _WRONG = 4, 1.6  # windows in each image
_PATCH_PX, _OBJECT_PX = 240, 80  # a window is cut from a patch, in whose middle the object is
_SHARP_PX = 80  # an object that is smaller in its image shows less than a window could


class _Patch(NamedTuple):
    pixels: np.ndarray
    kinds: np.ndarray  # each pixel's class
    box: np.ndarray
    amodal: np.ndarray
    mask: np.ndarray | None  # only if the box is its extent


def window_batches(
    examples: Examples,
    proposals: Mapping[int, Found],
    patches: int,
    random: np.random.Generator,
) -> Iterator[tuple[Tensor, Tensor, Wanted]]:
    """One epoch of the images that have `proposals`: pixels, classes, and what is wanted."""
    steps, worths = -(-len(proposals) // IMAGES_AT_ONCE), _worths(examples)
    chances = np.array([worths[number].sum() for number in proposals])
    chances = chances + 0.1 * chances.mean() + 1e-9
    order = random.choice(list(proposals), (steps, IMAGES_AT_ONCE), p=chances / chances.sum())
    for numbers in order.tolist():
        rights, wrongs, sceneries = [], [], []
        for number in numbers:
            canvas, masks = examples.canvas(number), examples.masks(number)
            (width, height), truth = examples.fitted_wh(number), examples.truths[number]
            canvas[:height, :width] = image = augment.exposed(canvas[:height, :width], random)
            kinds = _kinds(masks, truth)
            sceneries += [
                augment.scenery(image, truth[:, VISIBLE], _PATCH_PX, random) for _ in "12"
            ]
            for row in _true(worths[number], random):
                box, kind = truth[row, :CLASS], int(truth[row, CLASS])
                patch = _patch(canvas, kinds, box, masks == row + 1, random)
                absent = _absent(box, truth, examples.classes)
                rights.append((patch, kind, absent, examples.shown[number][row] ** 2))
            for box, kind in _false(proposals[number], truth, random):
                patch = _patch(canvas, kinds, box, None, random)
                wrongs.append((patch, kind, _absent(box, truth, examples.classes), 0.5))
        wholes = [(p, kind) for p, kind, _, clear in rights if p.mask is not None and clear > 0.6]
        made = []
        for place, (patch, kind, absent, clarity) in enumerate([*rights, *wrongs]):
            patch = _varied(patch, sceneries, clarity, random)
            fronts = [each for each in wholes if each[1] != kind]
            if fronts and random.random() < 0.35 * clarity:
                front, other = fronts[random.integers(len(fronts))]
                patch = _behind(patch, *_moved(front, patch.box, random), other, random)
                absent = absent & (np.arange(len(absent)) != other)
            pixels, box, outline, kinds = _window(patch, patches, random)
            is_right = place < len(rights)
            kinds = kinds if examples.has_masks else np.full_like(kinds, IGNORED)
            made.append((pixels, kind, is_right * box, is_right * outline, absent, kinds))
        if made:
            images, classes, *wanted = (
                torch.from_numpy(np.stack(each)) for each in zip(*made, strict=True)
            )
            yield images.permute(0, 3, 1, 2), classes, Wanted(*wanted)


def _worths(examples: Examples) -> list[np.ndarray]:
    """How often to choose each label.

    One that is tiny, mostly hidden or cut by the image's edge is often past recognition, and would
    teach the refiner to accept anything.
    """
    worths = []
    for number, (truth, shown) in enumerate(zip(examples.truths, examples.shown, strict=True)):
        starts, ends = truth[:, AMODAL][:, :2], truth[:, AMODAL][:, 2:]
        is_cut = ((starts < 1) | (ends + 1 > examples.fitted_wh(number))).any(axis=1)
        sharp = ((ends - starts).max(axis=1) / _SHARP_PX).clip(max=1)
        clear = (sharp * (shown / 0.5).clip(max=1)) ** 1.5
        worths.append(clear * np.where(is_cut, 0.45, 1) * (truth[:, CLASS] != IGNORED))
    classes = [truth[:, CLASS].astype(int).clip(0) for truth in examples.truths]
    totals = np.bincount(np.concatenate(classes), np.concatenate(worths)) + 1e-9
    return [each / totals[own] ** 0.5 for each, own in zip(worths, classes, strict=True)]


def _kinds(masks: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each pixel's class. It is unknown in the box of a label that has no mask."""
    kinds = np.r_[NOTHING, truth[:, CLASS]].astype(np.int16)[masks]
    for row, (left, top, right, bottom) in enumerate(truth[:, VISIBLE].round().astype(int), 1):
        if not (masks[top:bottom, left:right] == row).any():
            kinds[top:bottom, left:right] = IGNORED
    return kinds


def _shared(truth: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Labels x boxes: the IoU of their amodal boxes."""
    return overlap(torch.tensor(truth[:, None, AMODAL]), torch.tensor(boxes[:, AMODAL]))[0].numpy()


def _absent(box: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """Whether each class has no object near that box."""
    near = truth[_shared(truth, box[None])[:, 0] > 0.15, CLASS]
    return ~np.isin(np.arange(count), near) & (IGNORED not in near)


def _true(worths: np.ndarray, random: np.random.Generator) -> list[int]:
    if not worths.any():
        return []
    places = (np.arange(_RIGHT) + random.random()) / _RIGHT  # evenly, so that few come twice
    order = random.permutation(np.flatnonzero(worths))
    return order[np.searchsorted(worths[order].cumsum()[:-1] / worths.sum(), places)].tolist()


def _false(
    proposals: Found, truth: np.ndarray, random: np.random.Generator
) -> list[tuple[np.ndarray, int]]:
    """Some that touch no object of their class. The surer and the larger, the likelier."""
    boxes, scores, classes = (each.numpy() for each in proposals)
    is_alike = (truth[:, CLASS, None] == classes) | (truth[:, CLASS, None] == IGNORED)
    shared = _shared(truth, boxes) * is_alike
    rows = np.flatnonzero(shared.max(axis=0, initial=0) < 0.02)
    sharp = (np.ptp(boxes[rows, AMODAL].reshape(-1, 2, 2), axis=1).max(1) / _SHARP_PX).clip(0.1, 1)
    chances = np.log(scores[rows] ** 0.7 * sharp**1.5 + 1e-9) + random.gumbel(size=len(rows))
    count = int(_WRONG + random.random())
    return [(boxes[row], int(classes[row])) for row in rows[np.argsort(-chances)[:count]]]


def _patch(
    canvas: np.ndarray,
    kinds: np.ndarray,
    boxes: np.ndarray,
    mask: np.ndarray | None,
    random: np.random.Generator,
) -> _Patch:
    """It is turned, unless that would leave an object's boxes unknown."""
    box, amodal = boxes[VISIBLE], boxes[AMODAL]
    middle, side = (amodal[:2] + amodal[2:]) / 2, max(*amodal[2:] - amodal[:2], 24)
    levels = None if mask is None else mask.view(np.uint8) * 255
    is_tight = levels is not None and np.abs(extent(levels) - box).max() < 2 + 0.02 * side
    is_whole = is_tight and np.abs(amodal - box).max() < 1 + 0.03 * side
    angle = random.normal(0, 14) if is_whole or mask is None else 0
    zoom = _OBJECT_PX / side
    matrix = cv2.getRotationMatrix2D(tuple(map(float, middle - 0.5)), angle, float(zoom))
    matrix[:, 2] += _PATCH_PX / 2 - middle
    kinds = _nearest(kinds, matrix, _PATCH_PX)
    # Sampled finely and then averaged, a large object does not alias.
    fine = int(np.ceil(0.7 / zoom))
    matrix = matrix * fine + [0, 0, (fine - 1) / 2]

    def warped(image: np.ndarray, beyond: int) -> np.ndarray:
        large = cv2.warpAffine(image, matrix, (fine * _PATCH_PX,) * 2, borderValue=(beyond,) * 3)
        return cv2.resize(large, (_PATCH_PX,) * 2, interpolation=cv2.INTER_AREA)

    box, amodal = ((boxes - np.tile(middle, 4)) * zoom + _PATCH_PX / 2).reshape(2, 4)
    if is_tight and levels is not None and (moved := warped(levels, 0)).max() > 127:
        box = extent(moved)
        return _Patch(warped(canvas, PADDING), kinds, box, box if is_whole else amodal, moved)
    return _Patch(warped(canvas, PADDING), kinds, box, amodal, None)


def _nearest(kinds: np.ndarray, matrix: np.ndarray, side: int) -> np.ndarray:
    return cv2.warpAffine(
        kinds, matrix, (side, side), flags=cv2.INTER_NEAREST, borderValue=(NOTHING,)
    )


def _varied(
    patch: _Patch, sceneries: list[np.ndarray], clarity: float, random: np.random.Generator
) -> _Patch:
    """In other colours, and perhaps before another background, or behind a piece of one."""
    if patch.mask is not None:
        behind, kinds = patch.pixels, patch.kinds
        if clarity > 0.7 and random.random() < 0.15:
            behind = sceneries[random.integers(len(sceneries))]
            kinds = np.where(patch.mask > 127, kinds, NOTHING)
        own = recolored(patch.pixels, random)
        if random.random() < 0.35:  # in part in shade, or of another colour than its scan
            own = blended(own, recolored(own, random, 2), _one_side(patch.box, random))
        patch = patch._replace(pixels=blended(behind, own, patch.mask), kinds=kinds)
    if random.random() > 0.45 * clarity:
        return patch
    front = recolored(sceneries[random.integers(len(sceneries))], random, 2)
    return _behind(patch, front, augment.occluder(patch.box, _PATCH_PX, random), NOTHING, random)


def _one_side(box: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A mask of what lies beyond a line through the box."""
    (x, y), angle = random.uniform(box[:2], box[2:]), random.uniform(0, 2 * np.pi)
    rows, columns = np.ogrid[:_PATCH_PX, :_PATCH_PX]
    beyond = (columns - x) * np.cos(angle) + (rows - y) * np.sin(angle)
    return (beyond * 255 / random.uniform(2, 20)).clip(0, 255)


def _moved(
    front: _Patch, box: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An object's pixels and mask, enlarged and laid across the box."""
    matrix = cv2.getRotationMatrix2D(
        (_PATCH_PX / 2,) * 2, random.normal(0, 30), random.uniform(0.7, 2.4)
    )
    matrix[:, 2] = matrix[:, 2] + random.normal(0, 0.3 * max(box[2:] - box[:2]), 2)
    assert front.mask is not None
    pixels, mask = (cv2.warpAffine(n, matrix, (_PATCH_PX,) * 2) for n in (front.pixels, front.mask))
    return recolored(pixels, random), mask


def _behind(
    patch: _Patch, front: np.ndarray, shape: np.ndarray, kind: int, random: np.random.Generator
) -> _Patch:
    """`kind` is the class of what is in front."""
    if patch.mask is not None:
        if (rest := augment.left_of(patch.mask, shape)) is None:
            return patch
        patch = patch._replace(box=extent(rest), mask=rest)
    pixels = blended(augment.shadowed(patch.pixels, shape, random), front, shape)
    return patch._replace(pixels=pixels, kinds=np.where(shape > 127, kind, patch.kinds))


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


def _window(patch: _Patch, patches: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Its pixels, boxes, outline and classes. Like a proposal, it lies loosely, or on a part."""
    pixels, kinds, box, amodal, mask = patch
    seen, is_wide = amodal, random.random() < 0.45
    if random.random() < (0.5 if is_wide else 0.15):
        seen = amodal + (_part(patch, random) - amodal) * min(random.uniform(0.3, 1.3), 1)
    errors = (random.normal(0, 0.22 if is_wide else 0.16, 4) * random.random()).clip(-0.24, 0.35)
    seen = seen + np.tile(seen[2:] - seen[:2], 2) * errors * OUTWARDS
    window = windows_round(
        torch.tensor(seen[None], dtype=torch.float32), WIDE if is_wide else TIGHT
    )
    (start, end), side = window.numpy().reshape(2, 2), patches * PATCH

    def cut(image: np.ndarray, beyond: int) -> np.ndarray:
        steps = (end - start) / side
        matrix = np.c_[np.diag(steps), start + steps / 2 - 0.5]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (side,) * 2, flags=flags, borderValue=(beyond,) * 3)

    outline = np.zeros((patches * OUTLINE,) * 2, np.float32)
    shares = ((box.reshape(2, 2) - start) / (end - start)).clip(0, 1).flatten()
    if mask is not None and (shown := cut(mask, 0)).max() > 127:
        outline += cv2.resize(shown, outline.shape, interpolation=cv2.INTER_AREA) / 255
        shares = extent(shown) / side
    whole = ((amodal.reshape(2, 2) - start) / (end - start)).flatten()
    boxes = np.r_[shares, whole].astype(np.float32)
    zooms = patches * CLASS_MAP / (end - start)
    kinds = _nearest(kinds, np.c_[np.diag(zooms), (0.5 - start) * zooms - 0.5], patches * CLASS_MAP)
    return augment.photographed(cut(pixels, PADDING), random), boxes, outline, kinds
