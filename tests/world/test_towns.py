"""Towns of every kind, the cameras in them, and what their dumps say."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.base.documents import YamlFile
from nameframe_core.scenario.focus import Focus
from nameframe_core.world.models.catalog.cycles import CYCLES, rider_pose
from nameframe_core.world.models.catalog.designs import VEHICLES
from nameframe_core.world.models.catalog.figures import KEYPOINTS
from nameframe_core.world.scenes.street import scene as street
from tests.support.scenes import box, captured, example, junction, staged, write
from tests.support.street import snapshots, traced

NOBODY = {"vehicles": 0, "people": 0}
JOINT = {name: number for number, name in enumerate(KEYPOINTS.names)}
# From cityscapesScripts' table of labels: the train id and the colour.
CITYSCAPES = {
    "road": (0, (128, 64, 128)),
    "sidewalk": (1, (244, 35, 232)),
    "building": (2, (70, 70, 70)),
    "wall": (3, (102, 102, 156)),
    "fence": (4, (190, 153, 153)),
    "pole": (5, (153, 153, 153)),
    "traffic light": (6, (250, 170, 30)),
    "traffic sign": (7, (220, 220, 0)),
    "vegetation": (8, (107, 142, 35)),
    "terrain": (9, (152, 251, 152)),
    "sky": (10, (70, 130, 180)),
    "person": (11, (220, 20, 60)),
    "rider": (12, (255, 0, 0)),
    "car": (13, (0, 0, 142)),
    "truck": (14, (0, 0, 70)),
    "bus": (15, (0, 60, 100)),
    "motorcycle": (17, (0, 0, 230)),
    "bicycle": (18, (119, 11, 32)),
    "guard rail": (255, (180, 165, 180)),
    "parking": (255, (250, 170, 160)),
    "ground": (255, (81, 0, 81)),
    "static": (255, (0, 0, 0)),
}


def compiled(tmp_path, **fields):
    return nf.compile_scenario(
        write(tmp_path / "s.yaml", {"scene": "street", "camera": {}} | fields)
    )


def eye(frame):
    return np.linalg.inv(frame.view.world_to_camera)[:3, 3]


def test_the_classes_are_cityscapes_and_the_first_ones_keep_their_ids(tmp_path):
    classes = compiled(tmp_path, actors=[box([0, 0, 0])]).plan.classes
    colors, things = (
        {c.name: c.color for c in classes},
        [c.name for c in classes if c.kind == "thing"],
    )
    assert len(colors) == len(classes) > 30
    assert {name: colors[name] for name in CITYSCAPES} == {n: c for n, (_, c) in CITYSCAPES.items()}
    assert things[:5] == ["person", "car", "truck", "bus", "crate"]
    assert {"rider", "bicycle", "motorcycle", "traffic light", "traffic sign"} < set(things)
    assert [list(colors).index(n) for n in ("road", "vegetation", "sky", "bus")] == [0, 6, 8, 13]
    assert len(VEHICLES) >= 23


def test_a_job_of_the_first_release_keeps_its_hash(tmp_path):
    """Or a workspace would render its street again."""
    actors = [
        {"class": "car", "model": "builtin:taxi", "autopilot": True},
        {"class": "person", "model": "builtin:person"},
        box([0, 0, 0]) | {"class": "bicycle"},
        box([3, 0, 0]) | {"class": "fence"},
    ]
    assert (
        compiled(tmp_path, actors=actors).job_hash
        == "3b343bb884b464dfbc05504c6526fa2318b3a997a83b7a6c2609c54dd2862d10"
    )


def test_a_scenarios_own_class_takes_a_name_from_the_town(tmp_path):
    actors = [
        box([-12, -2, 0]) | {"class": "crosswalk"},
        box([-12, 0, 0]) | {"class": "Rider"},
        box([-12, 2, 0], labelled=False) | {"class": "traffic light"},
        box([-10, 4, 0]) | {"class": "traffic sign"},
    ]
    scenario = junction((160, 90), frames=1, sequence=None, actors=actors, render={"samples": 4})
    dump = captured(tmp_path, scenario | {"ambient": {"vehicles": 40, "people": 0}})
    assert nf.verify(dump).ok
    [frame] = nf.open_dump(dump)
    counts = Counter(label.class_name for label in frame.labels)
    assert (counts["crosswalk"], counts["Rider"], counts["traffic light"]) == (1, 1, 0)
    assert "rider" not in frame.class_names and counts["traffic sign"] >= 1


@pytest.mark.parametrize("district", ["downtown", "suburb", "country"])
def test_actors_stand_on_the_ground_that_is_drawn(tmp_path, district):
    town = {"district": district, "bends": 1, "slope": 0.1, "lanes": 1 + (district == "suburb")}
    view = {
        "resolution": [300, 300],
        "fov_deg": 40,
        "position": [40, 40, 400],
        "look_at": [40, 40.1, 0],
    }
    job = compiled(
        tmp_path, town=town, camera=view, frames=1, ambient={"vehicles": 40, "people": 20}
    )
    [frame] = snapshots(tmp_path, json.loads((tmp_path / "s.yaml").read_text()))
    height_m, (names, depth) = street.build(job.plan, {}, 0).height_m, traced(frame)
    y, x = np.nonzero(np.isin(names, ["road", "sidewalk", "lane marking", "parking", "terrain"]))
    y, x = y[::11], x[::11]
    in_camera = frame.view.camera.pixel_rays(x, y) * depth[y, x, None]
    points = in_camera @ frame.view.world_to_camera[:3, :3] + eye(frame)
    errors = abs(points[:, 2] - [height_m(complex(*point[:2])) for point in points])
    assert np.ptp(points[:, 2]) > 4 and len(points) > 2000 and np.quantile(errors, 0.995) < 0.06
    leans = []
    for actor in (body.actor for body in frame.bodies if body.actor.class_name == "car"):
        pose, (length, width, _) = np.array(actor.actor_to_world), actor.size
        wheels = [
            (pose @ (a * length, b * width, 0, 1))[:3] for a in (-0.3, 0.3) for b in (-0.4, 0.4)
        ]
        assert max(abs(z - height_m(complex(x, y))) for x, y, z in wheels) < 0.03
        leans.append(np.hypot(*pose[:2, 2]))
    assert 0.03 < max(leans) < 0.1


def test_from_the_air_the_land_goes_on_in_hills(tmp_path):
    view = {
        "resolution": [200, 100],
        "position": [0, 0, 120],
        "look_at": [600, 300, 0],
        "fov_deg": 80,
    }
    [frame] = snapshots(
        tmp_path, {"scene": "street", "frames": 1, "camera": view, "ambient": NOBODY}
    )
    names, depth = traced(frame)
    assert np.ptp((names == "sky").sum(axis=0)) >= 3
    assert {"vegetation", "terrain"} <= set(names[(depth > 400) & (names != "sky")])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [7, 11])
def test_the_example_films_eight_towns_with_riders_and_signals_in_view(tmp_path, seed):
    frames = snapshots(tmp_path, example("street", (192, 108), seed=seed, frames=1))
    facts = [frame.environment for frame in frames]
    assert [each["town"] for each in facts] == list(range(8))
    assert len({frame.bodies[0].mesh.bounds.tobytes() for frame in frames}) == 8
    assert {each["place"] for each in facts} == {"car", "pole", "sidewalk", "overhead"}
    seen = Counter()
    for frame in frames:
        (names, depth), place = traced(frame), frame.environment["place"]
        egos = [body.actor for body in frame.bodies if body.actor.ego]
        assert len(egos) == (place == "car") and all(spawn.reason is None for spawn in frame.spawns)
        assert (names == "road").mean() > 0.05 and np.median(depth) > 5
        seen.update(set(names.ravel()))
    assert min(seen["rider"], seen["traffic light"], seen["car"], seen["person"]) >= 3


def test_a_class_that_is_spelt_like_the_towns_still_exports_to_kitti(tmp_path):
    own = box([-12, -2, 0]) | {"class": "traffic_sign"}
    scenario = junction((96, 54), frames=1, sequence=None, actors=[own], ambient=NOBODY)
    nf.dataset(
        [captured(tmp_path, scenario)],
        tmp_path / "out",
        nf.DatasetSettings(format="kitti", val_frac=0),
    )
    [rows] = (tmp_path / "out/kitti/training/label_2").iterdir()
    assert rows.read_text().count("traffic_sign") == 1


@pytest.mark.parametrize("amodal", [False, True])
def test_kitti_has_a_rider_and_its_cycle_as_one_object(tmp_path, amodal):
    riding = [
        {"class": name, "model": f"builtin:{kind}", "position": [-3, y, 0], "yaw_deg": 90}
        for name, kind, y in (("bicycle", "cyclist", 2), ("motorcycle", "motorcyclist", -2))
    ]
    dump = captured(tmp_path, staged(*riding))
    settings = nf.DatasetSettings(format="kitti", val_frac=0, amodal_boxes=amodal)
    nf.dataset([dump], tmp_path / "out", settings)
    [file] = (tmp_path / "out/kitti/training/label_2").iterdir()
    rows, labels = [*map(str.split, file.read_text().splitlines())], nf.open_dump(dump)[0].labels
    assert [row[0] for row in rows] == ["Cyclist", "Misc"]
    for row, cycle, rider in zip(rows, labels[::2], labels[1::2], strict=True):
        y, x = np.nonzero(cycle.mask | rider.mask)
        values = [*map(float, row[4:14])]
        assert values[:4] == [x.min(), y.min(), x.max() + 1, y.max() + 1]
        assert values[4] == pytest.approx(rider.location[2] + rider.extent[2], abs=0.02)
        assert values[6] == pytest.approx(cycle.extent[0], abs=0.01)
        assert values[8] == pytest.approx(1, abs=0.02)  # it stands on the ground, 1 m below


def test_what_would_mislead_in_a_town_is_said(tmp_path):
    with pytest.raises(nf.InputError, match=r"Add `town\.every`"):
        compiled(tmp_path, town={"lanes": {"each": [1, 2]}})
    [warning] = compiled(tmp_path, town={"slope": 0.05}, actors=[box([30, 0, 0])]).diagnostics
    assert "float or sink" in warning.message


def test_the_next_scenario_of_a_placed_camera_compiles(tmp_path):
    focus = Focus(YamlFile.read(write(tmp_path / "a.yaml", example("street_drive", (96, 54)))))
    assert not focus.zoomed(0.5, "small")
    (tmp_path / "b.yaml").write_bytes(focus.written(tmp_path))
    assert nf.compile_scenario(tmp_path / "b.yaml").plan.camera.place == "car"


def test_each_covers_its_options_in_turn(tmp_path):
    times = ["day", "night", "low_sun"]
    scenario = staged(
        box([0, 0, 0], count={"each": [1, 0]}),
        frames=6,
        environment={
            "time_of_day": {"each": times},
            "clouds": {"each": [0, {"uniform": [0.5, 1]}]},
        },
    )
    frames = snapshots(tmp_path, scenario)
    assert [frame.environment["time_of_day"] for frame in frames] == times * 2
    assert [frame.environment["clouds"] > 0.5 for frame in frames] == [False, True] * 3
    assert [len(frame.spawns) for frame in frames] == [1, 0] * 3
    views = snapshots(tmp_path, scenario | {"frames": 2, "views": 2})
    assert [frame.environment["time_of_day"] for frame in views] == [*times, "day"]


def test_fog_dims_by_distance_and_what_it_hides_is_ignored(tmp_path):
    black = {"color": [0, 0, 0], "roughness": 1}
    near, far = box([7, 3, 0], (1, 3, 3), **black), box([52, -12, 0], (1, 9, 9), **black)
    images = {}
    for fog in (0, 1):
        dump = captured(
            tmp_path, staged(near, far, environment={"fog": fog, "clouds": 0.95}), f"f{fog}"
        )
        assert nf.verify(dump).ok
        [frame] = nf.open_dump(dump)
        images[fog] = ((frame.rgb[..., 1] / 255 + 0.055) / 1.055) ** 2.4
        assert len(frame.labels) == 2 - fog
    (y, x), sky = np.argwhere(frame.labels[0].mask).mean(axis=0).astype(int), images[1][0, 0]
    away_m = frame.depth[y, x] * np.hypot(1, (x - 160) / 160)
    left = (sky - images[1][y, x]) / (sky - images[0][y, x])
    assert left == pytest.approx(np.exp(-3 * away_m / 30), abs=0.02)


def test_a_low_sun_dazzles_only_a_camera_that_faces_it(tmp_path):
    def ground(azimuth_deg, time="low_sun"):
        light = {
            "time_of_day": time,
            "sun_azimuth_deg": azimuth_deg,
            "sun_elevation_deg": 6,
            "clouds": 0,
        }
        scenario = staged(box([4, 0, 0], color=[0, 0, 0], roughness=1), environment=light)
        [frame] = nf.open_dump(captured(tmp_path, scenario, f"{time}{azimuth_deg}"))
        return frame.rgb[frame.labels[0].mask].mean(), frame.rgb[83, 160].min()

    (veiled, disc), (clear, _) = ground(0), ground(90)
    assert disc > 245 and veiled > clear + 60


def test_people_stand_sit_run_and_walk_in_twos(tmp_path):
    scenario = junction((64, 36), frames=2, sequence={"stride": 40}, actors=[])
    first, last = snapshots(tmp_path, scenario | {"ambient": {"vehicles": 0, "people": 150}})
    actors = [{body.actor.id: body.actor for body in frame.bodies} for frame in (first, last)]
    drawn = {s.id: s.drawn for s in first.spawns if s.class_name == "person"}
    place = [{n: np.array(each[n].actor_to_world)[:2, 3] for n in drawn} for each in actors]

    def speeds(activity):
        own = [n for n in drawn if drawn[n]["activity"] == activity]
        return np.array([np.linalg.norm(place[1][n] - place[0][n]) / 2 for n in own])

    assert speeds("stand").max() == speeds("sit").max() == 0
    assert np.median(speeds("walk")) == pytest.approx(1.3, abs=0.2) and speeds("run").max() > 2.3
    benches = [a for a in actors[0].values() if a.attributes == {"kind": "bench"}]
    for actor in (actors[0][n] for n in drawn if drawn[n]["activity"] == "sit"):
        hip, knee = (np.array(actor.bones[f"left_{joint}"]) for joint in ("hip", "knee"))
        assert abs(hip[2] - knee[2]) < 0.06 and hip[2] == pytest.approx(0.14 + 0.53, abs=0.1)
        assert (
            min(np.linalg.norm(np.array(b.actor_to_world)[:2, 3] - hip[:2]) for b in benches) < 0.7
        )
    apart = [
        np.linalg.norm(place[1][n] - place[1][d["with"]])
        for n, d in drawn.items()
        if d.get("with", n) != n
    ]
    assert len(apart) > 8 and np.median(apart) < 1.2


@pytest.mark.parametrize("kind", CYCLES)
def test_a_rider_holds_the_handlebar_and_keeps_its_feet_off_the_road(kind):
    poses = [rider_pose(CYCLES[kind], 5, ridden_m) for ridden_m in np.linspace(0, 4.4, 9)]
    wrists, ankles = (
        np.array([p.node_positions[JOINT[f"left_{j}"]] for p in poses]) for j in ("wrist", "ankle")
    )
    assert abs(wrists[:, 0] + 1j * wrists[:, 2] - CYCLES[kind].hands).max() < 0.1
    assert min(pose.mesh.bounds[0, 2] for pose in poses) > 0.08
    assert np.ptp(ankles[:, 2]) == pytest.approx(0.31 * (kind == "bicycle"), abs=0.03)


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    cyclist = {
        "class": "bicycle",
        "model": "builtin:cyclist",
        "position": [-17, -2, 0],
        "autopilot": True,
    }
    view = {"resolution": [480, 270], "position": [-28, -2, 2], "look_at": [0, -2, 2.5]}
    scenario = junction((0, 0), camera=view, frames=4, sequence={"stride": 200}, actors=[cyclist])
    small = {"render": {"samples": 4}, "ambient": {"vehicles": 6, "people": 6}}
    return captured(tmp_path_factory.mktemp("crossing"), scenario | small)


def test_a_signals_state_is_the_lamp_that_shines_and_a_rider_is_an_instance(tmp_path, crossing):
    assert nf.verify(crossing).ok
    frames, states = list(nf.open_dump(crossing)), []
    for frame in frames:
        lights = [n for n in frame.labels if n.attributes.get("for") == "vehicles"]
        facing = max((n for n in lights if abs(n.yaw_deg) > 170), key=lambda n: n.area)
        lit = frame.rgb[facing.mask].astype(int)
        red, green, _ = lit[lit.max(axis=1) > 200].mean(axis=0)
        states.append(facing.attributes["state"])
        assert states[-1] == ("green" if green > red else "amber" if green > 0.7 * red else "red")
    assert {"red", "green"} <= set(states)
    cycle, rider = (
        max((n for n in frames[0].labels if n.class_name == c), key=lambda n: n.area)
        for c in ("bicycle", "rider")
    )
    assert rider.actor_id == cycle.actor_id + 1 and (rider.keypoints[:, 2] > 0).all()
    nf.dataset([crossing], tmp_path / "out", nf.DatasetSettings(format="coco", val_frac=0))
    notes = json.loads((tmp_path / "out/coco/annotations/instances_train.json").read_text())
    assert [
        n["attributes"]["state"]
        for n in notes["annotations"]
        if n["instance_id"] == facing.actor_id
    ] == states


def test_the_semantic_export_gives_cityscapes_train_ids(tmp_path, crossing):
    settings = nf.DatasetSettings(format="semantic", semantic_ids="Cityscapes", val_frac=0)
    nf.dataset([crossing], tmp_path / "out", settings)
    frame, folder = nf.open_dump(crossing)[0], tmp_path / "out/semantic"
    ids = np.array(Image.open(min((folder / "index").iterdir())))
    names = np.array(frame.class_names)[frame.semantic]
    wanted = {name: number for name, (number, _) in CITYSCAPES.items()}
    wanted |= dict.fromkeys(("lane marking", "crosswalk", "stop line"), 0) | {"curb": 1}
    shown = wanted.keys() & set(names.ravel())
    for name in shown:
        assert set(ids[names == name]) == {wanted[name]}
    assert len(shown) > 12 and len(json.loads((folder / "classes.json").read_text())) == 19
    assert not [
        f
        for f in nf.validate(tmp_path / "out", tmp_path / "grade").findings
        if f.severity == "error"
    ]
