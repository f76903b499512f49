"""Every sensor's view of each frame as plain files, with poses and tracks for each sequence."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.base.names import to_name
from nameframe_core.dump import records
from nameframe_core.dump.boxes_3d import boxes_3d
from nameframe_core.dump.modalities import FLOW, FLOW_OCCLUSION, NORMALS
from nameframe_core.dump.png import encode_png
from nameframe_core.formats import dense
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.poses import frame_pose
from nameframe_core.formats.semantic.class_masks import ClassMasks
from nameframe_core.formats.semantic.legend import CLASSES
from nameframe_core.formats.writer import SENSOR_OPTIONS, Format, Sample, WriterSettings

Json = dict[str, Any]
_SKY_M = 1000


@dataclass
class _Sequence:
    tracks: dict[int, Json] = field(default_factory=dict)
    pose: Json | None = None  # held back until the next, from which the first gets its speed


class Sensors(Format):
    version = 2
    needs = ("depth",)
    options = ("drop_rejected", *SENSOR_OPTIONS)
    per_pixel = True
    columns = ("truncated", "occlusion", "amodal_bbox")

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        super().__init__(folder, classes, settings)
        self._masks = ClassMasks(classes)
        self._sequences: dict[str, _Sequence] = {}

    def write(self, sample: Sample) -> Json:
        frame = sample.frame
        legend = self._masks.legend
        place = (self.sequence_name(sample), sample.stem)
        owners = frame.runs(frame.identity(), things_only=False).paint()
        indices, depth = self._masks.indices(frame, owners), self.depth(frame)
        metres = np.where(np.isposinf(depth), _SKY_M, depth).astype(np.float32)
        millimetres = np.rint(np.nan_to_num(metres).clip(0, 65.535) * 1000).astype(np.uint16)
        files = {
            "depth.pfm": dense.encode_pfm(metres),
            "depth_mm.png": encode_png(millimetres),
            "semantic_ids.png": encode_png(indices),
            "semantic_color.png": encode_png(legend.index_to_rgb(indices)),
            "instance.png": frame.read(records.SEG),
            "instance.json": to_json(self._instances(sample)),
        }
        if frame.has(NORMALS.file):
            files |= dense.normals_files(frame.load(NORMALS))
        if frame.has(FLOW.file):
            hidden = frame.load(FLOW_OCCLUSION) if frame.has(FLOW_OCCLUSION.file) else None
            files |= dense.flow_files(frame.load(FLOW), hidden)
        pose = frame_pose(frame)
        if stereo := sample.stereo:
            files |= dense.disparity_files(stereo.disparity(frame))
            other = f"{frame.dump.name}_{stereo.other.name}"
            pose["stereo"] = {"frame": other, "baseline_m": stereo.baseline_m}
        for index in np.flatnonzero(np.bincount(indices.ravel())[: len(legend.names)]):
            files[f"masks/class_{index}_{to_name(legend.names[index])}.png"] = _binary(
                indices == index
            )
        owner_of = {actor.id: owner for owner, actor in enumerate(frame.record.actors)}
        for actor_id in (row["actor_id"] for row in sample.instances):
            files[f"masks/instance_{actor_id}.png"] = _binary(owners == owner_of[actor_id])
        for name, data in files.items():
            self.path(*place, name).write_bytes(data)
        self.copy_image(sample, *place, frame.entry.image or "")
        return {"frame": sample.stem, "split": sample.split, "step": frame.entry.step} | pose

    def _instances(self, sample: Sample) -> list[Json]:
        """Every colour that instance.png may hold. Kept things also have their labels."""
        rows = {row["actor_id"]: row for row in sample.instances}
        boxes = boxes_3d(sample.frame.record, rows)
        rules = {row["actor_id"]: row["rejected"] for row in sample.ignored}
        listed = []
        for actor in sample.frame.record.actors:
            index = self.classes.class_index.get(actor.class_name)
            name = actor.class_name if index is None else self.classes.classes[index].name
            entry: Json = {"id": actor.id, "color": actor.color, "class": name, "class_id": index}
            if row := rows.get(actor.id):
                entry |= {"bbox": [row[key] for key in "xywh"], "bbox_3d": boxes.get(actor.id)}
                entry |= {key: row[key] for key in ("area", *self.columns)}
            elif actor.id in rules:
                entry["rejected"] = rules[actor.id]
            listed.append(entry)
        return listed

    def collect(self, sample: Sample, written: Json) -> None:
        sequence = self._sequences.setdefault(self.sequence_name(sample), _Sequence())
        continuous = sample.frame.entry.sequence is not None
        if written["ego"]:
            before = sequence.pose if continuous else None
            written["ego"]["speed_m_s"] = speed = _speed(before, written)
            if before and before["ego"] and before["ego"]["speed_m_s"] is None:
                before["ego"]["speed_m_s"] = speed
        self._flush(self.sequence_name(sample))
        sequence.pose = written
        tracked = {a.id for a in sample.frame.record.actors if continuous and not a.inferred}
        for row in (row for row in sample.instances if row["actor_id"] in tracked):
            name = self.classes.things[self.classes.thing_index[row["class"]]].name
            new = {"id": row["actor_id"], "class": name, "first_frame": sample.stem}
            track = sequence.tracks.setdefault(row["actor_id"], new)
            track |= {"last_frame": sample.stem, "frames": track.get("frames", 0) + 1}

    def _flush(self, name: str) -> None:
        if pose := self._sequences[name].pose:
            self.append(self.path(name, "poses.jsonl"), [to_json(pose).decode().rstrip()])

    def finish(self) -> None:
        self.path(CLASSES).write_bytes(to_json(self._masks.entries(), indent=True))
        for name, sequence in self._sequences.items():
            self._flush(name)
            tracks = [sequence.tracks[key] for key in sorted(sequence.tracks)]
            self.path(name, "tracks.json").write_bytes(to_json(tracks, indent=True))


def _binary(mask: np.ndarray) -> bytes:
    return encode_png(mask.view(np.uint8) * np.uint8(255))


def _speed(before: Json | None, now: Json) -> float | None:
    if not before or not before["ego"] or None in (before["time_s"], now["time_s"]):
        return None
    places = ([row[3] for row in pose["ego"]["actor_to_world"][:3]] for pose in (before, now))
    span_s = now["time_s"] - before["time_s"]
    return round(math.dist(*places) / span_s, 6) if span_s > 0 else None
