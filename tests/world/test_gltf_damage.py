"""A damaged model gets one message when it is read, and never stops a capture later."""

import random

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.base import limits
from nameframe_core.world.models.gltf.model import read_gltf
from tests.support.damaged_models import everything, use
from tests.support.gltf import Gltf
from tests.support.mutation import changed, mutations

NAN, INF = float("nan"), float("inf")
PBR = ("materials", 0, "pbrMetallicRoughness")


def saved(tmp_path, model, document):
    model.document = document
    nodes = document.get("nodes")
    return model.save(tmp_path / "m.glb", *nodes if isinstance(nodes, list) else ())


def with_number(tmp_path, accessor_of, place, value):
    """The model, with one float of an accessor replaced."""
    model, nodes = everything()
    accessor = model.document["accessors"][accessor_of(model.document)]
    start = model.document["bufferViews"][accessor["bufferView"]]["byteOffset"] + 4 * place
    model.data = model.data[:start] + np.float32(value).tobytes() + model.data[start + 4 :]
    return model.save(tmp_path / "m.glb", *nodes)


def keys(clip, part):
    return lambda document: document["animations"][clip]["samplers"][0][part]


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        ((*PBR, "roughnessFactor"), INF, "material 0 has a value"),
        ((*PBR, "baseColorFactor", 0), NAN, "material 0 has a value"),
        (("animations", 1, "samplers", 0, "interpolation"), "SMOOTH", "SMOOTH"),
        (("animations", 0, "channels", 0, "target", "path"), "scale", "4 numbers for a scale"),
        (("nodes", 3, "mesh"), "x", r"nodes\[3\].mesh: Input should be a valid integer"),
        (("nodes", 3, "mesh"), -1, "-1 is not an index"),
        (("nodes", 2, "translation", 1), 1e39, "node 2 has a value"),
        (("bufferViews", 1, "byteOffset"), -48, "negative offset"),
        (("bufferViews", 2, "byteStride"), 4, "does not fit buffer view 2"),
        (("extensions", "KHR_lights_punctual", "lights", 0, "range"), NAN, "light of node 2"),
    ],
)
def test_a_wrong_field_is_named(tmp_path, place, value, words):
    model, nodes = everything()
    document = changed(model.document | {"nodes": nodes}, place, value)
    with pytest.raises(nf.InputError, match=words):
        read_gltf(saved(tmp_path, model, document))


@pytest.mark.parametrize(
    ("accessor_of", "place", "value", "words"),
    [
        (keys(0, "input"), 1, 5, "key frames of clip 'turn' are out of order"),
        (keys(0, "output"), 3, 0, "'turn' has a rotation of four zeros"),
        (keys(1, "output"), 0, INF, "clip 'move' has a value"),
        (keys(2, "output"), 1, NAN, "clip 'morph' has a value"),
    ],
)
def test_a_clip_that_cannot_be_played_is_named(tmp_path, accessor_of, place, value, words):
    with pytest.raises(nf.InputError, match=words):
        read_gltf(with_number(tmp_path, accessor_of, place, value))


@pytest.mark.parametrize(("mesh", "name"), [(0, "TEXCOORD_0"), (1, "NORMAL")])
def test_nan_that_spoils_only_the_look_is_replaced(tmp_path, mesh, name):
    def accessor_of(document):
        return document["meshes"][mesh]["primitives"][0]["attributes"][name]

    use(read_gltf(with_number(tmp_path, accessor_of, 0, NAN)))


def test_nulls_and_fields_that_are_not_read_may_be_of_any_type(tmp_path):
    model = Gltf()
    node = {"mesh": model.mesh(mode=None), "name": 7, "children": None, "extras": "a note"}
    model.document["accessors"][0] |= {"min": [None] * 3, "count": 4.0}
    model.document["asset"]["version"] = 2
    loaded = read_gltf(model.save(tmp_path / "m.glb", node))
    assert (loaded.nodes[0].name, len(loaded.rest.mesh.faces)) == ("7", 2)


def test_textures_are_limited_in_all(tmp_path, monkeypatch):
    model, nodes = everything()
    monkeypatch.setattr(limits, "TEXELS_PER_MODEL", 16 * 16)
    read_gltf(model.save(tmp_path / "m.glb", *nodes))
    image = model.add("images", model.document["images"][0])
    glow = {"index": model.add("textures", {"source": image})}
    model.document["materials"][0]["emissiveTexture"] = glow
    with pytest.raises(nf.InputError, match="256 with the others"):
        read_gltf(model.save(tmp_path / "m.glb", *nodes))


def test_any_value_in_any_field_is_refused_by_name_or_can_be_posed(tmp_path):
    model, nodes = everything()
    whole, refused = model.document | {"nodes": nodes}, []
    intact = read_gltf(saved(tmp_path, model, whole))
    use(intact)
    assert (len(intact.rest.mesh.faces), len(intact.clips), len(intact.lamps)) == (8, 4, 1)
    for document, place, _ in mutations(whole, random.Random(0), 60):
        try:
            loaded = read_gltf(saved(tmp_path, model, document))
        except nf.InputError as error:
            assert "m.glb" in str(error)
            refused.append(place)
        else:
            use(loaded)
    assert 15 < len(refused) < 55


@pytest.mark.parametrize(
    "place", [("nodes", 0, "name"), ("images", 0, "mimeType"), ("animations", 0, "name")]
)
def test_damage_to_a_field_that_decides_nothing_changes_nothing(tmp_path, place):
    model, nodes = everything()
    whole = model.document | {"nodes": nodes}
    expected = read_gltf(saved(tmp_path, model, whole)).rest.mesh.vertices
    for value in (None, "", "\0", "é" * 300, ...):
        mesh = read_gltf(saved(tmp_path, model, changed(whole, place, value))).rest.mesh
        assert np.array_equal(mesh.vertices, expected)
