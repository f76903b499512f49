"""What an import changed in each frame, and how the source's own labels fit its pixels."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np
from pydantic import Field

from nameframe_core.base.documents import as_record
from nameframe_core.dump.records import IMAGES, Record
from nameframe_core.importers.contract import Extent, Owner

_CHANGES = {
    "snapped": "took the nearest listed colour",
    "ignored": "had an unlisted colour, and are now nothing",
    "omitted": "had an id that the source leaves unlisted by design, and belong to no instance",
    "overlap": "were in several of the source's masks, and went to the nearest object",
}
_BOXES = {
    "short": "are one pixel short in width and height",
    "long": "are one pixel too long in width and height",
    "other": "differ",
}


class Difference(Record):
    actor: int
    stated: list[float] | float
    measured: list[float] | float | None


class ImportStats(Record):
    """An imported frame's `validation`."""

    changed_pixels: dict[str, int] = Field(default={})  # by a key of _CHANGES
    source_boxes: dict[str, int] = Field(default={})  # "equal", or a key of _BOXES
    source_areas: dict[str, int] = Field(default={})  # "equal" or "other"
    differences: tuple[Difference, ...] = ()  # each that was counted as "other"
    inferred: int = 0
    without_instance: tuple[str, ...] = ()
    depth_left_out: bool = False


def compare_with_source(owners: Sequence[Owner], extents: Mapping[int, Extent]) -> ImportStats:
    """Compare what the source states with what its pixels give. `extents` is by index."""
    boxes: Counter[str] = Counter()
    areas: Counter[str] = Counter()
    differences = []
    for index, owner in enumerate(owners):
        if owner.stated is None:
            continue
        stated, found = owner.stated, owner.measured or extents.get(index, Extent(None, 0))
        mismatches: list[tuple[object, object]] = []
        if stated.box_xywh is not None:
            boxes[outcome := _compare_box(stated.box_xywh, found.box_xywh)] += 1
            if outcome == "other":
                mismatches.append((stated.box_xywh, found.box_xywh))
        if stated.area is not None:
            areas["equal" if stated.area == found.area else "other"] += 1
            if stated.area != found.area:
                mismatches.append((stated.area, found.area))
        differences += [{"actor": owner.id, "stated": a, "measured": b} for a, b in mismatches]
    counted = {"source_boxes": boxes, "source_areas": areas, "differences": differences}
    return as_record(counted, ImportStats, "The boxes and areas that the source states")


def _compare_box(stated: Sequence[float], measured: Sequence[float] | None) -> str:
    if measured is None:
        return "equal" if min(stated[2:]) <= 0 else "other"
    gap = tuple(np.subtract(stated, measured).round(2).tolist())
    return {(0, 0, 0, 0): "equal", (0, 0, -1, -1): "short", (0, 0, 1, 1): "long"}.get(gap, "other")


class ImportSummary:
    """The statistics of all frames, as sentences."""

    def __init__(self) -> None:
        self._changed: Counter[str] = Counter()
        self._boxes: Counter[str] = Counter()
        self._areas: Counter[str] = Counter()
        self._examples: dict[bool, str] = {}  # by whether it is of a box
        self._without_instance: set[str] = set()
        self._inferred = self._without_depth = self._without_image = 0

    def add(self, frame: str, stats: ImportStats, files: Container[str]) -> None:
        self._without_image += not any(name in files for name in IMAGES)
        self._changed.update(stats.changed_pixels)
        self._boxes.update(stats.source_boxes)
        self._areas.update(stats.source_areas)
        self._without_instance.update(stats.without_instance)
        self._inferred += stats.inferred
        self._without_depth += stats.depth_left_out
        for d in stats.differences:
            self._examples.setdefault(
                isinstance(d.stated, list),
                f" (frame {frame}, actor {d.actor}: {_format(d.stated)} stated, "
                f"{_format(d.measured)} in the mask)",
            )

    def notes(self) -> Iterator[str]:
        for change, what in _CHANGES.items():
            if self._changed[change]:
                yield f"{self._changed[change]:,} pixels {what}."
        yield from self._comparison("boxes", self._boxes, self._examples.get(True, ""))
        yield from self._comparison("pixel counts", self._areas, self._examples.get(False, ""))
        if self._inferred:
            yield (
                f"{self._inferred:,} instances were inferred from connected regions. Objects that "
                "touch count as one, and an object that is cut in two as two."
            )
        if self._without_instance:
            yield (
                f"Some pixels of {', '.join(sorted(self._without_instance))} belong to no "
                "instance, and get no box. --things makes instances of their connected regions."
            )
        if self._without_depth:
            yield (
                f"{self._without_depth:,} frames have depth along the ray and no intrinsics to "
                "convert it with, so it was left out. --fov-deg gives them."
            )
        if self._without_image:
            yield f"{self._without_image:,} frames have no image, and hold only masks."

    @staticmethod
    def _comparison(noun: str, outcomes: Counter[str], example: str) -> Iterator[str]:
        total = outcomes.total()
        if total and outcomes["equal"] == total:
            yield f"All {total:,} of the source's {noun} agree with its masks."
        for outcome, what in _BOXES.items():
            if outcomes[outcome]:
                shown = f" from its masks{example}" if outcome == "other" else ""
                yield (
                    f"{outcomes[outcome]:,} of the source's {total:,} {noun} {what}{shown}. "
                    "Labels here come from the masks."
                )


def _format(value: list[float] | float | None) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format, value))}]"
    return "none" if value is None else f"{value:.10g}"
