"""Where an export finds the splits and class ids that came before it, and leaves its own."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property, lru_cache
from pathlib import Path

from filelock import FileLock
from pydantic import RootModel

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.outputs import read_stamp, tidy, write_atomically
from nameframe_core.derive.export.recall import Export, write_absent
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.export.survey import Survey
from nameframe_core.derive.split import turns
from nameframe_core.derive.split.balance import Group
from nameframe_core.derive.split.items import HELD_OUT
from nameframe_core.derive.split.record import SplitRecord, connect, transaction
from nameframe_core.derive.split.recorded import Peers
from nameframe_core.dump.reader import Dump, is_dump

RECORD, VERSIONS = ".splits", ".published"  # folders of a workspace
COLLECTION = "collection"


class History:
    name = ""  # under which the record keeps this export's settings
    is_shared = False  # whether other exports use the record too
    is_partial = False  # whether the export is of one dump of a workspace
    peers: Peers | None = None

    def needs_views(self, dumps: Sequence[Dump], settings: DatasetSettings) -> bool:
        """Whether images must be decoded, even for a strategy that does not look at them."""
        return True

    def opened(self, in_turn: bool = False) -> AbstractContextManager[SplitRecord]:
        raise NotImplementedError

    def prepare(self, found: Survey, workers: int | None) -> None:
        """Called before the frames are split."""

    def keep(self, record: SplitRecord, found: Survey, moved: Collection[str], whole: bool) -> None:
        """Called after the frames are split. `whole` is whether each split got some."""

    def revisions(self, dumps: Iterable[str]) -> dict[str, int]:
        """For each of the dumps whose frames have changed split, how often they have."""
        return {}

    def class_kinds(self) -> dict[str, str]:
        """Of the classes that other exports with this record can have."""
        return {}

    def write(self, folder: Path, found: Survey) -> None:
        """Add to the new export what the next one will need."""


class FolderHistory(History):
    """An export outside a workspace carries its own history, and passes it on to the next."""

    def __init__(self, out: Path, resplit: bool) -> None:
        self._database = connect()
        self._record, self._last = SplitRecord(self._database), None
        if read_stamp(out) is not None:
            with suppress(*[InputError] * resplit):
                self._last = Export(out)
        if self._last:
            self._last.recall(self._record)
            _recall_settings(self._record, self.name, self._last)
        if resplit:
            self._record.reset()
            self._last = None

    def close(self) -> None:
        self._database.close()

    def needs_views(self, dumps: Sequence[Dump], settings: DatasetSettings) -> bool:
        if not self._last:
            return False
        made = self._last.summary
        is_same = {s.fingerprint for s in made.sources} >= {dump.fingerprint for dump in dumps}
        return not is_same or bool(made.skipped) or made.settings.get("stride") != settings.stride

    def opened(self, in_turn: bool = False) -> AbstractContextManager[SplitRecord]:
        return nullcontext(self._record)

    def prepare(self, found: Survey, workers: int | None) -> None:
        if self._last:
            self._last.recall_views(self._record, {item.key for item in found.items}, workers)

    def write(self, folder: Path, found: Survey) -> None:
        write_absent(folder, self._record, {item.key for item in found.items})


class WorkspaceHistory(History):
    """The one record of a workspace, as the export of one `dump`, or of the collection, uses it."""

    is_shared = True

    def __init__(self, root: Path, dump: str | None = None, workers: int | None = None) -> None:
        self._root, self._folder, self._workers = root, root / RECORD, workers
        self.name, self.is_partial = dump or COLLECTION, dump is not None

    @contextmanager
    def opened(self, in_turn: bool = False) -> Iterator[SplitRecord]:
        if in_turn:
            turns.wait_for_turn()
        self._folder.mkdir(exist_ok=True)
        with (
            FileLock(self._folder / ".lock"),
            transaction(self._folder / "record.sqlite") as record,
        ):
            if not record.fact("recalled"):
                self._recall(record)
            yield record

    def _recall(self, record: SplitRecord) -> None:
        """Begin the record with what has been exported. Where exports differ, published/ counts."""
        root, differing, dumps = self._root, set[str](), {}
        for folder in (*root.glob("*/dump"), *root.glob("*/superseded/*")):
            with suppress(NameFrameError, OSError):
                dump = Dump.open(folder)
                dumps[dump.fingerprint] = dump
        own = sorted(
            f / "dataset" for f in root.glob("[!.]*") if f.name not in (COLLECTION, "published")
        )
        for folder in (root / COLLECTION / "dataset", *own):
            with suppress(NameFrameError, OSError):
                tidy(folder)
        versions = sorted(root.glob(f"{VERSIONS}/[!.]*"))
        for folder in (root / "published", root / COLLECTION / "dataset", *own, *versions):
            if read_stamp(folder) is None:
                continue
            try:
                export = Export(folder)
            except InputError:
                if folder == root / "published":
                    raise InputError(
                        f"{folder} is damaged, so its frames cannot keep their splits. Restore "
                        "it, or move it away."
                    ) from None
                continue
            contradicted = export.recall(record, dumps)
            export.recall_views(record, (), self._workers)
            if folder not in versions:
                differing |= contradicted
                _recall_settings(
                    record, COLLECTION if folder not in own else folder.parent.name, export
                )
                for name, keys in export.members().items():
                    record.set_members(name, keys)
        self._revise(differing)
        record.set_fact("recalled", True)

    def keep(self, record: SplitRecord, found: Survey, moved: Collection[str], whole: bool) -> None:
        stale = {dump for key in moved for dump in record.dumps_with(key)}
        # A dump that lacks a split is graded as a part of the collection once it is not alone.
        if (alone := record.fact("alone")) not in (None, self.name) and self.is_partial:
            stale.add(alone)
            record.set_fact("alone", None)
        if self.is_partial and not self.peers:
            record.set_fact("alone", None if whole else self.name)
        self._revise(stale)
        members: dict[str, list[str]] = {}
        for item, view in zip(found.items, found.views, strict=True):
            members.setdefault(item.name.partition("/")[0], []).append(item.key)
            if view:
                record.set_view(item.key, view.to_bytes())
        for name, keys in members.items():
            record.set_members(name, keys)

    def resplit(self) -> Counter[str]:
        """Forget the splits and the class ids. Returns the frames that each split had."""
        with self.opened() as record:
            before = Counter(frame.split for frame in record.frames() if frame.split)
            self._revise(record.counts())
            record.reset()
        return before

    def revisions(self, dumps: Iterable[str]) -> dict[str, int]:
        every = self._revisions()
        return {name: every[name] for name in dumps if name in every}

    def _revisions(self) -> Mapping[str, int]:
        """They have a file of their own, so that `status` need not wait for the record."""
        file = self._folder / "revisions.json"
        try:
            found = file.stat()
        except FileNotFoundError:
            return {}
        return _read_revisions(file, (found.st_ino, found.st_ctime_ns, found.st_size))

    def _revise(self, dumps: Collection[str]) -> None:
        """Make their exports stale. This comes before the commit, as it does no harm without it."""
        if dumps:
            _read_revisions.cache_clear()
            counts = Counter(self._revisions()) + Counter(list(dumps))
            write_atomically(self._folder / "revisions.json", to_json(dict(sorted(counts.items()))))
            _read_revisions.cache_clear()

    @cached_property
    def peers(self) -> Peers | None:  # type: ignore[override]
        has_any = self.is_partial and any(self._other_partitions())
        return Peers(self._is_present, self._describe) if has_any else None

    def _is_present(self, name: str) -> bool:
        return name != self.name and os.path.lexists(self._root / name / "dump")

    def _other_partitions(self) -> Iterator[Path]:
        """Also those that are yet to be rendered or imported."""
        for folder in self._root.glob("[!.]*"):
            if folder.name != self.name and any(
                os.path.lexists(folder / name) for name in ("dump", "source.json")
            ):
                yield folder

    def _headers(self) -> Iterator[tuple[str, Dump | None]]:
        for folder in sorted(self._other_partitions()):
            with suppress(InputError, OSError):
                yield folder.name, Dump.open(folder / "dump") if is_dump(folder / "dump") else None

    def _describe(self, recorded: Mapping[str, Counter[str]], frames: int) -> list[Group]:
        """Of another dump only its header is read, so each is taken to show all of its classes."""

        def group(dump: Dump, size: int, pinned: str | None = None) -> Group:
            return Group(size, frozenset((name, size) for name in dump.header.things), pinned)

        own, groups = Dump.open(self._root / self.name / "dump"), []
        for name, dump in self._headers():
            if name in recorded:
                groups += [
                    group(dump or own, size, split) for split, size in recorded[name].items()
                ]
            elif not dump or not dump.header.source.parent:
                size = dump.header.frames * frames // own.header.frames if dump else frames
                groups.append(group(dump or own, max(size, 1)))
        return [*groups, group(own, frames)]

    def class_kinds(self) -> dict[str, str]:
        return {c.name: c.kind for _, dump in self._headers() if dump for c in dump.header.classes}


@lru_cache(maxsize=1)
def _read_revisions(file: Path, _state: tuple[int, ...]) -> dict[str, int]:
    return read_record(file, RootModel[dict[str, int]]).root


def _recall_settings(record: SplitRecord, name: str, export: Export) -> None:
    made = export.summary
    fractions = {split: made.settings.get(f"{split}_frac", 0) for split in HELD_OUT}
    fractions |= {"val": 0} if made.real else {}
    facts = {
        "strategy": made.settings.get("split_strategy"),
        "held out": {split: share for split, share in fractions.items() if share},
        "classes": made.all_classes,
        "own things": made.classes,  # before there was a record, each export numbered its own
    }
    record.set_fact(f"export {name}", facts)
