"""KITTI object detection, in the devkit's layout: `training/`, `testing/` and `ImageSets/`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.occlusion import Occluders, truncation
from nameframe_core.dump.records import Actor, FrameRecord
from nameframe_core.dump.rle import Masks
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.kitti.riders import cycle_owner, with_cycle
from nameframe_core.formats.writer import Format, Row, Sample, WriterSettings

_DONT_CARE, _CYCLIST = "DontCare", "Cyclist"
_OWN_TYPES = "Car Van Truck Bus Pedestrian Person_sitting Cyclist Tram Misc"
_TYPES = {kind.lower(): kind for kind in _OWN_TYPES.split()}
_TYPES |= {"person": "Pedestrian", "rider": _CYCLIST, "train": "Tram"}
_NO_ANGLE, _NO_BOX = "-10", "-1 -1 -1 -1000 -1000 -1000 -10"  # KITTI's own marks
_IMAGE_SETS = {"train": ("train", "trainval"), "val": ("val", "trainval"), "test": ("test",)}


class Kitti(Format):
    version = 3
    needs = ("rgb", "things", "camera")
    options = ("kitti_types", "amodal_boxes", "drop_rejected")
    columns = ("truncated", "occlusion", "amodal_bbox", "rle")

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        super().__init__(folder, classes, settings)
        unused = dict.fromkeys(classes.reserved, _DONT_CARE)
        self._types = _types(
            [thing.name for thing in classes.things], settings.kitti_types | unused
        )
        self._aspects: dict[str, float] = {}
        for name in ("train", "val", "trainval", "test"):  # mmdetection3d opens them all
            self.path("ImageSets", f"{name}.txt").touch()

    @classmethod
    def check(cls, classes: ClassTable, settings: WriterSettings) -> None:
        _types([thing.name for thing in classes.things], settings.kitti_types)

    def prepare(self, rows: Iterable[Row]) -> None:
        """Find each class's median width over height, among its untruncated instances."""
        seen: dict[str, Counter[float]] = defaultdict(Counter)
        for row in rows:
            if not (row["rejected"] or row["truncated"] or row["crowd"]):
                seen[row["class"]][round(math.log(row["w"] / row["h"]), 2)] += 1
        for name, counts in seen.items():
            logs, weights = list(counts), list(counts.values())
            median = np.quantile(logs, 0.5, weights=weights, method="inverted_cdf")
            self._aspects[name] = math.exp(median)

    def write(self, sample: Sample) -> None:
        frame, record, stereo = sample.frame, sample.frame.record, sample.stereo
        if (name := _name(sample)) is None:
            return
        assert record.camera
        owners = {actor.id: owner for owner, actor in enumerate(record.actors)}
        estimates = any(row["occlusion"] is None for row in sample.instances)
        scene = Occluders(frame, frame.runs(frame.inflated_identity())) if estimates else None
        objects, ignored, ridden = {}, [], set()
        for row in sample.instances:
            kind, owner = (
                self._types[self.classes.thing_index[row["class"]]],
                owners[row["actor_id"]],
            )
            if row["crowd"] or kind == _DONT_CARE:
                ignored.append(row)
                continue
            actor, box = record.actors[owner], self.benchmark_box(row)
            if kind == _CYCLIST and (cycle := cycle_owner(frame, actor)) is not None:
                actor, box = with_cycle(frame, actor, box, cycle, self.settings.amodal_boxes)
                kind = "Misc" if record.actors[cycle].class_name == "motorcycle" else kind
                ridden.add(cycle)
            hidden = scene.hidden_share(owner) if scene else row["occlusion"]
            occluded = 3 if hidden is None else 0 if hidden < 0.1 else 1 if hidden < 0.5 else 2
            alpha, box_3d = _box_3d(actor, np.array(record.camera.world_to_camera))
            truncated = self._truncation(record, actor, row, bool(scene and hidden))
            objects[owner] = f"{kind} {truncated:.2f} {occluded} {alpha} {_corners(box)} {box_3d}"
        lines = [line for owner, line in objects.items() if owner not in ridden]
        # Loaders take the first rows for the objects, so these come last.
        for row in (*ignored, *sample.ignore_regions()):
            region = _corners([row[key] for key in "xywh"])
            lines.append(f"{_DONT_CARE} -1 -1 {_NO_ANGLE} {region} {_NO_BOX}")
        top = "testing" if sample.split == "test" else "training"
        self.copy_as_png(sample, top, "image_2", f"{name}.png")
        if stereo:
            self.copy_as_png(replace(sample, frame=stereo.other), top, "image_3", f"{name}.png")
        self.append(self.path(top, "label_2", f"{name}.txt"), lines)
        K, pose = np.array(record.camera.K), np.array(record.camera.world_to_camera)
        calibration = _calibration(K, pose, stereo.baseline_m if stereo else 0)
        self.append(self.path(top, "calib", f"{name}.txt"), calibration)

    def collect(self, sample: Sample, written: None) -> None:
        name, frame = _name(sample), sample.frame
        if name is None:
            return
        for image_set in _IMAGE_SETS[sample.split]:
            self.append(self.path("ImageSets", f"{image_set}.txt"), [name])
        self.append(self.path("mapping.txt"), [f"{name} {frame.dump.name}/{frame.name}"])

    def _truncation(
        self, record: FrameRecord, actor: Actor, row: Row, may_hide_more: bool
    ) -> float:
        """The share of the whole object's 2D box that lies outside the image."""
        if not (row["truncated"] or may_hide_more):
            return 0
        if (share := truncation(record, actor)) is not None:
            return share
        if not row["truncated"]:
            return 0
        return _estimate_truncation(row, record.size, self._aspects.get(row["class"]))


def _name(sample: Sample) -> str | None:
    """None for the right image of a stereo pair, which goes with the left one as `image_3`."""
    if sample.stereo and not sample.stereo.is_left:
        return None
    return f"{sample.number - sample.right_views:06}"


def _estimate_truncation(row: Row, size_wh: tuple[int, int], aspect: float | None) -> float:
    """Without a 3D box: from how the outline meets the edge, and from the class's usual shape."""
    box = [row[key] for key in "xywh"]
    mask = Masks.decode([row["rle"]], *size_wh).patch(0, box)
    inside = 1.0
    for axis, lines in enumerate((mask.T, mask)):
        ends = [0] * (box[axis] == 0) + [-1] * (box[axis] + box[2 + axis] == size_wh[axis])
        chords = lines[ends].sum(axis=1) / lines.sum(axis=1).max()
        # Both run low: an ellipse, which its longest chord cuts in half, and the usual shape.
        share = np.prod((1 + np.sqrt(1 - chords**2)) / 2)
        if aspect and ends:
            usual = box[2 + axis] / (box[3 - axis] * aspect ** (1 - 2 * axis))
            share = min(usual, 1 if chords.max() > 0.9 else share)  # a full chord tells nothing
        inside *= share
    return min(max(1 - inside, 0.01), 0.99)


def _types(names: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
    """Each class's type. Evaluators ignore letter case, and a type holds no space."""
    types, spellings = [], {_DONT_CARE.lower(): "KITTI's regions to ignore"}
    for name in names:
        word = "_".join(chosen.get(name, name).split())
        if name in chosen:
            types.append(_DONT_CARE if word.lower() == _DONT_CARE.lower() else word)
            continue
        word = _TYPES.get(word.lower(), word)
        if other := spellings.get(word.lower()):
            raise InputError(
                f'KITTI would not tell the class "{name}" from {other}. Give it a type of its own '
                "with --kitti-types, or merge classes with --rename."
            )
        spellings[word.lower()] = f'"{name}"'
        types.append(word)
    return types


def _corners(box_xywh: Sequence[int]) -> str:
    x, y, w, h = box_xywh
    return f"{x:.2f} {y:.2f} {x + w:.2f} {y + h:.2f}"


def _box_3d(actor: Actor, world_to_camera: np.ndarray) -> tuple[str, str]:
    """alpha; and the dimensions, location and rotation_y."""
    if not (actor.actor_to_world and actor.size):
        return _NO_ANGLE, _NO_BOX
    pose = world_to_camera @ actor.actor_to_world
    forward, bottom = pose[:3, 0], pose[:3, 3]
    rotation_y = math.atan2(-forward[2], forward[0])
    alpha = math.remainder(rotation_y - math.atan2(bottom[0], bottom[2]), math.tau)
    return _numbers([alpha]), _numbers([*actor.size[::-1], *bottom, rotation_y])


def _numbers(values: list[float]) -> str:
    return " ".join(f"{value:z.4f}" for value in values)


def _calibration(K: np.ndarray, world_to_camera: np.ndarray, baseline_m: float) -> list[str]:
    """Odd numbers are the right camera. The "velodyne" is a level frame, which gives the tilt."""
    up = world_to_camera[:3, 2]
    forward = np.array([0, 0, 1]) - up * up[2] if abs(up[2]) < 0.999999 else np.array([0, up[2], 0])
    forward = forward / np.linalg.norm(forward)
    level = np.stack([forward, np.cross(up, forward), up, np.zeros(3)], axis=1)
    matrices = {f"P{n}": K @ np.c_[np.eye(3), (-baseline_m * (n % 2), 0, 0)] for n in range(4)}
    matrices |= {"R0_rect": np.eye(3), "Tr_velo_to_cam": level, "Tr_imu_to_velo": np.eye(3, 4)}
    return [
        f"{name}: {' '.join(f'{value:z.12e}' for value in matrix.ravel())}"
        for name, matrix in matrices.items()
    ]
