"""Optical flow: where each pixel's point of surface is at another instant, and if it shows."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from nameframe_core.dump.lenses import Lens
from nameframe_core.runtimes.builtin.camera import camera_rays
from nameframe_core.runtimes.builtin.layout import RIGID, Motion
from nameframe_core.world.instants import counterparts, deforms
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.snapshot import Body, Snapshot, View

_NEARER = 0.98  # so that a surface that only adjoins a point does not hide it
_GONE = np.full((4, 4), np.nan)


def pack_motion(
    snapshot: Snapshot, bodies: Sequence[Body], first_vertex: Callable[[Mesh], int], then: Snapshot
) -> Motion:
    """`bodies` are the packed ones, whose meshes begin at `first_vertex`."""
    others, to_camera = counterparts(bodies, then), then.view.world_to_camera
    poses = to_camera @ np.reshape([o.mesh_to_world if o else _GONE for o in others], (-1, 4, 4))
    shifts, vertices, count = np.full(len(bodies), RIGID), [np.zeros((0, 3), np.float32)], 0
    for number, (body, other) in enumerate(zip(bodies, others, strict=True)):
        if other and deforms(body, other):
            shifts[number] = count - first_vertex(body.mesh)
            vertices.append(other.mesh.vertices)
            count += len(vertices[-1])
    # A backdrop is fixed to the image, and the sky to the world.
    sky_view = snapshot.view if snapshot.backdrop is None else then.view
    return Motion(
        np.hstack([poses[:, :3, :3].reshape(-1, 9), poses[:, :3, 3]]),
        shifts,
        np.concatenate(vertices, dtype=np.float32),
        camera_rays(sky_view),
        to_camera[:3, :3].reshape(1, 9).copy(),
    )


def project_flow(view: View, points: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """For rows of points from `top` down: their flow, and whether they miss the view's image."""
    with np.errstate(all="ignore"):
        xy = view.camera.project(points)
        xy[~view.camera.sees(points)] = np.nan
        x, y = xy[..., 0], xy[..., 1]
        missing = ~((x >= 0) & (x < view.width) & (y >= 0) & (y < view.height))
        x -= np.arange(view.width) + 0.5
        y -= np.arange(top, top + len(points))[:, None] + 0.5
        return xy.astype(np.float32), missing


def near_outlines(
    view: View, points: np.ndarray, flow: np.ndarray, owners: np.ndarray, hidden: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flat places of the visible points beside an outline, and for each another to test.

    That one is a little nearer, on the ray through the centre of the pixel where it lands: a point
    that clears an edge by less than a pixel is still hidden in the image.
    """
    regions = np.where(hidden, -2, owners).astype(np.float32)
    is_beside = cv2.morphologyEx(regions, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    places = np.flatnonzero(is_beside & ~hidden)
    ends = np.c_[np.divmod(places, hidden.shape[1])[::-1]] + 0.5 + flow.reshape(-1, 2)[places]
    x, y = np.minimum(ends.astype(int), (view.width - 1, view.height - 1)).T
    model = view.camera
    if isinstance(model, Lens):
        rays = model.ray_table(view.width, view.height)[y, x]
    else:
        rays = model.pixel_rays(x, y)
    return places, rays * (_NEARER * model.depths(points.reshape(-1, 3)[places]))[:, None]
