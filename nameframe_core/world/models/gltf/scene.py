"""A user's glTF file as a scene. Its x is east and its y is up, so its -z is north."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.static import SKY, SceneBuilder, StaticScene

CLASSES = (ObjectClass(name="scenery", kind="stuff", color=(128, 64, 128)), SKY)
_FACING = -1j  # a model's forward is glTF's +z


def build(plan: Plan, models: Mapping[str, Model], episode: int) -> StaticScene:
    assert plan.scene_model
    return _build(models[plan.scene_model])


@lru_cache(maxsize=2)
def _build(model: Model) -> StaticScene:
    mesh, scenery = model.rest.mesh, SceneBuilder()
    scenery.add("scenery", mesh, facing=_FACING)
    corners = mesh.vertices[mesh.faces].astype(float)
    plan = (corners[..., 0] + 1j * corners[..., 1]) * _FACING
    centres = plan.mean(axis=1)
    reach = abs(plan - centres[:, None]).max(axis=1)

    def height_m(place: complex) -> float:
        """Of the surface there that is nearest to z = 0."""
        near = np.flatnonzero(abs(centres - place) <= reach)
        a, b, c = (plan[near] - place).T
        weights = np.stack([(b.conj() * c).imag, (c.conj() * a).imag, (a.conj() * b).imag], axis=1)
        total = weights.sum(axis=1)
        over = (weights * total[:, None] >= 0).all(axis=1) & (abs(total) > 1e-12)
        heights = (weights * corners[near, :, 2]).sum(axis=1)[over] / total[over]
        return float(min(heights, key=abs, default=0.0))

    lamps, to_actor = [], model.node_matrices({})
    for node, lamp in model.lamps:
        to_world = (scenery.bodies[0].mesh_to_world @ to_actor[node])[:3]
        aim = to_world[:, :3] @ lamp.direction
        aim /= np.linalg.norm(aim) or 1
        lamps.append(replace(lamp, position=tuple(to_world[:, 3]), direction=tuple(aim)))
    return scenery.scene((0.25, 0.25, 0.25), height_m=height_m, lamps=tuple(lamps))
