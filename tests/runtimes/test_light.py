"""Light and materials against their arithmetic: a furnace, glass, normal maps, HDRIs and lamps."""

import sys
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import OpenEXR
import pytest

import nameframe_core as nf
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.runtimes.builtin.denoising import Denoiser
from nameframe_core.runtimes.builtin.hdri import read_hdri
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.environment.light import Lamp, Light
from nameframe_core.world.models.meshes import Material, Texture
from nameframe_core.world.models.shapes import rectangle, shape_mesh
from nameframe_core.world.snapshot import Body, Snapshot, View, new_actor
from tests.support import scenes

SIDE, BLACK, WHITE = 32, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
DARK = Light((0.0, 0.0, 1.0), BLACK, 0.01, BLACK, BLACK, BLACK, 0.0)
MATT = Material(color=WHITE, roughness=1, ior=1)
GLASS = Material(color=WHITE, roughness=0, transmission=1)
realistic = pytest.mark.slow  # the path tracer is compiled only for these
both = pytest.mark.parametrize("quality", ["fast", pytest.param("realistic", marks=realistic)])


def body(mesh, material, size=1, at=(0, 0, 0)):
    to_world = np.diag([*np.broadcast_to(size, 3), 1.0])
    to_world[:3, 3] = at
    mesh = replace(mesh, materials=(material,) * len(mesh.materials), like=None)
    return mesh, to_world


def sheet(material, z=0, corner=(-50, -50), size=(100, 100)):
    """u runs along x, and v against y, so a texture is upright from above."""
    mesh = rectangle(
        np.r_[np.add(corner, np.divide(size, 2)), z],
        np.r_[size[0], 0, 0],
        np.r_[0, size[1], 0],
        material,
    )
    uv = (mesh.vertices[:, :2] * (1, -1)).astype(np.float32)
    return replace(mesh, uv=uv, colors=np.ones_like(mesh.colors)), np.eye(4)


def solid(name, material, size=1, at=(0, 0, 0)):
    mesh = shape_mesh(f"builtin:{name}", "plain")
    return body(replace(mesh, colors=np.ones_like(mesh.colors)), material, size, at)


def from_above(*parts, light=DARK, height=4.0, across=2.0, **fields):
    """x is to the right and y up the image, which spans `across` metres at z = 0."""
    focal = SIDE * height / across
    K = np.array([[focal, 0, SIDE / 2], [0, focal, SIDE / 2], [0, 0, 1]])
    to_camera = np.diag([1.0, -1, -1, 1])
    to_camera[2, 3] = height
    bodies = tuple(
        Body(new_actor(n, "part"), True, *part, WHITE) for n, part in enumerate(parts, 1)
    )
    return Snapshot(
        0, 0, None, View(SIDE, SIDE, Pinhole(K), to_camera), light, bodies, {}, (), **fields
    )


def render(snapshot, quality, samples=16, workers=1):
    with closing(Tracer(("rgb", "depth"), samples, workers, quality)) as tracer:
        return tracer.render(snapshot)


def light_of(snapshot, quality, samples=16):
    return srgb_to_linear(render(snapshot, quality, samples).rgb / 255)


def hdri(folder, image):
    cv2.imwrite(str(folder / "sky.hdr"), np.ascontiguousarray(image[..., ::-1], np.float32))
    return folder / "sky.hdr"


@realistic
@pytest.mark.parametrize(
    "fields",
    [
        {"roughness": 1},
        {"roughness": 0.3},
        {"roughness": 1, "metallic": 1},
        {"roughness": 0.4, "metallic": 0.5},
        {"roughness": 0, "metallic": 1},
        {"roughness": 0, "transmission": 1, "solid": True},
        {"roughness": 0.4, "transmission": 1},
        {"roughness": 1, "blends": True, "opacity": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("has_hdri", [False, True])
def test_white_things_vanish_in_a_white_furnace(fields, has_hdri, tmp_path, monkeypatch):
    white, grey = Material(color=WHITE, **fields), (0.25,) * 3
    balls = [solid("sphere", white, 1, (x, y, 0)) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]
    own = {"hdri": hdri(tmp_path, np.full((8, 16, 3), 0.25))} if has_hdri else {}
    furnace = from_above(*balls, light=replace(DARK, zenith=grey, horizon=grey), across=2.4, **own)
    assert light_of(furnace, "realistic").mean() == pytest.approx(0.25, rel=0.03)
    monkeypatch.setattr(Denoiser, "__call__", lambda _, paths: paths.color)
    seen = light_of(furnace, "realistic", 128)
    assert seen.mean() == pytest.approx(0.25, rel=0.01) and seen.std() < 0.02


@realistic
def test_light_bounces_between_two_planes_as_the_series_says():
    glowing = replace(MATT, color=(0.5, 0.5, 0.5), emission=(0.2, 0.2, 0.2))
    room = from_above(sheet(glowing), sheet(glowing, 1), height=0.5)
    assert light_of(room, "realistic", 64).mean() == pytest.approx(0.2 / (1 - 0.5), rel=0.02)


@realistic
def test_a_lamps_radius_sets_the_width_of_its_penumbra():
    """An edge half way to a lamp casts a penumbra as wide as the lamp."""
    blind = sheet(replace(MATT, color=BLACK), 5, (0, -50), (50, 100))
    for radius in (0.25, 0.75):
        lamp = Lamp((0, 0, 10), (0, 0, -1), (51.5,) * 3, 180, 1000, radius)
        scene = from_above(sheet(MATT), blind, light=replace(DARK, lamps=(lamp,)))
        x = (((np.arange(SIDE) + 0.5) / SIDE * 2 - 1) / radius).clip(-1, 1)
        disc = (np.arccos(x) - x * np.sqrt(1 - x * x)) / np.pi
        np.testing.assert_allclose(
            light_of(scene, "realistic", 64).mean(axis=(0, 2)), disc / 2, atol=0.02
        )


@both
def test_an_hdris_sun_shines_from_where_the_picture_has_it(quality, tmp_path):
    """A quarter turn to the left of the middle is +y, when the scenario's sun is towards +x."""
    image = np.zeros((128, 256, 3))
    image[30:34, 62:66] = 256
    angle = 16 * (np.pi / 128) ** 2 * np.sin(np.pi / 4)
    post = solid("box", replace(MATT, color=BLACK), (0.4, 0.1, 0.9))
    light = replace(DARK, to_sun=(1.0, 0.0, 0.0))
    seen = light_of(from_above(sheet(MATT), post, light=light, hdri=hdri(tmp_path, image)), quality)
    assert seen[4:10, 14:18].mean() == pytest.approx(256 * angle * 0.5**0.5 / np.pi, rel=0.08)
    assert seen[21:26, 15:17].mean() < 0.03


@both
def test_a_mirror_shows_the_backdrop(quality):
    mirror, grey = solid("sphere", Material(color=WHITE, metallic=1, roughness=0), 1.5), (0.3,) * 3
    for channel in range(3):
        backdrop = np.zeros((SIDE, SIDE, 3), np.uint8)
        backdrop[..., channel] = 200
        light = replace(DARK, zenith=grey, horizon=grey)
        rgb = render(from_above(mirror, light=light, backdrop=backdrop), quality).rgb
        assert rgb[16, 16].argmax() == channel and np.ptp(rgb[16, 16]) > 60
        assert np.array_equal(rgb[0, :3], backdrop[0, :3])


@both
@pytest.mark.parametrize("lean", [(0.6, 0), (-0.6, 0), (0, 0.6), (0, -0.6)])
def test_a_normal_map_leans_a_face_as_gltf_says(quality, lean):
    normal, to_sun = np.r_[lean, 0.8], (0.48, 0.36, 0.8)
    texels = np.broadcast_to(np.r_[127.5 * (normal + 1), 255].round().astype(np.uint8), (2, 2, 4))
    bumped = replace(MATT, normal_texture=Texture(texels.copy(), srgb=False))
    scene = from_above(sheet(bumped), light=replace(DARK, to_sun=to_sun, sun=(0.5,) * 3))
    fill = 0.04 if quality == "fast" else 0  # its guess at what the surroundings throw back
    assert light_of(scene, quality).mean() == pytest.approx(0.5 * normal @ to_sun + fill, abs=0.025)


@both
@pytest.mark.parametrize(
    ("pane", "share"),
    [
        (replace(GLASS, color=(1, 0.5, 0.25)), 0.96 * np.array([1, 0.5, 0.25])),
        (replace(MATT, color=BLACK, blends=True, opacity=0.3), 0.7),
    ],
    ids=["glass", "blend"],
)
def test_a_clear_pane_is_seen_through_and_owns_its_pixels(quality, pane, share):
    scene = from_above(sheet(Material(color=(0.5, 0.5, 0.5), unlit=True)), sheet(pane, 1))
    pixels = render(scene, quality, 64)
    seen = srgb_to_linear(pixels.rgb / 255).mean(axis=(0, 1))
    np.testing.assert_allclose(seen, 0.5 * np.broadcast_to(share, 3), rtol=0.04)
    assert (pixels.identity == scene.bodies[1].actor.color).all()
    np.testing.assert_allclose(pixels.depth, 3)


@both
@pytest.mark.parametrize("double_sided", [False, True])
def test_a_slab_shifts_the_table_under_it_as_snell_says(quality, double_sided):
    lit, dark = (Material(color=(value,) * 3, unlit=True) for value in (0.5, 0.0))
    table = sheet(dark, 0, (1, -50), (50, 100)), sheet(lit, 0, (-49, -50), (50, 100))
    slab = solid("box", replace(GLASS, solid=True, double_sided=double_sided), (20, 20, 3))
    row = light_of(from_above(*table, slab, across=4), quality, 32)[15:17].mean(axis=(0, 2))
    tangents = np.linspace(0, 0.5, 999)
    lands = tangents + 3 * np.tan(np.arcsin(np.sin(np.arctan(tangents)) / 1.5))
    edge_px = SIDE * np.interp(1, lands, tangents)  # without the glass, it is at 8
    assert row[16:].sum() / row[14:20].mean() == pytest.approx(edge_px, abs=0.35)


@both
def test_frosted_glass_blurs_what_clear_glass_shows(quality):
    lit, dark = (Material(color=(value,) * 3, unlit=True) for value in (0.5, 0.0))
    table = sheet(dark, 0, (0, -50), (50, 100)), sheet(lit, 0, (-50, -50), (50, 100))
    clear, frosted = (
        light_of(from_above(*table, sheet(replace(GLASS, roughness=r), 1)), quality).mean(
            axis=(0, 2)
        )
        for r in (0, 0.4)
    )
    assert clear[18] < 0.01 and 0.08 < frosted[18] < 0.22
    assert frosted.mean() == pytest.approx(clear.mean(), rel=0.1)


@both
def test_glass_lets_the_sun_through(quality):
    sunny = replace(DARK, sun=(0.5,) * 3)
    tinted = sheet(replace(GLASS, color=(0.5, 0.5, 0.5)), 5, (0, -50), (50, 100))
    seen = light_of(
        from_above(sheet(replace(MATT, color=(0.8,) * 3)), tinted, light=sunny), quality
    )
    assert seen[:, :8].mean() - seen[:, -8:].mean() == pytest.approx(0.4 * (1 - 0.48), abs=0.02)


@realistic
def test_a_realistic_capture_has_the_labels_of_a_fast_one_and_its_bytes_on_any_cores(tmp_path):
    scenario = scenes.yard(2, (64, 40))
    real = scenario | {"render": {"quality": "realistic", "samples": 4}}
    frames = []
    for name, own, workers in (("fast", scenario, 1), ("one", real, 1), ("three", real, 3)):
        nf.capture(own, tmp_path / name, workers=workers)
        files = (tmp_path / name / "frames/plugin_000001").iterdir()
        frames.append({file.name: file.read_bytes() for file in files})
    fast, one, three = frames
    assert one == three and nf.verify(tmp_path / "one").ok
    assert {name for name in one if one[name] != fast[name]} == {"rgb.png", "spawn_manifest.json"}


@pytest.mark.parametrize("name", ["sky.hdr", "sky.exr"])
@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_a_cut_off_hdri_is_named_and_leaves_no_dump(tmp_path, name, share):
    image, file = np.random.default_rng(0).random((32, 64, 3), np.float32), tmp_path / name
    OpenEXR.File({}, {"RGB": image}).write(str(tmp_path / "sky.exr"))
    hdri(tmp_path, image)
    np.testing.assert_allclose(read_hdri(file), image, atol=0.01)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(nf.InputError, match=f"{name} cannot be read"):
        nf.capture(scenes.staged(environment={"hdri": str(file)}), tmp_path / "dump")
    assert not (tmp_path / "dump").exists()


def test_a_missing_denoiser_is_named_and_leaves_no_dump(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mitsuba_oidn", None)
    with pytest.raises(nf.InputError, match=r"nameframe\[realistic\]"):
        nf.capture(scenes.staged(render={"quality": "realistic"}), tmp_path / "dump")
    assert not (tmp_path / "dump").exists()


@both
def test_a_mirror_shows_what_is_behind_glass(quality):
    mirror, sky = sheet(Material(color=WHITE, metallic=1, roughness=0)), (0.4,) * 3
    scene = from_above(mirror, sheet(GLASS, 5), light=replace(DARK, zenith=sky, horizon=sky))
    assert light_of(scene, quality).mean() == pytest.approx(0.4, rel=0.06)
