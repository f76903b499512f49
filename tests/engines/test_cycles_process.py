"""Blender's process: how it is found, how it fails, and that it never outlives the capture."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import nameframe_core as nf
from nameframe_core.base.documents import read_json
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.runtimes.blender.process import find_blender
from nameframe_core.runtimes.capture import capture_job
from tests.support.docs import blocks
from tests.support.engines import actor_ids, frames_of, until
from tests.support.foreign import edit_json, tree_bytes
from tests.support.scenes import box, staged, write, yard

TINY = staged(box([0, 0, 0]), camera={"resolution": [32, 20]}, modalities=["depth"], frames=3)
NAMEFRAME = [sys.executable, "-c", "from nameframe_assets.main import main; main()"]


def blenders(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "inside.serve" in " ".join(child.cmdline())]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (signal.SIGSEGV, r"ended with signal 11 \(Segmentation fault.* resume"),
        (signal.SIGSTOP, "no sign of life for 1 s.* resume"),
    ],
)
def test_a_crash_or_a_hang_is_an_error_and_the_capture_resumes(
    blender, tmp_path, monkeypatch, sent, words
):
    render, struck = blender.runtime.render, []

    def strike(self, snapshot):
        if snapshot.episode == 1:
            [process] = blenders()
            if sent == signal.SIGSTOP:
                self._started[2]._timeout_s = 1  # only now, so that a slow start cannot trip it
            process.send_signal(sent)
            struck.append(process)
        return render(self, snapshot)

    with monkeypatch.context() as patch, pytest.raises(nf.NameFrameError, match=words):
        patch.setattr(blender.runtime, "render", strike)
        blender.capture(tmp_path / "dump", TINY, workers=1)
    assert has_ended(struck[0])
    assert blender.capture(tmp_path / "dump", TINY).written == 2
    assert nf.verify(tmp_path / "dump").ok


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_blender_and_no_files_outlive_a_capture_that_is_ended_mid_render(
    blender, tmp_path, sent
):
    endless = staged(box([0, 0, 0]), camera={"resolution": [2000, 1000]}, modalities=["rgb"])
    scenario = write(tmp_path / "s.yaml", endless | {"render": {"samples": 1024}})
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [*NAMEFRAME, "capture", scenario, tmp_path / "dump", "--runtime", "blender"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as capture:
        try:
            [process] = until(lambda: blenders(capture.pid))
            until(lambda: process.cpu_times().user > 2)
            capture.send_signal(sent)
            assert b"Traceback" not in capture.communicate(timeout=60)[1]
        finally:
            capture.kill()
    until(lambda: has_ended(process), 60)
    assert not list(scratch.iterdir())


def test_a_script_goes_on_with_a_new_blender_after_a_crash(blender):
    with nf.World("ground", runtime="blender", samples=4) as world:
        world.spawn("cone", (0, 0))
        camera = world.camera((-3, 0, 1), (0, 0, 0.5), resolution=(32, 20))
        before = camera.read().depth
        blenders()[0].kill()
        world.tick()
        with pytest.raises(nf.NameFrameError, match="signal 9"):
            camera.read()
        assert (camera.read().depth == before).all()
    assert not blenders()


def test_blender_on_the_path_is_started_with_its_own_options(blender, tmp_path, monkeypatch):
    """A launcher takes Blender's command line, prints as Blender does, and runs the real one."""
    real = find_blender()
    run = '-I -c "$6"' if real.name.startswith("python") else '"$@"'
    options = "--background --factory-startup --python-exit-code 1 --python-expr"
    text = f'test "$1 $2 $3 $4 $5" = "{options}" || exit 9\nprintf Blender\n"{real}" {run}'
    program(tmp_path / "my tools/blender", text)
    monkeypatch.delenv("NAMEFRAME_BLENDER", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / ".venv"))
    monkeypatch.setenv("PATH", str(tmp_path / "my tools"), prepend=os.pathsep)
    assert find_blender() == tmp_path / "my tools/blender"
    [frame] = blender.frames(tmp_path / "dump", TINY | {"frames": 1})
    assert actor_ids(frame).max() == 2


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"": ""}, "found no Blender. Run `make install-blender`"),
        ({"": "nowhere/blender"}, "names nowhere/blender, which is no program"),
        ({"": sys.executable}, "No module named 'bpy'"),
        ({"": "broken"}, "Its last lines: Starting | libXi.so.6: cannot open"),
        ({"": "silent", "_TIMEOUT": "1"}, "no sign of life for 1 s"),
        ({"": "silent", "_TIMEOUT": "soon"}, "Give a whole number of seconds"),
        ({"_DEVICE": "CUDAA"}, 'Did you mean "cuda"?'),
    ],
)
def test_a_blender_that_cannot_start_is_one_clear_error(
    nameframe, tmp_path, monkeypatch, variables, words
):
    program(tmp_path / "bin/broken", "echo Starting; echo libXi.so.6: cannot open >&2; exit 127")
    program(tmp_path / "bin/silent", "while read line; do :; done")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / ".venv"))
    for suffix, value in variables.items():
        monkeypatch.setenv(f"NAMEFRAME_BLENDER{suffix}", value)
    result = nameframe("capture", write(tmp_path / "s.yaml", TINY), "dump", "--runtime", "blender")
    assert result.code == 2
    assert words in result.err and result.err.count("\n") == 1
    assert not (tmp_path / "dump").exists()


@pytest.fixture
def cut_off(blender, tmp_path):
    """A capture of three frames that has one."""
    dump = tmp_path / "dump"
    blender.capture(dump, TINY)
    edit_json(dump / "dump.json", lambda header: header.update(complete=False))
    (dump / "index.jsonl").write_text((dump / "index.jsonl").read_text().splitlines(True)[0])
    return dump


def source_of(dump):
    return json.loads((dump / "dump.json").read_text())["source"]


def test_only_the_release_that_began_a_capture_resumes_it_or_copies_from_it(
    blender, cut_off, tmp_path
):
    real = find_blender()
    asking = ["-c", "import bpy; print('Blender', bpy.app.version_string)"]
    said = subprocess.check_output([real, *(asking if "python" in real.name else ["--version"])])
    release = source_of(cut_off)["engine"]
    assert release in said.decode().splitlines()
    job = nf.compile_scenario(tmp_path / "dump.yaml", runtime="blender")
    assert capture_job(job, tmp_path / "same", 1, Dump.open(cut_off)).reused == 1

    edit_json(cut_off / "dump.json", lambda header: header["source"].update(engine="Blender 4.5.0"))
    before = tree_bytes(cut_off)
    with pytest.raises(nf.InputError, match=f"begun by Blender 4.5.0, and this is {release}"):
        blender.capture(cut_off, TINY)
    assert tree_bytes(cut_off) == before and not blenders()
    assert capture_job(job, tmp_path / "other", 1, Dump.open(cut_off)).reused == 0


def test_a_dump_that_names_no_release_is_finished_and_still_names_none(blender, cut_off):
    edit_json(cut_off / "dump.json", lambda header: header["source"].pop("engine"))
    assert blender.capture(cut_off, TINY).written == 2
    assert "engine" not in source_of(cut_off) and nf.verify(cut_off).ok


def test_a_gpu_that_is_asked_for_and_missing_is_refused(blender, tmp_path, monkeypatch):
    monkeypatch.setenv("NAMEFRAME_BLENDER_DEVICE", "cuda" if sys.platform == "darwin" else "metal")
    with pytest.raises(nf.InputError, match=r"finds no \w+ device"):
        blender.capture(tmp_path / "dump", TINY)


def test_the_manuals_command_captures_with_it(blender, nameframe, tmp_path):
    write(tmp_path / "yard.yaml", yard(1, (96, 54)))
    result = nameframe(*blocks("blender.md", "sh")[0].splitlines()[1].split()[1:])
    assert result.code == 0, result.err
    assert json.loads(Path("dump/dump.json").read_text())["source"]["runtime"] == "blender"


def test_a_workspace_captures_with_it_in_dagster(blender, nameframe, tmp_path):
    scenario = write(tmp_path / "w/scenarios/yard.yaml", yard(3, (96, 54)))
    (tmp_path / "w/nameframe.yaml").write_text(blocks("blender.md", "yaml")[0])
    result = nameframe("run", scenario, "--workspace", "w")
    assert result.code == 0, result.err
    dump = Path("w/yard/dump")
    assert json.loads((dump / "dump.json").read_text())["source"]["runtime"] == "blender"
    assert len(frames_of(dump)) == 3 and Path("w/yard/dataset/yolo/data.yaml").exists()
    assert not blenders()


def test_a_workspace_sets_aside_what_another_release_began(cut_off, tmp_path):
    scenario = write(tmp_path / "w/scenarios/yard.yaml", read_json(tmp_path / "dump.yaml"))
    settings = {"capture": {"runtime": "blender"}, "dataset": {"format": "semantic"}}
    write(tmp_path / "w/nameframe.yaml", settings)
    edit_json(cut_off / "dump.json", lambda header: header["source"].update(engine="Blender 4.5.0"))
    before = tree_bytes(shutil.copytree(cut_off, tmp_path / "w/yard/dump"))
    materialize(Workspace(tmp_path / "w"), "raw_dump", scenario.stem, workers=1, render=True)
    assert nf.verify(tmp_path / "w/yard/dump").ok
    assert source_of(tmp_path / "w/yard/dump")["engine"] != "Blender 4.5.0"
    assert [tree_bytes(old) for old in tmp_path.glob("w/yard/superseded/*")] == [before]
