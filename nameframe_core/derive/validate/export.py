"""What a NameFrame export says about itself: its formats, and where each image came from."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from nameframe_core.base.documents import explain, read_bytes, read_record
from nameframe_core.base.errors import InputError
from nameframe_core.derive.validate.samples import SPLITS, Format, Notes
from nameframe_core.dump.records import FileName, Record

R = TypeVar("R", bound=Record)

_HEADER = "dataset.json"
_PROVENANCE = "provenance.jsonl"


class _Count(Record):
    instances: dict[str, int] = {}  # noqa: RUF012


class _Header(Record):
    formats: tuple[FileName, ...]
    sources: tuple[Any, ...]
    settings: dict[str, Any] = {}  # noqa: RUF012
    labels_only: bool = False
    real: dict[str, Any] | None = None
    counts: dict[str, _Count] = {}  # noqa: RUF012
    rejected: dict[str, dict[str, int]] = {}  # noqa: RUF012
    unmarked: tuple[str, ...] = ()


class Origin(Record):
    stem: str
    split: str
    frame: str = ""  # <dump name>/<frame>
    sequence: str | None = None
    group: str | None = None
    layout: str | None = None
    photograph: str | None = None  # its name in the user's set, if it is no frame
    sha256: str | None = None  # of a photograph


@dataclass(frozen=True)
class Export:
    root: Path
    formats: tuple[str, ...]
    wants_val: bool
    twins: frozenset[str]  # the names of its derived dumps
    labels_only: bool
    has_photographs: bool
    header: _Header

    @classmethod
    def at(cls, folder: Path) -> "Export | None":
        """The export in `folder`. Other tools write a dataset.json too, and theirs give None."""
        try:
            header = read_record(folder / _HEADER, _Header)
        except InputError:
            if (folder / _HEADER).exists() and (folder / _PROVENANCE).exists():
                raise
            return None
        derived = (s for s in header.sources if isinstance(s, dict) and s.get("parent"))
        twins = frozenset(str(source.get("name")) for source in derived)
        wants_val = header.settings.get("val_frac") != 0 or bool(header.real)
        return cls(
            folder, header.formats, wants_val, twins, header.labels_only, bool(header.real), header
        )

    @cached_property
    def overlaid(self) -> frozenset[str]:
        """The stems of twins' images, where a box may go on under the overlay, past its mask."""
        origins = self.origins() if self.twins else []
        return frozenset(o.stem for o in origins if o.frame.rpartition("/")[0] in self.twins)

    @cached_property
    def real_stems(self) -> frozenset[str]:
        """The stems of the photographs."""
        origins = self.origins() if self.has_photographs else []
        return frozenset(origin.stem for origin in origins if origin.photograph)

    def origins(self) -> Iterator[Origin]:
        """A line for each frame, in time order."""
        if (file := self.root / _PROVENANCE).exists():
            yield from read_lines(file, Origin)


def read_lines(file: Path, model: type[R]) -> Iterator[R]:
    for number, line in enumerate(io.BytesIO(read_bytes(file)), 1):
        try:
            if text := line.decode("utf-8-sig", errors="replace").strip():
                yield model.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"{file}:{number}: {explain(error, model)[1]}") from None


def check_rejections(export: Export, formats: Collection[str], notes: Notes) -> None:
    """A format that cannot mark what the label rules rejected teaches that it is background."""
    header = export.header
    if not (unmarked := [name for name in header.unmarked if name in formats]):
        return
    frames = [c for split, c in header.counts.items() if not (header.real and split == "val")]
    for name, by_rule in header.rejected.items():
        lost = Counter({r: n for r, n in by_rule.items() if r not in ("ego", "ignore")})
        kept = sum(count.instances.get(name, 0) for count in frames)
        if lost.total() > kept:
            rules = " and ".join(f"`{rule}` ({n:,})" for rule, n in lost.most_common())
            text = (
                f'shows that {lost.total():,} of {lost.total() + kept:,} visible "{name}" were '
                f"rejected by {rules}, and are background in {', '.join(unmarked)}"
            )
            notes.on_whole("class_mostly_rejected", export.root / _HEADER, text)


def check_against_origins(dataset: Format, origins: Iterable[Origin], notes: Notes) -> None:
    """Each exported frame should still be in the split that it was given."""
    present = {sample.key for sample in dataset.samples}
    filled = {sample.split for sample in dataset.samples}
    present.update(note.image for note in notes.by_check.get("orphan_label", []) if note.image)
    digests: dict[str, str | None] = {}
    lacking: dict[str, list[str]] = {split: [] for split in SPLITS}
    exported: Counter[str] = Counter()
    for origin in origins:
        exported[origin.split] += 1
        if origin.photograph:
            digests[origin.stem] = origin.sha256
        if origin.split in lacking and (origin.split, origin.stem, 0) not in present:
            lacking[origin.split].append(origin.stem)
    for sample in dataset.samples:
        if sample.stem in digests and sample.sound:
            if sample.split == "train":
                notes.on_image("photograph_in_train", sample, "is one of the photographs")
            elif sample.picture.digest != digests[sample.stem]:
                notes.on_image("changed_export", sample, "is not the photograph that was exported")
    for split, stems in lacking.items():
        if exported[split] and split not in filled:
            text = f"has none of the {exported[split]:,} images that were exported to {split}"
            notes.on_whole("empty_split", dataset.file, text)
            continue
        for stem in stems:
            text = f"lacks {stem} in {split}"
            notes.on_stray("changed_export", dataset.file, text, (split, stem, 0))
