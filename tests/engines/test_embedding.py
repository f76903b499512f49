"""Two workspaces in a Dagster project that has an executor, assets and runs of its own."""

import importlib
import sys

import dagster as dg
import pytest

import nameframe_core as nf
from nameframe_assets.instance import open_instance
from nameframe_core.pipeline.workspace import Workspace
from tests.support import docs
from tests.support.archive import add_dump

HOST = """

@dg.asset
def labels() -> int:
    return 3


everything = dg.define_asset_job(
    "everything", ["labels", "detector", "group:parts_collection"]
)
defs = dg.Definitions.merge(defs, dg.Definitions(assets=[labels], jobs=[everything]))


def job():
    return defs.resolve_job_def("everything")
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The manual's project, with an asset of its own that has one of our names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    add_dump(tmp_path / "data/parts", 0)
    add_dump(tmp_path / "data/street", 1)
    (tmp_path / "host_project.py").write_text(docs.blocks("dagster.md", "python")[0] + HOST)
    yield importlib.import_module("host_project")
    del sys.modules["host_project"]


def test_all_of_it_runs_and_each_minds_only_its_own(host, tmp_path):
    def tick(name):
        context = dg.build_sensor_context(instance=instance, repository_def=repository)
        return repository.get_sensor_def(name).evaluate_tick(context)

    repository = host.defs.get_repository_def()
    repository.load_all_definitions()
    assert repository.get_job("everything").executor_def.name == "multiprocess"
    with open_instance(Workspace(tmp_path)) as instance:  # any that several processes can share
        for name in ("parts", "street", "parts"):
            tick(f"{name}_discover_partitions")
        keys = [instance.get_dynamic_partitions(f"{n}_dump") for n in ("parts", "street")]
        assert keys == [["d00"], ["d01"]]

        theirs = instance.create_run_for_job(host.job(), status=dg.DagsterRunStatus.STARTED)
        context = dg.build_schedule_context(instance, repository_def=repository)
        schedule = repository.get_schedule_def("parts_derive_stale")
        [request] = schedule.evaluate_tick(context).run_requests
        derive = repository.get_job("parts_derive")
        config = {"ops": {"parts__dataset": {"config": {"val_frac": 0.2}}}}
        derive.execute_in_process(config, instance, "d00", asset_selection=request.asset_selection)
        instance.create_run_for_job(
            repository.get_job("street_collect"), status=dg.DagsterRunStatus.STARTED
        )
        assert tick("parts_refresh_collection").run_requests
        assert not instance.get_run_by_id(theirs.run_id).is_finished

        dg.execute_job(dg.reconstructable(host.job), instance, raise_on_error=True)
        [version] = nf.versions(tmp_path / "data/parts")
        data = version.path / "yolo/data.yaml"
        made = [
            host.defs.load_asset_value(key, instance=instance) for key in ("detector", "labels")
        ]
        assert (made, data.is_file()) == (
            [f"trained on version {version.version}, from {data}", 3],
            True,
        )
    assert not (tmp_path / "data/street/d01/labels").exists()


def test_a_component_does_the_same_from_a_defs_yaml(tmp_path, monkeypatch):
    add_dump(tmp_path / "data/parts", 0)
    (folder := tmp_path / "team_defs/parts").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / "defs.yaml").write_text(docs.blocks("dagster.md", "yaml")[-1])
    monkeypatch.syspath_prepend(tmp_path)
    defs = dg.load_defs(importlib.import_module("team_defs"), tmp_path)
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("parts_dump", ["d00"])
        defs.resolve_job_def("parts_derive").execute_in_process(None, instance, "d00")
    assert nf.status(tmp_path / "data/parts").dumps[0].state == "fresh"


def test_workspaces_that_share_a_dagster_home_keep_each_others_partitions(
    nameframe, tmp_path, monkeypatch
):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    for number, name in enumerate("ab"):
        add_dump(tmp_path / name, number)
        assert nameframe("status", "--workspace", name).code == 0
    with dg.DagsterInstance.get() as instance:
        assert instance.get_dynamic_partitions("dump") == ["d00", "d01"]
