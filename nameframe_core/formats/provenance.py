"""What a NameFrame export says about itself: its formats, and where each image came from."""

import io
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from nameframe_core.base.documents import parse_record, read_bytes, read_record
from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import FileName, Record

R = TypeVar("R", bound=Record)

HEADER = "dataset.json"
_PROVENANCE = "provenance.jsonl"


class _Count(Record):
    instances: dict[str, int] = {}  # noqa: RUF012


class Origin(Record):
    stem: str
    split: str
    frame: str = ""  # <dump name>/<frame>
    sequence: str | None = None
    group: str | None = None
    layout: str | None = None
    image: str | None = None  # the hash of a frame's colour image
    conditions: dict[str, str | bool | float] = {}  # its drawn values  # noqa: RUF012
    photograph: str | None = None  # its name in the user's set, if it is no frame
    sha256: str | None = None  # of a photograph


class Export(Record):
    """dataset.json, as far as readers and checks need it."""

    version: str | None = None
    formats: tuple[FileName, ...]
    sources: tuple[Any, ...]
    settings: dict[str, Any] = {}  # noqa: RUF012
    labels_only: bool = False
    classes: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()
    real: dict[str, Any] | None = None
    counts: dict[str, _Count] = {}  # noqa: RUF012
    rejected: dict[str, dict[str, int]] = {}  # noqa: RUF012
    unmarked: tuple[str, ...] = ()
    root: Path = Path()

    @classmethod
    def at(cls, folder: Path) -> "Export | None":
        """The export in `folder`. Other tools write a dataset.json too, and theirs give None."""
        try:
            return read_record(folder / HEADER, cls).model_copy(update={"root": folder})
        except InputError:
            if (folder / HEADER).exists() and (folder / _PROVENANCE).exists():
                raise
            return None

    def wants(self, split: str) -> bool:
        """Whether the split should have images."""
        is_asked = split != "val" or self.settings.get("val_frac") != 0 or bool(self.real)
        return is_asked and split not in self.elsewhere

    @cached_property
    def overlaid(self) -> frozenset[str]:
        """The stems of augmented images, where a box may go on under the overlay, past its mask."""
        augmented = [s.get("name") for s in self.sources if isinstance(s, dict) and s.get("parent")]
        origins = self.origins() if augmented else []
        return frozenset(o.stem for o in origins if o.frame.rpartition("/")[0] in augmented)

    @cached_property
    def real_stems(self) -> frozenset[str]:
        """The stems of the photographs."""
        origins = self.origins() if self.real else []
        return frozenset(origin.stem for origin in origins if origin.photograph)

    def origins(self) -> Iterator[Origin]:
        """A line for each frame, in time order."""
        if (file := self.root / _PROVENANCE).exists():
            yield from read_lines(file, Origin)


def read_lines(file: Path, model: type[R]) -> Iterator[R]:
    for number, line in enumerate(io.BytesIO(read_bytes(file)), 1):
        try:
            if line.strip():
                yield parse_record(line, model)
        except ValueError as error:
            raise InputError(f"{file}:{number}: {error}") from None
