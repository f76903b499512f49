import json
import shutil
from dataclasses import replace

import pytest

import nameframe_core as nf
from nameframe_core.base.outputs import locked
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime
from tests.support.foreign import read_index, tree_bytes
from tests.support.scenes import captured, slow_pan, write, yard

SMALL = (96, 54)


def cut_off(monkeypatch, scenario, dump, after):
    render, calls = BuiltinRuntime.render, iter(range(after))

    def failing(self, snapshot):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return render(self, snapshot)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(BuiltinRuntime, "render", failing)
        nf.capture(scenario, dump, workers=1)


def test_one_worker_and_two_give_the_same_bytes(tmp_path, yard_dump):
    scenario = write(tmp_path / "dump.yaml", yard(10))
    for workers in (1, 2):
        nf.capture(scenario, tmp_path / str(workers), workers=workers)
        assert tree_bytes(tmp_path / str(workers)) == tree_bytes(yard_dump)


def test_a_frame_does_not_depend_on_the_length_of_the_run(tmp_path, yard_dump):
    assert read_index(captured(tmp_path, yard(3))) == read_index(yard_dump)[:3]


def test_seeds_differ_and_zero_is_one_of_them(tmp_path):
    dumps = [captured(tmp_path, yard(1, SMALL, seed=seed), f"s{seed}") for seed in (0, 1)]
    assert read_index(dumps[0]) != read_index(dumps[1])


@pytest.mark.parametrize("scenario", [yard(5, SMALL), slow_pan(5, resolution=SMALL)])
@pytest.mark.parametrize(
    ("damage", "rendered"),
    [
        (lambda dump: None, 2),
        (
            lambda dump: (dump / "index.jsonl").write_bytes(
                (dump / "index.jsonl").read_bytes()[:-9]
            ),
            3,
        ),
        (lambda dump: (dump / "frames/plugin_000001/rgb.png").write_bytes(b""), 4),
        (lambda dump: shutil.copytree(dump / "frames/plugin_000000", dump / ".nameframe-frame"), 2),
    ],
)
def test_a_cut_off_capture_resumes_to_the_same_bytes(
    tmp_path, monkeypatch, scenario, damage, rendered
):
    whole = captured(tmp_path, scenario)
    cut_off(monkeypatch, tmp_path / "dump.yaml", tmp_path / "cut", after=3)
    assert json.loads((tmp_path / "cut/dump.json").read_text())["complete"] is False
    with pytest.raises(nf.CheckFailed, match="incomplete"):
        nf.label(tmp_path / "cut", tmp_path / "labels")
    damage(tmp_path / "cut")
    assert nf.capture(tmp_path / "dump.yaml", tmp_path / "cut").written == rendered
    assert tree_bytes(tmp_path / "cut") == tree_bytes(whole)


@pytest.mark.parametrize("changed", ["runtime", "world"])
def test_only_the_version_that_began_a_capture_resumes_it(tmp_path, monkeypatch, changed):
    whole, scenario = captured(tmp_path, yard(2, SMALL)), tmp_path / "dump.yaml"
    cut_off(monkeypatch, scenario, tmp_path / "cut", after=1)
    newer = replace(BuiltinRuntime.capabilities, version="next")
    if changed == "runtime":
        monkeypatch.setattr(BuiltinRuntime, "capabilities", newer)
    else:
        monkeypatch.setattr("nameframe_core.world.simulation.VERSION", 999)
    assert nf.capture(scenario, whole).written == 0
    with pytest.raises(nf.InputError, match="another version"):
        nf.capture(scenario, tmp_path / "cut")


def test_a_dump_of_another_job_and_a_users_folder_are_refused(tmp_path):
    dump = captured(tmp_path, yard(1, SMALL))
    before = tree_bytes(tmp_path)
    other = nf.compile_scenario(tmp_path / "dump.yaml", seed=5)
    for place, words in ((dump, "another job"), (tmp_path, "other files"), (dump / "in", "inside")):
        with pytest.raises(nf.InputError, match=words):
            nf.capture(other, place)
    assert tree_bytes(tmp_path) == before


def test_two_captures_never_write_one_dump(tmp_path):
    (tmp_path / "dump").mkdir()
    with (
        locked(tmp_path / "dump/.nameframe-lock", tmp_path),
        pytest.raises(nf.InputError, match="another run"),
    ):
        captured(tmp_path, yard(1, SMALL))


def test_only_the_asked_modalities_are_stored(tmp_path):
    [line] = read_index(captured(tmp_path, yard(1, SMALL, modalities=["depth"])))
    assert sorted(line["files"]) == ["depth.npy", "frame.json", "seg.png", "spawn_manifest.json"]
