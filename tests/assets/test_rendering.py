"""`run` with pieces, and its dry run."""

import re

import pytest

import nameframe_core as nf
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.sources import render_piece
from nameframe_core.pipeline.workspace import Workspace
from tests.support import scenes
from tests.support.foreign import tree_bytes

FILM = scenes.slow_pan(3, resolution=(48, 32)) | {"sequence": {"count": 2, "step_s": 1}}


@pytest.mark.parametrize(("count", "done"), [(2, (1, 0)), (4, (3, 0, 1)), (9, (4,))])
def test_pieces_give_the_bytes_of_one_capture_even_if_some_are_missing(tmp_path, count, done):
    home = Workspace(tmp_path / "work")
    whole = nf.capture(scenes.write(home.root / "scenarios/yard.yaml", FILM), tmp_path / "whole")
    rendered = sum(render_piece(home.partition("yard"), number, count, 1) for number in done)
    joined = materialize(home, "raw_dump", "yard", workers=1, render=True).result
    assert (joined.reused, joined.written) == (rendered, 6 - rendered) and rendered
    assert tree_bytes(joined.path) == tree_bytes(whole.path)
    assert len((joined.path / "timings.jsonl").read_text().splitlines()) == 6
    assert render_piece(home.partition("yard"), 0, count, 1) == 0
    assert not (home.root / "yard/.pieces").exists()


def test_a_dry_run_writes_nothing_and_comes_near_the_size(nameframe, history_in_memory, tmp_path):
    scenes.write(tmp_path / "yard.yaml", scenes.yard(6))
    done = nameframe("run", "yard.yaml", "--dry-run", "--seeds", "1-3", "--workers", 1)
    assert done.code == 0 and "18 frames to render" in done.out and not (tmp_path / "_out").exists()
    assert nameframe("run", "yard.yaml", "--seeds", 1, "--pieces", 2, "--workers", 1).code == 0
    each_mb = sum(map(len, tree_bytes(tmp_path / "_out/yard-1/dump/frames").values())) / 6e6
    assert float(re.search(r"([\d.]+) MB each", done.out)[1]) == pytest.approx(each_mb, rel=0.15)
    assert "6 frames to render" in nameframe("run", "yard.yaml", "--dry-run", "--seeds", "1-2").out
