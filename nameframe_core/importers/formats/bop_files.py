"""The files of a BOP scene, as far as they are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import RootModel

from nameframe_core.base.documents import read_record
from nameframe_core.importers.files import (
    find,
)
from nameframe_core.importers.parsing import Id, Matrix3, SourceRecord, Vector3


class Pose(SourceRecord):
    obj_id: Id
    cam_R_m2c: Matrix3
    cam_t_m2c: Vector3


class Info(SourceRecord):
    bbox_visib: tuple[float, float, float, float] | None = None
    px_count_visib: int | None = None


class Camera(SourceRecord):
    cam_K: Matrix3 | None = None
    cam_R_w2c: Matrix3 | None = None
    cam_t_w2c: Vector3 | None = None
    depth_scale: float | None = None
    cam_model: Any = None


class Model(SourceRecord):
    min_x: float | None = None
    min_y: float | None = None
    min_z: float | None = None
    size_x: float | None = None
    size_y: float | None = None
    size_z: float | None = None
    class_name: str | None = None  # in an export of ours


@dataclass(frozen=True)
class Scene:
    poses: dict[int, list[Pose]]
    infos: dict[int, list[Info]]
    cameras: dict[int, Camera]
    masks: dict[str, dict[tuple[int, int], Path]]  # by folder, then by frame and index in its list


def sensor_path(poses: Path, name: str, suffix: str = "") -> Path:
    """A scene's file or folder for the sensor that `poses` is of."""
    return poses.with_name(name + poses.stem[len("scene_gt") :] + suffix)


def json_files(poses: Path) -> list[Path]:
    return [
        poses,
        sensor_path(poses, "scene_gt_info", ".json"),
        sensor_path(poses, "scene_camera", ".json"),
    ]


def read_scene(file: Path) -> Scene:
    _, infos, cameras = json_files(file)
    masks = {
        folder: {
            (int(found[1]), int(found[2])): mask
            for mask, found in find(sensor_path(file, folder), r"(\d+)_(\d+)\.png")
        }
        for folder in ("mask_visib", "mask")
    }
    return Scene(
        read_record(file, RootModel[dict[int, list[Pose]]]).root,
        read_record(infos, RootModel[dict[int, list[Info]]]).root if infos.is_file() else {},
        read_record(cameras, RootModel[dict[int, Camera]]).root if cameras.is_file() else {},
        masks,
    )
