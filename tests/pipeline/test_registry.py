"""Stages of other packages, registered in this process. tests/engines installs a real package."""

from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
from pydantic import BaseModel

import nameframe_core as nf
from nameframe_assets.assets import code_version
from nameframe_assets.graph import build_definitions
from nameframe_core.base.settings import Settings
from nameframe_core.derive.contract import NotReady, Stage, Verdict
from nameframe_core.pipeline import registry
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.settings import settings_model
from nameframe_core.pipeline.workspace import Workspace
from tests.support.archive import add_dump, configure


class Count(BaseModel):
    count: int
    note: str | None


class CountSettings(Settings):
    least: int = 1
    table: Path | None = None


class Frames(Stage):
    settings = CountSettings
    summary = Count
    check_name = "enough"

    def run(self, context):
        return Count(count=context.dump.header.frames, note=None)

    def check(self, summary, settings):
        return Verdict(summary.count >= settings.least, f"only {summary.count} frames")


class After(Stage):
    inputs = ("frames",)
    summary = Count

    def run(self, context):
        return Count(count=len(list(context.input("frames").glob("*.json"))), note=None)


class Files(Stage):
    scope = "collection"
    inputs = ("published",)
    settings = CountSettings
    optional = True
    summary = Count

    def run(self, context):
        return Count(count=len(list(context.input("published").glob("yolo/images/*/*"))), note=None)


def variant(base, **declared):
    return type("Variant", (base,), declared)


@pytest.fixture
def register(monkeypatch):
    def forget():
        for cached in (registry.stages, registry.upstream, settings_model, code_version):
            cached.cache_clear()

    def add(**kinds):
        added = {name: SimpleNamespace(load=lambda k=kind: k) for name, kind in kinds.items()}
        monkeypatch.setitem(vars(registry.STAGES), "_entries", registry.STAGES._entries | added)
        forget()

    yield add
    forget()


def states(root):
    return {name: stage.state for name, stage in nf.status(root).dumps[0].stages.items()}


def test_a_check_gates_what_follows_and_a_launchpad_holds_for_one_run(register, tmp_path):
    register(after=After, frames=Frames)
    add_dump(tmp_path, 0, frames=2)
    configure(tmp_path, frames={"least": 3})
    workspace = Workspace(tmp_path)
    for name in ("verification", "frames"):
        materialize(workspace, name, "d00")
    now = nf.status(tmp_path)
    assert now.membership.excluded == {"d00": "frames: only 2 frames"}
    assert (states(tmp_path)["after"], "after" in now.dumps[0].to_derive(retry=True)) == (
        "blocked",
        False,
    )
    with pytest.raises(NotReady, match="d00 failed frames: only 2 frames"):
        materialize(workspace, "after", "d00")

    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("dump", ["d00"])
        build_definitions(workspace).resolve_job_def("derive").execute_in_process(
            {"ops": {"frames": {"config": {"least": 2}}}},
            instance,
            "d00",
            asset_selection=[dg.AssetKey("frames"), dg.AssetKey("after")],
        )
    assert (tmp_path / "d00/after/after.json").exists()
    assert states(tmp_path)["frames"] == "stale"


def test_a_version_and_the_content_of_a_path_make_a_stage_stale(register, tmp_path):
    register(frames=Frames, after=After)
    root = add_dump(tmp_path / "here", 0, frames=1).parents[1]
    (root / "table.txt").write_text("a")
    configure(root, frames={"table": "table.txt"})
    for name in ("verification", "frames", "after"):
        materialize(Workspace(root), name, "d00")
    root = root.rename(tmp_path / "there")
    assert materialize(Workspace(root), "frames", "d00").fresh
    (root / "table.txt").write_text("bb")
    assert nf.status(root).dumps[0].stages["after"].reason == "frames changed"
    (root / "table.txt").write_text("a")
    register(after=variant(After, version=2))
    assert (states(root)["frames"], states(root)["after"]) == ("fresh", "stale")


def test_a_stage_below_published_is_off_until_it_is_asked_for(register, nameframe, tmp_path):
    register(files=Files, more=variant(Files, inputs=("files",), settings=None))
    root = add_dump(tmp_path / "_out", 0).parents[1]
    assert nameframe("backfill", "--workers", "1").code == 0
    assert not {"files", "more"} & nf.status(root).collection.keys()
    configure(root, files={"least": 1})
    assert nf.status(root).to_collect() == ["files", "more"]
    assert "made   collection: files, more" in nameframe("backfill", "--workers", "1").out
    assert Count.model_validate_json((root / "collection/files/files.json").read_text()).count == 5


@pytest.mark.parametrize(
    ("kinds", "words"),
    [
        ({"a": variant(After, inputs=("lables",))}, 'Did you mean "labels"'),
        ({"a": variant(After, inputs=("b",)), "b": variant(After, inputs=("a",))}, "on itself"),
        ({"a": variant(After, inputs=("published",))}, "cannot read a stage of the collection"),
        ({"a": variant(After, inputs=("overlay_dump",))}, "makes no stamped folder"),
        ({"a": variant(After, inputs="labels")}, "a tuple"),
        ({"dump": Frames}, '"dump", which is taken'),
        ({"label": Frames}, '"label", which is taken'),
        ({"My-Stage": Frames}, "lower-case letters"),
        ({"a": variant(Frames, check_name=None)}, "both `check_name` and `check`"),
        ({"a": variant(Stage)}, "needs a `summary`"),
        ({"a": variant(Frames, settings=Count)}, "subclass of Settings"),
        ({"a": Count}, "subclass of Stage"),
    ],
)
def test_a_bad_declaration_is_named(register, tmp_path, kinds, words):
    register(**kinds)
    with pytest.raises(nf.InputError, match=words):
        nf.status(tmp_path)
