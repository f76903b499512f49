"""Read a `semantic` export for training. It suits a PyTorch DataLoader, and imports no torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from PIL import Image

from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.formats.records import SPLITS
from nameframe_core.formats.semantic.legend import Legend, read_classes

MANIFEST = "manifest.jsonl"


class SemanticDataset:
    """A map-style dataset of (image, mask) pairs.

    The image is float32, 3 x height x width, from 0 to 1. The mask is int64, height x width, with
    `legend.void` for pixels of no class. `transform`, if given, takes and returns that pair.
    """

    def __init__(
        self,
        folder: Path | str,
        split: str = "train",
        transform: Callable[[np.ndarray, np.ndarray], Any] | None = None,
    ) -> None:
        if split not in SPLITS:
            raise InputError(f'"{split}" is not a split. {suggest(split, SPLITS)}')
        root = Path(folder).absolute()
        self._root = root / "semantic" if (root / "semantic" / MANIFEST).is_file() else root
        lines = map(orjson.loads, read_bytes(self._root / MANIFEST).splitlines())
        self._files = [(line["rgb"], line["index"]) for line in lines if line["split"] == split]
        self._transform = transform
        self.legend = Legend.load(self._root)
        self.class_weights = np.array([e.weight or 0 for e in read_classes(self._root)], np.float32)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, number: int) -> Any:
        rgb_file, index_file = self._files[number]
        with Image.open(self._root / rgb_file) as rgb, Image.open(self._root / index_file) as index:
            image = np.array(rgb.convert("RGB")).transpose(2, 0, 1).astype(np.float32, order="C")
            pair = image / 255, np.array(index, np.int64)
        return self._transform(*pair) if self._transform else pair
