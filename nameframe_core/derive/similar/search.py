"""Find near-duplicates among many images, with a bounded number of comparisons for each."""

from collections.abc import Iterable, Sequence
from itertools import islice

from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.similar.relation import Match, compare, labels_overlap
from nameframe_core.derive.similar.retrieval import candidates
from nameframe_core.derive.similar.signatures import View

Pair = tuple[int, int]

_FROM_EACH_RANKING = 3
_UNSCREENED = 2  # the first candidates, which are compared whatever their labels say
_MAX_COMPARED = 5
_LINKING_ROUNDS = 3


class Search:
    """Searches among `views`, which it names by index. A pair is compared only once.

    No result depends on the number of workers. A view that is None matches nothing.
    """

    def __init__(self, views: Sequence[View | None], workers: int | None) -> None:
        self.views = views
        self._views = {n: view for n, view in enumerate(views) if view}
        self._workers = workers
        self._known: dict[Pair, Match] = {}

    def match(self, a: int, b: int) -> Match:
        pair = min(a, b), max(a, b)
        if pair not in self._known:
            is_seen = a in self._views and b in self._views
            self._known[pair] = compare(self._views[a], self._views[b]) if is_seen else Match.NONE
        return self._known[pair]

    def matches(self, pairs: Iterable[Pair]) -> list[Match]:
        return list(ordered_map(lambda pair: self.match(*pair), pairs, self._workers))

    def candidates(
        self, queries: Iterable[int], among: Iterable[int], count: int = _FROM_EACH_RANKING
    ) -> dict[int, list[int]]:
        """For each query, the views that are most worth comparing with it, the best first."""
        asked, known = ([n for n in some if n in self._views] for some in (queries, among))
        ours, theirs = ([self._views[n] for n in some] for some in (asked, known))
        found = candidates(ours, theirs, count)
        return {
            query: [known[k] for k in near if known[k] != query]
            for query, near in zip(asked, found, strict=True)
        }

    def closest(
        self, queries: Iterable[int], among: Iterable[int], enough: Match = Match.SAME
    ) -> dict[int, tuple[int, Match]]:
        """For each query that has any, its closest match. One that is `enough` ends its search."""

        def search(listed: tuple[int, list[int]]) -> tuple[int, Match]:
            query, near = listed
            best = query, Match.NONE
            for other in islice(self._screened(query, near, _UNSCREENED), _MAX_COMPARED):
                if (match := self.match(query, other)) > best[1]:
                    best = other, match
                if match >= enough:
                    break
            return best

        listed = self.candidates(queries, among)
        found = ordered_map(search, listed.items(), self._workers)
        results = zip(track(found, "Looking for leaks", len(listed)), listed, strict=True)
        return {query: best for best, query in results if best[1]}

    def links(
        self, among: Sequence[int], joined: Iterable[Pair] = (), quick: bool = False
    ) -> list[Pair]:
        """Pairs of near-duplicates, enough to connect each cluster, beyond the pairs `joined`.

        A `quick` search passes over labelled images whose boxes lie in other places, and gives up
        on an image at its first miss.
        """
        listed = self.candidates(among, among, 2 * _FROM_EACH_RANKING)
        links, joined, count = list[Pair](), list(joined), max(among, default=-1) + 1
        for turn in range(_LINKING_ROUNDS):
            cluster, tried = components(count, [*joined, *links]), []
            for query, near in listed.items():
                near[:] = [n for n in near if cluster[n] != cluster[query]]
                exempt = not quick and turn < _UNSCREENED
                for other in islice(self._screened(query, near[:_MAX_COMPARED], exempt), 1):
                    tried.append((query, other))
                    near.remove(other)
            for (query, other), match in zip(tried, self.matches(tried), strict=True):
                if match is Match.SAME:
                    links.append((query, other))
                elif quick:
                    del listed[query]
        return links

    def _screened(self, query: int, near: list[int], exempt: int) -> Iterable[int]:
        view = self._views[query]
        return (n for k, n in enumerate(near) if k < exempt or labels_overlap(view, self._views[n]))


def components(count: int, pairs: Iterable[Pair]) -> list[int]:
    """For each of `count` indices, the lowest index that a chain of the pairs joins it to."""
    root = list(range(count))

    def find(n: int) -> int:
        while root[n] != n:
            root[n] = root[root[n]]
            n = root[n]
        return n

    for a, b in pairs:
        low, high = sorted((find(a), find(b)))
        root[high] = low
    return [find(n) for n in range(count)]
