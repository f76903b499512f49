"""The street, from its models to a verified dump."""

import json

import numpy as np
import polars as pl
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frame_data import FrameData
from nameframe_core.derive.verify.rgb import check_rgb
from nameframe_core.dump.reader import Dump
from nameframe_core.runtimes.capture import capture_job
from nameframe_core.world.models.catalog.designs import VEHICLES
from nameframe_core.world.models.catalog.figures import KEYPOINTS
from nameframe_core.world.models.catalog.people import CYCLE_M, person_pose
from nameframe_core.world.models.catalog.vehicles import variants, vehicle_mesh
from nameframe_core.world.scenes.registry import play
from tests.support.foreign import read_index, tree_bytes
from tests.support.gltf import Gltf, cuboid
from tests.support.scenes import captured, junction, write
from tests.support.street import snapshots

HERO = {"class": "car", "model": "builtin:suv", "name": "hero", "autopilot": True}
RIDING = {"attach_to": "hero", "position": [0.9, 0, 1.8], "look_at": [4, 0, 0]}
COCO = ["nose"] + [
    f"{side}_{joint}"
    for joint in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]


def street(resolution=(96, 54), frames=1, **fields):
    small = {"render": {"samples": 4}, "ambient": {"vehicles": 30, "people": 20}}
    return junction(resolution, frames=frames, sequence={"stride": 4}, **small) | fields


def record(dump, number=0):
    return json.loads((dump / f"frames/plugin_{number:06}/frame.json").read_text())


def test_every_weather_verifies_and_changes_rgb_alone(tmp_path):
    weathers = [("day", 0), ("day", 1), ("golden", 0), ("dusk", 0.4), ("night", 0), ("night", 1)]
    files, brightness = [], []
    for time, rain in weathers:
        scenario = street((256, 144), environment={"time_of_day": time, "rain": rain})
        dump = captured(tmp_path, scenario, f"{time}{rain}")
        assert nf.verify(dump).ok
        files.append(read_index(dump)[0]["files"])
        image = np.array(Image.open(dump / "frames/plugin_000000/rgb.png")).mean(axis=2)
        brightness.append(np.percentile(image, [50, 99.5]))
    for name, kinds in (("rgb.png", 6), ("seg.png", 1), ("depth.npy", 1), ("amodal.json", 1)):
        assert len({each[name] for each in files}) == kinds
    (day, _), (night, lamps) = brightness[0], brightness[4]
    assert night < 0.7 * day and lamps > 150


@pytest.fixture(scope="module")
def ride():
    cameras = [RIDING | {"name": "front", "resolution": [128, 72]}]
    hero = HERO | {"position": [-16, -2, 0], "route": ["left"]}
    wet = {"time_of_day": "dusk", "rain": 0.5}
    return street(frames=3, actors=[hero], cameras=cameras, environment=wet)


@pytest.fixture(scope="module")
def ride_dump(tmp_path_factory, ride):
    return captured(tmp_path_factory.mktemp("ride"), ride, workers=2)


def test_cameras_share_each_instant_and_the_carrier_is_not_labelled(tmp_path, ride_dump):
    lines = read_index(ride_dump)
    assert [(line["step"], line["camera"]) for line in lines] == [
        (step, name) for step in range(3) for name in ("main", "front")
    ]
    assert len({line["group"] for line in lines}) == 3
    assert nf.verify(ride_dump).ok
    fixed, front = record(ride_dump, 4), record(ride_dump, 5)
    assert fixed["time_s"] == front["time_s"] == 0.4
    [ego] = [actor for actor in front["actors"] if actor.pop("ego", False)]
    moving = [[a for a in each["actors"] if a["id"] >= ego["id"]] for each in (front, fixed)]
    assert moving[0] == moving[1] and len(moving[0]) > 50
    eye = np.linalg.inv(front["camera"]["world_to_camera"])[:, 3]
    np.testing.assert_allclose(
        np.linalg.inv(ego["actor_to_world"]) @ eye, [0.9, 0, 1.8, 1], atol=1e-6
    )
    nf.label(ride_dump, tmp_path / "labels")
    rows = pl.read_parquet(tmp_path / "labels/instances/*.parquet").filter(actor_id=ego["id"])
    assert rows["rejected"].to_list() == [None, "ego"] * 3


def test_frames_are_the_same_alone_reused_and_on_one_core(tmp_path, ride, ride_dump):
    short = captured(tmp_path, ride | {"frames": 2}, "short")
    job = nf.compile_scenario(write(tmp_path / "dump.yaml", ride))
    result = capture_job(job, tmp_path / "dump", 1, Dump.open(short))
    assert (result.reused, result.written) == (4, 2)
    assert tree_bytes(tmp_path / "dump") == tree_bytes(ride_dump)
    alone = next(play(job.plan, job.models, 5))
    stored = record(ride_dump, 5)["actors"]
    listed = [b.actor for b in alone.bodies if b.actor.id in {each["id"] for each in stored}]
    assert [a.model_dump(mode="json", by_alias=True, exclude_none=True) for a in listed] == stored


def test_ambient_numbers_are_met_down_to_none(tmp_path):
    for vehicles, people in ((0, 0), (9, 4)):
        ambient = {"vehicles": vehicles, "people": people}
        [frame] = snapshots(tmp_path, street(actors=[], ambient=ambient))
        names = [body.actor.class_name for body in frame.bodies if not body.is_fixture]
        assert (len(names) - names.count("rider"), names.count("person")) == (
            vehicles + people,
            people,
        )


def test_a_users_model_stands_in_for_a_kind_at_its_size(tmp_path):
    model = Gltf()
    model.save(tmp_path / "toy.glb", {"mesh": model.mesh(*cuboid((0, 0, 0), 0.1))})
    ambient = {"vehicles": 60, "people": 2, "models": {"sedan": "toy.glb", "person": "toy.glb"}}
    [frame] = snapshots(tmp_path, street(actors=[], ambient=ambient))
    toys = [b.actor for b in frame.bodies if not b.is_fixture and len(b.mesh.faces) == 12]
    assert sum(actor.class_name == "person" for actor in toys) == 2
    cars = [actor.size for actor in toys if actor.class_name == "car"]
    assert len(cars) > 1 and np.allclose(cars, 1.98)  # a cube, as wide as a sedan with its mirrors


@pytest.mark.parametrize("kind", VEHICLES)
def test_a_vehicle_stands_on_the_ground_and_fits_a_lane(kind):
    for variant in range(variants(kind)):
        low, high = vehicle_mesh(kind, variant).bounds
        length, width, height = high - low
        assert abs(low[2]) < 0.01 and 3.3 < length < 11 and 1.7 < width < 2.8 and 1.2 < height < 3.5
        assert abs(low[1] + high[1]) < 0.1 and length == pytest.approx(
            VEHICLES[kind].size[0], rel=0.06
        )


def test_a_walk_swings_opposite_limbs_and_keeps_their_lengths():
    assert list(KEYPOINTS.names) == COCO
    assert len(KEYPOINTS.skeleton) == 19 and len(KEYPOINTS.flip) == 8
    poses = [person_pose(3, walked, 1.0) for walked in np.linspace(0, CYCLE_M, 25)]
    at = {name: np.array([pose.node_positions[n] for pose in poses]) for n, name in enumerate(COCO)}
    for a, b in (("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")):
        assert np.ptp(np.linalg.norm(at[f"left_{a}"] - at[f"left_{b}"], axis=1)) < 1e-6
    ankle = at["left_ankle"][:, 0]
    assert 0.55 < np.ptp(ankle) < 0.9
    assert np.corrcoef(ankle, at["right_ankle"][:, 0])[0, 1] < -0.7
    assert np.corrcoef(ankle, at["right_wrist"][:, 0])[0, 1] > 0.7
    assert (at["left_hip"][:, 1] > 0).all()
    assert all(abs(pose.mesh.bounds[0, 2]) < 1e-6 for pose in poses)
    np.testing.assert_allclose(poses[0].mesh.vertices, poses[-1].mesh.vertices, atol=1e-5)


def test_a_person_shows_the_keypoints_that_face_the_camera(tmp_path):
    person = {"class": "person", "model": "builtin:person"}
    actors = [person | {"position": [0, y, 0], "yaw_deg": yaw} for y, yaw in ((1, 180), (-1, 0))]
    camera = {"position": [-5, 0, 1.4], "look_at": [0, 0, 1], "resolution": [480, 270]}
    dump = captured(
        tmp_path, {"frames": 1, "camera": camera, "actors": actors, "modalities": "depth"}
    )
    nf.label(dump, tmp_path / "labels")
    rows = pl.read_parquet(tmp_path / "labels/instances/*.parquet")["keypoints"].to_list()
    facing, away = (dict(zip(COCO, row[2::3], strict=True)) for row in rows)
    assert all(facing[name] == 2 for name in COCO if "ear" not in name)
    assert (away["nose"], away["left_eye"], away["left_knee"]) == (1, 1, 2)


def test_verify_still_refuses_a_street_whose_traffic_is_another_frames(tmp_path):
    camera = {"resolution": [256, 144], "position": [-23, -7.7, 3.7], "look_at": [0, -3, 0.8]}
    scenario = street(frames=2, sequence=None, camera=camera, environment={"time_of_day": "dusk"})
    frames = list(Dump.open(captured(tmp_path, scenario)).frames())
    runs = frames[0].runs(frames[0].identity(), things_only=False)
    seen, refused = FrameData(frames[0].record, frames[0].dump.header.things, runs), []
    for frame in frames:
        check_rgb(seen, frame.rgb(), notes := FindingLog(frame.name))
        refused.append(any(finding.severity == "error" for finding in notes.findings))
    assert refused == [False, True]
