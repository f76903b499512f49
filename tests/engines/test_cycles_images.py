"""What Cycles draws, against arithmetic and against the tracer. One Blender serves all tests."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
import pytest

import nameframe_core as nf
from nameframe_core.dump.camera import look_at, rigid, yaw_rotation
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.colors import identity_color, srgb_to_linear
from nameframe_core.runtimes.blender import messages
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime
from nameframe_core.world.environment.light import Lamp, Light
from nameframe_core.world.models.meshes import Material, Texture, join_meshes, simple_mesh
from nameframe_core.world.scenes.registry import play
from nameframe_core.world.snapshot import View
from tests.support import gltf, scenes
from tests.support.engines import Engine, actor_ids, depth_of, image
from tests.support.gltf_panels import check_outlined_cube, check_panels, panels_snapshot

BLACK = (0.0, 0.0, 0.0)
DARK = Light((0.0, 0.0, 1.0), BLACK, 0.01, BLACK, BLACK, BLACK, 0.0)
GREY = Material(color=(0.5, 0.5, 0.5), roughness=1)
# From 4 m above the origin, with north up and 8 pixels to a metre of ground.
ABOVE = View(64, 48, Pinhole.from_fov(64, 48, 90), look_at(np.array([0, 0, 4.0]), np.zeros(3)))
RED, GREEN, BLUE, WHITE = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (255,) * 4


def job_of(scenario):
    with TemporaryDirectory() as folder:
        return nf.compile_scenario(scenes.write(Path(folder, "s.yaml"), scenario))


JOB = job_of(scenes.staged(scenes.box([0, 0, 0]), render={"samples": 16}))
STILL = next(play(JOB.plan, JOB.models, 0))


@pytest.fixture(scope="module")
def cycles(blender):
    with closing(blender.runtime(JOB.plan, 2)) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def tracer():
    plan = JOB.plan.model_copy(update={"samples": 24})  # so that each sample is shaded
    with closing(BuiltinRuntime(plan, 2)) as runtime:
        yield runtime


def sheet(material, half=(4, 3), uv=((0, 0), (1, 1))):
    """A level rectangle round the origin, with the first `uv` at its north-west corner."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    vertices = np.c_[(2 * corners - 1) * half * (1, -1), np.zeros(4)]
    places = uv[0] + corners * np.subtract(uv[1], uv[0])
    return simple_mesh(
        vertices, np.zeros((4, 3)), places, np.array([[0, 2, 1], [0, 3, 2]]), material
    )


def body(mesh, number=1, at=(0, 0, 0), **fields):
    actor = STILL.bodies[1].actor.model_copy(update={"id": number, "color": identity_color(number)})
    pose = np.eye(4)
    pose[:3, 3] = at
    fields = {"mesh_to_world": pose, "tint": (1.0, 1.0, 1.0)} | fields
    return replace(STILL.bodies[1], actor=actor, mesh=mesh, **fields)


def shot(*bodies, **fields):
    return replace(STILL, **{"bodies": bodies, "view": ABOVE, "light": DARK} | fields)


def linear(runtime, snapshot):
    return srgb_to_linear(runtime.render(snapshot).rgb / 255)


def glowing(color, **fields):
    return Material(color=BLACK, roughness=1, emission=color, **fields)


def texture(texels, **fields):
    return Texture(np.array(texels, np.uint8).repeat(16, 0).repeat(16, 1), **fields)


@pytest.mark.parametrize(
    ("size", "fx", "fy", "cx", "cy"),
    [
        ((64, 48), 40, 55, 25.3, 30.1),
        ((48, 64), 50, 33, 29.2, 20.7),
        ((3, 2), 2.5, 2.5, 1.5, 1),
        ((9, 7), 0.6, 0.5, 4.45, 3.5),
    ],
)
def test_any_intrinsics_and_size_give_the_pixels_of_the_arithmetic(cycles, size, fx, fy, cx, cy):
    view = View(*size, Pinhole([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), ABOVE.world_to_camera)
    pixels = cycles.render(shot(body(sheet(GREY, (1.03, 0.92)), at=(0.31, 0.2, 0)), view=view))
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    inside = (abs(4 * (x - cx) / fx - 0.31) < 1.03) & (abs(4 * (cy - y) / fy - 0.2) < 0.92)
    assert inside.any() and not inside.all()
    np.testing.assert_allclose(pixels.depth, np.where(inside, 4, np.inf), atol=1e-4)
    assert pixels.rgb.shape == pixels.identity.shape == (*size[::-1], 3)


def test_a_tumbled_sheared_and_mirrored_body_is_where_the_tracer_has_it(cycles, tracer):
    pose = np.eye(4)
    pose[:3, :3] = [[-1.5, 0.9, 0.4], [0.3, 1.4, -0.8], [0.5, 0.2, 1.1]]
    light = replace(DARK, sun=(0.5, 0.5, 0.5))
    snapshot = shot(body(STILL.bodies[1].mesh, mesh_to_world=pose), light=light)
    ours, theirs = cycles.render(snapshot), tracer.render(snapshot)
    assert np.isfinite(ours.depth).sum() > 200
    np.testing.assert_allclose(ours.depth, theirs.depth, atol=1e-3)
    assert np.median(np.abs(ours.rgb - theirs.rgb.astype(int))[np.isfinite(ours.depth)]) < 15


def test_colour_is_factor_times_texture_times_vertex_colour_times_tint(cycles):
    texels = texture([[(255, 188, 188, 255)]])  # 188 is half the light of 255
    material = Material(color=(0.8, 0.8, 0.4), roughness=1, color_texture=texels)
    sun = replace(DARK, sun=(1.0, 1.0, 1.0))
    for tinted, expected in ((True, (0.1, 0.4, 0.2)), (False, (0.4, 0.4, 0.2))):
        mesh = sheet(replace(material, tinted=tinted))
        mesh = replace(mesh, colors=np.tile(np.float32([0.5, 1, 1]), (4, 1)))
        seen = linear(cycles, shot(body(mesh, tint=(0.25, 1, 1)), light=sun))
        assert seen[24, 32] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("wrap", [("repeat", "clamp"), ("mirror", "repeat"), ("clamp", "mirror")])
def test_a_texture_lies_the_right_way_up_and_wraps_on_each_axis(cycles, wrap):
    texels = np.array([[RED, GREEN], [BLUE, WHITE]])
    material = glowing((0.5, 0.5, 0.5), emission_texture=texture(texels, wrap=wrap))
    seen = linear(cycles, shot(body(sheet(material, uv=((0, 0), (2, 2))))))
    order = {"repeat": [0, 1, 0, 1], "clamp": [0, 1, 1, 1], "mirror": [0, 1, 1, 0]}
    expected = texels[order[wrap[1]]][:, order[wrap[0]], :3] / 510
    np.testing.assert_allclose(seen[6::12, 8::16], expected, atol=0.03)


def test_metal_and_roughness_come_from_blue_and_green(cycles):
    """From above, under a low sun and a black sky, all but a smooth metal is bright."""
    finish = texture([[(255, 0, 255, 255), (255, 255, 0, 255)]], srgb=False)
    mesh = sheet(replace(GREY, metallic=1, roughness_metallic_texture=finish))
    low_sun = replace(DARK, to_sun=(0, 0.866, 0.5), sun=(1.0, 1.0, 1.0))
    seen = linear(cycles, shot(body(mesh), light=low_sun))
    assert seen[24, [16, 48], 0] == pytest.approx([0, 0.25], abs=0.02)


def test_identity_and_depth_pass_through_any_number_of_cut_out_gaps(cycles):
    holed = texture([[(9, 9, 9, 100), (9, 9, 9, 140)]])
    leaf = sheet(replace(GREY, color_texture=holed, alpha_cutoff=0.5), (0.9, 0.9))
    leaves = [body(leaf, 2 + n, (0, 0, 2 - n / 100)) for n in range(40)]
    pixels = cycles.render(shot(body(sheet(GREY)), *leaves))
    assert pixels.depth[24, [31, 32]] == pytest.approx([4, 2], abs=1e-4)
    assert pixels.identity[24, [31, 32]].tolist() == [list(identity_color(n)) for n in (1, 2)]


@pytest.mark.parametrize("separate", [False, True])
def test_a_normal_map_leans_along_u_and_up_its_image_at_any_scale(cycles, separate):
    """The texels lean 37 degrees east, north, west and south. The sun is in the north-east."""
    texels = [
        [(204, 128, 230, 255), (128, 204, 230, 255)],
        [(51, 128, 230, 255), (128, 51, 230, 255)],
    ]
    bumpy = replace(GREY, normal_texture=texture(texels, srgb=False), separate_uv=separate)
    plain = sheet(GREY, (1, 3))
    if separate:
        plain = replace(plain, uv=0 * plain.uv, other_uv=np.c_[np.zeros((4, 4)), plain.uv])
    mesh, to_sun = replace(plain, materials=(bumpy,), like=plain), (0.6, 0.3, 0.74)
    stretched = body(mesh, mesh_to_world=np.diag([4, 1, 0.1, 1]))
    seen = linear(cycles, shot(stretched, light=replace(DARK, to_sun=to_sun, sun=(1.0, 1.0, 1.0))))
    normals = np.array(texels)[..., :3] / 127.5 - 1
    np.testing.assert_allclose(seen[12::24, 16::32, 0], 0.5 * normals @ to_sun, atol=0.04)


@pytest.mark.parametrize(
    ("fields", "passed"),
    [
        ({"blends": True, "opacity": 0.25}, (0.75, 0.75)),
        ({"blends": True, "opacity": 0.01, "transmission": 1, "ior": 1, "roughness": 0}, (1, 1)),
        ({"transmission": 1, "roughness": 0, "color": (1, 0.5, 0.5)}, (0.96, 0.48)),
        ({"transmission": 0.5, "roughness": 0.3, "color": (1, 0.5, 0.5)}, (0.48, 0.24)),
    ],
)
def test_a_clear_sheet_is_seen_through_and_owns_its_pixels(cycles, fields, passed):
    glow = body(sheet(glowing((0.5, 0.5, 0.5))))
    pane = body(sheet(replace(GREY, **{"color": BLACK} | fields), (1, 1)), 2, (0, 0, 1))
    pixels = cycles.render(shot(glow, pane))
    seen = srgb_to_linear(pixels.rgb[20:28, 28:36] / 255).mean(axis=(0, 1))
    assert seen[:2] == pytest.approx(0.5 * np.array(passed), abs=0.025)
    assert (pixels.identity[14:34, 22:42] == identity_color(2)).all()
    np.testing.assert_allclose(pixels.depth[14:34, 22:42], 3, atol=1e-4)


@pytest.mark.parametrize(("solid", "edge_px"), [(False, 48), (True, 52)])
def test_solid_glass_bends_sight_by_snells_law(cycles, solid, edge_px):
    """At 20 px from the middle a ray has a slope of 0.625, and of 0.378 in 2 m of glass."""
    corners, faces = gltf.cuboid((0, 0, 2), (9, 9, 1))
    glass = Material(roughness=0, transmission=1, solid=solid, double_sided=False)
    flat = np.zeros((8, 3))
    slab = simple_mesh(np.array(corners), flat, flat[:, :2], np.reshape(faces, (-1, 3)), glass)
    pixels = cycles.render(shot(body(sheet(glowing((0.5, 0.5, 0.5)), (2, 3))), body(slab, 2)))
    assert 32 + (pixels.rgb[24, 32:, 0] > 110).sum() == edge_px
    np.testing.assert_allclose(pixels.depth, 1, atol=1e-4)


def test_rough_glass_blurs_and_any_glass_lets_the_sun_in(cycles):
    sun, ground = replace(DARK, to_sun=(0, 0.6, 0.8), sun=(1.0, 1.0, 1.0)), sheet(GREY, (2, 9))
    for roughness, blurs in ((0, False), (0.7, True)):
        pane = sheet(Material(roughness=roughness, transmission=1), (9, 9))
        row = linear(cycles, shot(body(ground), body(pane, 2, (0, 0, 3)), light=sun))[
            22:26, :, 0
        ].mean(axis=0)
        assert row[32] == pytest.approx(0.4 * 0.96**2, abs=0.06)
        assert (row[50] > 0.06) == blurs


def test_a_lamps_radius_sets_the_width_of_a_shadows_edge(cycles):
    """A screen half way down to the ground casts an edge as wide as the lamp."""
    screen = body(sheet(replace(GREY, color=BLACK), (4, 9)), 2, (4, 0, 5))
    widths_m = []
    for radius_m in (0.01, 1):
        lamp = Lamp((0, 0, 10), (0, 0, -1), (90, 90, 90), 180, 999, radius_m)
        lit = shot(body(sheet(GREY)), screen, light=replace(DARK, lamps=(lamp,)))
        row = linear(cycles, lit)[20:28, 16:48, 0].mean(axis=0)
        widths_m.append((abs(row / row[0] - 0.5) < 0.4).sum() / 8)
    assert widths_m == pytest.approx([0, 1.37], abs=0.26)  # a disc's middle 80% is 69% as wide


def test_a_switched_material_shines_only_while_it_is_on(cycles):
    mesh = sheet(glowing((0.4, 0.4, 0.4), switches=("brake", "dark")))
    for switches, darkness, expected in (
        ((), 0, 0),
        (("brake",), 0, 0.4),
        (("red",), 0, 0),
        ((), 0.5, 0.2),
    ):
        snapshot = shot(body(mesh, switches=switches), light=replace(DARK, darkness=darkness))
        assert linear(cycles, snapshot)[24, 32, 0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("cone_deg", [40, 100, 180])
def test_a_lamp_lights_what_it_does_in_the_tracer(cycles, tracer, cone_deg):
    lamp = Lamp((-1, 0.5, 2), (0.6, 0, -0.8), (6, 4, 2), cone_deg, 5, radius_m=0)
    snapshot = shot(body(sheet(GREY)), light=replace(DARK, lamps=(lamp,)))
    ours, theirs = linear(cycles, snapshot), linear(tracer, snapshot)
    assert theirs.max() > 0.15
    np.testing.assert_allclose(ours[2:-2, 2:-2], theirs[2:-2, 2:-2], atol=0.02)
    assert linear(cycles, shot(*snapshot.bodies)).max() < 0.002


def test_a_backdrop_shows_exactly_where_there_is_no_surface_and_lights_nothing(cycles):
    backdrop = np.random.default_rng(1).integers(100, 256, (48, 64, 3), np.uint8)
    sky = replace(DARK, zenith=(0.4, 0.4, 0.4), horizon=(0.4, 0.4, 0.4))
    plain = shot(body(sheet(GREY, (1, 1))), light=sky)
    pixels = cycles.render(replace(plain, backdrop=backdrop))
    clear = cv2.erode(np.isinf(pixels.depth).astype(np.uint8), np.ones((5, 5))) > 0
    assert np.array_equal(pixels.rgb[clear], backdrop[clear])
    assert srgb_to_linear(pixels.rgb[24, 32] / 255) == pytest.approx([0.2] * 3, abs=0.02)
    assert linear(cycles, plain)[2, 2] == pytest.approx([0.4] * 3, abs=0.01)


@pytest.mark.parametrize("solid", [False, True])
def test_a_backdrop_shows_through_clear_glass(cycles, solid):
    pane = body(sheet(Material(roughness=0, transmission=1, solid=solid)))
    seen = linear(cycles, shot(pane, backdrop=np.full((48, 64, 3), 188, np.uint8)))
    assert seen[20:28, 28:36].mean() == pytest.approx(0.5 * 0.96, abs=0.02)


def test_blending_multiplies_opacity_by_the_alpha_of_texture_and_vertices(cycles):
    halves = texture([[(0, 0, 0, 255), (0, 0, 0, 128)]])
    film = Material(color_texture=halves, blends=True, opacity=0.8, vertex_alpha=True)
    pane = body(replace(sheet(film), alpha=np.full(4, 0.5)), 2, (0, 0, 0.1))
    seen = linear(cycles, shot(body(sheet(glowing((0.5, 0.5, 0.5)))), pane))
    assert seen[8:40, 16::32, 0].mean(axis=0) == pytest.approx([0.3, 0.4], abs=0.02)


def test_a_surface_has_no_fringe_against_a_backdrop_of_its_own_colour(blender):
    turned = rigid(yaw_rotation(17), np.zeros(3))
    card = body(sheet(glowing((0.5, 0.5, 0.5)), (2, 1.5)), mesh_to_world=turned)
    plan = JOB.plan.model_copy(update={"modalities": ("rgb",), "samples": 4})
    with closing(blender.runtime(plan, 2)) as cycles:
        rgb = cycles.render(shot(card, backdrop=np.full((48, 64, 3), 188, np.uint8))).rgb
    assert np.abs(rgb - 188.0).max() <= 12  # divided pixel by pixel, it is 40


def test_an_hdri_is_seen_lights_the_scene_and_faces_the_suns_azimuth(cycles, tmp_path):
    """Its upper half is red in the middle and green at the sides. Its lower half is blue."""
    photo = np.zeros((32, 64, 3), np.float32)
    photo[:16, :, 1], photo[:16, 16:48], photo[16:, :, 2] = 0.5, (0.5, 0, 0), 0.5
    file = tmp_path / "é sky.hdr"
    file.write_bytes(cv2.imencode(".hdr", photo[..., ::-1])[1].tobytes())
    light = replace(DARK, to_sun=(0.0, 0.6, 0.8), sun=(5.0, 5.0, 5.0))  # north
    lit = shot(body(sheet(GREY)), hdri=file, light=light)
    assert linear(cycles, lit)[24, 32] == pytest.approx([0.125, 0.125, 0], abs=0.02)
    for north, above in ((1, (0.5, 0, 0)), (-1, (0, 0.5, 0))):
        camera = look_at(np.array([0, 0, 50.0]), np.array([0, north, 50.0]))
        seen = linear(cycles, replace(lit, view=replace(ABOVE, world_to_camera=camera)))
        np.testing.assert_allclose(seen[[8, 40], 32], [above, (0, 0, 0.5)], atol=0.02)


def test_a_scenarios_hdri_is_the_sky_of_its_dump(blender, tmp_path):
    cv2.imwrite(str(tmp_path / "sky.hdr"), np.full((8, 16, 3), (0.125, 0.25, 0.5), np.float32))
    scenario = scenes.staged(camera={"resolution": [32, 20]}, environment={"hdri": "sky.hdr"})
    [frame] = blender.frames(tmp_path / "dump", scenario)
    assert srgb_to_linear(image(frame)[2, 16] / 255) == pytest.approx([0.5, 0.25, 0.125], abs=0.01)


def test_a_damaged_hdri_is_refused(cycles, tmp_path):
    (tmp_path / "sky.exr").write_bytes(b"v/1\x01 and no more")
    with pytest.raises(nf.InputError, match=r"cannot read .*sky\.exr"):
        cycles.render(shot(body(sheet(GREY)), hdri=tmp_path / "sky.exr"))


def test_flat_faces_that_share_corners_and_normals_against_the_winding_are_shaded_right(cycles):
    corners, faces = gltf.cuboid((0, 0, -1), (1.5, 2, 1))
    flat, triangles = np.zeros((8, 3)), np.reshape(faces, (-1, 3))
    cuboid = simple_mesh(np.array(corners), flat, flat[:, :2], triangles, GREY)
    leaning = replace(sheet(GREY, (1, 2)), normals=np.tile([0.0, 0.6, 0.8], (4, 1)))
    leaning = replace(leaning, vertices=leaning.vertices * (-1, 1, 1) + (3, 0, 0))
    sun = replace(DARK, to_sun=(0, 0.6, 0.8), sun=(1.0, 1.0, 1.0))
    seen = linear(cycles, shot(body(join_meshes([cuboid, leaning])), light=sun))
    np.testing.assert_allclose(seen[12:36, 24:40], 0.4, atol=0.02)
    np.testing.assert_allclose(seen[12:36, 52:60], 0.5, atol=0.025)


@pytest.mark.parametrize(("world_keeps_them", "most_held"), [(False, 1), (True, 3)])
def test_what_stays_is_sent_once_and_what_is_dropped_or_idle_is_forgotten(
    blender, monkeypatch, world_keeps_them, most_held
):
    monkeypatch.setattr(messages, "_IDLE_FRAMES", 2)
    ground, card, kept, held, most = body(sheet(GREY)), sheet(GREY, (1, 1)), [], set(), 0
    plan = JOB.plan.model_copy(update={"modalities": ("rgb",)})
    with closing(blender.runtime(plan, 2)) as cycles:
        cycles.render(shot(ground, body(card, 2, (0, 0, 1))))
        for texel in (RED, GREEN, BLUE, WHITE, RED):
            material = glowing((0.5, 0.5, 0.5), emission_texture=texture([[texel]]))
            photo = replace(card, materials=(material,), like=card)
            kept += [photo] * world_keeps_them
            seen = linear(cycles, shot(ground, body(photo, 2, (0, 0, 1))))
            assert seen[24, 32] == pytest.approx(np.divide(texel[:3], 510), abs=0.02)
            request = json.loads((cycles._started[0] / "request.json").read_text())
            assert [new["kind"] for new in request["new"]] == ["image", "material", "variant"]
            held = (held | {new["name"] for new in request["new"]}) - set(request["forget"])
            most = max(most, len(held))
    assert most == 3 * most_held


def test_blenders_memory_does_not_grow_with_textures_that_are_gone(blender):
    view, used_mb = replace(ABOVE, width=4, height=4), []
    with closing(blender.runtime(JOB.plan.model_copy(update={"modalities": ()}), 1)) as cycles:
        for number in range(96):
            texels = Texture(np.full((1024, 1024, 4), number, np.uint8))
            cycles.render(shot(body(sheet(replace(GREY, color_texture=texels))), view=view))
            used_mb.append(psutil.Process(cycles._started[2]._process.pid).memory_info().rss >> 20)
    assert max(used_mb[64:]) - max(used_mb[:32]) < 64  # the 64 textures between are 256 MB


def test_identity_does_not_wrap_at_blenders_largest_object_index(blender):
    dot, far = sheet(GREY, (0.4, 0.4)), body(sheet(GREY), at=(0, 0, 99))
    seen = {1: -3, 32767: -1, 32768: 1, 32769: 3}
    bodies = [
        body(dot, n, (seen[n], 0, 0)) if n in seen else body(far.mesh, n, (9 * n, 0, 9))
        for n in range(1, 32770)
    ]
    with closing(blender.runtime(JOB.plan.model_copy(update={"modalities": ()}), 2)) as runtime:
        pixels = runtime.render(shot(*bodies))
    assert pixels.identity[24, 8::16].tolist() == [list(identity_color(n)) for n in seen]


def worlds(folder):
    small, once = (96, 54), {"frames": 1, "render": {"samples": 4}}
    walker = {"class": "person", "model": "builtin:person", "position": [-5, 1, 0]}
    puppet = {"class": "puppet", "model": "puppet.glb", "position": [-4, -1.5, 0], "yaw_deg": 0}
    gltf.puppet(folder / "puppet.glb")
    room = gltf.Gltf()
    clay = {"baseColorFactor": [0.4, 0.2, 0.1, 1], "metallicFactor": 0}
    material = room.add("materials", {"pbrMetallicRoughness": clay})
    floor = room.mesh(*gltf.cuboid((0, -0.1, 0), (12, 0.1, 12)), material=material)
    room.save(folder / "room.glb", {"name": "floor", "mesh": floor})
    return {
        "street": scenes.junction(small, **once)
        | {"frames": 2, "sequence": {"stride": 10}, "ambient": {"vehicles": 20, "people": 10}},
        "track": scenes.example("track", small, **once, track={"loops": 1})
        | {"environment": {"time_of_day": "dusk", "rain": 0.4}},
        "gltf": scenes.staged(
            walker,
            puppet | {"animation": "Wave", "animation_time_s": 0},
            camera={"resolution": small},
            scene="room.glb",
            frames=3,
            sequence={"step_s": 0.4},
        ),
    }


def assert_like_the_tracer(blender, folder, scenario):
    ours = blender.frames(folder / "cycles", scenario)
    theirs = Engine("builtin").frames(folder / "tracer", scenario)
    assert nf.verify(folder / "cycles").ok
    for a, b in zip(ours, theirs, strict=True):
        assert (actor_ids(a) == actor_ids(b)).mean() >= 0.999
        assert np.isclose(1 / depth_of(a), 1 / depth_of(b), rtol=1e-3, atol=1e-4).mean() >= 0.99
        assert np.corrcoef(image(a).ravel(), image(b).ravel())[0, 1] > 0.85
        amodal, other = (json.loads((frame / "amodal.json").read_text()) for frame in (a, b))
        assert sum(mask != other.get(actor) for actor, mask in amodal.items()) <= 2
        assert len(other) - len(amodal) <= 1
    return ours


@pytest.mark.parametrize("name", ["street", "track", "gltf"])
def test_each_scene_is_the_tracers(blender, tmp_path, name):
    assert_like_the_tracer(blender, tmp_path, worlds(tmp_path)[name])


def test_a_skinned_and_textured_model_moves_as_in_the_tracer(blender, shared, tmp_path):
    file = shared / "models/fox/Fox.glb"
    fox = {"class": "fox", "model": str(file), "height": 2, "position": [-5, 0, 0], "yaw_deg": 90}
    scenario = scenes.staged(
        fox | {"animation": "Run", "animation_time_s": 0},
        camera={"resolution": [96, 54]},
        frames=3,
        sequence={"step_s": 0.3},
    )
    first, second, _ = assert_like_the_tracer(blender, tmp_path, scenario)
    assert (actor_ids(first) != actor_ids(second)).mean() > 0.01
    red, _, blue = np.median(image(first)[actor_ids(first) == 2], axis=0)
    assert red > blue + 40


def test_a_gltf_model_is_culled_cut_out_and_filtered_as_its_format_says(cycles, tmp_path):
    check_panels(cycles.render(panels_snapshot(tmp_path)))
    check_outlined_cube(cycles.render, tmp_path)


@pytest.mark.parametrize(
    ("at", "eye"),
    [
        ((0, 0), (-0.3, 0.1, 0.25)),
        ((3, -2), (-8, 1, 1.6)),
        ((40, 25), (-6, 2, 3)),
        ((0, 0), (0, 1, 9)),
    ],
)
def test_a_face_that_lies_on_the_ground_keeps_its_whole_mask(cycles, tracer, at, eye):
    place, half = np.array([*at, 0.0]), np.linalg.norm(eye) / 3.3
    view = replace(ABOVE, world_to_camera=look_at(place + eye, place))
    snapshot = shot(STILL.bodies[0], body(sheet(GREY, (half, half)), 2, place), view=view)
    ours, truth = cycles.render(snapshot), tracer.render(snapshot)
    is_sheet = (truth.identity == identity_color(2)).all(axis=2)
    assert is_sheet.sum() > 50
    assert (ours.identity != truth.identity).any(axis=2).sum() <= 1  # an edge on a pixel's centre
    np.testing.assert_allclose(ours.depth[is_sheet], truth.depth[is_sheet], rtol=2e-4)
