"""What a person types in Dagster's UI: partitions, and the launchpad's config."""

import dagster as dg
import pytest

import nameframe_core as nf
from nameframe_assets.graph import build_definitions
from nameframe_assets.instance import sync_partitions
from nameframe_core.pipeline.workspace import Workspace
from tests.support import scenes


@pytest.fixture
def root(tmp_path):
    scenes.write(tmp_path / "_out/scenarios/yard.yaml", scenes.yard(5, (64, 36)))
    return tmp_path / "_out"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as made:
        yield made


def launch(root, instance, key, *assets, **ops):
    instance.add_dynamic_partitions("dump", [key])
    sync_partitions(instance, Workspace(root), nf.status(root))
    chosen = [dg.AssetKey(name) for name in ("capture_job", "raw_dump", *assets)]
    config = {"ops": {name: {"config": values} for name, values in ops.items()}}
    job = build_definitions(root, workers=1).resolve_job_def("generate")
    return job.execute_in_process(config, instance, key, asset_selection=chosen)


def job_of(root, name):
    return nf.open_dump(root / name / "dump")._dump.header.source.job


def test_a_partition_with_a_number_is_that_seed(root, instance):
    launch(root, instance, "yard-7")
    assert (
        job_of(root, "yard-7") == nf.compile_scenario(root / "scenarios/yard.yaml", seed=7).job_hash
    )
    assert {d.name: d.outdated for d in nf.status(root).dumps} == {"yard": None, "yard-7": None}
    with pytest.raises(dg.Failure, match="is seed 7"):
        launch(root, instance, "yard-7", capture_job={"seed": 8})


def test_a_scenarios_fields_hold_for_one_run_and_unknown_ones_are_refused(root, instance):
    launch(root, instance, "yard", capture_job={"seed": 99, "frames": 3, "camera": {"roll_deg": 5}})
    asked = scenes.yard(3, (64, 36), seed=99)
    asked["camera"]["roll_deg"] = 5
    assert job_of(root, "yard") == nf.compile_scenario(asked).job_hash
    assert "frames: 3 -> 5" in nf.status(root).dumps[0].outdated
    for ops in ({"capture_job": {"sead": 1}}, {"verification": {"seed": 1}}):
        with pytest.raises(dg.DagsterInvalidConfigError, match=r"se.d"):
            launch(root, instance, "yard", "verification", **ops)
    with pytest.raises(dg.Failure, match=r"camera.fov is not a field.*This run sets camera"):
        launch(root, instance, "yard", raw_dump={"camera": {"fov": 50}})


def test_a_format_is_tried_beside_the_usual_ones(root, instance):
    tried = {"format": ["kitti"], "rename": {"ball": "orb"}}
    launch(root, instance, "yard", "verification", "labels", "dataset", dataset=tried)
    assert {f.name for f in root.glob("yard/dataset/*/")} == {"yolo", "coco", "kitti"}
