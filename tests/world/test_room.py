"""The room, its props, a camera that frames an actor, and new surfaces on a model."""

from contextlib import closing

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.camera import transform
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.props import prop_mesh
from nameframe_core.world.scenes.registry import play
from tests.support import meshfiles, scenes


def rendered(scenario):
    job = nf.compile_scenario(scenario)
    with closing(Tracer(job.plan.modalities, 4, 1)) as tracer:
        return [(each, tracer.render(each)) for each in play(job.plan, job.models)]


def test_a_span_gives_the_subject_that_share_of_the_image():
    ball = {"class": "ball", "model": "builtin:sphere", "height": {"uniform": [0.01, 3]}}
    camera = {"resolution": [200, 100], "fov_deg": 20, "orbit": {"span": 0.3}}
    for snapshot, pixels in rendered(scenes.staged(ball, frames=5) | {"camera": camera}):
        [actor] = [body.actor for body in snapshot.bodies if body.is_thing]
        rows, columns = np.nonzero((pixels.identity == actor.color).all(axis=2))
        assert np.ptp(columns) + 1 == pytest.approx(60, abs=1.5)
        assert (columns.mean(), rows.mean()) == pytest.approx((99.5, 49.5), abs=1)


def test_a_room_has_no_sky_and_lets_its_lamps_and_a_far_camera_in():
    ground = {
        "size": 2,
        "surface": "plain",
        "color": [200] * 3,
        "room": {"prints": 0, "furniture": 0},
    }
    crate = scenes.box([0, 0, 0], (0.3, 0.3, 0.3))
    for x in (-1.5, -9):  # the walls are 2 m away
        camera = {
            "resolution": [64, 40],
            "position": [x, 0, 1],
            "look_at": [0, 0, 0],
            "fov_deg": 140 / -x,
        }
        fields = {"ground": ground, "environment": {"indoor": {"fill": 0, "lamps": 1}}}
        [(_, pixels)] = rendered(scenes.staged(crate, camera=camera, **fields))
        assert np.isfinite(pixels.depth).all()
        assert pixels.depth[20, 32] == pytest.approx(np.hypot(x, 1), rel=0.15)
        assert np.quantile(pixels.rgb, 0.9) > 100


def test_nothing_on_the_table_lies_over_an_actors_foot():
    ground = {"size": 1.5, "room": {"prints": 12, "furniture": 9}}
    job = nf.compile_scenario(
        scenes.staged(scenes.box([0, 0, 0], (0.1,) * 3), frames=3, ground=ground)
    )
    for snapshot in play(job.plan, job.models):
        tops = [
            transform(body.mesh_to_world, body.mesh.vertices)[:, 2].max()
            for body in snapshot.bodies
            if body.actor.class_name == "ground"
        ]
        assert len(tops) == 1 + 12 + 5 and max(tops) == 0


def test_every_kind_of_prop_fills_its_box():
    for form in range(27):
        mesh = prop_mesh(form, Material())
        assert mesh.bounds == pytest.approx(np.array([[-0.5, -0.5, 0], [0.5, 0.5, 1]]), abs=1e-5)
        assert np.isfinite(mesh.normals).all()


def test_a_surface_replaces_a_models_colours_and_not_its_shape(tmp_path):
    (tmp_path / "orange.ply").write_bytes(meshfiles.ply())
    brick = {
        "class": "a",
        "model": str(tmp_path / "orange.ply"),
        "height": 2,
        "position": [0, 0, 0],
    }
    looks = {"surface": "own"}, {"surface": "plain", "color": [0, 0, 255]}, {"surface": "pattern"}
    camera = {"resolution": [64, 40]}
    own, blue, patterned = (
        rendered(scenes.staged(brick | each, camera=camera))[0][1] for each in looks
    )
    assert np.array_equal(own.depth, blue.depth) and np.array_equal(
        own.identity, patterned.identity
    )
    assert own.rgb[20, 32].argmax() == 0 and blue.rgb[20, 32].argmax() == 2
    face = np.s_[17:23, 20:44]
    assert patterned.rgb[face].std(axis=(0, 1)).max() > 3 * own.rgb[face].std(axis=(0, 1)).max()


def test_furniture_that_hides_the_table_and_crowded_out_clutter_are_no_news(tmp_path):
    camera = {"resolution": [160, 100], "position": [-1.9, 0, 0.12], "look_at": [0, 0, 0]}
    crate = scenes.box([0, 0, 0], (0.4, 0.4, 0.2))
    clutter = crate | {"class": "clutter", "labelled": False, "absent": 0.3}
    clutter |= {"position": None, "region": [[0.6, 0.6], [0.7, 0.7]], "count": 3}
    ground = {"size": 2, "room": {"furniture": 12}}
    fields = {"camera": camera, "ground": ground, "modalities": ["rgb"], "frames": 12}
    scenario = scenes.write(tmp_path / "s.yaml", scenes.staged(crate, clutter, **fields))
    assert nf.capture(scenario, tmp_path / "dump").notes == ()
    assert nf.label(tmp_path / "dump", tmp_path / "labels").kept < 12
    assert [f for f in nf.verify(tmp_path / "dump").findings if f.check == "presence"] == []
