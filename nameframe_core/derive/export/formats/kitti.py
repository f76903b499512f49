"""KITTI object detection: `label_2` and `calib` beside `image_2`."""

import math

import numpy as np

from nameframe_core.derive.export.contract import Format, Sample
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.records import Actor

_TYPES = {
    "car": "Car",
    "van": "Van",
    "truck": "Truck",
    "person": "Pedestrian",
    "pedestrian": "Pedestrian",
    "rider": "Cyclist",
    "cyclist": "Cyclist",
    "tram": "Tram",
    "train": "Tram",
}
_NO_ANGLE, _NO_BOX = "-10", "-1 -1 -1 -1000 -1000 -1000 -10"  # KITTI's own marks


class Kitti(Format):
    needs = ("rgb", "things", "camera")
    options = ("kitti_types", "amodal_boxes")
    columns = ("truncated", "occlusion", "amodal_bbox")

    def write(self, sample: Sample) -> None:
        record = sample.frame.record
        assert record.camera
        world_to_camera = np.array(record.camera.world_to_camera)
        actors = {actor.id: actor for actor in record.actors}
        lines = [self._line(r, actors[r["actor_id"]], world_to_camera) for r in sample.instances]
        calibration = _calibration(np.array(record.camera.K), world_to_camera)
        self.copy_image(sample, sample.split, "image_2", sample.image_name)
        self.append(self.path(sample.split, "label_2", f"{sample.stem}.txt"), lines)
        self.append(self.path(sample.split, "calib", f"{sample.stem}.txt"), calibration)

    def _line(self, row: Row, actor: Actor, world_to_camera: np.ndarray) -> str:
        x, y, w, h = self.benchmark_box(row)
        box = f"{x:.2f} {y:.2f} {x + w:.2f} {y + h:.2f}"
        if row["crowd"]:
            return f"DontCare -1 -1 {_NO_ANGLE} {box} {_NO_BOX}"
        name = self.classes.things[self.classes.thing_index[row["class"]]].name
        kind = "_".join(self.settings.kitti_types.get(name, _TYPES.get(name.lower(), name)).split())
        hidden = row["occlusion"]
        occluded = 3 if hidden is None else 0 if hidden < 0.1 else 1 if hidden < 0.5 else 2
        alpha, solid = _NO_ANGLE, _NO_BOX
        if actor.actor_to_world and actor.size:
            pose = world_to_camera @ actor.actor_to_world
            forward, bottom = pose[:3, 0], pose[:3, 3]
            rotation_y = math.atan2(-forward[2], forward[0])
            alpha = _numbers(
                [math.remainder(rotation_y - math.atan2(bottom[0], bottom[2]), math.tau)]
            )
            solid = _numbers([*actor.size[::-1], *bottom, rotation_y])
        return f"{kind} {int(row['truncated'])} {occluded} {alpha} {box} {solid}"


def _numbers(values: list[float]) -> str:
    return " ".join(f"{value:z.4f}" for value in values)


def _calibration(K: np.ndarray, world_to_camera: np.ndarray) -> list[str]:
    """There is one camera. The "velodyne" is a level frame at it, so its turn gives the tilt."""
    up = world_to_camera[:3, 2]
    forward = np.array([0, 0, 1]) - up * up[2] if abs(up[2]) < 0.999999 else np.array([0, up[2], 0])
    forward = forward / np.linalg.norm(forward)
    level = np.stack([forward, np.cross(up, forward), up, np.zeros(3)], axis=1)
    matrices = {f"P{number}": K @ np.eye(3, 4) for number in range(4)}
    matrices |= {"R0_rect": np.eye(3), "Tr_velo_to_cam": level, "Tr_imu_to_velo": np.eye(3, 4)}
    return [
        f"{name}: {' '.join(f'{value:z.12e}' for value in matrix.ravel())}"
        for name, matrix in matrices.items()
    ]
