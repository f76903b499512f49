"""What every importer must do, and the list of those that exist."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from nameframe_core.base.plugins import Registry
from nameframe_core.dump.records import Entry, FrameRecord, ObjectClass
from nameframe_core.importers.settings import ImportSettings


@dataclass(frozen=True)
class ForeignFrame:
    """One frame of the source, in our conventions."""

    record: FrameRecord
    identity: np.ndarray  # RGB, in the colours of `record.actors`
    mask_file: Path  # for messages
    image_file: Path | None  # copied as it is


class Importer(Protocol):
    """Creating one surveys the source. Frames are then loaded one by one, on several threads."""

    classes: tuple[ObjectClass, ...]
    entries: Sequence[Entry]  # in order, with no `files`
    digest: str  # changes when the source does, so that two sources cannot mix in one dump
    notes: tuple[str, ...]

    @staticmethod
    def recognises(source: Path) -> bool: ...

    def __init__(self, source: Path, settings: ImportSettings) -> None: ...

    def load(self, number: int) -> ForeignFrame: ...


IMPORTERS: Registry[type[Importer]] = Registry(
    "an import format", "nameframe.importers", {"solo": "nameframe_core.importers.solo:Solo"}
)
