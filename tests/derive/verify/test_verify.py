import json
import shutil

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.derive.label import instances
from tests.support import faults, scenes
from tests.support.foreign import edit_json, read_index, rectangles, rehash, write_dump, write_index
from tests.support.plates import write_plates

TARGET, OTHER = "plugin_000001", "plugin_000003"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return scenes.captured(tmp_path_factory.mktemp("clean"), scenes.yard(4, (400, 225)))


@pytest.fixture
def dump(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "dump")


def errors(dump):
    return [finding for finding in nf.verify(dump).findings if finding.severity == "error"]


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_each_planted_fault_is_reported_at_its_frame(dump, fault):
    _, check, words = faults.FAULTS[fault]
    faults.plant(fault, faults.FaultTarget(dump, TARGET, OTHER))
    result = nf.verify(dump)
    found = [f for f in result.findings if f.severity == "error" and f.frame == TARGET]
    assert (result.ok, result.checks[check]) == (False, "failed")
    assert any(f.check == check and words in f.message for f in found), found
    if fault != "folder not in index":  # which shifts the frames after it against the job
        assert {f.frame for f in result.findings} == {TARGET}


@pytest.mark.parametrize(
    ("fault", "keep"),
    [
        ("mask upside down", "rgb.png"),
        ("another frame's image", "rgb.png"),
        ("actor not in image", "rgb.png"),
        ("another frame's depth", "depth.npy"),
    ],
)
def test_pixels_alone_show_a_fault_with_no_camera_or_boxes(dump, fault, keep):
    faults.plant(fault, faults.FaultTarget(dump, TARGET, OTHER))
    faults.strip(dump, [keep])
    assert {(f.frame, f.check) for f in errors(dump)} == {(TARGET, faults.FAULTS[fault][1])}


def test_a_finding_names_its_actor(dump):
    target = faults.FaultTarget(dump, TARGET, OTHER)
    subject = target.subject()
    faults.plant("actor not in image", target)
    [finding] = errors(dump)
    assert finding.actor == subject["id"]
    assert finding.message.startswith(f"actor {subject['id']} ({subject['class']}) ")


def test_ray_depth_shows_on_the_ground_when_the_box_is_dead_ahead(tmp_path):
    dump = scenes.captured(tmp_path, scenes.staged(scenes.box([0, 0, 0.5])))
    faults.plant("depth along the ray", faults.FaultTarget(dump, "plugin_000000", None))
    assert ["along the ray" in f.message for f in errors(dump)] == [True]


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda actor: actor.update(size=[4, 4, 4]), "projection"),
        (lambda actor: actor["actor_to_world"][0].__setitem__(3, -1.5), "depth"),
    ],
)
def test_a_box_that_covers_its_pixels_can_still_be_wrong(tmp_path, change, check):
    dump = scenes.captured(tmp_path, scenes.staged(scenes.box([0, 0, 0.5])))
    faults.FaultTarget(dump, "plugin_000000", None).edit_subject(change)
    rehash(dump)
    assert check in {finding.check for finding in errors(dump)}


def test_hidden_cut_off_and_absent_actors_are_no_fault(tmp_path):
    wall, hidden = scenes.box([-3, 0, 0], (0.2, 3, 3)), scenes.box([0, 0, 0])
    cut_off, behind = scenes.box([0, 8.3, 0]), scenes.box([-20, 0, 0])
    alongside = scenes.box([-8, -2, 0], (12, 1, 2))
    inside = scenes.box([-3, 0, 1], (0.1, 1, 1), allow_overlap=True)
    dump = scenes.captured(
        tmp_path, scenes.staged(wall, hidden, cut_off, behind, alongside, inside)
    )
    assert nf.verify(dump).findings == ()


@pytest.mark.parametrize("seed", range(20))
def test_clean_captures_raise_no_error(tmp_path, seed):
    light = {"time_of_day": ["day", "golden", "dusk", "night"][seed % 4], "clouds": seed / 19}
    assert errors(scenes.captured(tmp_path, scenes.yard(2, seed=seed, environment=light))) == []


@pytest.mark.parametrize("name", faults.WEATHER)
def test_weather_is_no_fault(dump, name):
    faults.weather(name, dump)
    assert errors(dump) == []


def rgb_findings(dump):
    return [(f.severity, f.actor) for f in nf.verify(dump).findings if f.check == "rgb"]


@pytest.mark.parametrize("cloud_from", [22, 90])  # two pixels below it, and nowhere
def test_a_horizon_in_haze_is_no_fault(tmp_path, cloud_from):
    ids, rgb = np.zeros((90, 160), int), np.full((90, 160, 3), 120, np.uint8)
    ids[20:], rgb[cloud_from:] = 1, 140
    dump = write_dump(tmp_path / "dump", [ids], images=[rgb])
    edit_json(dump / "dump.json", lambda header: header["classes"][0].update(kind="stuff"))
    assert errors(dump) == []


def test_a_faint_thing_whose_edges_are_in_place_is_no_fault(tmp_path):
    ids = np.zeros((90, 160), int)
    ids[20:70, 40:120] = 1
    rgb = np.random.default_rng(0).normal(100 + 10 * ids[..., None], 20, (90, 160, 3))
    rgb[:4, :80] = 255  # so that the image has edges
    rgb = rgb.clip(0, 255).astype(np.uint8)
    dump = write_dump(tmp_path / "dump", [ids] * 2, images=[rgb, np.roll(rgb, (9, 25), (0, 1))])
    assert rgb_findings(dump) == [("error", None)]
    assert [finding.frame for finding in errors(dump)] == ["f0001"]


@pytest.mark.parametrize(("levels", "expected"), [(2, []), (0, [1])])
def test_a_thing_among_clutter_may_be_faint_but_not_missing(tmp_path, levels, expected):
    ids = np.zeros((120, 200), int)
    ids[40:80, 70:130], ids[10:110, 5:35], ids[10:110, 165:195] = 1, 2, 4
    rgb = np.array([100, 100 + levels, 220, 0, 20])[ids, None]
    rgb = np.random.default_rng(0).normal(rgb, 8, (120, 200, 3)).clip(0, 255).astype(np.uint8)
    dump = write_dump(tmp_path / "dump", [ids], ("clutter", "part"), images=[rgb])
    edit_json(dump / "dump.json", lambda header: header["classes"][0].update(kind="stuff"))
    edit_json(
        dump / "frames/f0000/frame.json", lambda f: [a.update(size=[1, 1, 1]) for a in f["actors"]]
    )
    rehash(dump)
    assert [finding.actor for finding in errors(dump)] == expected


def street(tmp_path, resolution, **environment):
    scenario = scenes.junction(resolution, frames=1, environment=environment)
    del scenario["sequence"]
    return scenes.captured(tmp_path, scenario | {"render": {"samples": 4}})


def test_a_tiny_street_in_rain_at_night_is_no_fault(tmp_path):
    assert errors(street(tmp_path, (64, 36), time_of_day="night", rain=1)) == []


def test_a_shift_shows_among_the_edges_of_a_street(tmp_path):
    dump = street(tmp_path, (320, 180))
    assert errors(dump) == []
    faults.plant("shifted image", faults.FaultTarget(dump, "plugin_000000", None))
    assert ["moved by (3, 0) px" in finding.message for finding in errors(dump)] == [True]


def test_a_check_without_its_input_is_skipped(tmp_path):
    result = nf.verify(write_dump(tmp_path / "dump", [rectangles(0)], images=False))
    skipped = {name for name, state in result.checks.items() if state == "skipped"}
    assert result.ok
    assert skipped == {"projection", "presence", "amodal", "depth", "rgb", "spawns", "tracks"}


@pytest.mark.parametrize(
    ("corrupt", "check", "words"),
    [
        (
            lambda d: edit_json(d / "dump.json", lambda h: h.update(complete=False)),
            "complete",
            "again",
        ),
        (lambda d: edit_json(d / "dump.json", lambda h: h.update(frames=5)), "index", "lists 4"),
        (lambda d: write_index(d, read_index(d) * 2), "index", "twice"),
        (lambda d: (d / "index.jsonl").unlink(), "index", "missing"),
        (lambda d: write_index(d, [{"frame": "../..", "files": {}}]), "index", "plain file name"),
        (
            lambda d: edit_json(d / "job.json", lambda j: j["plan"].update(seed=1)),
            "spawns",
            "job.json",
        ),
    ],
)
def test_faults_of_the_whole_dump(dump, corrupt, check, words):
    corrupt(dump)
    assert any(f.check == check and words in f.message for f in errors(dump))


@pytest.mark.parametrize("odd", [0, 2])
def test_a_track_that_changes_class_is_reported_at_the_odd_frame(tmp_path, odd):
    lines = [{"sequence": "a"}] * 4 + [{"sequence": "b"}, {}]
    dump = write_dump(tmp_path / "dump", [rectangles(0)] * 6, ("cat", "dog"), lines=lines)
    for number in (odd, 4, 5):  # in another sequence, or a still, the id is another object's
        file = dump / f"frames/f{number:04}/frame.json"
        edit_json(file, lambda frame: frame["actors"][0].update({"class": "cat"}))
    rehash(dump)
    assert [(f.check, f.frame, f.actor) for f in errors(dump)] == [("tracks", f"f{odd:04}", 1)]


def test_an_image_that_lags_by_less_than_a_pixel_is_caught(tmp_path):
    dump = scenes.captured(tmp_path, scenes.slow_pan(4))
    faults.plant(
        "another frame's image", faults.FaultTarget(dump, "plugin_000002", "plugin_000001")
    )
    assert [(f.check, f.frame) for f in errors(dump)] == [("rgb", "plugin_000002")]


def test_a_thing_that_is_lost_among_clutter_is_no_error(dump):
    target = faults.FaultTarget(dump, TARGET, OTHER)
    around = cv2.dilate(target.mask(target.subject()).astype(np.uint8), np.ones((45, 45)))
    clutter = np.random.default_rng(0).integers(0, 255, (*around.shape, 3), np.uint8)
    clutter = cv2.GaussianBlur(clutter, (0, 0), 0.8)
    target.redraw("rgb.png", lambda rgb: np.where(around[..., None], clutter, rgb))
    rehash(dump)
    [finding] = nf.verify(dump).findings
    assert finding.severity == "warning" and "shows nothing there" in finding.message


def test_one_thing_that_does_not_show_in_a_long_dump_is_a_warning(tmp_path):
    crates = [scenes.box([-5, y, 0], color=[200, 30, 30]) for y in (-1.6, 0, 1.6)]
    small = scenes.staged(*crates, camera={"resolution": [200, 100]}, frames=101)
    dump = scenes.captured(tmp_path, small | {"modalities": ["rgb"]})
    for planted, frame in enumerate((TARGET, OTHER), 1):
        faults.plant("actor not in image", faults.FaultTarget(dump, frame, "plugin_000000"))
        found = nf.verify(dump, workers=1)
        assert [f.severity for f in found.findings] == (["warning"], ["error"] * 2)[planted - 1]
        assert found.ok == (planted == 1)


def test_without_depth_what_is_behind_a_house_is_not_missed(tmp_path):
    scenario = scenes.junction((160, 90), frames=1, sequence=None, render={"samples": 4})
    assert nf.verify(scenes.captured(tmp_path, scenario | {"modalities": ["rgb"]})).findings == ()


def test_labelling_that_differs_between_runs_is_caught(dump, monkeypatch):
    random = np.random.default_rng(0)

    def unsteady(frame, identity, actors):
        return [[random.random()] for _ in actors]

    monkeypatch.setattr(instances, "frame_keypoints", unsteady)
    assert [(f.check, f.frame) for f in errors(dump)] == [("determinism", "plugin_000000")]


def test_json_and_exit_codes(dump, nameframe):
    assert nameframe("verify", dump).code == 0
    faults.plant("black image", faults.FaultTarget(dump, TARGET, OTHER))
    done = nameframe("verify", dump, "--json")
    report = json.loads(done.out)
    assert (done.code, report["ok"], report["checks"]["rgb"]) == (1, False, "failed")
    assert {"check", "severity", "frame", "message"} <= report["findings"][0].keys()


def test_a_blank_mask_fails_by_its_boxes_alone(dump):
    faults.plant("blank mask", faults.FaultTarget(dump, TARGET, OTHER))
    edit_json(dump / "frames" / TARGET / "frame.json", lambda frame: frame.pop("validation"))
    for name in ("depth.npy", "amodal.json"):
        (dump / "frames" / TARGET / name).unlink()
    rehash(dump)
    assert {(f.frame, f.check) for f in errors(dump)} == {(TARGET, "presence")}


def test_poles_thinner_than_a_pixel_are_no_fault(tmp_path):
    poles = {"class": "pole", "model": "builtin:cylinder", "size": [0.015, 0.015, 2], "count": 3}
    scenario = {"frames": 8, "camera": {"resolution": [320, 180]}, "render": {"samples": 4}}
    dump = scenes.captured(
        tmp_path, scenario | {"actors": [poles | {"region": [[0, -3], [10, 3]]}]}
    )
    assert errors(dump) == []


def test_unknown_depth_is_not_passed(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(0)])
    np.save(dump / "frames/f0000/depth.npy", np.full((64, 96), np.nan, np.float32))
    rehash(dump)
    result = nf.verify(dump)
    assert (result.checks["depth"], [f.severity for f in result.findings]) == (
        "skipped",
        ["warning"],
    )


def test_steps_out_of_order_are_caught(tmp_path):
    lines = [{"sequence": "s", "step": step} for step in (1, 10, 2)]
    dump = write_dump(tmp_path / "dump", [rectangles(0)] * 3, lines=lines)
    assert [(f.check, f.frame) for f in errors(dump)] == [("index", "f0002")]


@pytest.mark.parametrize("points", [{"Nose": [1, 1, 2]}, {"nose": [1, 1, 0.9]}])
def test_keypoints_that_would_be_lost_are_caught(tmp_path, points):
    dump = write_dump(tmp_path / "dump", [rectangles(0)])
    edit_json(dump / "dump.json", lambda h: h["classes"][0].update(keypoints={"names": ["nose"]}))
    edit_json(
        dump / "frames/f0000/frame.json", lambda f: f["actors"][0].update(keypoints_2d=points)
    )
    rehash(dump)
    assert [finding.check for finding in errors(dump)] == ["records"]


def test_tracks_are_followed_through_sequences_that_take_turns(tmp_path):
    lines = [{"sequence": name} for name in "abababa"]
    dump = write_dump(tmp_path / "dump", [rectangles(0)] * 7, ("cat", "dog"), lines=lines)
    for number in (1, 6):
        file = dump / f"frames/f{number:04}/frame.json"
        edit_json(file, lambda frame: frame["actors"][0].update({"class": "cat"}))
    rehash(dump)
    assert [(f.check, f.frame) for f in errors(dump)] == [("tracks", "f0001"), ("tracks", "f0006")]


def test_a_stray_folder_is_not_hidden_by_a_lost_one(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(0)] * 2)
    (dump / "frames/f0001").rename(dump / "frames/stray")
    assert [(f.check, f.frame) for f in errors(dump)] == [("index", "f0001"), ("index", "stray")]


@pytest.mark.parametrize(
    ("fault", "check"),
    [("actor moved aside", "projection"), ("actor not in image", "rgb"), (None, "depth")],
)
def test_one_wrong_actor_is_found_among_hundreds(tmp_path, fault, check):
    dump = write_plates(tmp_path / "dump", 1, (640, 360), things=200)
    assert nf.verify(dump).findings == ()
    target = faults.FaultTarget(dump, "f000000", None)
    target.subject = lambda: target.record()["actors"][170]
    if fault:
        faults.plant(fault, target)
    else:
        target.redepth(lambda depth: depth + target.mask(target.subject()))
        rehash(dump)
    assert [(f.check, f.actor) for f in nf.verify(dump).findings] == [(check, 170)]


def test_lagging_depth_is_an_error_when_solid_things_have_moved(tmp_path):
    dump = write_plates(tmp_path / "dump", 2)
    faults.strip(dump, ["depth.npy"])
    target = faults.FaultTarget(dump, "f000001", "f000000")
    for name in ("seg.png", "depth.npy"):
        target.swap(name)
    target.redraw("seg.png", lambda seg: np.roll(seg, 1, axis=1))
    rehash(dump)
    assert [(f.frame, "is a copy" in f.message) for f in errors(dump)] == [("f000001", True)]
