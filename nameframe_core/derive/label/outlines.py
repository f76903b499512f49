"""Exact polygons from column runs, for all the instances of a frame at once.

An outline follows pixel corners, so it is made of level edges joined by upright ones. The level
edges are the runs' tops (walked rightwards) and bottoms (walked leftwards). On each upright grid
line their ends pair off from top to bottom, which links them into rings with no tracing.
"""

from dataclasses import dataclass

import numpy as np

from nameframe_core.dump.runs import Runs, differs


@dataclass(frozen=True)
class Outlines:
    """A polygon for each 8-connected fragment, with its holes joined on by slits of no width."""

    xy: np.ndarray  # x, y, x, y... of all polygons in a row
    offsets: np.ndarray  # where each polygon begins in `xy`, and then the end
    fragments: np.ndarray  # the number of polygons of each owner


@dataclass(frozen=True)
class _Edges:
    """Level edges: the tops, sorted by owner, row and column; then the bottoms likewise."""

    owner: np.ndarray
    y: np.ndarray
    from_x: np.ndarray
    to_x: np.ndarray
    tops: int


def trace_outlines(runs: Runs) -> Outlines:
    if not len(runs.owner):
        return Outlines(np.empty(0, np.uint16), np.zeros(1, np.int32), np.empty(0, np.int32))
    edges = _level_edges(runs)
    following = _link(edges)
    head, steps_left = _rank(following)
    holes = _holes(edges, head)
    if len(holes):
        edges, following = _join_holes(runs, edges, following, holes)
        head, steps_left = _rank(following)

    heads = np.flatnonzero(steps_left == 0)
    lengths = steps_left[following[heads]] + 1
    offsets = np.append(0, np.cumsum(lengths))
    last = np.empty(len(head), np.intp)
    last[heads] = offsets[1:] - 1
    order = np.empty(len(head), np.intp)
    order[last[head] - steps_left] = np.arange(len(head))
    xy = np.empty((len(head), 4), np.uint16)
    xy[:, 0], xy[:, 1], xy[:, 2], xy[:, 3] = edges.from_x, edges.y, edges.to_x, edges.y
    fragments = np.bincount(edges.owner[heads])[runs.owners]
    return Outlines(xy.take(order, axis=0).ravel(), (4 * offsets).astype(np.int32), fragments)


def _key(owner: np.ndarray, major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """One sortable number. Coordinates, even doubled, fit in 16 bits."""
    return owner.astype(np.int64) << 32 | (major << 16 | minor)


def _level_edges(runs: Runs) -> _Edges:
    sides = []
    for y in (runs.top, runs.bottom):
        keys = _key(runs.owner, y, runs.x)
        keys.sort()
        breaks = np.flatnonzero(keys[1:] - keys[:-1] != 1)
        sides.append((keys[np.append(0, breaks + 1)], keys[np.append(breaks, -1)] + 1))
    (top_left, top_right), (bottom_left, bottom_right) = sides
    begin, end = np.append(top_left, bottom_right), np.append(top_right, bottom_left)
    low = begin.astype(np.int32)
    owner = (begin >> 32).astype(np.int32)
    return _Edges(owner, low >> 16, low & 0xFFFF, end.astype(np.int32) & 0xFFFF, len(top_left))


def _link(edges: _Edges) -> np.ndarray:
    """For each edge, the next one on its ring.

    Ends and beginnings pair off one to one, so sorting each set lines them up. Where two pixels
    touch at a corner, the top comes first, which keeps both pixels on one ring.
    """
    height = edges.y * 2
    height[edges.tops :] += 1
    ends = np.argsort(_key(edges.owner, edges.to_x, height))
    following = np.empty(len(ends), np.intp)
    following[ends] = np.argsort(_key(edges.owner, edges.from_x, height))
    return following


def _rank(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's head (the lowest edge of its ring) and the steps to it, by pointer doubling."""
    best, jump, reach = np.arange(len(following)) << 32, following, 1
    while True:
        ahead = best.take(jump)
        ahead += reach
        if not (ahead < best).any():
            return best >> 32, best & 0xFFFFFFFF
        np.minimum(best, ahead, out=best)
        jump, reach = jump.take(jump), reach * 2


def _holes(edges: _Edges, head: np.ndarray) -> np.ndarray:
    """The highest edge of each hole: a ring is a hole if that edge is a bottom."""
    rings = head[edges.tops :]
    first_bottom = np.full(edges.tops, len(head))
    np.minimum.at(first_bottom, rings, np.arange(edges.tops, len(head)))
    heads = np.flatnonzero(first_bottom < len(head))
    highest_bottom = first_bottom[heads]
    return highest_bottom[edges.y[highest_bottom] < edges.y[heads]]


def _join_holes(
    runs: Runs, edges: _Edges, following: np.ndarray, holes: np.ndarray
) -> tuple[_Edges, np.ndarray]:
    """Cut a slit from each hole's top left corner straight up to the top edge of that run."""
    owner, x = edges.owner[holes], edges.to_x[holes]
    run = np.searchsorted(_key(runs.owner, runs.x, runs.bottom), _key(owner, x, edges.y[holes]))
    slits = _key(owner, runs.top[run], x)
    order = np.argsort(slits)
    holes, x = holes[order], x[order]
    tops = _key(*(part[: edges.tops] for part in (edges.owner, edges.y, edges.from_x)))
    cut = np.searchsorted(tops, slits[order], side="right") - 1

    # Each slit adds an edge: the part of the cut edge from the slit to the next slit, or its end.
    added = len(following) + np.arange(len(holes))
    before = np.where(differs(cut), cut, added - 1)
    to_x, linked = np.append(edges.to_x, edges.to_x[cut]), np.append(following, following[cut])
    to_x[before], linked[before], linked[holes] = x, following[holes], added
    owner, y = np.append(edges.owner, edges.owner[cut]), np.append(edges.y, edges.y[cut])
    return _Edges(owner, y, np.append(edges.from_x, x), to_x, edges.tops), linked
