"""`--device` in a workspace."""

import json
from pathlib import Path

import dagster as dg
import pytest

import nameframe_core as nf
from nameframe_assets.graph import build_definitions
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.sources import render_piece
from nameframe_core.pipeline.workspace import Workspace
from tests.support.cards import CARD, Cards, painted
from tests.support.foreign import tree_bytes
from tests.support.scenes import write, yard

SCENARIO, DUMP = Path("_out/scenarios/yard.yaml"), Path("_out/yard/dump")


@pytest.fixture
def cards(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write(SCENARIO, yard(4, (48, 32)))
    return Cards(monkeypatch)


def render(device):
    home = Workspace(Path("_out"))
    return materialize(home, "raw_dump", "yard", workers=1, device=device, render=True).result


def test_the_flag_reaches_every_piece_and_the_dry_run(cards, nameframe, history_in_memory):
    run = "run", SCENARIO, "--device", "CUDA", "--workers", 1
    assert "on the card" in nameframe(*run, "--dry-run").out
    assert "(0 new, 4 reused)" in nameframe(*run, "--pieces", 2).out
    assert painted(DUMP) == [True] * 4 and set(cards.uses) == {("cuda", 1)}
    assert CARD in Path("_out/yard/metadata/README.md").read_text()


@pytest.mark.parametrize("flags", [(), ("--pieces", 2), ("--dry-run",)])
def test_no_card_is_one_line_and_no_dump(cards, nameframe, history_in_memory, flags):
    cards.name = None
    done = nameframe("run", SCENARIO, "--device", "cuda", "--workers", 1, *flags)
    assert done.code == 2 and done.err.count("error") == 1
    assert done.err.splitlines()[-1] == "error: No card."
    assert not list(Path().rglob("dump.json")) and not DUMP.exists()


def test_the_launchpad_overrides_the_workspaces_setting(cards):
    write(Path("_out/nameframe.yaml"), {"capture": {"device": "Cuda"}})
    assert painted(render(None).path) == [True] * 4
    write(SCENARIO, yard(5, (48, 32)))
    job = build_definitions("_out", workers=1).resolve_job_def("generate")
    config = {
        "resources": {"workspace": {"config": {"root": "_out", "workers": 1, "device": "cpu"}}}
    }
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("dump", ["yard"])
        job.execute_in_process(config, instance, "yard", asset_selection=[dg.AssetKey("raw_dump")])
    assert painted(DUMP) == [False] * 5


def test_frames_are_reused_only_from_the_same_kind_of_device(cards):
    partition = Workspace(Path("_out")).partition("yard")
    assert [render_piece(partition, 0, 2, 1, device) for device in ("cuda", "cpu")] == [2, 2]
    assert render_piece(partition, 1, 2, 1, "cpu") == 2
    assert render("cuda").reused == 2 and painted(DUMP) == [True] * 4
    write(SCENARIO, yard(5, (48, 32)))
    assert render("cpu").reused == 0 and painted(DUMP) == [False] * 5
    write(SCENARIO, yard(6, (48, 32)))
    assert render("cuda").reused == 4 and painted(DUMP) == [True] * 6


def test_what_the_other_device_began_is_kept_and_a_complete_dump_needs_no_card(cards):
    cards.cut_off(SCENARIO, DUMP, "cuda")
    before, made = tree_bytes(DUMP), render("cpu")
    assert "another device" in made.notes[0] and painted(DUMP) == [False] * 4
    assert [tree_bytes(old) for old in DUMP.parent.glob("superseded/*")] == [before]

    cards.name, before = None, tree_bytes(DUMP)
    assert render("cuda").written == 0
    write(SCENARIO, yard(1, (48, 32), seed=9))
    with pytest.raises(nf.InputError, match="No card"):
        render("cuda")
    assert tree_bytes(DUMP) == before
    render("cpu")
    write(SCENARIO, yard(4, (48, 32)))
    assert render("cuda").written == 0 and tree_bytes(DUMP) == before
    assert json.loads((DUMP / "dump.json").read_text())["source"]["device"] == "cpu"
