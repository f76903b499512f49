"""Draco's own file, `.drc`."""

import numpy as np

from nameframe_core.world.models.draco import decode_draco
from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.meshfiles.resolver import AssetResolver
from nameframe_core.world.models.meshfiles.surface import Surface, at, is_one_grey


def read_drc(data: bytes, files: AssetResolver) -> list[Surface]:
    mesh = decode_draco(data, files.model)
    indices = np.asarray(mesh.faces, np.int64).ravel()
    corners, colors = at(np.asarray(mesh.points, float), indices), mesh.colors
    if colors is None or colors.shape[1] < 3 or is_one_grey(colors[:, :3]):
        return [Surface(corners)]
    full = np.iinfo(colors.dtype).max if colors.dtype.kind in "iu" else 1
    return [Surface(corners, Material(), at(colors[:, :3] / full, indices))]
