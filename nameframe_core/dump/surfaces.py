"""The surface that a frame's depth describes."""

import numpy as np

from nameframe_core.dump.camera_models import CameraModel
from nameframe_core.dump.lenses import Lens


def image_rays(camera: CameraModel, width: int, height: int) -> np.ndarray:
    """Height x width x 3. Times the depth, they are points in camera axes."""
    if isinstance(camera, Lens):
        return camera.ray_table(width, height)
    return camera.pixel_rays(*np.indices((height, width))[::-1])


def depth_normals(points: np.ndarray) -> np.ndarray:
    """Unit normals that face the camera, of an image of points; NaN where one has no neighbours.

    Each takes its nearer neighbour along each axis, so that it does not span a step in depth.
    """
    tangents = []
    for image in (points, points.swapaxes(0, 1)):
        steps = np.diff(image, axis=0, prepend=np.nan, append=np.nan)
        lengths = np.nan_to_num(np.einsum("...i,...i", steps, steps), nan=np.inf, posinf=np.inf)
        tangents.append(np.where((lengths[:-1] < lengths[1:])[..., None], steps[:-1], steps[1:]))
    normals = np.cross(tangents[0], tangents[1].swapaxes(0, 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        return normals / np.linalg.norm(normals, axis=-1, keepdims=True)
