"""A project that was moved or copied works on its own files."""

import shutil
from pathlib import Path

import pytest

import nameframe_core as nf
from nameframe_core.pipeline.targets import register
from nameframe_core.pipeline.workspace import Workspace
from tests.support import scenes
from tests.support.archive import add_dump
from tests.support.meshfiles import text_stl


@pytest.mark.parametrize(("workspace", "absolute"), [("_out", True), ("work/synthetic", False)])
def test_a_copy_reads_its_own_model_scenario_and_dumps(tmp_path, monkeypatch, workspace, absolute):
    project = tmp_path / "project"
    (project / "models").mkdir(parents=True)
    (project / "models/part.stl").write_bytes(text_stl())
    monkeypatch.chdir(tmp_path if absolute else project)
    here = project if absolute else Path()
    nf.init(here / workspace, model=here / "models/part.stl", units="mm")
    yard = scenes.write(here / "yard.yaml", scenes.yard())
    register(Workspace(here / workspace), [yard, add_dump(here / "archive", 0)])

    copy = shutil.copytree(project, tmp_path / "deeper/copy", symlinks=True)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    assert nf.compile_scenario(copy / workspace / "scenarios/part.yaml").name == "part"
    found = {p.key: (p, o) for p, o in Workspace(copy / workspace).listing().partitions.items()}
    assert found.pop("yard")[1].scenario.samefile(copy / "yard.yaml")
    del found["part"]
    [(linked, _)] = found.values()
    assert linked.dump_path.samefile(copy / "archive/d00/dump")


def test_a_workspace_can_move_away_from_a_model_that_is_kept_elsewhere(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/part.stl").write_bytes(text_stl())
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    nf.init("_out", model=tmp_path / "library/part.stl", units="mm")
    moved = Path("_out").rename(tmp_path / "moved")
    assert nf.compile_scenario(moved / "scenarios/part.yaml").name == "part"
