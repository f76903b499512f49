"""Split frames against the record, so that what has trained is never held out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from nameframe_core.derive.similar import Match, Search, View
from nameframe_core.derive.similar.retrieval import candidates
from nameframe_core.derive.split import strategies
from nameframe_core.derive.split.balance import Group, assign
from nameframe_core.derive.split.grouped import grouped_split
from nameframe_core.derive.split.items import DROPPED, HELD_OUT, SPLITS, Item, SplitResult
from nameframe_core.derive.split.record import SplitRecord
from nameframe_core.derive.split.source import source_split

_COPY, _LAYOUT, _NEAR = "copy:", "layout:", "near:"  # the kinds of tie
_VIEWS_AT_ONCE = 10_000
_NAMED_MOVES = 10


def ties_of(item: Item) -> Iterator[str]:
    """Frames that share a tie must share a split. A copy is augmented, relit, or of one instant."""
    instant = item.instant.partition("/")[2]
    yield from (f"{_COPY}{fingerprint[:16]}/{instant}" for fingerprint in item.family)
    if item.arrangement:
        yield _COPY + item.arrangement
    if item.layout:
        yield _LAYOUT + item.layout


@dataclass(frozen=True)
class Peers:
    """The other dumps of a workspace, which the split of one dump has to fit in with."""

    is_present: Callable[[str], bool]
    # Given the recorded dumps and this dump's size: a group for each other dump, and last for this.
    describe: Callable[[Mapping[str, Counter[str]], int], list[Group]]


@dataclass
class RecordedSplit:
    """One export's split. `draft` does the slow part, so that `settle` holds the record briefly.

    `views` name classes by `class_code`, so that they compare with the views of other exports.
    """

    items: Sequence[Item]
    views: Sequence[View | None]
    strategy: str
    fractions: Mapping[str, float]
    workers: int | None
    former: Mapping[str, float] | None = None  # the last export's fractions, if they were others
    peers: Peers | None = None
    moved: set[str] = field(default_factory=set)  # the keys whose recorded split `settle` changed

    def __post_init__(self) -> None:
        self._search, self._keys = Search(self.views, self.workers), {i.key for i in self.items}
        self._last: tuple[object, SplitResult] | None = None

    def recorded(self, record: SplitRecord) -> dict[str, str]:
        frames = (record.get(item.key) for item in self.items)
        return {frame.key: frame.split for frame in frames if frame and frame.split}

    def of_copies(self, record: SplitRecord, recorded: Mapping[str, str]) -> dict[str, str]:
        """The splits that new frames take from recorded copies of themselves."""
        new = (item for item in self.items if item.key not in recorded)
        ties = {item.key: [t for t in ties_of(item) if t.startswith(_COPY)] for item in new}
        return _inherited(record, ties, (*SPLITS, DROPPED))

    def draft(self, pins: Mapping[str, str], fractions: Mapping[str, float]) -> SplitResult:
        if not self._last or self._last[0] != (pins, fractions):
            self._last = (pins, fractions), self._assign(pins, fractions)
        return self._last[1]

    def _assign(self, pins: Mapping[str, str], fractions: Mapping[str, float]) -> SplitResult:
        items = self.items
        if self.strategy == "source":
            return source_split(items, self._search, pins)
        if len(fractions) == 1:
            return SplitResult(["train"] * len(items))
        if self.strategy == "grouped":
            return grouped_split(items, self._search, fractions, pins, self.former, not self.peers)
        return strategies.split_by_name(self.strategy, items, fractions, pins, self.former)

    def settle(self, record: SplitRecord) -> SplitResult:
        """Decide each frame's split, and put it in the record."""
        items, recorded = self.items, self.recorded(record)
        known = recorded | self.of_copies(record, recorded)
        for item in items:
            record.add(item.key, item.name, ties_of(item))
        new = [n for n, item in enumerate(items) if item.key not in known]
        self._tie_near_duplicates(record, new, recorded)
        pins = known | _inherited(record, {items[n].key: record.ties(items[n].key) for n in new})

        others = self._others(record) if len(pins) < len(self._keys) else {}
        fractions = self.fractions
        if self.strategy == "grouped":
            fractions = _making_up(fractions, sum(others.values(), Counter()), len(items))
        result = self.draft(pins, fractions)
        splits, notes = list(result.splits), list(result.notes)
        is_whole = self.strategy == "by_dump" or (self.strategy, *{*splits}) == ("grouped", "train")
        if self.peers and is_whole and not pins and len(fractions) > 1:
            groups = self.peers.describe(others, len(items))
            splits = [assign(groups, self.fractions)[-1]] * len(items)
        notes += self._guard_peers(record, splits, known)
        splits = [
            "train" if recorded.get(item.key) == "train" else split
            for item, split in zip(items, splits, strict=True)
        ]
        self._store(record, splits, recorded, known)
        if self.strategy != "source" and not (self.peers and is_whole and not self.former):
            notes += strategies.shortfalls(items, splits, fractions, self.strategy, bool(pins))
        return SplitResult(splits, (*notes, *self._history_notes(record, splits, recorded)))

    def _others(self, record: SplitRecord) -> dict[str, Counter[str]]:
        if not self.peers:
            return {}
        return {dump: n for dump, n in record.counts().items() if self.peers.is_present(dump)}

    def _tie_near_duplicates(
        self, record: SplitRecord, new: list[int], recorded: Collection[str]
    ) -> None:
        """Tie each new frame to its closest recorded match and, unless that trains, to train's."""
        is_searched = self.strategy in ("grouped", "source")  # among the frames at hand
        for item, view in zip(self.items, self.views, strict=True):
            if new and view and item.key in recorded and not is_searched:
                record.set_view(item.key, view.to_bytes())
        asked = {self.items[n].key: view for n in new if (view := self.views[n])}
        for splits in (SPLITS, ("train",)):
            stored = record.views(splits, self._keys if is_searched else ())
            found = _closest(asked, stored, self.workers)
            for key, other in found.items():
                record.add_ties(key, [_NEAR + other])
                record.add_ties(other, [_NEAR + other])
            matched = ((key, record.get(other)) for key, other in found.items())
            asked = {key: asked[key] for key, other in matched if other and other.split != "train"}

    def _guard_peers(
        self, record: SplitRecord, splits: list[str], known: Mapping[str, str]
    ) -> Iterator[str]:
        """Drop the new frames whose training would take another dump's frame out of val or test."""
        if not (peers := self.peers) or self.strategy != "grouped" or len(self.fractions) == 1:
            return

        @cache
        def is_held_out(tie: str) -> bool:
            keys = (k for k, split in record.sharing(tie) if split in HELD_OUT)
            others = (key for key in keys if key not in self._keys)
            return any(peers.is_present(dump) for k in others for dump in record.dumps_with(k))

        free = [n for n, item in enumerate(self.items) if known.get(item.key) not in SPLITS]
        trained = (self.items[n] for n in free if splits[n] == "train")
        instants = {i.instant for i in trained if any(map(is_held_out, record.ties(i.key)))}
        for n in (guards := [n for n in free if self.items[n].instant in instants]):
            splits[n] = DROPPED
        if guards:
            yield (
                f"{len(guards):,} frame(s) were dropped, as they are tied both to train and to "
                "frames that other dumps hold out. splits.json lists them."
            )

    def _store(
        self,
        record: SplitRecord,
        splits: list[str],
        recorded: Mapping[str, str],
        known: Mapping[str, str],
    ) -> None:
        """Frames that are not at hand follow the frames that they are tied to."""
        final: dict[str, str] = {}
        for item, split in zip(self.items, splits, strict=True):
            if final.get(item.key) != "train":
                final[item.key] = split
        leading = []
        for key, split in final.items():
            if split != recorded.get(key):
                record.assign(key, split)
                self.moved |= {key} if key in recorded else set()
            if split != known.get(key) and (split == "train" or known.get(key) in HELD_OUT):
                leading += [(key, split)] * (split != DROPPED)
        followed: set[tuple[str, str]] = set()
        while leading:
            key, split = leading.pop()
            for tie in (tie for tie in record.ties(key) if (tie, split) not in followed):
                followed.add((tie, split))
                for other, own in record.sharing(tie):
                    if own in HELD_OUT and own != split and other not in final:
                        record.assign(other, split)
                        self.moved.add(other)
                        leading.append((other, split))

    def _history_notes(
        self, record: SplitRecord, splits: list[str], recorded: Mapping[str, str]
    ) -> Iterator[str]:
        moved = [
            f"{item.name} ({recorded[item.key]} to {split})"
            for item, split in zip(self.items, splits, strict=True)
            if recorded.get(item.key, split) != split
        ]
        if moved:
            forced = "were forced to move, because other frames tie them to another split"
            cause = "moved, to fit the new fractions" if self.former else forced
            yield (
                f"{len(moved):,} frame(s) {cause}"
                f": {', '.join(moved[:_NAMED_MOVES])}{', ...' * (len(moved) > _NAMED_MOVES)}. "
                "Scores from before and after are not comparable."
            )
        if others := len(self.moved - self._keys):
            yield (
                f"{others:,} held-out frame(s) of other or earlier dumps moved with the frames "
                "tied to them."
            )
        held_out = (
            record.get(i.key) for i, s in zip(self.items, splits, strict=True) if s in HELD_OUT
        )
        if spoiled := sum(bool(frame and frame.spoiled) for frame in held_out):
            yield (
                f"{spoiled:,} frame(s) that an earlier export trained on are now held out. Do not "
                "score a model of that export on this dataset."
            )


def _inherited(
    record: SplitRecord, ties: Mapping[str, Iterable[str]], among: Sequence[str] = SPLITS
) -> dict[str, str]:
    """For each key, the first split of `among` that a frame with one of its ties is in."""
    splits_of = cache(lambda tie: {split for _, split in record.sharing(tie)})
    found = {key: set[str]().union(*map(splits_of, own)) for key, own in ties.items()}
    return {k: min(s & {*among}, key=among.index) for k, s in found.items() if s & {*among}}


def _making_up(
    fractions: Mapping[str, float], others: Counter[str], count: int
) -> Mapping[str, float]:
    """The fractions for `count` frames that make up for what the other dumps hold out too little.

    Train keeps at least half of its own.
    """
    lack = {s: f * others.total() - others[s] for s, f in fractions.items() if s in HELD_OUT}
    extra = {s: n / count for s, n in lack.items() if strategies.is_short(others[s], others[s] + n)}
    if not extra:
        return fractions
    scale = min(1, fractions["train"] / 2 / sum(extra.values()))
    extra["train"] = -sum(extra.values())
    return {split: share + scale * extra.get(split, 0) for split, share in fractions.items()}


def _closest(
    asked: Mapping[str, View], stored: Iterator[tuple[str, bytes]], workers: int | None
) -> dict[str, str]:
    """The key of a near-duplicate for each asked key that has one. Only candidates are kept."""
    pool: list[tuple[str, View]] = []
    queries = list(asked.values())
    while asked and (more := list(islice(stored, _VIEWS_AT_ONCE))):
        if pool:
            listed = candidates(queries, [view for _, view in pool], 3)
            pool = [pool[n] for n in sorted({n for near in listed for n in near})]
        pool += [(key, View.from_bytes(data)) for key, data in more]
    search, keys = Search([*queries, *(v for _, v in pool)], workers), [*asked, *dict(pool)]
    count = len(queries) if pool else 0
    found = search.closest(range(count), range(count, len(keys)), Match.LIKELY) if count else {}
    return {keys[n]: keys[k] for n, (k, match) in found.items() if match >= Match.LIKELY}
