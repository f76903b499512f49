"""Every script and scenario in the pages on worlds runs as it is printed, with small images."""

import re
from functools import partialmethod

import pytest

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support.docs import blocks

pytestmark = pytest.mark.slow

SCRIPTS = blocks("scripting.md", "python")


@pytest.mark.parametrize("number", range(len(SCRIPTS)))
def test_a_script_runs(tmp_path, monkeypatch, capsys, number):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nf.World, "camera", partialmethod(nf.World.camera, resolution=(80, 45)))
    monkeypatch.setattr(nf.World, "__init__", partialmethod(nf.World.__init__, samples=4))
    exec(SCRIPTS[number], {})
    written = re.findall(r"# writes (\S+)", SCRIPTS[number])
    assert written or capsys.readouterr().out
    for pattern in written:
        assert any(file.stat().st_size for file in tmp_path.glob(pattern))


def test_the_scenarios_play(tmp_path):
    scenarios = blocks("worlds.md", "yaml") + blocks("scenarios.md", "yaml")[-1:]
    assert len(scenarios) >= 3 and len(SCRIPTS) >= 7
    for text in scenarios:
        (tmp_path / "s.yaml").write_text(text)
        job = nf.compile_scenario(tmp_path / "s.yaml")
        assert not any(spawn.reason for spawn in next(play(job.plan, job.models)).spawns)
