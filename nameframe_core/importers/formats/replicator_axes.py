"""Work out whether a stage has y or z up. USD allows both, and BasicWriter does not say which."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from nameframe_core.base.documents import read_record
from nameframe_core.importers.formats.replicator_files import Camera, read_cuboids

FROM_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_SAMPLED = 16
_EXACT = 1e-3


def has_y_up(frames: Sequence[Mapping[str, Path]]) -> bool:
    """The first kind of evidence that favours an axis decides."""
    posed = [files for files in frames if "camera" in files]
    views, scenes = [], []
    for files in islice(posed, 0, None, max(len(posed) // _SAMPLED, 1)):
        camera = read_record(files["camera"], Camera)
        if (view := camera.world_to_camera()) is not None:
            views.append(view)
        if {"cuboids", "cuboid prims"} <= files.keys():
            scenes.append(read_cuboids(files["cuboids"], files["cuboid prims"], 1, np.eye(3)))
    poses = [box["actor_to_world"] for scene in scenes for box in scene.values()]
    votes: list[Iterable[np.ndarray]] = [
        ((abs(v[0, :3]) < _EXACT) & (v[1, :3] < _EXACT) for v in views),  # level, and upright
        (np.diag(pose)[:3] > 1 - _EXACT**2 for pose in poses),  # objects turn about the up axis
        (shared for scene in scenes for shared in _shared_floors(scene.values())),
        (-view[1, :3] for view in views),
    ]
    for kind in votes:
        _, y, z = sum(kind, np.zeros(3))
        if abs(y - z) > 0.25 * max(abs(y), abs(z)):
            return bool(y > z)
    return False


def _shared_floors(boxes: Iterable[Mapping[str, np.ndarray]]) -> Iterator[np.ndarray]:
    """For each box but the first, the axes on which it begins where the one before it does."""
    lows = []
    for box in boxes:
        pose, size = box["actor_to_world"], box["size"]
        lows.append(pose[:3, 3] + pose[:3, 2] * size[2] / 2 - abs(pose[:3, :3]) @ size / 2)
        if len(lows) > 1:
            yield abs(lows[-1] - lows[-2]) < 0.01 * size.max()
