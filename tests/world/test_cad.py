"""STEP, IGES, Draco and assemblies."""

import DracoPy
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.base.cache import cached
from nameframe_core.dump.camera import transform
from nameframe_core.dump.colors import linear_to_srgb
from nameframe_core.dump.reader import Dump
from nameframe_core.scenario.files import read_model
from tests.support import meshfiles
from tests.support.gltf import Gltf, puppet
from tests.support.parts import world_points
from tests.support.scenes import captured, staged

# One more copy of the screw: 20 mm along x, with its axis along y.
SECOND_SCREW = b"""#900 = AXIS2_PLACEMENT_3D('',#901,#902,#14);
#901 = CARTESIAN_POINT('',(20.,0.,0.));
#902 = DIRECTION('',(0.,1.,0.));
#903 = CONTEXT_DEPENDENT_SHAPE_REPRESENTATION(#904,#906);
#904 = ( REPRESENTATION_RELATIONSHIP('','',#32,#10)
REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION(#905) SHAPE_REPRESENTATION_RELATIONSHIP() );
#905 = ITEM_DEFINED_TRANSFORMATION('','',#11,#900);
#906 = PRODUCT_DEFINITION_SHAPE('Placement','',#907);
#907 = NEXT_ASSEMBLY_USAGE_OCCURRENCE('2','second screw','',#5,#27,$);
#587 ="""


def test_a_step_file_in_inches_has_its_own_size_axes_and_colour(shared):
    mesh = read_model(shared / "models/cad/featuretype.STEP").rest.mesh
    inches = [[-2.5, -1.25, 0], [2.5, 1.25, 1.375]]
    np.testing.assert_allclose(mesh.bounds / 0.0254, inches, atol=1e-5)
    [material] = mesh.materials
    assert linear_to_srgb(np.array(material.color)) == pytest.approx([0.792, 0.82, 0.933], abs=1e-3)
    assert material.metallic == 0


def test_iges_is_in_the_unit_that_it_states(shared, read):
    data = (shared / "models/cad/microstrip.igs").read_bytes()
    mesh = read("a.IGS", data.replace(b"1.00,2,2HMM", b"1.00,1,2HIN"))
    assert np.ptp(mesh.bounds, axis=0) / 0.0254 == pytest.approx([50, 100, 1.6])


def test_a_step_assembly_is_one_instance_or_one_for_each_part(shared, tmp_path, snapshots):
    data = (shared / "models/cad/colored.step").read_bytes()
    data = data.replace(b"#587 =", SECOND_SCREW).replace(b"(#11,#15),", b"(#11,#15,#900),")
    (tmp_path / "two.stp").write_bytes(data)
    actor = {"class": "kit", "model": "two.stp", "position": [0, 0, 0], "yaw_deg": 30}
    [whole] = snapshots(staged(actor))[0].bodies[1:]
    split = actor | {"instances": "parts", "part_classes": {"Second*": "spare"}}
    first, second = snapshots(staged(split))[0].bodies[1:]
    assert (first.actor.class_name, second.actor.class_name) == ("kit", "spare")
    assert first.actor.model == second.actor.model != whole.actor.model
    assert second.actor.size == pytest.approx([0.0076, 0.0076, 0.0162], abs=2e-5)
    together = np.concatenate([world_points(first), world_points(second)])
    np.testing.assert_allclose(together, world_points(whole), atol=1e-8)
    between = np.linalg.inv(first.actor.model_to_world) @ second.actor.model_to_world
    np.testing.assert_allclose(between[:3, 2:].T, [[0, 1, 0], [0.02, 0, 0]], atol=1e-8)


def test_the_parts_of_a_scaled_gltf_verify_and_leave_other_ids_alone(tmp_path):
    puppet(tmp_path / "m.glb")
    body = {"class": "trunk", "model": "m.glb", "height": 1.5, "count": 2, "pose": "any"}
    parts = body | {"instances": "parts", "part_classes": {"hand.*": "hand"}}
    dump = captured(tmp_path, staged(parts, body | {"count": 1}))
    assert nf.verify(dump).ok
    [frame] = Dump.open(dump).frames()
    names = [actor.class_name for actor in frame.record.actors[1:]]
    assert names == ["trunk", "hand", "hand"] * 2 + ["trunk"]
    assert frame.record.actors[2].size == pytest.approx([0.12] * 3)


def test_a_damaged_cad_file_is_named_and_prints_nothing(read, capfd):
    with pytest.raises(nf.InputError, match=r"a\.step is not valid STEP"):
        read("a.step", b"ISO-10303-21;\nHEADER;")
    assert capfd.readouterr() == ("", "")


def brick(**attributes):
    points, faces = np.array(meshfiles.CORNERS, np.float32), np.array(meshfiles.TRIANGLES)
    return DracoPy.encode(points, faces, quantization_bits=20, **attributes)


def test_a_draco_file_has_its_shape_and_colours(read):
    mesh = read("a.drc", brick(colors=np.tile(np.uint8([255, 0, 0]), (8, 1))))
    assert meshfiles.volume(mesh) == pytest.approx(40 * 20 * 10, rel=1e-4)
    assert (mesh.colors == (1, 0, 0)).all()
    for data in (brick()[:40], DracoPy.encode(np.eye(3))):
        with pytest.raises(nf.InputError, match="its Draco data"):
            read("b.drc", data)


def test_draco_in_gltf_finds_each_attribute_by_its_id(tmp_path):
    colors = (np.array(meshfiles.CORNERS) / (40, 20, 10) * 255).astype(np.uint8)
    data, model, name = brick(generic_attributes={7: colors}), Gltf(), "KHR_draco_mesh_compression"
    place = DracoPy.decode(data).get_attribute_by_type(0)["unique_id"]
    for kind, more in ((5126, {}), (5121, {"normalized": True})):
        model.add("accessors", {"componentType": kind, "count": 8, "type": "VEC3"} | more)
    model.add("accessors", {"componentType": 5123, "count": 36, "type": "SCALAR"})
    draco = {"bufferView": model.view(data), "attributes": {"POSITION": place, "COLOR_0": 7}}
    primitive = {"attributes": {"POSITION": 0, "COLOR_0": 1}, "indices": 2}
    model.add("meshes", {"primitives": [primitive | {"extensions": {name: draco}}]})
    model.document |= {"extensionsRequired": [name], "extensionsUsed": [name]}
    loaded = read_model(model.save(tmp_path / "a.glb", {"mesh": 0}))
    mesh = loaded.rest.mesh
    assert (meshfiles.volume(mesh), loaded.not_drawn) == (pytest.approx(8000, rel=1e-4), ())
    in_file = transform(np.linalg.inv(loaded.to_actor), mesh.vertices)
    np.testing.assert_allclose(mesh.colors, in_file / (40, 20, 10), atol=1e-4)


def test_the_cache_computes_once_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("NAMEFRAME_CACHE_DIR", str(tmp_path))
    assert [cached("k", 1, lambda b=b: b) for b in (b"first", b"second")] == [b"first"] * 2
    [file] = (tmp_path / "k").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert cached("k", 1, lambda: b"again") == b"again"
    monkeypatch.setenv("NAMEFRAME_CACHE_DIR", str(file))  # where no folder can be made
    assert cached("k", 1, lambda: b"anew") == b"anew"
