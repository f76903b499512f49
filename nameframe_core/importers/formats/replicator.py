"""Omniverse Replicator's BasicWriter, with instance masks or only semantic ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.work import track
from nameframe_core.dump.camera import rigid
from nameframe_core.dump.records import Keypoints
from nameframe_core.importers.contract import (
    Depth,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.files import (
    IMAGE_SUFFIXES,
    find,
    find_shallow,
    folder_labels,
    is_sky,
    join_name,
    natural_key,
)
from nameframe_core.importers.formats.replicator_axes import FROM_Y_UP, has_y_up
from nameframe_core.importers.formats.replicator_files import (
    Camera,
    Key,
    Skeleton,
    choose_classes,
    inherited_labels,
    read_cuboids,
    read_skeletons,
    read_table,
    read_tight_boxes,
    split_labels,
)
from nameframe_core.importers.geometry import median_depth
from nameframe_core.importers.layers import color_layer, object_class
from nameframe_core.importers.rasters import read_floats, read_raster
from nameframe_core.importers.settings import ImportSettings

_ROLES = {
    **{f"rgb{suffix}": "image" for suffix in IMAGE_SUFFIXES},
    "instance_segmentation.png": "instance",
    "instance_segmentation_mapping.json": "prims",
    "instance_segmentation_semantics_mapping.json": "instance classes",
    "semantic_segmentation.png": "semantic",
    "semantic_segmentation_labels.json": "semantic classes",
    "distance_to_image_plane.npy": "planar",
    "distance_to_camera.npy": "radial",
    "camera_params.json": "camera",
    "bounding_box_2d_tight.npy": "boxes",
    "bounding_box_2d_tight_prim_paths.json": "box prims",
    "bounding_box_3d.npy": "cuboids",
    "bounding_box_3d_prim_paths.json": "cuboid prims",
    "skeleton.json": "skeletons",
}
_KINDS = "|".join(dict.fromkeys(name.partition(".")[0] for name in _ROLES))
# A camera's name may come first, and a sequence's number before the frame's.
_FILE = rf"(?:(.*?)_)??({_KINDS})_(?:(\d{{1,18}})_)?(\d{{1,18}})(\.\w+)"
_TABLES = r".*(segmentation_semantics_mapping|semantic_segmentation_labels)_[\d_]+\.json"
_ANNOTATOR_FOLDERS = (
    "rgb",
    "instance_segmentation",
    "semantic_segmentation",
    "distance_to_",
    "camera_params",
    "bounding_box_",
    "skeleton_data",
)


class Replicator(Importer):
    options = frozenset({"sequence"})

    @staticmethod
    def recognises(source: Path) -> bool:
        return any(find_shallow(source, _TABLES))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        frames = _frames(source)
        labels = folder_labels({folder for _, _, folder, _ in frames})
        cameras = {(folder, name): join_name(labels[folder], name) for _, _, folder, name in frames}
        with_instances = {key[2:] for key, files in frames.items() if "instance" in files}
        self._ids: dict[str, int] = {}  # a mask's numbers change from frame to frame; paths do not
        self._things: set[str] = set()
        self._stuff: set[str] = set()
        self._inherited: set[tuple[str, str]] = set()
        self._keypoints: dict[str, Keypoints] = {}
        shots, unmasked = [], 0
        for key in track(sorted(frames), "Surveying the source", len(frames)):
            (episode, number, folder, name), files = key, frames.pop(key)
            if ("instance" if (folder, name) in with_instances else "semantic") not in files:
                unmasked += "image" in files
                continue
            self._survey(files)
            instant = join_name(f"s{episode:04}" if episode >= 0 else None, f"{number:06}")
            camera = (cameras[folder, name] or "camera") if len(cameras) > 1 else None
            is_sequence = episode >= 0 or settings.sequence
            sequence, step = (f"s{max(episode, 0)}", number) if is_sequence else (None, None)
            shots.append(
                Shot(join_name(instant, camera), files, sequence, step, camera, camera and instant)
            )
        if not shots:
            raise InputError(
                f"{source} has no masks with classes. Initialise BasicWriter with "
                "instance_segmentation=True or semantic_segmentation=True; "
                "instance_id_segmentation has no classes."
            )
        texts = self._things | self._stuff
        self._classes = choose_classes(texts, settings.things, self._inherited)
        things = {self._classes[text] for text in self._things}
        self._joints: dict[str, Keypoints] = {}
        for text, keypoints in self._keypoints.items():
            self._joints.setdefault(self._classes[text], keypoints)
        names = sorted(set(self._classes.values()), key=natural_key)
        classes = [object_class(name, things, keypoints=self._joints.get(name)) for name in names]
        notes = []
        if several := sorted(text for text, name in self._classes.items() if text != name):
            shown = "; ".join(f'"{text}" is {self._classes[text]}' for text in several[:5])
            notes.append(
                f"{len(several):,} lists of labels each gave one class: {shown}. Actors keep the "
                "whole list as `labels`, and --things names the labels to prefer."
            )
        if unused := any("skeletons" in s.files for s in shots) and not self._keypoints:
            notes.append("The skeletons were left out. They need camera_params and a depth map.")
        self._turn = np.eye(3)
        if is_y_up := has_y_up([shot.files for shot in shots]):
            self._turn = FROM_Y_UP
            notes.append(
                "The stage has y up, as its cameras and boxes show. It was turned to z up."
            )
        self._depth_unit_m = 1.0
        self._check_depth_unit(shots)
        if self._depth_unit_m != 1:
            notes.append("Depth is in the stage's unit, as the 3D boxes show, and was converted.")
        changed = self._depth_unit_m != 1 or any(is_sky(c.name) for c in classes)
        has_parts = any(text in several for text, _ in self._inherited)
        version = 3 if is_y_up or has_parts or unused else 2 if changed else 1
        self.survey = Survey(classes, shots, unmasked, notes, version=version)

    def _check_depth_unit(self, shots: list[Shot]) -> None:
        """Depth should be in metres whatever the stage's unit. The 3D boxes show if it is."""
        usable = (s for s in shots if {"instance", "cuboids", "camera"} <= s.files.keys())
        for shot in islice((s for s in usable if s.files.keys() & {"planar", "radial"}), 8):
            frame = self.load(shot)
            if ratios := list(_depth_ratios(frame)):
                ratio = float(np.median(ratios))
                unit_m = read_record(shot.files["camera"], Camera).metersPerSceneUnit
                if abs(np.log10(ratio * unit_m)) < min(0.5, abs(np.log10(ratio)) - 0.5):
                    self._depth_unit_m = unit_m
                elif abs(np.log10(ratio)) > 1.5:
                    raise CheckFailed(
                        f"{shot.files['cuboids']}: the depth is {ratio:.3g} times the distance to "
                        "these boxes, so a unit is wrong. Check metersPerSceneUnit in "
                        f"{shot.files['camera'].name}."
                    )
                return

    def _survey(self, files: Mapping[str, Path]) -> None:
        for role in ("instance", "semantic"):
            if role in files and f"{role} classes" not in files:
                table = "_semantics_mapping" if role == "instance" else "_labels"
                raise InputError(
                    f"{files[role]} has no {role}_segmentation{table} JSON file with its number, "
                    "so its classes are unknown. Copy the whole capture, or remove that frame."
                )
        if "semantic" in files:
            self._stuff.update(filter(None, read_table(files["semantic classes"]).values()))
        if "instance" in files:
            instances = _instances(files)
            for prim, name in sorted(filter(None, instances.values())):
                self._things.add(name)
                self._ids.setdefault(f"{prim} {name}", len(self._ids) + 1)
            classes = dict(filter(None, instances.values()))
            self._inherited.update(inherited_labels(classes))
            for prim, skeleton in _skeletons(files, set(classes)).items():
                self._keypoints.setdefault(classes[prim], skeleton.keypoints())

    def load(self, shot: Shot) -> ForeignFrame:
        files, layers = shot.files, []
        camera = read_record(files["camera"], Camera) if "camera" in files else Camera()
        if "instance" in files:
            layers.append(_layer(files["instance"], self._owners(files, camera), partial=False))
        if "semantic" in files:
            table = read_table(files["semantic classes"])
            names = {key: self._classes[text] for key, text in table.items() if text}
            owners = {name: Owner(name, semantic=True) for name in names.values()}
            by_key = {key: owners.get(names.get(key, "")) for key in table}
            layers.append(_layer(files["semantic"], by_key, partial=bool(layers)))
        depth = None
        if file := files.get("planar") or files.get("radial"):
            metres = read_floats(file) * self._depth_unit_m  # older releases write sky as 0
            depth = Depth(file, np.where(metres == 0, np.inf, metres), "planar" not in files)
        K = camera.intrinsics(*layers[0].codes.shape[::-1])
        if (view := camera.world_to_camera()) is not None:
            view = view @ rigid(self._turn.T, np.zeros(3))
        return ForeignFrame(layers, depth=depth, K=K, world_to_camera=view)

    def _owners(self, files: Mapping[str, Path], camera: Camera) -> dict[Key, Owner | None]:
        instances, unit_m = _instances(files), camera.metersPerSceneUnit
        classes = dict(filter(None, instances.values()))
        fields: dict[str, dict[str, Any]] = defaultdict(dict)
        # Only the camera's file gives the stage's unit.
        if "camera" in files and {"cuboids", "cuboid prims"} <= files.keys():
            fields |= read_cuboids(files["cuboids"], files["cuboid prims"], unit_m, self._turn)
        for prim, skeleton in _skeletons(files, set(classes)).items():
            if skeleton.keypoints() == self._joints[self._classes[classes[prim]]]:
                fields[prim] |= {"bones": skeleton.bones(unit_m, self._turn)}
        for prim, text in classes.items():
            if len(labels := split_labels(text)) > 1:
                fields[prim] |= {"labels": labels}
        has_boxes = {"boxes", "box prims"} <= files.keys()
        boxes = read_tight_boxes(files["boxes"], files["box prims"]) if has_boxes else {}
        owners = {
            (prim, name): Owner(
                self._classes[name],
                self._ids[f"{prim} {name}"],
                fields=fields[prim],
                stated=boxes.get(prim),
            )
            for prim, name in filter(None, instances.values())
        }
        return {key: owners[found] if found else None for key, found in instances.items()}


def _depth_ratios(frame: ForeignFrame) -> Iterator[float]:
    """For each small or far object, its depth over the distance to its 3D box."""
    layer, view = frame.layers[0], frame.world_to_camera
    if view is None or not frame.depth or frame.depth.metres.shape != layer.codes.shape:
        return
    for code, owner in islice(layer.owners.items(), 50):
        if owner and "size" in owner.fields:
            distance = float(np.linalg.norm((view @ owner.fields["actor_to_world"])[:3, 3]))
            depth = median_depth(frame.depth.metres[layer.codes == code])
            if depth and distance > np.linalg.norm(owner.fields["size"]):
                yield depth / distance


def _frames(source: Path) -> dict[tuple[int, int, Path, str], dict[str, Path]]:
    """Files by role, under their sequence (or -1), frame, and camera's folder and name."""
    frames: dict[tuple[int, int, Path, str], dict[str, Path]] = defaultdict(dict)
    for file, found in find(source, _FILE):
        name, kind, episode, number, suffix = found.groups()
        if role := _ROLES.get((kind + suffix).lower()):
            folder = file.parent
            if folder != source and folder.name.lower().startswith(_ANNOTATOR_FOLDERS):
                folder = folder.parent
            files = frames[int(episode or -1), int(number), folder, name or ""]
            if files.setdefault(role, file) != file:
                raise InputError(f"{files[role]} and {file} are of one frame. Remove one of them.")
    return frames


def _instances(files: Mapping[str, Path]) -> dict[Key, tuple[str, str] | None]:
    """The prim path and the class of each colour. With no paths, the colour stands for one."""
    prims = read_table(files["prims"]) if "prims" in files else {}
    classes = read_table(files["instance classes"])
    return {
        key: (prims.get(key) or str(key), name) if name else None for key, name in classes.items()
    }


def _skeletons(files: Mapping[str, Path], prims: set[str]) -> dict[str, Skeleton]:
    """Without depth, a joint behind its own body would be labelled as visible."""
    usable = {"skeletons", "camera"} <= files.keys() and files.keys() & {"planar", "radial"}
    return read_skeletons(files["skeletons"], prims) if usable else {}


def _layer(file: Path, table: Mapping[Key, Owner | None], *, partial: bool) -> Layer:
    raster = read_raster(file)
    if all(len(key) > 1 for key in table) and raster.values.dtype == np.uint8:
        return color_layer(raster, table.items(), partial=partial)
    if any(len(key) > 1 for key in table):
        raise InputError(f"{file} holds ids, and its table lists colours. Take both from one run.")
    codes = raster.values
    if codes.shape[2:] == (4,):  # the four bytes of each id
        codes = np.ascontiguousarray(codes).view("<u4")[..., 0]
    elif codes.ndim == 3:
        codes = raster.ids()
    return Layer(file, codes, {key[0]: owner for key, owner in table.items()}, partial=partial)
