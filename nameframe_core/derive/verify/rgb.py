"""The picture against the mask: do the mask's outlines show in the picture?

The test is relative. It compares the picture's contrast on an outline with its contrast on the
same outline moved aside, so darkness, haze and noise weaken both alike. A weak fit is an error only
where a sound frame would have given a strong one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, compress

import cv2
import numpy as np

from nameframe_core.derive.verify.evidence import Evidence
from nameframe_core.derive.verify.findings import Notes

_LEAST_OUTLINE = 100  # points, below which chance decides too much
_LONG_OUTLINE, _MOST_POINTS = 500, 6000
_BLACK_MEAN, _BLACK_NOISE = 1.5, 3  # grey levels
_CLEAR = 3.5  # in standard deviations of the moved outlines
_CHANCE = 1.5  # in the same unit: what the choice of a part of an outline can take off
_LEAST_SPREAD = 0.003  # of scores, so that a flat picture divides by something
_CLUTTERED, _PLAIN_EDGE = 45, 15  # in levels, summed over the channels
_TURNS = np.arange(48) * 2.399963
_ASIDE = np.linspace(5, 20, 48)[:, None] * np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1)
_ASIDE = _ASIDE.round().astype(int)
_NEARBY = np.indices((9, 9)).reshape(2, -1).T - 4
_IS_CLOSE = abs(_NEARBY).max(axis=1) <= 1  # renderers differ by that much
_HERE = np.zeros((1, 2), int)
_MARGIN = 20  # pixels, the furthest move
_BAND_PX = 1 << 16  # filtered at once, in the processor's cache
_FAINT_LIFT = 0.06
_CROWDED = 0.16  # points of outline for each pixel, from which one moved aside lands on others
_STRAIGHT_PX = 2  # the spread about a line
_PEAK = 2  # in standard deviations of the nearby moves
_THINGS_AT_ONCE, _THING_POINTS = 32, 400
_HARDLY = "the mask's outlines hardly show in the image. Look at the frame."


class _Edges:
    """Contrast across each level and each upright pixel border, smoothed along it against noise.

    A margin repeats the outermost values, so that a moved outline needs no clipping.
    """

    def __init__(self, rgb: np.ndarray, overlay_xywh: list[int] | None) -> None:
        height, width, _ = rgb.shape
        self.padded = np.empty((2, height + 2 * _MARGIN, width + 2 * _MARGIN), np.float32)
        self.inside = self.padded[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        across, along = np.array([-0.3, -0.7, 0.7, 0.3]), np.array([1, 2, 2, 2, 1]) / 8
        rows = max(_BAND_PX // width, 32)
        for top in range(0, height, rows):
            above = min(top, 2)
            band = rgb[top - above : top + rows + 2]
            for plane, x, y in zip(self.inside, (along, across), (across, along), strict=True):
                step = cv2.sepFilter2D(band, cv2.CV_32F, x, y)[above : above + rows]
                cv2.transform(np.abs(step, out=step), np.ones((1, 3)), plane[top : top + rows])
        if overlay_xywh:
            _calm(self.inside, overlay_xywh)
        for lines in (self.padded, self.padded.swapaxes(1, 2)):
            lines[:, :_MARGIN] = lines[:, _MARGIN, None]
            lines[:, -_MARGIN:] = lines[:, -_MARGIN - 1, None]


@dataclass(frozen=True)
class _Outline:
    """Points between two pixels: (y, x) and the one above it (axis 0), or left of it (axis 1)."""

    axis: np.ndarray
    y: np.ndarray
    x: np.ndarray
    owners: np.ndarray  # of the two pixels

    @classmethod
    def of(cls, seen: Evidence) -> "_Outline":
        axis = np.repeat([0, 1], [len(places) for places in seen.borders])
        y, x = np.divmod(np.concatenate(seen.borders), seen.runs.width)
        return cls(axis, y, x, np.stack([seen.owners[y, x], seen.owners[y - 1 + axis, x - axis]]))

    def __len__(self) -> int:
        return len(self.x)

    def part(self, chosen: np.ndarray, most: int = _MOST_POINTS) -> "_Outline":
        at = np.flatnonzero(chosen)
        return self[at[:: len(at) // most + 1]]

    def __getitem__(self, at: np.ndarray) -> "_Outline":
        return _Outline(self.axis[at], self.y[at], self.x[at], self.owners[:, at])

    def is_straight(self) -> bool:
        """Whether it is one line, to the eye."""
        points = np.stack([self.x, self.y])
        return bool(np.linalg.eigvalsh(np.cov(points, bias=True))[0] < _STRAIGHT_PX**2)

    def contrast(self, edges: _Edges, moves: np.ndarray) -> np.ndarray:
        """The picture's contrast across each point, for each move of the outline."""
        _, height, width = edges.padded.shape
        places = (self.axis * height + self.y + _MARGIN) * width + self.x + _MARGIN
        return edges.padded.take(places + (moves[:, :1] * width + moves[:, 1:]))


@dataclass(frozen=True)
class _Fit:
    """How far an outline's contrast stands above that of the same outline moved aside."""

    lift: float
    spread: float  # the standard deviation of the moved outlines
    softness: float  # the contrast that counts as half an edge
    usual: float

    @classmethod
    def of(cls, outline: _Outline, edges: _Edges) -> "_Fit":
        aside = outline.contrast(edges, _ASIDE)
        softness = 2 * float(aside.mean()) + 0.5
        scores = _score(aside, softness)
        usual = float(np.median(scores))
        lift = float(_score(outline.contrast(edges, _HERE), softness)[0]) - usual
        return cls(lift, float(scores.std()) + _LEAST_SPREAD, softness, usual)

    @property
    def deviations(self) -> float:
        return self.lift / self.spread

    @property
    def is_clear(self) -> bool:
        return self.deviations >= _CLEAR or self.lift > 0.2


def _score(contrast: np.ndarray, softness: float) -> np.ndarray:
    """Saturates, so that a few strong edges cannot speak for a whole outline."""
    return (contrast / (contrast + softness)).mean(axis=1)


def _calm(edges: np.ndarray, box_xywh: list[int]) -> None:
    """Give an overlay the usual contrast of the rest of the picture, in place of the video's."""
    x, y, w, h = box_xywh
    covered = edges[:, y : y + h + 1, x : x + w + 1]
    covered[:] = np.nan
    rest = edges[:, ::3, ::3]
    rest = rest[~np.isnan(rest)]
    covered[:] = np.median(rest) if len(rest) else 0


def _overlay_explains(seen: Evidence, fit: _Fit) -> bool:
    """Whether so weak a fit can be what an overlay has left of one that was just clear."""
    if seen.screen is None:
        return False
    left = seen.things_uncovered()
    return left < 0.5 or fit.deviations > _CLEAR * left - _CHANCE


def _clutter_explains(scenery: _Outline, edges: _Edges, fit: _Fit) -> bool:
    """In a street there are edges everywhere, so no outline stands far above them. Things whose
    outlines show about as well as the scenery's do are not missing."""
    if fit.lift < 0.02 or len(scenery) < _LEAST_OUTLINE:
        return False
    known = _Fit.of(scenery, edges)
    return known.deviations > 1 and fit.lift > 0.4 * known.lift


def _blank_look(seen: Evidence, rgb: np.ndarray) -> str | None:
    """How a picture looks that shows nothing, apart from its overlay."""
    for stride in (16, 1):  # a few pixels are nearly always enough to tell that it shows something
        pixels = rgb[::stride, ::stride].reshape(-1, 3)
        if seen.screen is not None:
            pixels = pixels[seen.owners[::stride, ::stride].ravel() != seen.screen]
        spread = np.ptp(pixels, axis=0).max() if len(pixels) else 0
        if spread > _BLACK_NOISE:
            return None
    if (pixels.mean(axis=0) < _BLACK_MEAN).all():
        return "black"
    return "one flat colour" if spread <= 1 else None


def check_rgb(seen: Evidence, rgb: np.ndarray, notes: Notes) -> None:
    notes.ran.add("rgb")
    everything = _Outline.of(seen)
    if seen.screen is not None:
        # An overlay's edge always shows, and so would vouch for any picture.
        everything = everything.part((everything.owners != seen.screen).all(axis=0), 1 << 62)
        if seen.areas.get(seen.screen) == seen.owners.size:
            return
    of_things = seen.is_thing[everything.owners].any(axis=0)
    # Haze hides a horizon, and any cloud or ripple that runs beside it fits it as well.
    only_horizon = bool(len(everything)) and not of_things.any() and everything.is_straight()
    if look := _blank_look(seen, rgb):
        if len(everything):
            message = f"the image is {look}, but the mask is not. Check the colour camera."
            notes.add("rgb", "warning" if only_horizon else "error", message)
        return
    if not seen.areas and seen.actors:
        message = "seg.png is blank, though actors are listed. Check that they are all out of view."
        notes.warn("rgb", message)
    # Scenery stays put from frame to frame, so things say more than it does.
    outline = everything.part(of_things if of_things.any() else ~of_things)
    if len(outline) < _LEAST_OUTLINE:
        return
    edges = _Edges(rgb, None if seen.screen is None else seen.boxes_xywh.get(seen.screen))
    fit = _Fit.of(outline, edges)
    nearby = _score(outline.contrast(edges, _NEARBY), fit.softness) - fit.usual
    problem = _flipped(outline, edges, fit) or _moved(outline, fit, nearby)
    if problem and not only_horizon:
        notes.error("rgb", problem)
    elif fit.is_clear:
        _check_things(seen, everything, edges, fit, notes)
    elif not of_things.any():
        notes.warn("rgb", _HARDLY)
    elif clutter := _clear_clutter(seen, everything, edges):
        notes.warn("rgb", _HARDLY)
        _check_things(seen, everything, edges, clutter, notes)
    elif _should_show(seen, everything, edges, fit, nearby):
        notes.error(
            "rgb",
            "the image does not show the mask's outlines. Check that it is this frame's image, "
            "and that the things in the mask were drawn in it.",
        )
    else:
        notes.warn("rgb", _HARDLY)


def _flipped(outline: _Outline, edges: _Edges, fit: _Fit) -> str | None:
    _, height, width = edges.inside.shape
    upside_down, mirrored = height - outline.y - outline.axis, width - 1 - outline.x + outline.axis
    for how, y, x in (
        ("upside down", upside_down, outline.x),
        ("mirrored", outline.y, mirrored),
        ("turned by 180 degrees", upside_down, mirrored),
    ):
        flipped = _Fit.of(_Outline(outline.axis, y, x, outline.owners), edges)
        if flipped.deviations > max(_CLEAR + 1, fit.deviations) and flipped.lift > 1.5 * fit.lift:
            return f"the mask is {how}: it fits the image when flipped. Flip one of them."
    return None


def _moved(outline: _Outline, fit: _Fit, nearby: np.ndarray) -> str | None:
    """`nearby` is the lift at each of the nearby moves."""
    best = nearby.max()
    is_strong = best > max(1.6 * fit.lift, 0.2)
    # Among a street's edges no fit is strong, but that of a long outline is clear.
    is_clear = len(outline) >= _LONG_OUTLINE and best > max(2 * fit.lift, _CLEAR * fit.spread)
    if _IS_CLOSE[nearby.argmax()] or not (is_strong or is_clear):
        return None
    down, right = _NEARBY[nearby.argmax()]
    return (
        f"the image fits the mask only when that is moved by ({right}, {down}) px. Check that "
        "both come from one instant and one camera."
    )


def _clear_clutter(seen: Evidence, everything: _Outline, edges: _Edges) -> _Fit | None:
    """The fit of the unlabelled objects, if it shows that the picture is this frame's. A thing
    among them may well have the colour of its ground."""
    owners = everything.owners
    outline = everything.part(
        seen.is_object[owners].any(axis=0) & ~seen.is_thing[owners].any(axis=0)
    )
    if len(outline) < _LEAST_OUTLINE:
        return None
    fit = _Fit.of(outline, edges)
    return fit if fit.deviations >= _CLEAR else None


def _should_show(
    seen: Evidence, everything: _Outline, edges: _Edges, fit: _Fit, nearby: np.ndarray
) -> bool:
    """Whether nothing but a fault explains so weak a fit of the things' outlines."""
    # A picture that has no edges anywhere is too dark or too faint to speak against the mask.
    thinned = edges.inside[:, ::2, ::2]
    has_edges = np.percentile(thinned, 99.8) > 3.5 * np.median(thinned) + 3
    if not has_edges or fit.lift >= 0.1 or len(everything) > _CROWDED * seen.owners.size:
        return False
    # However faint they are, the picture's edges are the mask's if they peak right on them.
    around = nearby[~_IS_CLOSE]
    peak = (fit.lift - np.median(around)) / (around.std() + _LEAST_SPREAD)
    if peak > _PEAK and _IS_CLOSE[nearby.argmax()]:
        return False
    scenery = everything.part(~seen.is_thing[everything.owners].any(axis=0))
    return not (_overlay_explains(seen, fit) or _clutter_explains(scenery, edges, fit))


def _faint_things(
    seen: Evidence, everything: _Outline, edges: _Edges
) -> Iterator[tuple[int, _Outline]]:
    """The things whose own outlines may be too faint, out of many that are fitted together."""
    # Where two things meet, either could have made the edge.
    free = everything[np.flatnonzero(seen.is_thing[everything.owners].sum(axis=0) == 1)]
    holder = np.where(seen.is_thing[free.owners[0]], free.owners[0], free.owners[1])
    order, counts = np.argsort(holder, kind="stable"), np.bincount(holder).tolist()
    things = [
        (owner, order[end - count : end : count // _THING_POINTS + 1])
        for owner, (count, end) in enumerate(zip(counts, accumulate(counts), strict=True))
        if count >= _LEAST_OUTLINE // 2
    ]
    for start in range(0, len(things), _THINGS_AT_ONCE):
        batch = things[start : start + _THINGS_AT_ONCE]
        lengths = np.array([len(points) for _, points in batch])
        first = np.cumsum(lengths) - lengths
        together = free[np.concatenate([points for _, points in batch])]
        contrast = together.contrast(edges, np.concatenate([_HERE, _ASIDE]))
        softness = 2 * np.add.reduceat(contrast[1:].mean(axis=0), first) / lengths + 0.5
        contrast /= contrast + softness.astype(np.float32).repeat(lengths)
        scores = np.add.reduceat(contrast, first, axis=1) / lengths
        lifts = scores[0] - np.median(scores[1:], axis=0)
        for owner, points in compress(batch, lifts < _FAINT_LIFT + 1e-3):  # sums round otherwise
            yield owner, free[points]


def _check_things(
    seen: Evidence, everything: _Outline, edges: _Edges, whole: _Fit, notes: Notes
) -> None:
    for owner, outline in _faint_things(seen, everything, edges):
        actor = seen.actors[owner]
        if actor.ignore or actor.crowd:
            continue
        fit = _Fit.of(outline, edges)
        if fit.lift < _FAINT_LIFT and fit.deviations < 2 and whole.lift > 0.12:
            # Among many edges, as of a far car in a street, a real outline need not stand out.
            cluttered = fit.softness > _CLUTTERED
            if cluttered and np.median(outline.contrast(edges, _HERE)) > _PLAIN_EDGE:
                continue
            sure = fit.lift < 0.03 and len(outline) >= _LEAST_OUTLINE and whole.lift > 0.2
            sure = sure and seen.uncovered(owner) == 1  # its other side may be what shows
            sure = sure and not cluttered
            notes.add(
                "rgb",
                "error" if sure else "warning",
                "is in the mask, but the image shows nothing there. Check that it is drawn for "
                "the colour camera too, and is not transparent.",
                actor,
            )
