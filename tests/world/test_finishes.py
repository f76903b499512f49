"""Finishes change looks alone, at a true scale, from a few shared meshes."""

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.camera import transform
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.models.finishes import FINISHES
from tests.support import meshfiles
from tests.support.gltf import Gltf, puppet
from tests.support.scenes import box, staged

ORIGIN = [0, 0, 0]


def part(model, **fields):
    return {"class": "part", "model": model, "position": ORIGIN} | fields


def triangles(body):
    return transform(body.mesh_to_world, body.mesh.vertices)[body.mesh.faces]


def albedo(body):
    [material] = set(body.mesh.materials)
    return body.mesh.colors[0] * material.color * body.tint


@pytest.mark.parametrize("model", ["builtin:cone", "builtin:prop", "m.glb"])
def test_no_finish_moves_a_triangle(snapshots, tmp_path, model):
    puppet(tmp_path / "m.glb")
    actor = part(model, **{"animation": "Wave"} if model == "m.glb" else {"pose": "stable"})
    film = {"frames": 2, "sequence": {"step_s": 0.3}}
    plain = snapshots(staged(actor, **film))
    for finish in ("cast", "glass"):
        for ours, theirs in zip(
            snapshots(staged(actor | {"finish": finish}, **film)), plain, strict=True
        ):
            np.testing.assert_array_equal(triangles(ours.bodies[1]), triangles(theirs.bodies[1]))
            materials = ours.bodies[1].mesh.materials
            assert all(m.normal_texture if finish == "cast" else m.transmission for m in materials)


@pytest.mark.parametrize(
    "actor", [box(ORIGIN, (0.3, 0.05, 0.011)), part("m.stl", units="mm"), part("m.stl", height=0.2)]
)
def test_milling_marks_are_a_millimetre_apart_on_any_model(snapshots, tmp_path, actor):
    (tmp_path / "m.stl").write_bytes(meshfiles.binary_stl())
    body = snapshots(staged(actor | {"finish": "machined"}))[0].bodies[1]
    edges_m = np.linalg.norm(np.diff(triangles(body), axis=1), axis=2)
    edges_uv = np.linalg.norm(np.diff(body.mesh.other_uv[body.mesh.faces, 4:], axis=1), axis=2)
    along_u = body.mesh.materials[0].normal_texture.rgba[64, :, 0] - 127.5
    marks_in_tile = abs(np.fft.rfft(along_u)).argmax()
    np.testing.assert_allclose(edges_m / edges_uv / marks_in_tile, 0.001, rtol=1e-3)


@pytest.mark.parametrize("finish", ["machined", "brushed", "cast"])
def test_a_relief_is_level_and_tiles_without_a_seam(snapshots, finish):
    material = snapshots(staged(box(ORIGIN, finish=finish)))[0].bodies[1].mesh.materials[0]
    normals = material.normal_texture.rgba[..., :3] / 127.5 - 1
    assert normals.mean(axis=(0, 1))[:2] == pytest.approx([0, 0], abs=0.005)
    for rows in (normals, normals.swapaxes(0, 1)):
        steps = abs(rows - np.roll(rows, 1, axis=0)).mean(axis=(1, 2))
        assert steps[0] <= 1.2 * steps[1:].max()
    roughness = material.roughness * material.roughness_metallic_texture.rgba[..., 1].mean() / 255
    assert roughness == pytest.approx(FINISHES[finish].roughness, abs=0.01)


def test_color_takes_the_place_of_a_models_own_and_its_cut_outs_stay(snapshots, tmp_path):
    model = Gltf()
    mesh = model.textured_square([[(0, 0, 255, 255), (0, 0, 255, 0)]], alphaMode="MASK")
    model.save(tmp_path / "m.glb", {"mesh": mesh})

    def seen(**fields):
        body = snapshots(staged(part("m.glb", **fields)))[0].bodies[1]
        [material] = body.mesh.materials
        texels = material.color_texture.rgba[0, ::16]
        assert (material.alpha_cutoff, texels[:, 3].tolist()) == (0.5, [255, 0])
        assert not material.solid  # a sheet holds no volume
        return albedo(body) * srgb_to_linear(texels[0, :3] / 255)

    assert seen(finish="painted") == pytest.approx([0, 0, 1])
    assert seen(finish="painted", color=[255, 0, 0]) == pytest.approx([1, 0, 0])
    assert seen(finish="rubber").max() < 0.03
    assert seen(finish="glass").min() > 0.9


@pytest.mark.parametrize("shape", ["box", "sphere", "cylinder", "cone", "bin"])
def test_a_shape_of_glass_is_solid(snapshots, shape):
    body = snapshots(staged(part(f"builtin:{shape}", finish="frosted")))[0].bodies[1]
    assert {(m.solid, m.transmission, m.roughness) for m in body.mesh.materials} == {
        (True, 1, 0.35)
    }


def test_drawn_sizes_and_finishes_share_a_few_meshes(snapshots):
    finishes = ["machined", "Anodized", "own"]
    actor = part("builtin:box", height={"uniform": [0.1, 0.2]}, finish=finishes)
    frames = snapshots(staged(actor, frames=60))
    drawn = [frame.spawns[0].drawn for frame in frames]
    assert {each["finish"] for each in drawn} == {"machined", "anodised", "own"}
    assert len({tuple(d["color"]) for d in drawn if d["finish"] == "machined"}) == 1
    assert len({tuple(d["color"]) for d in drawn if d["finish"] == "anodised"}) > 5
    assert len({frame.bodies[1].mesh for frame in frames}) <= 6


def test_a_script_spawns_a_finish_and_a_vehicle_takes_none():
    with nf.World("ground") as world:
        world.spawn("box", (4, 0), finish=("rubber",))
        [label] = world.camera((0, 0, 1), (4, 0, 0.5), resolution=(32, 32)).read().labels
        assert label.attributes == {"finish": "rubber"}
        with pytest.raises(nf.InputError, match="finish has no effect on a built-in vehicle"):
            world.spawn("taxi", (9, 9), finish="cast")
        with pytest.raises(nf.InputError, match='Did you mean "brushed"'):
            world.spawn("box", (9, 9), finish="brushd")
