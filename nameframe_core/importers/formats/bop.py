"""BOP scenes: a mask for each object, with poses, cameras and depth."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import RootModel

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.hashing import hash_file
from nameframe_core.base.work import track
from nameframe_core.dump import rle
from nameframe_core.dump.camera import rigid
from nameframe_core.dump.records import ObjectClass
from nameframe_core.importers.contract import (
    Depth,
    Extent,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.files import (
    IMAGE_SUFFIXES,
    by_stem,
    find,
    find_shallow,
    folder_labels,
    join_name,
    natural_key,
)
from nameframe_core.importers.formats.bop_files import (
    Camera,
    Info,
    Model,
    Pose,
    Scene,
    json_files,
    read_scene,
    sensor_path,
)
from nameframe_core.importers.formats.bop_units import (
    Distances,
    Units,
    distance_by_size,
    infer_units,
)
from nameframe_core.importers.geometry import centred_box, from_opencv, median_depth
from nameframe_core.importers.rasters import check_same_size, read_raster
from nameframe_core.importers.settings import ImportSettings

# Datasets with several sensors end each name in the sensor's, as in scene_gt_cam1.json.
_POSES = r"scene_gt((?!_info|_coco)_\w+)?\.json"
_IMAGE_FOLDER = r"(?i)(rgb|gr[ae]y)\w*"
_SAMPLED_OBJECTS = 9
_M_PER_MM = 0.001
_MAX_DEPTH_VALUE = 65535
# With no pose for the camera, the world has it at the origin, level and looking north.
_DEFAULT_WORLD_TO_CAMERA = rigid(np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]), np.zeros(3))


def _numbered(folder: Path) -> dict[int, Path]:
    files = by_stem(folder, IMAGE_SUFFIXES).items()
    return {int(stem): file for stem, file in files if re.fullmatch(r"[0-9]{1,18}", stem)}


class Bop(Importer):
    options = frozenset({"sequence"})

    @staticmethod
    def recognises(source: Path) -> bool:
        return any(find_shallow(source, _POSES))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        files = sorted((file for file, _ in find(source, _POSES)), key=natural_key)
        if not files:
            raise InputError(f"{source} is not BOP: no folder in it has a scene_gt.json.")
        # Frames are loaded in order, so only the current scenes are kept.
        self._scene = lru_cache(maxsize=2)(read_scene)
        self._models = _read_models(source, files)
        self._objects: set[int] = set()
        self._units: dict[Path, Units] = {}
        self._tracks: dict[Path, dict[tuple[int, int], int]] = {}  # by scene, with --sequence
        self._notes: dict[str, None] = {}
        self._retracked = False
        labels = folder_labels({file.parent for file in files})
        shots = [
            shot
            for file in track(files, "Surveying the source", len(files))
            for shot in self._shots(file, labels[file.parent], settings.sequence)
        ]
        if not shots:
            raise InputError(
                f"{source} has no frame with masks in mask_visib/. Make them with the BOP "
                "toolkit's calc_gt_masks.py."
            )
        notes = list(self._notes)
        if missing := sum(self._model_box(n) is None for n in self._objects):
            notes.append(
                f"{missing:,} objects have poses but no 3D boxes, which need their sizes in the "
                "dataset's models/models_info.json."
            )
        names = dict.fromkeys(map(self._name, sorted(self._objects)))
        classes = [ObjectClass(name=name, kind="thing") for name in names]
        hashes = [[hash_file(d) if d.is_file() else None for d in json_files(f)] for f in files]
        facts: list[Any] = [hashes, [self._models.get(n) for n in sorted(self._objects)]]
        if converted := [list(self._units[f]) for f in files if self._units[f] != Units()]:
            facts.append(converted)
        # Scenes and sensors with no scene_gt.json count too.
        images = find(source, rf"\d+({'|'.join(map(re.escape, IMAGE_SUFFIXES))})")
        found = sum(bool(re.fullmatch(_IMAGE_FOLDER, file.parent.name)) for file, _ in images)
        unmasked = max(0, found - sum("image" in shot.files for shot in shots))
        self.survey = Survey(classes, shots, unmasked, notes, facts, 2 if self._retracked else 1)

    def _shots(self, file: Path, label: str, sequence: bool) -> Iterator[Shot]:
        scene, sensor = self._scene(file), file.stem[len("scene_gt_") :] or None
        # HOT3D's sensors are called rgb, gray1 and gray2, and so are their images' folders.
        folders = [sensor_path(file, "gray"), sensor_path(file, "rgb")]
        if sensor and re.fullmatch(_IMAGE_FOLDER, sensor):
            folders.insert(0, file.with_name(sensor))
        images = {frame: image for f in folders for frame, image in _numbered(f).items()}
        found = {"image": images, "depth": _numbered(sensor_path(file, "depth"))}
        distances = islice(self._distances(scene, found["depth"], file), _SAMPLED_OBJECTS)
        self._units[file] = infer_units(list(distances), file.parent)
        self._notes |= dict.fromkeys(self._units[file].notes())
        if any(camera.cam_model and not camera.cam_K for camera in scene.cameras.values()):
            self._notes["Cameras with a cam_model, such as a fisheye, have no K."] = None
        if sequence:
            self._track(file, scene)
        for frame, poses in sorted(scene.poses.items()):
            files = {role: of[frame] for role, of in found.items() if frame in of}
            missing = [n for n in range(len(poses)) if (frame, n) not in scene.masks["mask_visib"]]
            if len(missing) == len(poses) and (poses or not files):
                continue
            if missing:
                name = sensor_path(file, "mask_visib") / f"{frame:06}_{missing[0]:06}.png"
                raise InputError(f"{name} is missing, though {file.name} lists its object.")
            if (frame, len(poses)) in scene.masks["mask_visib"]:
                extra = scene.masks["mask_visib"][frame, len(poses)]
                raise InputError(f"{extra} is of an object that {file.name} does not list.")
            self._objects.update(pose.obj_id for pose in poses)
            instant = join_name(label, f"{frame:06}")
            yield Shot(
                join_name(instant, sensor),
                files | {"poses": file},
                sequence=(label or "s0") if sequence else None,
                step=frame if sequence else None,
                camera=sensor,
                group=instant if sensor else None,
                detail=frame,
            )

    def _distances(self, scene: Scene, depths: dict[int, Path], file: Path) -> Iterator[Distances]:
        frames = sorted(scene.poses)
        stride = max(len(frames) // _SAMPLED_OBJECTS, 1)  # neighbours in a video tell the same
        for frame in (frame for first in range(stride) for frame in frames[first::stride]):
            poses, camera = scene.poses[frame], scene.cameras.get(frame, Camera())
            masks = [scene.masks["mask_visib"].get((frame, n)) for n in range(len(poses))]
            depth = _depth(depths[frame], camera, file) if frame in depths and any(masks) else None
            for n, (pose, mask) in enumerate(zip(poses, masks, strict=True)):
                if not mask or pose.cam_t_m2c[2] <= 0:
                    continue
                if not (pixels := read_raster(mask).ids() > 0).any():
                    continue
                by_depth = by_size = None
                if depth and depth.metres.shape == pixels.shape:
                    by_depth = median_depth(depth.metres[pixels])
                if camera.cam_K and (box := self._model_box(pose.obj_id)):
                    if whole := scene.masks["mask"].get((frame, n)):
                        pixels = pixels | _read_mask(whole, mask, pixels.shape)
                    by_size = distance_by_size(pixels, from_opencv(camera.cam_K), pose, box[1])
                yield Distances(pose.cam_t_m2c[2] * _M_PER_MM, by_depth, by_size)

    def _track(self, file: Path, scene: Scene) -> None:
        """Lists may leave out what is not in view, so an index in one is no track."""
        tracks, copies = self._tracks.setdefault(file.parent, {}), dict[int, int]()
        for frame, poses in sorted(scene.poses.items()):
            for obj_id, count in Counter(pose.obj_id for pose in poses).items():
                if copies.setdefault(obj_id, count) != count:
                    raise InputError(
                        f"{file}: the number of copies of object {obj_id} changes in frame "
                        f"{frame}, so they cannot be tracked. Leave out --sequence."
                    )
            for index, key in enumerate(_copies(poses), 1):
                self._retracked |= tracks.setdefault(key, len(tracks) + 1) != index

    def inputs(self, shot: Shot) -> Iterable[Path]:
        scene, frame = self._scene(shot.files["poses"]), int(shot.detail or 0)
        indices = [(frame, n) for n in range(len(scene.poses[frame]))]
        masks = [of[index] for of in scene.masks.values() for index in indices if index in of]
        return [shot.files[role] for role in ("image", "depth") if role in shot.files] + masks

    def load(self, shot: Shot) -> ForeignFrame:
        file, frame = shot.files["poses"], int(shot.detail or 0)
        scene = self._scene(file)
        poses, camera = scene.poses[frame], scene.cameras.get(frame, Camera())
        infos = scene.infos.get(frame) or [Info()] * len(poses)
        if len(infos) != len(poses):
            raise InputError(
                f"{json_files(file)[1]} lists {len(infos)} objects in frame {frame}, and "
                f"{file.name} {len(poses)}. Make it again with calc_gt_info.py, or remove it."
            )
        units, tracks = self._units[file], self._tracks.get(file.parent, {})
        ids = [tracks.get(key, index) for index, key in enumerate(_copies(poses), 1)]
        to_camera = _DEFAULT_WORLD_TO_CAMERA
        if camera.cam_R_w2c and camera.cam_t_w2c:
            to_camera = _rigid(camera.cam_R_w2c, camera.cam_t_w2c, units, file, frame)
        visible = scene.masks["mask_visib"]
        first = visible.get((frame, 0)) or shot.files.get("image") or shot.files["depth"]
        codes = np.zeros(read_raster(first).values.shape[:2], np.int32)
        shared = np.zeros(codes.shape, bool)
        owners = {}
        # Painted from far to near, so that the nearest object keeps a pixel that several claim.
        for n in sorted(range(len(poses)), key=lambda n: -poses[n].cam_t_m2c[2]):
            pixels = _read_mask(visible[frame, n], first, codes.shape)
            shared |= pixels & (codes > 0)
            codes[pixels] = n + 1
            pose = _rigid(poses[n].cam_R_m2c, poses[n].cam_t_m2c, units, file, frame)
            box, area = cv2.boundingRect(pixels.view(np.uint8)), int(pixels.sum())
            owners[n + 1] = Owner(
                self._name(poses[n].obj_id),
                ids[n],
                fields=self._fields(poses[n].obj_id, np.linalg.inv(to_camera) @ pose, units),
                stated=Extent(infos[n].bbox_visib, infos[n].px_count_visib),
                measured=Extent(box if area else None, area),
            )
        depth = None
        if "depth" in shot.files:
            depth = _depth(shot.files["depth"], camera, file)
            depth = Depth(depth.file, depth.metres * units.depth)
        return ForeignFrame(
            [Layer(first, codes, owners)],
            depth=depth,
            amodal=_amodal(scene, frame, ids, first, codes.shape),
            K=from_opencv(camera.cam_K) if camera.cam_K else None,
            world_to_camera=to_camera,
            overlap_px=int(shared.sum()),
        )

    def _model_box(self, obj_id: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The centre and the size of a model's box, in metres."""
        m = self._models.get(obj_id, Model())
        bounds = (m.min_x, m.min_y, m.min_z, m.size_x, m.size_y, m.size_z)
        if None in bounds:
            return None
        low, size = np.array(bounds, float).reshape(2, 3) * _M_PER_MM
        return low + size / 2, size

    def _fields(self, obj_id: int, model_to_world: np.ndarray, units: Units) -> dict[str, Any]:
        own = {
            "model_to_world": model_to_world,
            "model_scale": np.full(3, units.models * _M_PER_MM),
        }
        if (box := self._model_box(obj_id)) is None:
            return own | {"actor_to_world": model_to_world}
        centre, size = (part * units.models for part in box)
        return own | centred_box(model_to_world @ rigid(np.eye(3), centre), size)

    def _name(self, obj_id: int) -> str:
        return self._models.get(obj_id, Model()).class_name or f"obj_{obj_id:06}"


def _copies(poses: list[Pose]) -> Iterator[tuple[int, int]]:
    """Each pose's object, and which of its copies it is."""
    seen: Counter[int] = Counter()
    for pose in poses:
        seen[pose.obj_id] += 1
        yield pose.obj_id, seen[pose.obj_id]


def _read_models(source: Path, files: list[Path]) -> dict[int, Model]:
    """The models of the dataset that the scenes are in, as <dataset>/<split>/<scene>."""
    datasets = sorted({absolute_path(file).parent.parent.parent for file in files})
    if len(datasets) > 1:
        raise InputError(
            f"{source} holds several BOP datasets, such as {datasets[0]} and {datasets[1]}, whose "
            "object ids mean different things. Import each into its own dump."
        )
    scene = absolute_path(files[0]).parent
    for folder in (scene, scene.parent, datasets[0]):
        for name in ("models", "models_eval", "models_cad", "models_reconst", "."):
            if (file := folder / name / "models_info.json").is_file():
                return read_record(file, RootModel[dict[int, Model]]).root
    return {}


def _rigid(
    rows: tuple[float, ...], shift: tuple[float, ...], units: Units, file: Path, frame: int
) -> np.ndarray:
    rotation = np.reshape(rows, (3, 3))
    if abs(np.linalg.det(rotation)) < 1e-6:
        raise InputError(f"{file.parent}: a cam_R of frame {frame} is not a rotation. Fix it.")
    return rigid(rotation, np.array(shift) * (units.poses * _M_PER_MM))


def _read_mask(file: Path, first: Path, shape: tuple[int, ...]) -> np.ndarray:
    values = read_raster(file).ids()
    check_same_size(file, values.shape, first, shape)
    return values > 0


def _amodal(
    scene: Scene, frame: int, ids: list[int], first: Path, shape: tuple[int, ...]
) -> dict[int, str] | None:
    """The amodal masks, if every object has one."""
    files, indices = scene.masks["mask"], range(len(scene.poses[frame]))
    if not files or any((frame, n) not in files for n in indices):
        return None
    amodal = {}
    for n in indices:
        mask = _read_mask(files[frame, n], first, shape)
        x, y, w, h = cv2.boundingRect(mask.view(np.uint8))
        if w and (counts := rle.encode_patch(mask[y : y + h, x : x + w], x, y, shape[1], shape[0])):
            amodal[ids[n]] = counts
    return amodal


def _depth(file: Path, camera: Camera, poses: Path) -> Depth:
    if not camera.depth_scale:
        raise InputError(
            f"{json_files(poses)[2]} gives no depth_scale for {file.name}, so its units are "
            "unknown. Add it, or move the depth folder away."
        )
    values = read_raster(file).ids()
    metres = np.where(values == 0, np.nan, values * (camera.depth_scale * _M_PER_MM))
    return Depth(file, np.where(values == _MAX_DEPTH_VALUE, np.inf, metres))
