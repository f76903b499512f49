"""A view as the kernels take it."""

import numpy as np

from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.lenses import Fisheye, Lens
from nameframe_core.runtimes.builtin.layout import CameraRays
from nameframe_core.world.snapshot import View

_NO_TABLE = np.zeros((0, 0, 3), np.float32)


def camera_rays(view: View) -> CameraRays:
    camera_to_world, model = np.linalg.inv(view.world_to_camera), view.camera
    axes, table, pixel_rad = camera_to_world[:3, :3], _NO_TABLE, 0.0
    if isinstance(model, Lens):
        table = model.ray_table(max(view.width, 2), max(view.height, 2))
        pixel_rad = float(model.focal_px.prod() ** -0.5)
    else:
        assert isinstance(model, Pinhole)
        axes = axes @ model.ray_basis()
    right, down, corner = axes.T
    origin, corner, right, down = (
        tuple(v.tolist()) for v in (camera_to_world[:3, 3], corner, right, down)
    )
    return CameraRays(origin, corner, right, down, table, pixel_rad, isinstance(model, Fisheye))
