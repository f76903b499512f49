"""Write BOP scenes: images, masks, poses and cameras, with the models that the poses refer to."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.dump.camera import transform
from nameframe_core.dump.models import StoredMesh, read_mesh
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Actor, FrameRecord
from nameframe_core.dump.rle import Masks, encode_empty
from nameframe_core.formats.bop.models import MM_PER_M, Shape, in_millimetres, model_info, short
from nameframe_core.formats.bop.silhouette import beyond_image
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.writer import SENSOR_OPTIONS, Format, Sample, WriterSettings

Json = dict[str, Any]

_STILLS_PER_SCENE = 1000  # as in BOP's own rendered sets
_LEAST_VISIBLE = 0.1  # under which BOP's evaluation ignores an object
_DEEPEST = 65534  # 65535 is the sky to some readers
_NO_BOX = [-1] * 4
_BY_IMAGE = ("scene_camera", "scene_gt", "scene_gt_info")


@dataclass(frozen=True)
class _Object:
    thing: int
    shape: Shape
    pose: Json
    info: Json
    coco: Json | None  # None if it is hidden
    masks: dict[str, bytes]  # by folder


@dataclass(frozen=True)
class _Image:
    camera: Json
    objects: list[_Object]
    files: dict[str, bytes]  # by folder


@dataclass
class _Scene:
    parts: tuple[str, str]  # of its folder's path
    images: int = 0
    annotations: int = 0


class Bop(Format):
    needs = ("rgb", "things", "camera", "depth", "amodal", "models", "model_sizes", "one_instant")
    options = ("drop_rejected", *SENSOR_OPTIONS)
    columns = ("rle",)

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        super().__init__(folder, classes, settings)
        self._meshes: dict[str, StoredMesh] = {}
        self._scenes: list[_Scene] = []
        self._open: dict[tuple[str, str], _Scene] = {}
        self._counts = dict.fromkeys(("train", "val", "test"), 0)
        self._ids: dict[tuple[int, Shape], int] = {}
        self._models: dict[int, Json] = {}

    def _mesh(self, dump: Dump, key: str) -> StoredMesh:
        if key not in self._meshes:
            self._meshes[key] = read_mesh(dump, key)
        return self._meshes[key]

    def write(self, sample: Sample) -> _Image:
        frame, record = sample.frame, sample.frame.record
        depth_mm = np.nan_to_num(self.depth(frame), posinf=0).astype(float) * MM_PER_M
        listed = list(self._listed(sample))
        # As fine as leaves room for what lies behind the objects. What is farther is unknown.
        far_mm = 2 * max((_farthest_m(record, actor) for actor, *_ in listed), default=0) * MM_PER_M
        scale = next(s for s in (0.1, 1.0, 10.0, 100.0, np.inf) if far_mm <= s * _DEEPEST)
        depth = np.rint(depth_mm / min(scale, 1000))
        depth = np.where(depth > _DEEPEST, 0, depth).astype(np.uint16)
        files = {"depth": encode_png(depth)}
        if not sample.image_name.endswith(".png"):
            files["rgb"] = encode_png(frame.rgb())
        objects = [self._object(sample, *each, depth > 0) for each in listed]
        return _Image(_camera(record) | {"depth_scale": min(scale, 1000)}, objects, files)

    def _listed(self, sample: Sample) -> Iterator[tuple[Actor, str, np.ndarray, bool]]:
        """Each thing in view, even if hidden: its visible runs, its whole mask, and its verdict."""
        record, amodal = sample.frame.record, sample.frame.amodal()
        rows = {row["actor_id"]: row for row in (*sample.instances, *sample.ignored)}
        places, nothing = amodal.numbers, encode_empty(*record.size)
        for actor in record.actors:
            row = rows.get(actor.id)
            if actor.class_name not in self.classes.thing_index or actor.ego:
                continue
            if actor.id in places and (row or not self.settings.drop_rejected):
                whole = amodal.masks.patch(places[actor.id], (0, 0, *record.size))
                if whole.any():
                    yield (
                        actor,
                        row["rle"] if row else nothing,
                        whole,
                        bool(row and not row["rejected"]),
                    )

    def _object(
        self,
        sample: Sample,
        actor: Actor,
        runs: str,
        whole: np.ndarray,
        is_kept: bool,
        measured: np.ndarray,
    ) -> _Object:
        record, shape = sample.frame.record, Shape.of(actor)
        assert record.camera and record.camera_model
        pose = np.array(record.camera.world_to_camera) @ np.array(actor.model_to_world)
        mesh = self._mesh(sample.frame.dump, shape.model)
        in_camera = transform(pose, mesh.vertices * np.array(actor.model_scale))
        outside, ends = beyond_image(in_camera, mesh.faces, record.camera_model, record.size)
        visible = Masks.decode([runs], *record.size).patch(0, (0, 0, *record.size))
        area, count = int(visible.sum()), int(whole.sum()) + outside
        info = {
            "bbox_obj": _box(np.concatenate([_ends(whole), ends])) if area else _NO_BOX,
            "bbox_visib": _box(_ends(visible)) if area else _NO_BOX,
            "px_count_all": count,
            "px_count_valid": int((whole & measured).sum()),
            "px_count_visib": area,
            "visib_fract": area / count,
        }
        x, y, w, h = _box(_ends(whole))
        coco = {
            "iscrowd": 0,
            "area": area,
            "bbox": [x, y, w + 1, h + 1],
            "segmentation": {"counts": _lengths(visible), "size": record.size[::-1]},
            "width": record.width,
            "height": record.height,
            "ignore": area / count < _LEAST_VISIBLE or not is_kept,
        }
        masks = {"mask": whole, "mask_visib": visible}
        return _Object(
            self.classes.thing_index[actor.class_name],
            shape,
            _pose(pose, "m2c"),
            info,
            coco if area else None,
            {
                name: encode_png(np.ascontiguousarray(m).view(np.uint8) * np.uint8(255))
                for name, m in masks.items()
            },
        )

    def _scene(self, sample: Sample) -> _Scene:
        """A sequence from one camera is a scene, and so is a batch of one dump's stills."""
        key = sample.split, self.sequence_name(sample)
        scene = self._open.get(key)
        if not scene or (sample.frame.entry.sequence is None and scene.images == _STILLS_PER_SCENE):
            scene = self._open[key] = _Scene((sample.split, f"{self._counts[sample.split]:06}"))
            self._counts[sample.split] += 1
            self._scenes.append(scene)
        return scene

    def _obj_id(self, dump: Dump, thing: int, shape: Shape) -> int:
        """A class's first model has its COCO id. Any others come after those of all classes."""
        if (thing, shape) not in self._ids:
            obj_id = thing + 1
            if obj_id in self._models:
                obj_id = max(len(self.classes.things), *self._models) + 1
            scale_mm = np.array(shape.scale) * MM_PER_M
            mesh = in_millimetres(self._mesh(dump, shape.model), scale_mm)
            self.path("models", f"obj_{obj_id:06}.ply").write_bytes(mesh.ply())
            info = model_info(
                mesh, (dump.header.models or {})[shape.model].symmetries or (), scale_mm
            )
            self._models[obj_id] = info | {"class_name": self.classes.things[thing].name}
            self._ids[thing, shape] = obj_id
        return self._ids[thing, shape]

    def collect(self, sample: Sample, written: _Image) -> None:
        scene, frame, objects = self._scene(sample), sample.frame, written.objects
        number, name = scene.images, f"{scene.images:06}"
        if "rgb" not in written.files:
            self.copy_image(sample, *scene.parts, "rgb", f"{name}.png")
        for folder, data in written.files.items():
            self.path(*scene.parts, folder, f"{name}.png").write_bytes(data)
        ids = [self._obj_id(frame.dump, each.thing, each.shape) for each in objects]
        for index, (each, obj_id) in enumerate(zip(objects, ids, strict=True)):
            for folder, data in each.masks.items():
                self.path(*scene.parts, folder, f"{name}_{index:06}.png").write_bytes(data)
            if each.coco:
                scene.annotations += 1
                own = {"id": scene.annotations, "image_id": number, "category_id": obj_id}
                self._add(scene, "annotations", json.dumps(own | each.coco))
        poses = [each.pose | {"obj_id": n} for each, n in zip(objects, ids, strict=True)]
        entries = written.camera, poses, [each.info for each in objects]
        for file, entry in zip(_BY_IMAGE, entries, strict=True):
            self._add(scene, file, f'"{number}": {json.dumps(entry)}')
        size = {"width": frame.record.width, "height": frame.record.height}
        self._add(
            scene, "images", json.dumps({"id": number, "file_name": f"rgb/{name}.png"} | size)
        )
        self.append(
            self.path("mapping.txt"),
            [f"{'/'.join(scene.parts)}/{name} {frame.dump.name}/{frame.name}"],
        )
        if not (self.folder / "camera.json").exists():
            fx, _, cx, _, fy, cy, *_ = written.camera["cam_K"]
            sensor = {
                "cx": cx,
                "cy": cy,
                "fx": fx,
                "fy": fy,
                "depth_scale": written.camera["depth_scale"],
            }
            self.path("camera.json").write_bytes(to_json(sensor | size, indent=True))
        scene.images += 1

    def _add(self, scene: _Scene, name: str, item: str) -> None:
        """Lists grow on disk, and `finish` puts them in their files."""
        with self.path(*scene.parts, f"{name}.part").open("ab") as file:
            file.write((b",\n" if file.tell() else b"\n") + item.encode())

    def _join(self, scene: _Scene, name: str, *pieces: str | bytes) -> None:
        """A piece is the bytes themselves, or the name of a list."""
        with self.path(*scene.parts, f"{name}.json").open("wb") as file:
            for piece in pieces:
                if isinstance(piece, bytes):
                    file.write(piece)
                elif (part := self.path(*scene.parts, f"{piece}.part")).exists():
                    with part.open("rb") as items:
                        shutil.copyfileobj(items, file)
                    part.unlink()

    def finish(self) -> None:
        models = {str(obj_id): info for obj_id, info in sorted(self._models.items())}
        self.path("models", "models_info.json").write_text(json.dumps(models, indent=1) + "\n")
        categories = [
            {"id": int(obj_id), "name": obj_id, "supercategory": info["class_name"]}
            for obj_id, info in models.items()
        ]
        head = {
            "info": {"description": "Exported by NameFrame"},
            "licenses": [],
            "categories": categories,
        }
        opening = json.dumps(head).removesuffix("}").encode() + b',\n"images": ['
        for scene in self._scenes:
            for name in _BY_IMAGE:
                self._join(scene, name, b"{", name, b"\n}\n")
            between = b'\n],\n"annotations": ['
            self._join(scene, "scene_gt_coco", opening, "images", between, "annotations", b"\n]}\n")


def _camera(record: FrameRecord) -> Json:
    assert record.camera
    K = np.array(record.camera.K) - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    return {"cam_K": short(K.ravel(), 9)} | _pose(np.array(record.camera.world_to_camera), "w2c")


def _pose(matrix: np.ndarray, way: str) -> Json:
    return {
        f"cam_R_{way}": short(matrix[:3, :3].ravel(), 13),
        f"cam_t_{way}": short(matrix[:3, 3] * MM_PER_M, 6),
    }


def _farthest_m(record: FrameRecord, actor: Actor) -> float:
    assert record.camera and actor.size
    pose = np.array(record.camera.world_to_camera) @ np.array(actor.actor_to_world)
    return float(pose[2, 3] + np.linalg.norm(actor.size))


def _ends(mask: np.ndarray) -> np.ndarray:
    """The least and the greatest x and y of its pixels."""
    return np.stack([np.flatnonzero(mask.any(axis=axis))[[0, -1]] for axis in (0, 1)], axis=1)


def _box(pixels: np.ndarray) -> list[int]:
    return [*pixels.min(axis=0).tolist(), *np.ptp(pixels, axis=0).tolist()]


def _lengths(mask: np.ndarray) -> list[int]:
    """COCO's uncompressed RLE, which bop_toolkit reads without pycocotools."""
    changes = np.flatnonzero(np.diff(mask.ravel(order="F"), prepend=False))
    return np.diff(changes, prepend=0, append=mask.size).tolist()
