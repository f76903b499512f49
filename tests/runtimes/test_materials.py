"""The tracer shows of a glTF model what the specification says."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.mask import encode

import nameframe_core as nf
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.shapes import rectangle
from nameframe_core.world.scenes.registry import play
from tests.support import scenes
from tests.support.gltf import SQUARE, Gltf
from tests.support.gltf_panels import MASK, check_outlined_cube, check_panels, panels_snapshot


@pytest.fixture
def tracer():
    with closing(Tracer(("rgb", "identity", "depth", "amodal"), 4, 1)) as tracer:
        yield tracer


def test_culling_alpha_filters_and_coordinates(tmp_path, tracer):
    check_panels(tracer.render(panels_snapshot(tmp_path)))


def test_an_amodal_mask_is_culled_and_cut_out_as_the_visible_one_is(tmp_path, tracer):
    snapshot = panels_snapshot(tmp_path)
    [row] = snapshot.bodies
    mesh = rectangle(np.array([-4, 0, 1]), np.array([0, 99, 0]), np.array([0, 0, 9]), Material())
    actor = row.actor.model_copy(update={"id": 99})
    wall = replace(row, actor=actor, is_thing=False, mesh=mesh, mesh_to_world=np.eye(4))
    pixels = tracer.render(replace(snapshot, bodies=(row, wall)))
    assert pixels.depth.max() == pytest.approx(4)
    assert pixels.amodal == {row.actor.id: encode(np.asfortranarray(MASK))["counts"].decode()}


def test_an_inside_out_hull_is_an_outline_and_lets_the_sun_in(tmp_path, tracer):
    check_outlined_cube(tracer.render, tmp_path)


def test_a_sheet_that_lies_on_the_ground_has_its_whole_mask(tmp_path, tracer):
    model = Gltf()
    model.save(tmp_path / "m.glb", {"mesh": model.mesh([[x, 0.3, -y] for x, y, _ in SQUARE])})
    sheet = {"class": "sheet", "model": "m.glb", "position": [0.1, 0.2, 0], "yaw_deg": 17}
    camera = {"resolution": [64, 40], "position": [-2.1, 0.3, 1.7], "look_at": [0, 0, 0]}
    job = nf.compile_scenario(
        scenes.write(tmp_path / "s.yaml", scenes.staged(sheet, camera=camera))
    )
    snapshot = next(play(job.plan, job.models))
    alone = tracer.render(replace(snapshot, bodies=snapshot.bodies[1:])).identity
    covered = alone.any(axis=2)
    assert covered.sum() > 200
    assert np.array_equal(tracer.render(snapshot).identity[covered], alone[covered])
