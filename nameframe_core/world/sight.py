"""Things that no detector could be asked to find, which the dump marks as ones to ignore."""

import math
from collections.abc import Iterable

import numpy as np

from nameframe_core.world.environment.light import visibility_m
from nameframe_core.world.snapshot import Body, View

_LEAST_PX_PER_M = 7  # at which a traffic light is under 4 px wide


def out_of_sight_ignored(bodies: Iterable[Body], view: View, fog: float) -> tuple[Body, ...]:
    """Whatever the fog hides, and a town's fixtures where they are specks."""
    eye, clear_m = np.linalg.inv(view.world_to_camera)[:3, 3].tolist(), visibility_m(fog)
    limits_m = clear_m, min(clear_m, float(view.camera.focal_px[0]) / _LEAST_PX_PER_M)

    def marked(body: Body) -> Body:
        actor = body.actor
        if not (body.is_thing and actor.actor_to_world and actor.size):
            return body
        away_m = math.dist([row[3] for row in actor.actor_to_world[:3]], eye) - max(actor.size) / 2
        return body if away_m <= limits_m[body.is_fixture] else body.as_ignored

    return tuple(map(marked, bodies))
