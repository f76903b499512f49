"""An image with its labels, as a camera's shot and a dump's frame both give it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import import_extra
from nameframe_core.derive.label.instances import label_frame
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.previews import preview
from nameframe_core.dump.occlusion import truncation
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.polygons import given_mask
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor, FrameRecord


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
    amodal_box_xywh : With its hidden parts, or None without amodal masks.
    truncation : The share of its projected 3D box that lies outside the image.
    location, yaw_deg : The bottom centre of its 3D box in the world's axes, and its heading.
    extent : That box's length, width and height in metres. Without a 3D box, these four are None.
    attributes : Such as a traffic light's "state".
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
    amodal_box_xywh: tuple[int, int, int, int] | None = None
    truncation: float | None = None
    location: tuple[float, float, float] | None = None
    yaw_deg: float | None = None
    extent: tuple[float, float, float] | None = None
    attributes: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def mask(self) -> np.ndarray | None:
        """Booleans, the size of the image. None for an imported label that has only a box."""
        return given_mask(*self._shape)


def _of_actor(record: FrameRecord, actor: Actor | None, is_cut: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"attributes": dict(actor.attributes or {}) if actor else {}}
    if actor and actor.actor_to_world and actor.size:
        (cos, *_, x), (sin, *_, y), (*_, z), _ = actor.actor_to_world
        fields |= {"location": (x, y, z), "yaw_deg": math.degrees(math.atan2(sin, cos))}
        fields |= {"extent": actor.size, "truncation": truncation(record, actor) if is_cut else 0.0}
    return fields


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
        record = self._frame.record
        actors = {actor.id: actor for actor in record.actors}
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
                (row["rle"], row["polygons"] or (), record.size),
                row["amodal_bbox"] and tuple(row["amodal_bbox"]),
                **_of_actor(record, actors.get(row["actor_id"]), row["truncated"]),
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
