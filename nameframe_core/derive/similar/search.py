"""Find the near-duplicates among many pictures without comparing all their thumbnails.

Outlines rule out unrelated pictures. Those that share a background all pass that test, so they
are then sifted by the few cells in which the picture at hand is unusual. Neither step ever drops
a pair that `relation.alike` accepts.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from nameframe_core.base.work import ordered_map
from nameframe_core.derive.similar.relation import (
    PROBES,
    Envelope,
    Outlines,
    Profile,
    Signature,
    agree,
    allowance,
    profile,
    strays,
)

# Pictures whose envelopes, of 50 kB each, are in memory at once. Each picture meets every shelf, so
# among many pictures a shelf is larger, as long as it stays small beside their signatures.
_SHELF_SIZE = 2048
_SHELF_SHARE, _MOST_SHELF_GROWTH = 1 / 16, 8
_BATCH_SIZE = 256
_FEW = 6  # candidates that are quicker to compare than to sift
_SIFTING_CELLS = 96


def near_duplicates(
    signatures: Sequence[Signature],
    others: Sequence[Signature] | None = None,
    workers: int | None = None,
) -> Iterator[tuple[int, int]]:
    """Each pair `i < j` of `signatures`, or each `(i in signatures, j in others)`, once."""
    asked = signatures if others is None else others
    for query in _queries(asked, signatures, others is None, workers):
        yield from ((i, query.index) for i in query.sifted().tolist() if query.matches(i))


def closest_matches(
    signatures: Sequence[Signature], others: Sequence[Signature], workers: int | None = None
) -> dict[int, int]:
    """For each of `signatures` that has near-duplicates in `others`, the closest in outline."""
    best: dict[int, tuple[int, int]] = {}
    for query in _queries(signatures, others, False, workers):
        if found := query.closest():
            best[query.index] = min(found, best.get(query.index, found))
    return {index: match for index, (_, match) in sorted(best.items())}


def clusters(signatures: Sequence[Signature], workers: int | None = None) -> list[int]:
    """For each picture, the lowest index that a chain of near-duplicates joins it to."""
    lowest = np.arange(len(signatures))
    for query in _queries(signatures, signatures, True, workers):
        rest = query.candidates
        sifted = False
        # Latest first: in a video that one joins the picture to all the others at once.
        while len(rest := rest[lowest[rest] != lowest[query.index]]):
            other, rest = int(rest[-1]), rest[:-1]
            if query.matches(other):
                kept, merged = sorted((lowest[other], lowest[query.index]))
                lowest[lowest == merged] = kept
            elif not sifted:
                rest, sifted = query.sifted(rest), True
    return lowest.tolist()


class _Shelf:
    """A run of pictures, made ready to be compared with."""

    def __init__(self, signatures: Sequence[Signature], start: int, workers: int | None) -> None:
        self.start = start
        self.signatures = list(signatures)
        self.outlines = Outlines(self.signatures)
        self._workers = workers
        self._ready: dict[int, Profile] = {}

    def picture(self, place: int) -> Profile:
        if place not in self._ready:
            self._ready[place] = profile(self.signatures[place])
        return self._ready[place]

    @cached_property
    def by_cell(self) -> Envelope:
        """All the envelopes, so that one cell of every picture lies together in memory."""
        places = range(len(self.signatures))
        rows = [bounds for _, bounds in ordered_map(self.picture, places, self._workers)]
        return Envelope(
            *(np.array([getattr(r, name) for r in rows]).T.copy() for name in Envelope.__slots__)
        )


class _Query:
    """One picture, and the pictures of one shelf that have its outline."""

    def __init__(self, index: int, picture: Signature, shelf: _Shelf, places: np.ndarray) -> None:
        self.index = index
        self.candidates = places + shelf.start
        self._picture = picture
        self._shelf = shelf

    @cached_property
    def _profile(self) -> Profile:
        place = self.index - self._shelf.start
        is_shelved = 0 <= place < len(self._shelf.signatures)
        if is_shelved and self._shelf.signatures[place] is self._picture:
            return self._shelf.picture(place)
        return profile(self._picture)

    @property
    def _tones(self) -> np.ndarray:
        return self._profile[0]

    def matches(self, candidate: int) -> bool:
        return agree(self._profile, self._shelf.picture(candidate - self._shelf.start))

    def closest(self) -> tuple[int, int] | None:
        """The distance and the index of the closest match."""
        distances = self._shelf.outlines.distances(
            self._picture, self.candidates - self._shelf.start
        )
        # If anything matches it is nearly always the closest, so try that before sifting.
        first = int(self.candidates[distances.argmin()])
        if self.matches(first):
            return int(distances.min()), first
        rest = self.sifted(self.candidates[self.candidates != first])
        apart = distances[np.searchsorted(self.candidates, rest)].astype(int)
        ranked = sorted(zip(apart.tolist(), rest.tolist(), strict=True))
        return next((found for found in ranked if self.matches(found[1])), None)

    def sifted(self, candidates: np.ndarray | None = None) -> np.ndarray:
        """The candidates, less those in which a few cells already show too many strays."""
        places = (self.candidates if candidates is None else candidates) - self._shelf.start
        if len(places) > _FEW:
            table = self._shelf.by_cell
            spare = allowance(self._count(PROBES, table.still_low, table.still_high, places))
            unread = np.ones(len(self._tones), bool)
            while len(places) > _FEW and len(cells := self._telling_cells(places, unread)):
                unread[cells] = False
                span = slice(places[-1] + 1)
                spare -= self._count(cells, table.low[cells, span], table.high[cells, span], places)
                before = len(places)
                places, spare = places[spare >= 0], spare[spare >= 0]
                if before - len(places) < 2:
                    break
        return places + self._shelf.start

    def _count(
        self, cells: np.ndarray, low: np.ndarray, high: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        span = slice(places[0], places[-1] + 1)
        is_dense = 8 * len(places) > span.stop - span.start  # a slice is far quicker than a gather
        columns = span if is_dense else places
        found = strays(self._tones[cells, None], low[:, columns], high[:, columns])
        counts = found.view(np.uint8).sum(axis=0, dtype=np.int16)
        return counts[places - span.start] if is_dense else counts

    def _telling_cells(self, places: np.ndarray, unread: np.ndarray) -> np.ndarray:
        """The cells that most often stray from a sample of the candidates."""
        votes = np.zeros(len(self._tones), np.int8)
        for place in places[:: len(places) // 4].tolist():
            bounds = self._shelf.picture(place)[1]
            votes += strays(self._tones, bounds.low, bounds.high)
        cells = np.flatnonzero((votes > 0) & unread)
        return cells[np.argsort(-votes[cells], kind="stable")[:_SIFTING_CELLS]]


def _queries(
    asked: Sequence[Signature], shelved: Sequence[Signature], one_list: bool, workers: int | None
) -> Iterator[_Query]:
    """Each asked picture against each shelf. Within one list, it meets only those before it."""
    size = min(max(_SHELF_SIZE, int(_SHELF_SHARE * len(shelved))), _MOST_SHELF_GROWTH * _SHELF_SIZE)
    for start in range(0, len(shelved), size):
        shelf = _Shelf(shelved[start : start + size], start, workers)
        for first in range(start if one_list else 0, len(asked), _BATCH_SIZE):
            batch = list(asked[first : first + _BATCH_SIZE])
            for index, row in enumerate(Outlines(batch).match(shelf.outlines), first):
                places = np.flatnonzero(row[: index - start] if one_list else row)
                if len(places):
                    yield _Query(index, asked[index], shelf, places)
