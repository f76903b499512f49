"""Strike `run`, `backfill` and `prune`. Run again, each must leave an undisturbed workspace."""

import random
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import nameframe_core as nf
from nameframe_assets.instance import open_instance
from nameframe_core.pipeline.workspace import Workspace
from tests.support import child, scenes
from tests.support.child import FAULTS, succeed
from tests.support.foreign import tree_bytes

# A scenario has grown by a frame since it was published, so each command has something to replace.
LINES = {
    "run": "run _out/scenarios/yard.yaml --workers 1",
    "backfill": "backfill --workers 1",
    "prune": "prune --yes",
}
# Besides at random, each is struck where it is between two states: just after the last such call.
TURNS = {
    ("run", child.kill): [
        ("os.rename", "yard/superseded/"),
        ("os.rename", "yard/.dataset.nameframe-old"),
        ("os.rename", "yard/dataset"),
    ],
    ("run", child.fill_disk): [("os.rename", "yard/labels")],
    ("backfill", child.kill): [("os.symlink", ".published/")],
    ("prune", child.kill): [("os.rename", "yard/.pruning")],
}
# A kill can fall between a frame and its line of timings. The last two files count those lines.
TIMED = ("timings.jsonl", "timings.parquet", "metadata.json", "README.md")
RECORD = ".splits/record.sqlite"


def content(folder):
    """Scratch files included, but not Dagster's records, locks, the cache or what tells of time."""
    found = {
        name: data
        for name, data in tree_bytes(folder, TIMED).items()
        if not re.match(r"\.(dagster|cache|runs)/|\.published/\w+\.json$|.*lock$", name)
    }
    if RECORD in found:  # its header counts transactions
        with closing(sqlite3.connect(folder / RECORD)) as database:
            found[RECORD] = sorted(database.iterdump())
    return found


@dataclass
class Trial:
    start: Path  # the folder as it is before the command
    done: Path  # and after an undisturbed run
    moments: list


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target, symlinks=True)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    start, found = root / "start", {}
    scenario = scenes.write(start / "_out/scenarios/yard.yaml", scenes.yard(2, (64, 36)))
    succeed(start, LINES["run"])
    succeed(start, LINES["backfill"])
    scenes.write(scenario, scenes.yard(3, (64, 36)))
    for command, line in LINES.items():
        done = copy(start, root / command)
        found[command] = Trial(start, done, succeed(done, line).moments)
        start = done
    return found


def drawn(moments, command, fault):
    changes = [n for n, (what, _) in enumerate(moments) if what != "read"]
    chosen = random.Random(f"{command} {fault.__name__}").sample(
        changes, min(child.moments_to_draw(1), len(changes))
    )
    for call, place in TURNS.get((command, fault), ()):
        calls = [n for n in changes if moments[n][0] == call and f"_out/{place}" in moments[n][1]]
        chosen.append(calls[-1] + 1)
    return chosen


def passing_for_whole(root):
    """The content of each dump and output that a later command, or a trainer, would trust."""
    marks = (*root.glob("[!.]*/[!.]*/.nameframe"), *root.glob("published/.nameframe"))
    dumps = (file for file in root.glob("yard/**/dump.json") if ".pruning" not in file.parts)
    complete = [file for file in dumps if '"complete": true' in file.read_text()]
    return {mark.parent: content(mark.parent) for mark in (*marks, *complete)}


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        pytest.param(command, fault, id=f"{command}-{fault.__name__}")
        for command in LINES
        for fault in FAULTS
        if command != "prune" or fault in (child.kill, child.press_ctrl_c)  # it writes no byte
    ],
)
def test_a_second_run_leaves_an_undisturbed_workspace(trials, tmp_path, command, fault):
    trial, struck = trials[command], 0
    whole = [c for f in (trial.start, trial.done) for c in passing_for_whole(f / "_out").values()]
    for moment in drawn(trial.moments, command, fault):
        where = f"at moment {moment}: {trial.moments[moment]}"
        root = copy(trial.start, tmp_path / "struck") / "_out"
        ending = child.run(root.parent, LINES[command], fault, moment)
        assert "Traceback" not in ending.err, f"{where}\n{ending.err}"
        assert ending.code in (0, FAULTS[fault]), f"{where}\n{ending.err}"
        struck += bool(ending.code)
        trusted = passing_for_whole(root)
        assert root / "published" in trusted, where
        assert not [path for path, found in trusted.items() if found not in whole], where
        nf.status(root)

        succeed(root.parent, LINES[command])
        assert content(root) == content(trial.done / "_out"), where
        with open_instance(Workspace(root)) as instance:
            assert all(run.is_finished for run in instance.get_runs()), where
    assert struck


def test_prune_needs_no_room(trials, tmp_path):
    folder = copy(trials["prune"].start, tmp_path / "full")
    assert list(folder.glob("_out/yard/superseded/*"))
    succeed(folder, LINES["prune"], partial(child.fill_disk, 0))
    assert not list(folder.glob("_out/yard/superseded/*"))
