"""The score of each slice of the labels, with its interval, and whether it is weak.

A label's own score is the precision of its class at the confidence with which it is found, or 0.
The mean of those over a class is its average precision, so the mean over any slice is on that
scale, and the false alarms count although they belong to no slice.
"""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from nameframe_core.base.names import printable
from nameframe_core.derive.evaluate.records import Interval, Slice
from nameframe_core.derive.evaluate.truth import Facts
from nameframe_core.derive.scoring import IOUS, Boxes, Scored

_EDGES = {
    "size": (0, 16, 32, 64, 128, 256, 640),
    "occlusion": (0, 0.1, 0.3, 0.5, 0.7, 1),
    "viewpoint_elevation": (-90, 0, 15, 30, 45, 60, 75, 90),
    "viewpoint_azimuth": (0, 45, 90, 135, 180, 225, 270, 315, 360),
}
_FIRST = ("class", "size", "occlusion", "truncation", "viewpoint_elevation", "viewpoint_azimuth")
_BINS, _MOST_WORDS = 4, 12
_DRAWS, _THE_SAME = 400, 0.7
_FEWEST_GROUPS, _LEAST_LOSS, _BY_CHANCE = 4, 0.1, 0.05


def label_scores(scored: Scored, truths: Boxes, found: Boxes) -> np.ndarray:
    """Labels x IoU thresholds. Each argument holds the boxes of all images."""
    scores = np.zeros((len(truths), IOUS))
    for kind in np.unique(found.classes):
        own, labels = np.flatnonzero(found.classes == kind), truths.classes == kind
        own = own[np.argsort(-found.scores[own], kind="stable")]
        right, counted = (np.cumsum(scored.outcomes[own] >= least, axis=0) for least in (1, 0))
        precision = np.maximum.accumulate((right / np.maximum(counted, 1))[::-1])[::-1]
        by = scored.found_with[labels]
        # Detections of equal confidence come together.
        places = (np.searchsorted(-found.scores[own], -by, side="right") - 1).clip(0)
        scores[labels] = np.take_along_axis(precision, places, axis=0) * np.isfinite(by)
    return scores


def interval(values: np.ndarray, groups: np.ndarray, weights: Any = 1.0) -> Interval:
    """Of the weighted mean, by a Bayesian bootstrap over the groups.

    Half a group that scores 0, and half a one that scores 1, keep a few alike from seeming sure.
    """
    _, groups = np.unique(groups, return_inverse=True)
    weights = np.broadcast_to(weights, values.shape)
    sums, sizes = np.bincount(groups, values * weights), np.bincount(groups, weights)
    shapes = np.r_[np.ones(len(sums)), 0.5, 0.5]
    sums, sizes = np.r_[sums, 0, sizes.mean()], np.r_[sizes, sizes.mean(), sizes.mean()]
    random = np.random.default_rng(0)
    means = [(draw := random.gamma(shapes)) @ sums / (draw @ sizes) for _ in range(_DRAWS)]
    low, high = np.quantile(means, (0.025, 0.975)).tolist()
    mean = float(np.average(values, weights=weights))
    return round(min(low, mean), 3), round(max(high, mean), 3)


def find_slices(
    facts: Sequence[Facts],
    scores: np.ndarray,
    images: np.ndarray,
    groups: np.ndarray,
    trained: Sequence[Facts],
) -> list[Slice]:
    """All but `trained` have an entry for each scored label."""
    ap, ap50 = scores.mean(axis=1), scores[:, 0]
    names = dict.fromkeys([*_FIRST, *sorted({name for each in facts for name in each})])
    cuts = [(name, *cut) for name in names for cut in _cuts(name, facts, trained)]
    # So many slices are tried that some would look weak by chance at the usual level.
    level = NormalDist().inv_cdf(1 - _BY_CHANCE / max(len(cuts), 1))
    found, weak = (
        [],
        _weak([(name, inside, rest) for name, _, inside, rest, _ in cuts], ap, groups, level),
    )
    for number, (name, fields, inside, rest, share) in enumerate(cuts):
        own = {
            "by": name,
            "labels": int(inside.sum()),
            "images": len(np.unique(images[inside])),
            "ap": round(float(ap[inside].mean()), 3),
            "ap50": round(float(ap50[inside].mean()), 3),
            "ap_interval": interval(ap[inside], groups[inside]),
            "ap50_interval": interval(ap50[inside], groups[inside]),
            "rest_ap": round(float(ap[rest].mean()), 3) if rest.any() else None,
            "weak": number in weak,
            "trained_share": share,
        }
        found.append(Slice.model_validate(own | fields))
    return found


def _weak(
    cuts: list[tuple[str, np.ndarray, np.ndarray]], ap: np.ndarray, groups: np.ndarray, level: float
) -> set[int]:
    """A slice that only shares some of its labels with a weaker one is not named for that."""
    least, losses = _LEAST_LOSS * min(2 * ap.mean(), 1), [_loss(ap, groups, *c[1:]) for c in cuts]
    doubtful = [
        n for n, (loss, error) in enumerate(losses) if loss >= least and loss > level * error
    ]
    weak: set[int] = set()
    for number in sorted(doubtful, key=lambda n: -losses[n][0] / max(losses[n][1], 1e-9)):
        name, inside, rest = cuts[number]
        known = np.any(
            [np.zeros_like(inside), *(cuts[n][1] for n in weak if cuts[n][0] != name)], 0
        )
        loss, error = _loss(ap, groups, inside & ~known, rest & ~known)
        is_the_same = known[inside].mean() > _THE_SAME and known[rest].mean() < 1 - _THE_SAME
        if is_the_same or (loss >= least and loss > 2 * error):
            weak.add(number)
    return weak


def _loss(ap: np.ndarray, groups: np.ndarray, *sides: np.ndarray) -> tuple[float, float]:
    """By how much a slice scores under the rest, and the standard error of that."""
    means = []
    for side in sides:
        numbers = np.unique(groups[side], return_inverse=True)[1]
        means.append(np.bincount(numbers, ap[side]) / np.bincount(numbers))
    if min(map(len, means)) < _FEWEST_GROUPS:
        return 0.0, np.inf
    error = np.concatenate(means).std(ddof=1) * np.sqrt(sum(1 / len(each) for each in means))
    return float(means[1].mean() - means[0].mean()), float(error)


def _cuts(
    name: str, facts: Sequence[Facts], trained: Sequence[Facts]
) -> Iterator[tuple[dict[str, Any], np.ndarray, np.ndarray, float | None]]:
    """Each slice's fields, its labels, the others that have the fact, and its share in training."""
    values = [each.get(name) for each in facts]
    others = [value for each in trained if (value := each.get(name)) is not None]
    known, distinct = np.array([v is not None for v in values]), set(values) - {None}
    if len(distinct) < (1 if name in _FIRST else 2):
        return
    if all(isinstance(v, int | float) and not isinstance(v, bool) for v in (*distinct, *others)):
        numbers = np.array(values, float)
        edges = np.array(_EDGES.get(name) or _edges(numbers[known], len(distinct)), float)
        keys, theirs = (np.searchsorted(edges[1:-1], v, side="right") for v in (numbers, others))
        fields = {}
        for key in np.unique(keys[known]).tolist():
            own = numbers[known & (keys == key)]
            low, high = edges[key : key + 2].tolist() if name in _EDGES else (own.min(), own.max())
            text = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (low, high)))
            fields[key] = {"name": text, "low": low, "high": high}
    elif len(distinct) <= _MOST_WORDS or name in _FIRST:
        keys, theirs = np.array(list(map(str, values))), np.array(list(map(str, others)))
        fields = {
            str(v): {"name": _word(v), "value": v if isinstance(v, bool) else str(v)}
            for v in sorted(distinct, key=str)
        }
    else:
        return
    for key, own_fields in fields.items():
        inside, share = (
            known & (keys == key),
            round(float(np.mean(theirs == key)), 3) if others else None,
        )
        yield own_fields, inside, known & ~inside, share


def _edges(numbers: np.ndarray, distinct: int) -> np.ndarray:
    """Bins with about as many labels each. A few values get one each."""
    if distinct <= _BINS:
        return np.r_[np.unique(numbers), np.inf]
    inner = np.unique(np.quantile(numbers, np.arange(1, _BINS) / _BINS, method="higher"))
    return np.r_[-np.inf, inner.clip(np.unique(numbers)[1]), np.inf]


def _word(value: Any) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else printable(str(value))
