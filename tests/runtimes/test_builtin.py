"""The tracer against pinhole arithmetic. The staged camera has f = 160 px and stands 1 m up."""

import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import nameframe_core as nf
from nameframe_core.runtimes.builtin import packing
from tests.support.brute_force import brute_force_depth
from tests.support.scenes import box, captured, staged

FRAME = "frames/plugin_000000"


def rows(dump):
    nf.label(dump, dump.with_name("labels"))
    return pl.read_parquet(dump.with_name("labels") / "instances/*.parquet").to_dicts()


def mask_of(dump, actor_id):
    actors = json.loads((dump / FRAME / "frame.json").read_text())["actors"]
    color = next(actor["color"] for actor in actors if actor["id"] == actor_id)
    return (np.array(Image.open(dump / FRAME / "seg.png")) == color).all(axis=2)


def image(dump):
    return np.array(Image.open(dump / FRAME / "rgb.png")).astype(float)


@pytest.mark.parametrize(
    ("position", "size", "yaw_deg"),
    [((0, 0, 0), (1, 1, 1.7), 0), ((-2, 1.3, 0.4), (2, 1, 1.5), 0), ((1, -2, 0), (3, 1, 2), 30)],
)
def test_a_cuboid_has_the_box_and_depth_of_the_arithmetic(tmp_path, position, size, yaw_deg):
    dump = captured(tmp_path, staged(box(position, size, yaw_deg=yaw_deg)))
    cos, sin = np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    corners = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * size @ turn.T + position
    east, north, up = (corners - (-8, 0, 1)).T
    u, v = 160 - 160 * north / east, 100 - 160 * up / east
    [row] = rows(dump)
    found = [row["x"], row["y"], row["x"] + row["w"], row["y"] + row["h"]]
    assert found == pytest.approx([u.min(), v.min(), u.max(), v.max()], abs=0.5)

    y, x = np.mgrid[:200, :320] + 0.5
    rays = np.stack([np.ones_like(x), (160 - x) / 160, (100 - y) / 160], axis=-1)
    origin = (np.array([-8, 0, 1]) - position) @ turn - (0, 0, size[2] / 2)
    planes = np.stack([(side * np.array(size) / 2 - origin) / (rays @ turn) for side in (-1, 1)])
    enters, leaves = planes.min(axis=0).max(axis=-1), planes.max(axis=0).min(axis=-1)
    ground = np.where(y > 100, 160 / (y - 100), np.inf)
    depth = np.load(dump / FRAME / "depth.npy")
    assert depth.dtype == np.float32
    assert np.array_equal(mask_of(dump, 2), enters < leaves)
    np.testing.assert_allclose(depth, np.where(enters < leaves, enters, ground), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("shape", "share"), [("box", 1), ("cylinder", 1), ("sphere", np.pi / 4), ("cone", 0.5)]
)
def test_each_shape_has_its_silhouette_and_no_cracks(tmp_path, shape, share):
    fov_deg = np.degrees(2 * np.arctan(9.6 / 1000))  # 12 m is 200 px
    camera = {
        "position": [-1000, 0, 7],
        "look_at": [0, 0, 7],
        "resolution": [320, 240],
        "fov_deg": fov_deg,
    }
    actor = box([0, 0, 1], (12, 12, 12), model=f"builtin:{shape}")
    [row] = rows(captured(tmp_path, staged(actor, camera=camera, modalities=["identity"])))
    assert row["area"] == pytest.approx(share * 200**2, rel=0.025)
    assert row["fragments"] == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_the_amodal_mask_is_the_mask_when_rendered_alone(tmp_path):
    ball = box([0, 0, 0], (2, 2, 2), model="builtin:sphere")
    alone = captured(tmp_path / "alone", staged(ball))
    hidden = captured(tmp_path / "hidden", staged(ball, box([-3, 1, 0], (0.1, 2, 3))))
    stored = json.loads((hidden / FRAME / "amodal.json").read_text())["2"]
    assert np.array_equal(coco_mask.decode(stored), mask_of(alone, 2))
    (whole,), (half, _) = rows(alone), rows(hidden)
    assert half["amodal_bbox"] == [whole[key] for key in "xywh"]
    assert (whole["occlusion"], half["occlusion"]) == (0, pytest.approx(0.5, abs=0.001))
    for least, rejected in ((0.49, {}), (0.51, {"min_visibility": 1})):
        assert (
            nf.label(hidden, tmp_path / "l", nf.LabelRules(min_visibility=least)).rejected
            == rejected
        )


def test_truncated_means_cut_by_the_images_edge(tmp_path):
    dump = captured(tmp_path, staged(box([0, 0, 0]), box([0, 8, 0])))
    assert [row["truncated"] for row in rows(dump)] == [False, True]


def test_a_shadow_falls_away_from_the_sun_and_softens(tmp_path):
    above = {
        "position": [0, 0, 10],
        "look_at": [0, 0, 0],
        "resolution": [400, 400],
    }  # 20 px a metre
    sun = {"sun_azimuth_deg": 90, "sun_elevation_deg": 20, "clouds": 0}
    fields = {"environment": sun, "ground": {"surface": "plain"}, "render": {"samples": 64}}
    grey = image(
        captured(tmp_path, staged(box([0, 0, 0], (2, 1, 3)), camera=above, **fields))
    ).mean(2)
    lit, shaded = grey[100, 200], grey[300, 200]
    assert shaded < 0.85 * lit

    def penumbra_px(row):
        share = (grey[row, 200:240] - grey[row, 200]) / (grey[row, 240] - grey[row, 200])
        return ((share > 0.1) & (share < 0.9)).sum()

    assert penumbra_px(350) >= 4
    assert penumbra_px(350) > penumbra_px(250)


def test_edges_are_blended_in_rgb_and_never_in_identity(tmp_path):
    ball = box([0, 0, 2], (2, 2, 2), model="builtin:sphere", color=[0, 0, 0])
    dump = captured(tmp_path, staged(ball, environment={"clouds": 0}))
    blue, inside = image(dump)[..., 2], mask_of(dump, 2)
    rim = ~inside & (np.roll(inside, 1, 0) | np.roll(inside, -1, 0))
    assert (blue[rim] < np.median(blue[:, 100][rim.any(axis=1)]) - 12).mean() > 0.3
    assert (
        len(np.unique(np.array(Image.open(dump / FRAME / "seg.png")).reshape(-1, 3), axis=0)) == 3
    )


def test_light_changes_rgb_alone(tmp_path):
    day, night = (
        captured(tmp_path, staged(box([0, 0, 0]), environment={"time_of_day": time}), time)
        for time in ("day", "night")
    )
    assert image(night).mean() < image(day).mean() / 3
    for file in ("seg.png", "depth.npy", "amodal.json"):
        assert (day / FRAME / file).read_bytes() == (night / FRAME / file).read_bytes()


def test_ids_do_not_wrap_at_256(tmp_path):
    crowd = {
        "class": "dot",
        "model": "builtin:box",
        "height": 0.3,
        "count": 400,
        "region": [[-8, -8], [8, 8]],
    }
    above = {"position": [0, 0, 10], "look_at": [0, 0, 0], "resolution": [300, 300]}
    dump = captured(tmp_path, staged(crowd, camera=above, modalities=["identity"]))
    assert [row["actor_id"] for row in rows(dump)] == list(range(2, 402))


@pytest.mark.parametrize("spare_triangles", [10**6, -(10**6)])
def test_kept_and_refitted_meshes_give_the_depth_of_brute_force(monkeypatch, spare_triangles):
    """With no spare room, the packer starts afresh at each frame."""
    monkeypatch.setattr(packing, "_SPARE_TRIANGLES", spare_triangles)
    with nf.World("ground", samples=4) as world:
        world.spawn("person", (0, 0.5)).walk(-70)
        camera = world.camera((-3, 0.1, 1.3), (0, 0, 0.9), resolution=(31, 23))
        for blueprint, y in (("coupe", 0), ("cone", -2.9)):
            world.spawn(blueprint, (3.5, y), 40)
            world.tick(7)
            shot = camera.read()
            np.testing.assert_allclose(shot.depth, brute_force_depth(shot._snapshot), rtol=1e-5)


def test_wet_ground_mirrors_what_stands_on_it(tmp_path):
    wall = box([6, 0, 0], (1, 4, 3), color=[255, 0, 0])
    redness = []
    for rain in (0, 0.4):
        scenario = staged(wall, environment={"rain": rain, "clouds": 1, "sun_azimuth_deg": 180})
        below = image(captured(tmp_path, scenario, f"rain{rain}"))[118:130, 145:175]
        redness.append((below[..., 0] - below[..., 2]).mean())
    assert abs(redness[0]) < 10 and redness[1] > 20
