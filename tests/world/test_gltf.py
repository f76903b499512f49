import numpy as np
import polars as pl
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.world.models.gltf.model import read_gltf
from tests.support import scenes
from tests.support.gltf import SQUARE, Gltf

QUARTER_TURN_ABOUT_Z = [0, 0, 0.5**0.5, 0.5**0.5]
RED, GREEN, BLUE, CLEAR = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (0, 0, 0, 0)


def in_gltf_axes(mesh):
    return mesh.vertices[:, [1, 2, 0]]


@pytest.mark.parametrize("suffix", [".gltf", ".glb"])
def test_a_textured_model_faces_forward_upright_with_its_cut_out(tmp_path, suffix):
    model = Gltf()
    mesh = model.textured_square([[RED, GREEN], [BLUE, CLEAR]], alphaMode="MASK")
    model.save(tmp_path / f"sign é{suffix}", {"mesh": mesh})
    sign = {"class": "sign", "model": f"sign é{suffix}", "position": [-4, 0, 0], "yaw_deg": 180}
    dump = scenes.captured(tmp_path, scenes.staged(sign, environment={"sun_azimuth_deg": 180}))
    rgb = np.array(Image.open(dump / "frames/plugin_000000/rgb.png"))
    assert [rgb[y, x].argmax() for y, x in ((80, 140), (80, 180), (120, 140))] == [0, 1, 2]
    nf.label(dump, tmp_path / "labels")
    [row] = pl.read_parquet(tmp_path / "labels/instances/*.parquet").to_dicts()
    assert [row[key] for key in ("x", "y", "w", "h", "area")] == [120, 60, 80, 80, 4800]


def test_node_transforms_compose(tmp_path):
    model = Gltf()
    parent = {"children": [1], "rotation": QUARTER_TURN_ABOUT_Z, "scale": [2, 2, 2]}
    child = {"mesh": model.mesh(), "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 0, 1, 1]}
    mesh = read_gltf(model.save(tmp_path / "m.glb", parent, child)).rest.mesh
    np.testing.assert_allclose(
        in_gltf_axes(mesh), [[-2 * y, 2 * x + 10, 2] for x, y, _ in SQUARE], atol=1e-6
    )


def test_strided_sparse_and_normalised_accessors(tmp_path):
    model = Gltf()
    colors = model.accessor([[255, 0, 51, 255]] * 4, "u1", normalized=True)
    node = {"mesh": model.mesh(faces=None, attributes={"COLOR_0": colors}, mode=6)}
    interleaved = np.pad(np.array(SQUARE, "<f4"), ((0, 0), (1, 1)), constant_values=9)
    sparse = {
        "count": 1,
        "indices": {"bufferView": model.view(b"\2"), "componentType": 5121},
        "values": {"bufferView": model.view(np.array([7, 8, 9], "<f4").tobytes())},
    }
    view = model.view(interleaved.tobytes(), byteStride=20)
    model.document["accessors"][1] |= {"bufferView": view, "byteOffset": 4, "sparse": sparse}
    mesh = read_gltf(model.save(tmp_path / "m.gltf", node)).rest.mesh
    assert in_gltf_axes(mesh).tolist() == [SQUARE[0], SQUARE[1], [7, 8, 9], SQUARE[3]]
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    np.testing.assert_allclose(mesh.colors[0], [1, 0, 0.2])


def test_a_skin_follows_its_joints_along_the_arc(tmp_path):
    model = Gltf()
    skinning = {
        "JOINTS_0": model.accessor([[0, 1, 0, 0]] * 4, "u1"),
        "WEIGHTS_0": model.accessor([[0, 1, 0, 0], [0.5, 0.5, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]]),
    }
    lowered = np.eye(4)
    lowered[3, 1] = -1  # stored by columns
    binds = model.accessor([np.eye(4), lowered])
    model.add("skins", {"joints": [0, 1], "inverseBindMatrices": binds})
    model.clip("Bend", 1, "rotation", [0, 3], [[0, 0, 0, 1], QUARTER_TURN_ABOUT_Z])
    skinned = {"mesh": model.mesh(attributes=skinning), "skin": 0, "translation": [50, 0, 0]}
    nodes = {"children": [1, 2]}, {"translation": [0, 1, 0]}, skinned
    loaded = read_gltf(model.save(tmp_path / "m.glb", *nodes))
    cos, sin = np.cos(np.pi / 6), 0.5
    expected = [
        [-cos - sin, 1 - sin + cos, 0],
        [(1 + cos - sin) / 2, (3 + sin + cos) / 2, 0],
        *SQUARE[2:],
    ]
    for time_s in (1, 4):  # the clip loops
        np.testing.assert_allclose(in_gltf_axes(loaded.pose(0, time_s).mesh), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("interpolation", "values", "at_a_quarter"),
    [("STEP", [0, 1], 0), ("LINEAR", [0, 1], 0.25), ("CUBICSPLINE", [0, 0, 1, 0, 1, 0], 0.4375)],
)
def test_morph_weights_follow_each_interpolation(tmp_path, interpolation, values, at_a_quarter):
    model = Gltf()
    mesh = model.mesh(targets=[{"POSITION": model.accessor([[0, 0, 1]] * 4)}])
    model.clip("Puff", 0, "weights", [0, 2], values, interpolation)
    posed = read_gltf(model.save(tmp_path / "m.glb", {"mesh": mesh})).pose(0, 0.5).mesh
    assert in_gltf_axes(posed)[:, 2] == pytest.approx(at_a_quarter)


def test_a_file_beside_the_model_is_found_and_counts_in_its_hash(tmp_path):
    model = Gltf()
    path = model.save(tmp_path / "m.gltf", {"mesh": model.mesh()}, uri="my%20data.bin")
    with pytest.raises(nf.InputError, match=r"needs .*my data\.bin, which does not exist"):
        read_gltf(path)
    hashes = set()
    for data in (model.data, b"\1" + model.data[1:]):
        (tmp_path / "my data.bin").write_bytes(data)
        hashes.add(read_gltf(path).content_hash)
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda d: d.update(extensionsRequired=["KHR_texture_basisu"]),
            "without compression",
        ),
        (lambda d: d["accessors"][0].update(count=4000), "not valid glTF"),
        (lambda d: d["accessors"][0].update(count=2), "does not exist"),
        (lambda d: d["accessors"][0].update(count=10**12), "limit"),
        (lambda d: d["meshes"][0]["primitives"][0].update(mode=1), "no triangles"),
        (lambda d: d.update(scenes=[{"nodes": [0, 0]}]), "two parents"),
    ],
)
def test_a_bad_model_gets_one_message(tmp_path, spoil, words):
    model = Gltf()
    node = {"mesh": model.mesh()}
    spoil(model.document)
    with pytest.raises(nf.InputError, match=words):
        read_gltf(model.save(tmp_path / "m.glb", node))


def test_a_flat_model_cannot_stand_in_for_a_person(tmp_path):
    model = Gltf()
    model.save(tmp_path / "m.glb", {"mesh": model.mesh([[x, 0, y] for x, y, _ in SQUARE])})
    scenario = {"scene": "street", "camera": {}, "ambient": {"models": {"person": "m.glb"}}}
    with pytest.raises(nf.InputError, match=r"ambient\.models\.person names a model that is flat"):
        nf.compile_scenario(scenes.write(tmp_path / "s.yaml", scenario))


def test_a_url_is_never_read_and_a_cut_file_is_named(tmp_path):
    model = Gltf()
    node = {"mesh": model.mesh()}
    with pytest.raises(nf.InputError, match="names the URL"):
        read_gltf(model.save(tmp_path / "m.gltf", node, uri="https://example.invalid/m.bin"))
    whole = model.save(tmp_path / "m.glb", node).read_bytes()
    for length in range(0, len(whole) - 4, 23):
        (tmp_path / "m.glb").write_bytes(whole[:length])
        with pytest.raises(nf.InputError, match=r"m\.glb"):
            read_gltf(tmp_path / "m.glb")


@pytest.mark.parametrize(
    ("file", "axis", "length"),
    [
        ("fox/Fox.glb", 0, 155),
        ("cesium_man/CesiumMan.glb", 2, 1.5),
        ("kaykit_city/car_sedan.gltf", 0, 0.94),
        ("kaykit_city/streetlight.gltf", 2, 0.96),
    ],
)
def test_real_models_have_their_published_size(shared, file, axis, length):
    mesh = read_gltf(shared / "models" / file).rest.mesh
    assert np.ptp(mesh.bounds, axis=0)[axis] == pytest.approx(length, rel=0.01)
    assert all(material.color_texture for material in mesh.materials)
