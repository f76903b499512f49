"""The tracer on snapshots made by hand: backdrops, any K, sampling, and a stream of textures."""

import gc
import weakref
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pycocotools.mask import encode

import nameframe_core as nf
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.runtimes.builtin import deferred, materials
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.models.meshes import Material, Texture
from nameframe_core.world.scenes.registry import play
from nameframe_core.world.snapshot import Exposure
from tests.support import scenes
from tests.support.brute_force import brute_force_depth

ALL = ("rgb", "identity", "depth", "amodal")


def first_snapshot(folder, scenario):
    job = nf.compile_scenario(scenes.write(folder / "s.yaml", scenario))
    return next(play(job.plan, job.models))


def render(snapshot, samples=16):
    with closing(Tracer(ALL, samples, 1)) as tracer:
        return tracer.render(snapshot)


@pytest.fixture
def floating(tmp_path):
    """A box with no ground under it."""
    crate = scenes.box([0, 0, 0], (3, 3, 2), yaw_deg=30)
    snapshot = first_snapshot(tmp_path, scenes.staged(crate, camera={"resolution": [64, 40]}))
    return replace(snapshot, bodies=snapshot.bodies[1:])


def made_of(snapshot, material):
    [body] = snapshot.bodies
    mesh = replace(body.mesh, materials=(material,) * len(body.mesh.materials))
    return replace(snapshot, bodies=(replace(body, mesh=mesh, tint=(1, 1, 1)),))


def glowing(**fields):
    return Material(color=(0, 0, 0), metallic=1, roughness=1, **fields)


@pytest.mark.parametrize("samples", [4, 7, 20])
def test_a_backdrop_shows_exactly_and_lights_no_matt_surface(floating, samples):
    noise = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)
    matt = made_of(floating, Material(color=(0.6, 0.6, 0.6), roughness=1))
    plain, backed = (render(replace(matt, backdrop=b), samples) for b in (None, noise))
    box, around = np.isfinite(plain.depth).astype(np.uint8), np.ones((5, 5))
    outside, inside = cv2.dilate(box, around[:3, :3]) == 0, cv2.erode(box, around) == 1
    assert np.array_equal(backed.rgb[outside], noise[outside])
    assert inside.any() and abs(backed.rgb[inside] - 1.0 * plain.rgb[inside]).max() <= 1
    assert np.array_equal(backed.identity, plain.identity)
    empty = render(replace(floating, bodies=(), backdrop=noise[:, ::-1]), samples)
    assert np.array_equal(empty.rgb, noise[:, ::-1])
    assert (empty.amodal, empty.visible_actors, empty.identity.any()) == ({}, 0, False)


def test_an_edge_blends_with_the_backdrop_by_its_coverage(floating):
    black = replace(made_of(floating, glowing()), backdrop=np.full((40, 64, 3), 255, np.uint8))
    fine = replace(
        black.view, width=640, height=400, camera=Pinhole(black.view.K * [[10], [10], [1]])
    )
    missed = np.isinf(render(replace(floating, view=fine), 4).depth)
    uncovered = missed.reshape(40, 10, 64, 10).mean(axis=(1, 3))
    shown = srgb_to_linear(render(black).rgb[..., 0] / 255)
    edge = (uncovered > 0) & (uncovered < 1)
    assert edge.sum() > 30 and abs(shown - uncovered)[edge].mean() < 0.06


@pytest.mark.parametrize("skew", [0, 9])
def test_any_intrinsics_are_honoured(floating, skew):
    K = np.array([[55, skew, 12.3], [0, 31, 27.9], [0, 0, 1]])
    snapshot = replace(made_of(floating, glowing()), view=replace(floating.view, camera=Pinhole(K)))
    pixels, expected = render(snapshot), brute_force_depth(snapshot)
    np.testing.assert_allclose(pixels.depth, expected, rtol=1e-5)
    assert ((pixels.rgb[..., 2] < 150) != np.isfinite(expected)).sum() <= 8
    [counts] = pixels.amodal.values()
    assert counts == encode(np.asfortranarray(np.isfinite(expected)))["counts"].decode()


def test_a_stream_of_textures_is_shown_rightly_and_let_go(floating, monkeypatch):
    monkeypatch.setattr(materials, "_SPARE_TEXELS", 5 * 16 * 16)
    met, sizes = [], []
    with closing(Tracer(ALL, 4, 1)) as tracer:
        for grey in range(60, 180, 3):
            texture = Texture(np.full((16, 16, 4), grey, np.uint8))
            snapshot = made_of(floating, glowing(emission=(1, 1, 1), emission_texture=texture))
            assert tracer.render(snapshot).rgb[20, 32] == pytest.approx([grey] * 3, abs=1)
            met.append(weakref.ref(texture))
            sizes.append(len(tracer.prepare(snapshot)[2][1].texels))
        gc.collect()
        assert sum(texture() is not None for texture in met) <= 7
    assert sizes[-1] == sizes[10]


def test_few_samples_come_near_to_many(tmp_path):
    groups = [g | {"count": 8} for g in scenes.yard()["actors"]]
    whole = first_snapshot(tmp_path, scenes.yard(1, (640, 360), actors=groups))
    K = whole.view.K - [[0, 0, 270], [0, 0, 170], [0, 0, 0]]
    part = replace(whole, view=replace(whole.view, width=96, height=64, camera=Pinhole(K)))
    # Rows that are rendered apart cannot be smoothed with each other.
    rows = [
        replace(
            part,
            view=replace(
                part.view, height=1, camera=Pinhole(K - [[0, 0, 0], [0, 0, y], [0, 0, 0]])
            ),
        )
        for y in range(4, 64, 8)
    ]
    many = np.vstack([render(row, 128).rgb for row in rows]).astype(float)
    errors = [np.sqrt(np.mean((render(part, n).rgb[4::8] - many) ** 2)) for n in (4, 16, 32)]
    assert errors[2] < errors[1] < errors[0] and errors[1] < 2.5 and errors[2] < 0.7 * errors[0]


def test_deferred_shading_has_the_truth_and_about_the_error_of_four_samples(tmp_path, monkeypatch):
    props = {
        "class": "prop",
        "model": "builtin:prop",
        "height": 0.8,
        "count": 12,
        "surface": "pattern",
    }
    fields = {
        "environment": {"indoor": {"lamps": 3}},
        "actors": [props, props | {"surface": "plain"}],
    }
    camera = {"resolution": [120, 72], "position": [-6, 0, 3], "fov_deg": 30}
    snapshot = first_snapshot(tmp_path, scenes.staged(camera=camera, **fields))
    once, converged = render(snapshot, 4), render(snapshot, 96).rgb.astype(float)
    with closing(Tracer(ALL, 4, 3)) as tracer:
        assert np.array_equal(tracer.render(snapshot).rgb, once.rgb)
    monkeypatch.setattr(deferred, "_MOST_PIXELS", 0)
    sampled = render(snapshot, 4)
    assert not np.array_equal(sampled.rgb, once.rgb)
    assert np.array_equal(sampled.identity, once.identity)
    assert np.array_equal(sampled.depth, once.depth) and sampled.amodal == once.amodal
    errors = [np.sqrt(np.mean((each.rgb - converged) ** 2)) for each in (once, sampled)]
    assert errors[0] < 1.35 * errors[1]


@pytest.mark.parametrize("lens", [{}, {"distortion": [-0.3, 0.1, 0, 0]}, {"fisheye": [0, 0, 0, 0]}])
@pytest.mark.parametrize("seed", range(2))
def test_rasterised_coverage_is_that_of_rays(tmp_path, lens, seed):
    """Unlit props in flat colours, some of them beside or behind the camera."""
    props = {"class": "prop", "model": "builtin:prop", "height": 1.5, "count": 25, "pose": "any"}
    camera = {"resolution": [53, 35], "position": [-2.5, 0, 1.2], "roll_deg": 20} | lens
    fields = {"seed": seed, "camera": camera, "actors": [props | {"region": [[-6, -6], [6, 6]]}]}
    snapshot, random = (
        first_snapshot(tmp_path, scenes.staged(**fields)),
        np.random.default_rng(seed),
    )
    bodies = []
    for body in snapshot.bodies:
        own = Material(color=tuple(random.random(3)), unlit=True, double_sided=bool(seed))
        mesh = replace(body.mesh, materials=(own,) * len(body.mesh.materials), like=None)
        bodies.append(replace(body, mesh=mesh))
    snapshot = replace(snapshot, bodies=tuple(bodies), backdrop=np.zeros((35, 53, 3), np.uint8))
    rays = replace(snapshot, exposure=Exposure())  # every pixel takes all samples
    apart = abs(
        srgb_to_linear(render(snapshot).rgb / 255) - srgb_to_linear(render(rays, 64).rgb / 255)
    )
    assert apart.max() < 0.2 and apart.mean() < 0.005


@pytest.mark.parametrize("seed", range(6))
def test_the_rasterisers_hints_change_no_label(tmp_path, seed):
    """Boxes on a grid have edges through pixels' centres, faces in one plane, and faces edge on."""
    random = np.random.default_rng(seed)
    places, sizes = random.integers((-6, -3, 0), (3, 4, 2), (14, 3)), random.integers(1, 3, (14, 3))
    boxes = [
        scenes.box(place.tolist(), size.tolist(), allow_overlap=True)
        for place, size in zip(places, sizes, strict=True)
    ]
    scenario = scenes.staged(*boxes, camera={"resolution": [64 + seed % 2, 40 + seed % 3]})
    snapshot = first_snapshot(tmp_path, scenario if seed else scenes.junction((96, 54)))
    with closing(Tracer(ALL[1:], 4, 1)) as tracer:
        alone, shaded = tracer.render(snapshot), render(snapshot, 4)
    assert np.array_equal(shaded.identity, alone.identity)
    assert np.array_equal(shaded.depth, alone.depth) and shaded.amodal == alone.amodal
