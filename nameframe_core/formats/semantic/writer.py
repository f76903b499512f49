"""Semantic segmentation: colour masks, index masks, a legend with weights, and a manifest."""

from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.dump.png import encode_png
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.poses import frame_pose
from nameframe_core.formats.semantic.cityscapes import with_train_ids
from nameframe_core.formats.semantic.class_masks import ClassMasks
from nameframe_core.formats.semantic.legend import CLASSES
from nameframe_core.formats.semantic.loader import MANIFEST
from nameframe_core.formats.writer import Format, Sample, WriterSettings


class Semantic(Format):
    needs = ("rgb_or_none",)
    options = ("semantic_ids",)
    per_pixel = True
    _collecting = ("_manifest",)

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        super().__init__(folder, classes, settings)
        if settings.semantic_ids == "cityscapes":
            classes = with_train_ids(classes)
        self._masks = ClassMasks(classes)
        self._pixels = np.zeros(len(classes.classes), np.int64)
        self._manifest = self.open_files.enter_context(self.path(MANIFEST).open("wb"))

    def write(self, sample: Sample) -> tuple[dict[str, Any], np.ndarray]:
        frame = sample.frame
        indices = self._masks.indices(
            frame, frame.runs(frame.identity(), things_only=False).paint()
        )
        line = {
            "stem": sample.stem,
            "rgb": f"rgb/{sample.image_name}",
            "mask": f"mask/{sample.stem}.png",
            "index": f"index/{sample.stem}.png",
        }
        self.copy_image(sample, line["rgb"])
        self.path(line["mask"]).write_bytes(encode_png(self._masks.legend.index_to_rgb(indices)))
        self.path(line["index"]).write_bytes(encode_png(indices))
        more = {"split": sample.split, "shape": indices.shape, "pose": frame_pose(frame)}
        return line | more, np.bincount(indices.ravel(), minlength=len(self._pixels))

    def collect(self, sample: Sample, written: tuple[dict[str, Any], np.ndarray]) -> None:
        line, counts = written
        self._manifest.write(to_json(line))
        if sample.split == "train":
            self._pixels += counts[: len(self._pixels)]

    def finish(self) -> None:
        # Inverse frequency, scaled so that the mean weight of a training pixel is 1.
        even_share = self._pixels.sum() / max(np.count_nonzero(self._pixels), 1)
        entries = [
            entry.model_copy(update={"pixels": n, "weight": float(even_share / n) if n else 0.0})
            for entry, n in zip(self._masks.entries(), self._pixels.tolist(), strict=True)
        ]
        self.path(CLASSES).write_bytes(to_json(entries, indent=True))
