"""Class colours to class indices, and back."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import RootModel

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.dump.colors import pack
from nameframe_core.dump.records import Color, Record

CLASSES = "classes.json"


class LegendEntry(Record):
    """An entry of classes.json"""

    id: int
    name: str
    rgb: Color
    kind: str | None = None
    pixels: int | None = None  # in the train split
    weight: float | None = None


class Legend:
    """Index i is the class `names[i]`, drawn in `colors[i]`.

    Pixels of no class have the index `void`: 255, or 65535 past 255 classes. They are drawn black.
    """

    def __init__(self, names: Sequence[str], colors: Sequence[Color]) -> None:
        self.names = tuple(names)
        self.colors = np.array(colors, np.uint8).reshape(-1, 3)
        if len(names) != len(colors) or len(set(pack(self.colors).tolist())) != len(colors):
            raise InputError("A legend needs one colour for each class, and no colour twice.")
        self._kind = np.uint8 if len(names) <= 255 else np.uint16
        self.void = int(np.iinfo(self._kind).max)
        # Black comes last, so that a class which is black is found first.
        codes = np.append(pack(self.colors), 0)
        order = np.argsort(codes, kind="stable")
        self._codes = codes[order]
        self._indices = np.append(np.arange(len(names)), self.void).astype(self._kind)[order]

    @classmethod
    def load(cls, path: Path | str) -> "Legend":
        """From a classes.json, or from the folder that holds one."""
        entries = read_classes(Path(path))
        return cls([entry.name for entry in entries], [entry.rgb for entry in entries])

    def indices(self, values: Sequence[int]) -> np.ndarray:
        """Class indices, in the type that index masks have."""
        return np.array(values, self._kind)

    def rgb_to_index(self, rgb: np.ndarray) -> tuple[np.ndarray, int]:
        """Indices for an RGB array, and how many pixels had a colour that is not in the legend.

        Those pixels get `void`.
        """
        if rgb.shape[-1:] != (3,) or rgb.dtype != np.uint8:
            raise InputError(f"A colour mask is uint8 RGB; found {rgb.dtype} of shape {rgb.shape}.")
        codes = pack(rgb)
        slots = np.searchsorted(self._codes, codes).clip(max=len(self._codes) - 1)
        known = self._codes[slots] == codes
        return np.where(known, self._indices[slots], self._kind(self.void)), int((~known).sum())

    def index_to_rgb(self, indices: np.ndarray) -> np.ndarray:
        unknown = (indices < 0) | ((indices >= len(self.names)) & (indices != self.void))
        if unknown.any():
            raise InputError(f"The legend has no class with the index {indices[unknown][0]}.")
        return np.pad(self.colors, ((0, 1), (0, 0))).take(indices, axis=0, mode="clip")


def read_classes(path: Path) -> list[LegendEntry]:
    file = path / CLASSES if path.is_dir() else path
    entries = sorted(read_record(file, RootModel[list[LegendEntry]]).root, key=lambda e: e.id)
    if [entry.id for entry in entries] != list(range(len(entries))):
        raise InputError(f"{file}: the ids must count from 0, with no gap or repeat.")
    return entries
