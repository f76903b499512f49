"""What a NameFrame export says about itself: its formats, and where each image came from."""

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


class _Header(Record):
    formats: tuple[FileName, ...]
    sources: tuple[Any, ...]
    settings: dict[str, Any] = {}  # noqa: RUF012
    labels_only: bool = False


class Origin(Record):
    stem: str
    split: str
    frame: str = ""  # <dump name>/<frame>
    sequence: str | None = None
    group: str | None = None
    layout: str | None = None


@dataclass(frozen=True)
class Export:
    root: Path
    formats: tuple[str, ...]
    wants_val: bool
    twins: frozenset[str]  # the names of its derived dumps
    labels_only: bool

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
        wants_val = header.settings.get("val_frac") != 0
        return cls(folder, header.formats, wants_val, twins, header.labels_only)

    @cached_property
    def overlaid(self) -> frozenset[str]:
        """The stems of twins' images, where a box may go on under the overlay, past its mask."""
        origins = self.origins() if self.twins else []
        return frozenset(o.stem for o in origins if o.frame.rpartition("/")[0] in self.twins)

    def origins(self) -> list[Origin]:
        """A line for each frame, in time order."""
        file = self.root / _PROVENANCE
        return read_lines(file, Origin) if file.exists() else []


def read_lines(file: Path, model: type[R]) -> list[R]:
    records = []
    for number, line in enumerate(read_bytes(file).splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig", errors="replace").strip():
                records.append(model.model_validate_json(text))
        except ValidationError as error:
            raise InputError(f"{file}:{number}: {explain(error, model)[1]}") from None
    return records


def check_against_origins(dataset: Format, origins: list[Origin], notes: Notes) -> None:
    """Each exported frame should still be in the split that it was given."""
    present = {sample.key for sample in dataset.samples}
    filled = {sample.split for sample in dataset.samples}
    told = {note.image for note in notes.by_check.get("orphan_label", [])}
    for split in SPLITS:
        keys = [(split, origin.stem, 0) for origin in origins if origin.split == split]
        if keys and split not in filled:
            text = f"has none of the {len(keys):,} images that were exported to {split}"
            notes.on_whole("empty_split", dataset.file, text)
            continue
        for key in keys:
            if key not in present and key not in told:
                notes.on_stray("changed_export", dataset.file, f"lacks {key[1]} in {split}", key)
