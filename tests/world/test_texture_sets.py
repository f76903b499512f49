"""Folders of PBR textures, named as ambientCG and Poly Haven name them."""

import cv2
import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.world.environment.texture_sets import texture_sets
from tests.support.scenes import staged, write

AMBIENT_CG = "Metal032_1K-JPG/Metal032"
GROUND = staged(ground={"surface": "texture"}, textures="pbr")


def fill(folder, files, size=(4, 4)):
    for name, color in files.items():
        (folder / "pbr" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, color).save(folder / "pbr" / name, "png")


def compiled(folder, scenario=GROUND):
    return nf.compile_scenario(write(folder / "s.yaml", scenario))


@pytest.mark.parametrize(
    ("pattern", "used", "skipped"),
    [
        (
            f"{AMBIENT_CG}{{}}",
            {
                "color": "_1K-JPG_Color.jpg",
                "normal": "_1K-JPG_NormalGL.jpg",
                "roughness": "_1K-JPG_Roughness.jpg",
                "metallic": "_1K-JPG_Metalness.jpg",
            },
            [".png", "_PREVIEW.jpg", "_1K-JPG_NormalDX.jpg", "_1K-JPG_AmbientOcclusion.jpg"],
        ),
        (
            "rough_metal_02_{}_4k.png",
            {"color": "diff", "normal_dx": "nor_dx", "arm": "arm", "metallic": "metal"},
            ["disp", "ao", "rough_ao", "spec"],
        ),
        ("Oak/{}.PNG", {"color": "ALBEDO", "normal": "Normal", "roughness": "rough"}, ["Height"]),
        ("oak{}.jpg", {"color": "", "normal": " normal"}, []),
        ("{}.jpg", {"color": "rusty metal"}, []),
    ],
)
def test_the_files_of_a_download_are_one_set(pattern, used, skipped):
    sets = texture_sets(sorted(pattern.format(word) for word in (*used.values(), *skipped)))
    assert [*sets.values()] == [{kind: pattern.format(word) for kind, word in used.items()}]
    assert texture_sets(sorted(next(iter(sets.values())).values())) == sets


def test_maps_become_gltfs_channels(snapshots, tmp_path):
    files = {"a_diff.png": (9, 99, 199), "a_nor_dx.png": (140, 100, 250), "a_arm.png": (1, 2, 30)}
    fill(tmp_path, files)
    cv2.imwrite(str(tmp_path / "pbr/a_rough.png"), np.full((8, 8), 0x4080, np.uint16))
    [frame] = snapshots(GROUND)
    [m] = frame.bodies[0].mesh.materials
    textures = m.color_texture, m.normal_texture, m.roughness_metallic_texture
    assert [(t.rgba[0, 0, :3].tolist(), t.srgb) for t in textures] == [
        ([9, 99, 199], True),
        ([140, 155, 250], False),
        ([255, 0x40, 30], False),
    ]
    assert (m.roughness, m.metallic, m.tinted) == (1, 1, False)
    assert frame.light.ground == pytest.approx((0.003, 0.125, 0.571), abs=1e-3)


@pytest.mark.parametrize(
    ("ground", "widths_m"),
    [
        ({}, [2]),
        ({"size": 3}, [2]),
        ({"size": 1, "room": {"floor": "texture", "walls": "texture"}}, [0.8] + [1.875] * 6),
    ],
)
def test_a_set_keeps_its_size_and_proportions(snapshots, tmp_path, ground, widths_m):
    fill(tmp_path, {"wide.png": "red"}, (2048, 1024))
    [frame] = snapshots(GROUND | {"ground": {"surface": "texture"} | ground})
    found = []
    for mesh in (body.mesh for body in frame.bodies):
        if (texture := mesh.materials[0].color_texture) and texture.rgba.shape == (512, 1024, 4):
            sides_m = np.linalg.norm(mesh.vertices[1:3] - mesh.vertices[0], axis=1)
            found.append(sides_m / np.ptp(mesh.uv, axis=0))
    np.testing.assert_allclose(found, np.outer(widths_m, (1, 0.5)), rtol=1e-5)


def test_each_frame_draws_a_set_and_records_it(snapshots, tmp_path):
    fill(tmp_path, {"red.png": "red", "blue/Color.png": "blue"})
    frames = snapshots(GROUND | {"frames": 12})
    textures = {f.bodies[0].mesh.materials[0].color_texture: f.environment for f in frames}
    seen = sorted((drawn["ground_texture"], t.rgba[0, 0, 0]) for t, drawn in textures.items())
    assert seen == [("blue", 0), ("red", 255)]


def test_the_hash_counts_the_maps_that_are_drawn(tmp_path):
    hashes = []
    for change in ({"a_col.png": "red"}, {"a_disp.png": "red"}, {"a_rough.png": "red"}):
        fill(tmp_path, change)
        hashes.append(compiled(tmp_path).job_hash)
    assert hashes[0] == hashes[1] != hashes[2]


def test_an_exr_map_is_warned_of_unless_another_stands_in(tmp_path):
    fill(tmp_path, dict.fromkeys(("a_diff.png", "a_rough.exr", "a_rough.png", "a_nor.exr"), "red"))
    [warning] = compiled(tmp_path).diagnostics
    assert str(warning).startswith("textures has a_nor.exr, but EXR is not read")


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("a_rough_1k.png", {}, r"a_rough_1k\.png, but no colour map"),
        ("a.txt", {}, "holds no JPEG"),
        ("a.png", {"textures": None}, "textures is required"),
        ("a.png", {"ground": {}}, "textures has no effect"),
        ("a.png", {"ground": {"surface": "texture", "color": [9] * 3}}, "color has no effect"),
    ],
)
def test_what_cannot_be_drawn_is_refused(tmp_path, file, change, words):
    fill(tmp_path, {file: "red"})
    with pytest.raises(nf.InputError, match=words):
        compiled(tmp_path, GROUND | change)
