"""A workspace that the first release made and published, less its two large pages."""

import json
import shutil
from pathlib import Path

import pytest

import nameframe_core as nf
from nameframe_core.base.hashing import hash_value
from nameframe_core.pipeline.intake import tree_state
from nameframe_core.pipeline.sources import _source_state
from nameframe_core.pipeline.workspace import Origin
from nameframe_core.runtimes import capture
from tests.support.archive import identities, splits_of

FROZEN = Path(__file__).parents[1] / "frozen" / "published_workspace"


@pytest.mark.usefixtures("history_in_memory")
def test_it_opens_and_is_brought_up_to_date_with_nothing_rendered(nameframe, tmp_path, monkeypatch):
    root = shutil.copytree(FROZEN, tmp_path / "_out", symlinks=True)
    before, splits = identities(root, "*/dump"), (root / "published/splits.json").read_text()
    monkeypatch.setattr(capture, "writing_dump", None)  # so that any capture would fail
    [dump] = nf.status(root).dumps
    assert (dump.name, dump.state) == ("tiny", "stale")
    assert {stage.state for stage in dump.stages.values()} <= {"fresh", "stale"}

    assert nameframe("run", "_out/scenarios/tiny.yaml").code == 0
    done = nameframe("backfill", "--workers", "1")
    assert (done.code, "Collection of 1: fresh, and published" in done.out) == (0, True)
    assert identities(root, "*/dump") == before != {}
    assert not (root / "tiny/superseded").exists()
    now = json.loads((root / "published/splits.json").read_text())
    assert now["train"] == json.loads(splits)["train"] != []


def test_its_imports_stay_current_whatever_options_were_added_since(tmp_path):
    options = dict.fromkeys(("format", "name", "images", "depth", "colors", "class_name"), "None")
    options |= {"things": "()", "sequence": "False", "unlisted": "error", "snap": "0"}
    options |= {"fov_deg": "None", "carla_version": "None"}
    mark = hash_value([[tree_state(tmp_path)[0]], options])
    assert _source_state(Origin(source=tmp_path))[0] == mark
    assert _source_state(Origin(source=tmp_path, options={"repair": True}))[0] != mark


@pytest.mark.usefixtures("history_in_memory")
def test_what_it_published_keeps_its_splits_in_every_export(nameframe, tmp_path):
    """In this one, a dump's own export and published/ differ."""
    root = shutil.copytree(FROZEN.with_name("two_splits"), tmp_path / "_out")
    published = splits_of(root / "published")
    assert splits_of(root / "a/dataset") | splits_of(root / "b/dataset") != published
    assert nameframe("backfill", "--workers", "1").code == 0
    now = splits_of(root / "published")
    assert splits_of(root / "a/dataset") | splits_of(root / "b/dataset") == now
    assert {now[frame] for frame, split in published.items() if split == "train"} == {"train"}
    assert now["b_plugin_000002"] == published["b_plugin_000002"] == "val"
