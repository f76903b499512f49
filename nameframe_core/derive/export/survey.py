"""One pass over the labelled frames: check their images, and gather what the split needs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from zlib import crc32

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.base.work import track
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.ledger import Labels
from nameframe_core.derive.similar import View, image_view
from nameframe_core.derive.similar.signature_cache import signature_of
from nameframe_core.derive.similar.spill import Spill
from nameframe_core.derive.split.items import SPLITS, Item
from nameframe_core.dump.faults import BadFrame, map_frames
from nameframe_core.dump.images import image_size
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import SEG, Entry
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.images import ImageInfo

_Chosen = tuple[Frame, Item, np.ndarray, set[int]]
_Seen = tuple[Item, View | None, bytes]

_ABRIDGED_BYTES = 128 << 20  # for all frames. Those beyond it are parsed again


@dataclass
class Survey:
    dumps: list[str]
    items: list[Item] = field(default_factory=list)
    views: list[View | None] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # item's name -> what is wrong with it
    abridged: dict[str, bytes] = field(default_factory=dict)  # by item's name, for `Sample`


def survey(
    sources: Sequence[Labels],
    classes: ClassTable,
    settings: DatasetSettings,
    skip_bad: bool,
    needs_views: bool,
    workers: int | None,
) -> Survey:
    """With `needs_views`, images are decoded whatever the settings."""
    found = Survey([labels.dump.name for labels in sources])
    lineage = _Lineage([labels.dump for labels in sources])
    room, spill = _ABRIDGED_BYTES, Spill()

    def look(chosen: _Chosen) -> _Seen:
        frame, item, boxes, visible = chosen
        abridged = _abridged(frame, visible) if room > 0 else b""
        drawn = (frame.record.environment or {}).items()
        conditions = to_json({k: v for k, v in drawn if isinstance(v, str | int | float)})
        item = replace(item, arrangement=arrangement_of(frame), conditions=conditions)
        if frame.entry.image:
            data = frame.image_bytes()
            if needs_views or settings.split_strategy in ("grouped", "source") or settings.real:
                digest = frame.entry.files[frame.entry.image].lower()
                signature = spill.keep(signature_of(digest, partial(frame.rough_rgb, data)))
                info = ImageInfo(
                    digest, image_size(data), "", frame.record.orientation or 1, signature
                )
                return item, image_view(info, boxes[:, 0], boxes[:, 1:]), abridged
        return item, None, abridged

    for labels in sources:
        name, chosen = labels.dump.name, _chosen(labels, classes, lineage, settings.stride)
        found.skipped |= {f"{name}/{frame}": why for frame, why in labels.summary.skipped.items()}
        results = map_frames(look, chosen, workers, skip_bad=skip_bad)
        for result in track(results, f"Reading {name}", labels.summary.frames // settings.stride):
            if isinstance(result, BadFrame):
                found.skipped[f"{name}/{result.frame}"] = result.problem
            else:
                found.items.append(result[0])
                found.views.append(result[1])
                if result[2]:
                    found.abridged[result[0].name] = result[2]
                    room -= len(result[2])
    _check_file_names(found.items)
    return found


def _chosen(
    labels: Labels, classes: ClassTable, lineage: "_Lineage", stride: int
) -> Iterator[_Chosen]:
    """With each frame, a row of class and xywh for each exported box, and the visible ids."""
    dump = labels.dump
    family = tuple(filter(None, (dump.fingerprint, dump.header.source.parent)))
    codes = {own: class_code(classes.things[n].name) for own, n in classes.thing_index.items()}
    seen: Counter[tuple[str | None, str | None]] = Counter()
    for frame, rows in labels.by_frame(["actor_id", "class", "area", "crowd", *"xywh"]):
        entry = frame.entry
        seen[entry.sequence, entry.camera] += 1
        if (seen[entry.sequence, entry.camera] - 1) % stride:
            continue
        if entry.camera is not None and entry.step is None:  # cameras keep step with each other
            entry = entry.model_copy(update={"step": seen[entry.sequence, entry.camera] - 1})
        kept = [classes.thing_index.get(row["class"]) for row in rows if not row["rejected"]]
        names = tuple(classes.things[index].name for index in kept if index is not None)
        origin, instant = lineage.origin(dump, entry)
        stream = [dump.name, entry.sequence, entry.camera]
        mask, image = entry.files.get(SEG), entry.files.get(entry.image or "")
        given = dump.header.has_given_labels
        layout = image if given else mask if names else None
        item = Item(
            name=f"{dump.name}/{entry.frame}",
            key=hash_value([_place(entry), entry.camera, mask, image])[:20],
            origin=origin,
            instant=f"{origin}/{instant}",
            layout=layout and layout[:20],
            sequence=None if entry.sequence is None else "/".join(filter(None, stream)),
            step=entry.step,
            classes=names,
            may_be_video=entry.sequence is None and not is_rendered(dump),
            split=entry.split if entry.split in SPLITS else None,
            stem=entry.frame if given else None,
            family=family,
            image=image and image.lower(),
        )
        boxes = [
            (codes[row["class"]], *(row[key] for key in "xywh"))
            for row in rows
            if row["area"] and not (row["rejected"] or row["crowd"])
            if row["class"] in classes.thing_index
        ]
        visible = {row["actor_id"] for row in rows}
        yield (
            replace(frame, keeps_bones=False),
            item,
            np.array(boxes, float).reshape(-1, 5),
            visible,
        )


def _abridged(frame: Frame, visible: set[int]) -> bytes:
    """frame.json with only those actors, which spares a second parse. Empty if it saves little."""
    record = frame.record
    if frame.dump.header.has_given_labels or len(record.actors) < 2 * len(visible) + 20:
        return b""
    actors = tuple(actor for actor in record.actors if actor.id in visible)
    text = record.model_copy(update={"actors": actors}).model_dump_json(exclude_none=True)
    return b"" if "null" in text else text.encode()  # which is what a NaN would have become


def class_code(name: str) -> int:
    """Stands for a class in the views of every export. A float32 holds it exactly."""
    return crc32(name.encode(errors="replace")) >> 8


def arrangement_of(frame: Frame) -> str | None:
    """Shared by the renders of one draw: the same instant, camera pose and places of things.

    An augmented frame has its parent's. That may be an import, so it takes the poses as evidence.
    """
    camera, header = frame.record.camera, frame.dump.header
    if not (camera and camera.world_to_camera):
        return None
    things = header.things
    places = [a.actor_to_world for a in frame.record.actors if a.class_name in things]
    if not (is_rendered(frame.dump) or (header.source.parent and places and all(places))):
        return None
    return hash_bytes(to_json([_place(frame.entry), camera.world_to_camera, places]))[:20]


def is_rendered(dump: Dump) -> bool:
    return dump.header.source.kind in ("capture", "script")


def _place(entry: Entry) -> str:
    """The frame's instant, by a name that holds when a longer capture renumbers the frames."""
    if entry.sequence is None or entry.step is None:
        return entry.frame
    return f"{entry.sequence}/{entry.step}"


class _Lineage:
    """Follows a derived frame back to the frame that was rendered."""

    def __init__(self, dumps: Sequence[Dump]) -> None:
        parents = {dump.header.source.parent for dump in dumps}
        self._parents = {
            dump.fingerprint: (dump, {entry.frame: entry for entry in dump.entries()})
            for dump in dumps
            if dump.fingerprint in parents
        }

    def origin(self, dump: Dump, entry: Entry) -> tuple[str, str]:
        """The name of the first dump, and of the instant in it."""
        source = dump.header.source
        if source.parent in self._parents:
            parent, entries = self._parents[source.parent]
            return self.origin(parent, entries.get(entry.parent or entry.frame, entry))
        # Augmented dumps of an absent parent still belong with each other.
        name = getattr(source, "parent_name", source.parent) or dump.name
        if entry.group is not None:
            return name, entry.group
        return name, _place(entry.model_copy(update={"frame": entry.parent or entry.frame}))


def _check_file_names(items: list[Item]) -> None:
    stems: dict[str, str] = {}
    for item in items:
        other = stems.setdefault(item.name.replace("/", "_").casefold(), item.name)
        if other != item.name:
            raise InputError(f"{other} and {item.name} would get one file name. Rename a dump.")
