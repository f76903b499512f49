import json

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support.scenes import captured, example, write

CLASSES = [
    ("road", [128, 64, 128]),
    ("lane", [0, 255, 0]),
    ("stop", [255, 0, 0]),
    ("lidar", [127, 127, 127]),
    ("vehicle", [0, 0, 142]),
    ("obstacle", [135, 206, 250]),
    ("adboard", [69, 69, 69]),
    ("tunnel", [255, 127, 0]),
    ("nondrivable", [244, 35, 232]),
    ("background", [0, 0, 0]),
]


def laps(tmp_path, **track):
    scenario = example("track", (64, 36), track=track, ambient={"vehicles": 0})
    job = nf.compile_scenario(write(tmp_path / "s.yaml", scenario))
    frames = list(play(job.plan, job.models))
    return [frames[start : start + job.steps] for start in range(0, job.frames, job.steps)]


def ego_places(lap):
    egos = [next(body.actor for body in frame.bodies if body.actor.ego) for frame in lap]
    return np.array([complex(*np.array(ego.actor_to_world)[:2, 3]) for ego in egos])


@pytest.mark.parametrize("noise", [0, 1])
def test_the_expert_laps_on_the_road_by_the_branches_it_reports(tmp_path, noise):
    lengths = {}
    for lap in laps(tmp_path, loops=4, stride=10, steer_noise=noise):
        places, route = ego_places(lap), lap[0].environment["route"]
        closed = np.r_[places, places[0]]
        assert len(lap) == 80
        assert np.angle(closed[1:] / closed[:-1]).sum() == pytest.approx(2 * np.pi)
        assert abs(np.diff(closed)).max() < 6
        assert abs(np.diff(closed)).sum() == pytest.approx(route["length_m"], rel=0.02)
        road = next(body.mesh for body in lap[0].bodies if body.actor.class_name == "road")
        a, b, c = (road.vertices[road.faces, :2] @ [1, 1j]).T[:, None] - places[:, None]
        turns = np.array([(p.conj() * q).imag for p, q in ((a, b), (b, c), (c, a))])
        assert ((turns >= 0).all(axis=0) | (turns <= 0).all(axis=0)).any(axis=1).all()
        weave = max(abs(frame.environment["route"]["offset_m"]) for frame in lap)
        assert (0.4 < weave < 1.1) if noise else weave < 0.3
        lengths[route["branches"].count("right")] = abs(np.diff(closed)).sum()
    assert len(lengths) > 1 and sorted(lengths, key=lengths.get) == sorted(lengths)


def test_the_track_has_sixteen_routes_of_different_lengths(tmp_path):
    scenario = example("track", (64, 36), track={"loops": 80}, frames=1, ambient={"vehicles": 0})
    job = nf.compile_scenario(write(tmp_path / "s.yaml", scenario))
    routes = [frame.environment["route"] for frame in play(job.plan, job.models)]
    assert len({tuple(r["branches"]) for r in routes}) == len({r["length_m"] for r in routes}) == 16


def test_the_semantic_export_has_the_classes_the_pose_and_the_route(tmp_path):
    track = {"loops": 2, "stride": 160}
    dump = captured(tmp_path, example("track", (160, 90), track=track, render={"samples": 4}))
    classes = json.loads((dump / "dump.json").read_text())["classes"]
    assert [(each["name"], each["color"]) for each in classes] == CLASSES
    assert nf.verify(dump).ok
    nf.dataset([dump], tmp_path / "out", nf.DatasetSettings(format="semantic", val_frac=0.5))
    lines = (tmp_path / "out/semantic/manifest.jsonl").read_text().splitlines()
    poses = [json.loads(line)["pose"] for line in lines]
    assert len(poses) >= 5
    for pose in poses:
        ahead = np.linalg.inv(pose["ego"]["actor_to_world"]) @ [
            *pose["route"]["waypoints"][0],
            0,
            1,
        ]
        assert ahead[0] == pytest.approx(5, abs=0.3)
        assert 7 < pose["ego"]["speed_mps"] < 12
