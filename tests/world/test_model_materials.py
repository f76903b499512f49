"""Normal maps, blending and glass, as model files state them."""

import numpy as np
import pytest
from PIL import Image

from nameframe_core.scenario.files import read_model
from tests.support.gltf import SQUARE_UV, Gltf

TILTED = (160, 128, 250)
SHEET = "mtllib m.mtl\nusemtl a\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"


def square(path, model, **material):
    sets = {"TEXCOORD_0": SQUARE_UV, "TEXCOORD_1": np.flip(SQUARE_UV, 1)}
    attributes = {name: model.accessor(uv) for name, uv in sets.items()}
    mesh = model.mesh(attributes=attributes, material=model.material(**material))
    return read_model(model.save(path, {"mesh": mesh}))


def sheet(folder, mtl, obj=SHEET):
    for name, color in (("n", TILTED), ("height", (200,) * 3), ("t", (255, 0, 0, 0))):
        Image.fromarray(np.uint8([[color]])).save(folder / f"{name}.png")
    (folder / "m.mtl").write_text(f"newmtl a\n{mtl}")
    (folder / "m.obj").write_text(obj)
    return read_model(folder / "m.obj")


def test_a_normal_map_has_its_own_scale_and_coordinates(tmp_path):
    model = Gltf()
    moved = {"KHR_texture_transform": {"scale": [2, 3], "offset": [0.5, 0]}}
    normal = model.texture([[TILTED]]) | {"scale": 0.4, "texCoord": 1, "extensions": moved}
    color = model.texture([[(9, 9, 9)]])
    read = square(tmp_path / "m.glb", model, texture=color, normalTexture=normal)
    mesh, [material] = read.rest.mesh, read.rest.mesh.materials
    assert (material.normal_scale, material.separate_uv, read.not_drawn) == (0.4, True, ())
    assert material.normal_texture.rgba[0, 0, :3].tolist() == [*TILTED]
    assert not material.normal_texture.srgb
    assert mesh.uv.tolist() == SQUARE_UV
    assert mesh.other_uv[:, 4:].tolist() == [[0.5, 0], [0.5, 3], [2.5, 3], [2.5, 0]]


def test_a_normal_map_counts_beside_the_hash_and_may_be_missing(tmp_path):
    def read():
        model = Gltf()
        index = model.add("textures", {"source": model.add("images", {"uri": "n.png"})})
        return square(tmp_path / "m.gltf", model, normalTexture={"index": index})

    missing = read()
    Image.new("RGB", (1, 1), TILTED).save(tmp_path / "n.png")
    found = read()
    assert missing.not_drawn == ("the normal map of material 0 (it is missing or unreadable)",)
    assert missing.content_hash == found.content_hash and missing.extra_hash != found.extra_hash


@pytest.mark.parametrize(
    ("extensions", "expected"),
    [
        ({"transmission": {"transmissionFactor": 0.9}}, (0.9, 1.5, False)),
        ({"transmission": {"transmissionFactor": 1}, "volume": {}}, (1, 1.5, False)),
        (
            {
                "transmission": {"transmissionFactor": 1},
                "volume": {"thicknessFactor": 0.1},
                "ior": {"ior": 1.33},
            },
            (1, 1.33, True),
        ),
        ({"volume": {"thicknessFactor": 0.1}, "ior": {"ior": 0}}, (0, 1.5, False)),
    ],
)
def test_glass_is_thin_unless_it_has_a_volume(tmp_path, extensions, expected):
    named = {f"KHR_materials_{name}": value for name, value in extensions.items()}
    read = square(tmp_path / "m.glb", Gltf(), extensions=named)
    [material] = read.rest.mesh.materials
    assert (material.transmission, material.ior, material.solid) == expected
    assert read.not_drawn == ()


@pytest.mark.parametrize(("mode", "opacity"), [("BLEND", 0.6), ("MASK", 1), ("OPAQUE", 1)])
def test_only_blend_is_seen_through(tmp_path, mode, opacity):
    read = square(tmp_path / "m.glb", Gltf(), color=(1, 1, 1, 0.6), alphaMode=mode)
    [material] = read.rest.mesh.materials
    assert (material.blends, material.opacity, read.not_drawn) == (opacity < 1, opacity, ())


@pytest.mark.parametrize(
    ("mtl", "expected"),
    [
        ("d 0.25\nNi 1.3", (0.25, 0, 1.3)),
        ("Tr 0.25", (0.75, 0, 1.5)),
        ("d 1\nTr 0.25\nNi 1.0", (1, 0, 1.5)),
        ("Tr 1", (1, 0, 1.5)),
        ("d 0", (1, 0, 1.5)),
        ("d 0,25\nNi 1.3\nillum 7", (1, 0.75, 1.3)),
    ],
)
def test_an_mtl_blends_or_refracts(tmp_path, mtl, expected):
    [material] = sheet(tmp_path, mtl).rest.mesh.materials
    assert (material.opacity, material.transmission, material.ior) == expected
    assert (material.blends, material.solid) == (expected[0] < 1, expected[1] > 0)
    assert material.alpha_cutoff == 0


def test_the_alpha_of_map_kd_hides_nothing_of_a_blended_material(tmp_path):
    [material] = sheet(tmp_path, "d 0.5\nmap_Kd t.png").rest.mesh.materials
    assert material.color_texture.rgba.tolist() == [[[255, 0, 0, 255]]]


@pytest.mark.parametrize(
    ("mtl", "scale", "left_out"),
    [
        ("norm n.png", 1, ()),
        ("map_Bump -bm 0.5 n.png\nbump n.png", 0.5, ()),
        ("norm n.png\nbump height.png", 1, ("bump",)),
        ("map_Bump height.png", None, ("map_bump",)),
        ("norm gone.png", None, ("norm",)),
    ],
)
def test_a_bump_map_is_drawn_if_it_holds_normals(tmp_path, mtl, scale, left_out):
    read = sheet(tmp_path, mtl)
    [material] = read.rest.mesh.materials
    assert (material.normal_texture and material.normal_scale, read.not_drawn) == (scale, left_out)


def test_an_objs_normal_map_keeps_its_own_tiling_and_the_vertex_colours(tmp_path):
    mesh = sheet(tmp_path, "map_Kd t.png\nnorm -s 2 2 n.png").rest.mesh
    assert mesh.uv.tolist() == [[0, 1], [1, 1], [0, 0]]
    assert mesh.other_uv[:, 4:].tolist() == [[0, 1], [2, 1], [0, -1]]
    red = SHEET.replace(" 0\nv", " 0 1 0 0\nv", 3)
    assert sheet(tmp_path, "norm n.png", red).rest.mesh.colors.tolist() == [[1, 0, 0]] * 3
