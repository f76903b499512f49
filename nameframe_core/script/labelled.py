"""An image with its labels, as a camera's shot and a dump's frame both give it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import import_extra
from nameframe_core.derive.label.instances import label_frame
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.previews import preview
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.polygons import given_mask
from nameframe_core.dump.reader import Frame


@dataclass(frozen=True)
class Label:
    """One visible thing, as `nameframe label` would keep it.

    Attributes
    ----------
    actor_id, class_name : Of the `Actor`.
    box_xywh, area : Of its visible pixels. Those of an imported dataset can be fractional.
    occlusion : Its occluded fraction, or None without amodal masks.
    truncated : Whether the image's edge cuts it.
    crowd : Whether it is a region of many objects.
    keypoints : Rows of x, y and COCO's visibility, or None.
    """

    actor_id: int
    class_name: str
    box_xywh: tuple[int, int, int, int]
    area: int
    occlusion: float | None
    truncated: bool
    crowd: bool
    keypoints: np.ndarray | None = field(repr=False, compare=False)
    _shape: tuple[Any, Any, tuple[int, int]] = field(repr=False, hash=False)

    @property
    def mask(self) -> np.ndarray | None:
        """Booleans, the size of the image. None for an imported label that has only a box."""
        return given_mask(*self._shape)


class LabelledImage:
    """What follows from a frame's files. A notebook shows it with its labels drawn on."""

    _frame: Frame
    _rules = LabelRules()

    @property
    def class_names(self) -> list[str]:
        """The classes that `semantic` indexes."""
        return [known.name for known in self._frame.dump.header.classes]

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return label_frame(self._frame, self._rules).to_pylist()

    @cached_property
    def labels(self) -> list[Label]:
        """The things in view that pass the label rules."""
        return [
            Label(
                row["actor_id"],
                row["class"],
                (row["x"], row["y"], row["w"], row["h"]),
                row["area"],
                row["occlusion"],
                row["truncated"],
                row["crowd"],
                np.reshape(row["keypoints"], (-1, 3)) if row["keypoints"] else None,
                (row["rle"], row["polygons"] or (), self._frame.record.size),
            )
            for row in self._rows
            if row["rejected"] is None
        ]

    def _painted(self, values: list[int], nothing: int) -> np.ndarray:
        frame = self._frame
        if frame.dump.header.has_given_labels:
            raise InputError(f"{frame.dump.place} has only a dataset's own labels. Use `labels`.")
        owners = frame.runs(frame.inflated_identity(), things_only=False).paint()
        return np.array([*values, nothing], np.int32)[owners]

    @cached_property
    def instance(self) -> np.ndarray:
        """The id of the actor or the piece of scenery at each pixel; 0 for sky."""
        return self._painted([actor.id for actor in self._frame.record.actors], 0)

    @cached_property
    def semantic(self) -> np.ndarray:
        """Each pixel's index in `class_names`, or -1 if it has no class."""
        index = {name: number for number, name in enumerate(self.class_names)}
        classes = [index[actor.class_name] for actor in self._frame.record.actors]
        return self._painted(classes, index.get("sky", index.get("background", -1)))

    def to_supervision(self) -> Any:
        """Return the labels, less crowds, as `supervision.Detections`.

        `class_id` counts the classes of things from 0, as a YOLO export of the dump does, and
        `tracker_id` is the actor's id.
        """
        supervision = import_extra("supervision", "supervision", "to_supervision()")
        labels, things = [n for n in self.labels if not n.crowd], self._frame.dump.header.things
        boxes = np.array([n.box_xywh for n in labels], np.float32).reshape(-1, 2, 2)
        masks = [label.mask for label in labels]
        return supervision.Detections(
            xyxy=boxes.cumsum(axis=1).reshape(-1, 4),
            mask=np.array(masks) if masks and all(m is not None for m in masks) else None,
            confidence=np.ones(len(labels), np.float32),
            class_id=np.array([[*things].index(n.class_name) for n in labels], int),
            tracker_id=np.array([n.actor_id for n in labels], int),
            data={"class_name": np.array([n.class_name for n in labels], str)},
        )

    def _drawn(self, rgb: np.ndarray | None = None) -> np.ndarray:
        rows = [row | {"polygons": [*map(np.array, row["polygons"] or ())]} for row in self._rows]
        return preview(self._frame, rows, rgb)

    def _repr_png_(self) -> bytes:
        return encode_png(self._drawn())
