"""The package in extending.md installs, and its runtime and its format work from the CLI."""

import csv
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import blocks
from tests.support.engines import Engine, actor_ids, frames_of
from tests.support.scenes import box, staged, write

SCENARIO = staged(
    box([0, 0, 0], (2, 2, 2), color=[200, 40, 40]),
    box([-2, 3, 0], yaw_deg=25, color=[40, 40, 200]),
    frames=2,
    modalities=["rgb", "depth"],
)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command in a folder that holds the package. pip installs into a folder beside it."""
    folder, site = tmp_path_factory.mktemp("toys"), tmp_path_factory.mktemp("site")
    (folder / "pyproject.toml").write_text(blocks("extending.md", "toml")[0])
    (folder / "toys.py").write_text(blocks("extending.md", "python")[0])
    write(folder / "yard.yaml", SCENARIO)
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(site), str(Path(__file__).parents[2])]),
        "PATH": str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"],
    }

    def run(line):
        words = shlex.split(line) + (["--target", site] if line.startswith("pip") else [])
        return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)

    assert "is not a runtime" in run("nameframe compile yard.yaml --runtime blocks").stderr
    for line in blocks("extending.md", "sh")[0].splitlines():
        result = run(line)
        assert result.returncode == 0, result.stdout + result.stderr
    run.folder = folder
    return run


def test_the_runtime_gives_the_tracers_identity(shell, tmp_path):
    traced = Engine("builtin").frames(tmp_path / "dump", SCENARIO)
    for ours, theirs in zip(frames_of(shell.folder / "dump"), traced, strict=True):
        assert (actor_ids(ours) == actor_ids(theirs)).mean() >= 0.999


def test_the_format_has_the_boxes_of_the_arithmetic(shell):
    table = shell.folder / "dataset/table"
    rows = list(csv.reader((table / "boxes.csv").read_text().splitlines()))
    # The cube's face is 2 m square and 7 m away: 160 px * 2 / 7, about the middle of 320 x 200.
    assert [row[1:] for row in rows[::2]] == [["crate", "137", "77", "46", "46"]] * 2
    assert len(rows) == 4 and all((table / row[0]).is_file() for row in rows)


def test_the_compiler_refuses_what_the_runtime_does_not_declare(shell):
    write(shell.folder / "amodal.yaml", SCENARIO | {"modalities": ["amodal"]})
    result = shell("nameframe capture amodal.yaml refused --runtime blocks")
    assert result.returncode == 2 and "the blocks runtime cannot make" in result.stderr
    assert not (shell.folder / "refused").exists()
