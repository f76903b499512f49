"""`nameframe run`: the whole graph, through Dagster."""

import json
import shutil

import dagster as dg
import pytest

from nameframe_assets.assets import build_asset
from nameframe_assets.instance import open_instance
from nameframe_assets.resources import WorkspaceResource
from nameframe_core.base.outputs import read_stamp
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.workspace import Workspace
from tests.support import faults, scenes
from tests.support.foreign import read_index, tree_bytes

SMALL = (160, 90)
STAGES = [
    "job.json",
    "dump",
    "verification",
    "labels",
    "dataset",
    "report",
    "metadata",
    "validation",
]


def made(done):
    """The outputs that a run says it made, by their folder's name."""
    assert done.code == 0, done.err
    lines = [line for line in done.out.splitlines() if line.startswith("made")]
    return sorted(line.split(" -> ")[1].split("/")[2] for line in lines)


def times(folder):
    return {
        f: f.stat().st_mtime_ns
        for f in folder.rglob("[!.]*")
        if f.is_file() and f.name != "source.json"
    }


@pytest.fixture
def scenario(tmp_path):
    return scenes.write(tmp_path / "yard.yaml", scenes.yard(5, SMALL))


def test_a_scenario_becomes_a_graded_dataset_and_a_second_run_redoes_nothing(
    nameframe, scenario, tmp_path
):
    done = nameframe("run", scenario)
    assert made(done) == sorted(STAGES)
    assert done.out.splitlines()[-3].startswith("yard: grade A")
    assert done.out.split()[-3::2] == ["_out/yard/dataset", "_out/yard/report/index.html"]

    with open_instance(Workspace(tmp_path / "_out")) as instance:
        [run] = instance.get_runs()
        event = instance.get_latest_materialization_event(
            dg.AssetKey("labels")
        ).asset_materialization
    assert (run.is_success, event.partition) == (True, "yard")
    assert event.tags["dagster/data_version"] == read_stamp(tmp_path / "_out/yard/labels")

    before = times(tmp_path / "_out/yard")
    shutil.rmtree(tmp_path / "_out/.dagster")
    assert made(nameframe("run", scenario)) == []
    assert times(tmp_path / "_out/yard") == before


@pytest.mark.usefixtures("history_in_memory")
def test_a_setting_redoes_only_what_follows_from_it(nameframe, scenario, tmp_path):
    nameframe("run", scenario)
    settings = tmp_path / "_out/nameframe.yaml"
    settings.write_text("dataset: {format: [coco]}")
    assert made(nameframe("run", scenario)) == ["dataset", "validation"]
    settings.write_text("dataset: {format: [coco]}\nlabel: {min-size: 5}")
    assert made(nameframe("run", scenario)) == [
        "dataset",
        "labels",
        "metadata",
        "report",
        "validation",
    ]
    (tmp_path / "_out/yard/report/index.html").unlink()
    assert made(nameframe("run", scenario)) == ["report"]
    settings.write_text("\nlabel: {min_sise: 5}")
    assert (
        'nameframe.yaml:2: label.min_sise is not a field. Did you mean "min_size"?'
        in nameframe("run", scenario).err
    )


@pytest.mark.usefixtures("history_in_memory")
def test_an_unknown_format_is_refused_before_anything_is_rendered(nameframe, scenario, tmp_path):
    scenes.write(tmp_path / "_out/nameframe.yaml", {"dataset": {"format": "voc"}})
    assert "is not an export format" in nameframe("run", scenario).err
    assert not (tmp_path / "_out/yard").exists()


@pytest.mark.usefixtures("history_in_memory")
def test_editing_a_scenario_loses_no_dump(nameframe, scenario, tmp_path):
    nameframe("run", scenario)
    dump, first = tmp_path / "_out/yard/dump", tree_bytes(tmp_path / "_out/yard/dump")
    scenes.write(scenario, scenes.yard(5, SMALL, seed=8))
    done = nameframe("run", scenario)
    assert "The scenario changed: seed: 7 -> 8." in done.out
    assert made(done) == sorted(STAGES)
    [kept] = (tmp_path / "_out/yard/superseded").iterdir()
    assert tree_bytes(kept) == first != tree_bytes(dump)

    scenes.write(scenario, scenes.yard(5, SMALL))
    assert "(0 new)" in nameframe("run", scenario).out
    assert tree_bytes(dump) == first
    assert len(list((tmp_path / "_out/yard/superseded").iterdir())) == 1


@pytest.mark.usefixtures("history_in_memory")
@pytest.mark.parametrize(
    ("short", "long", "counts"),
    [
        (scenes.yard(2, SMALL), scenes.yard(5, SMALL), "(3 new, 2 reused)"),
        (
            scenes.yard(2, SMALL, sequence={"count": 2}),
            scenes.yard(3, SMALL, sequence={"count": 3}),
            "(5 new, 4 reused)",
        ),
    ],
)
def test_more_frames_reuse_the_ones_there_are(nameframe, tmp_path, short, long, counts):
    nameframe("run", scenes.write(tmp_path / "yard.yaml", short))
    done = nameframe("run", scenes.write(tmp_path / "yard.yaml", long))
    assert (done.code, counts in done.out) == (0, True)
    assert read_index(tmp_path / "_out/yard/dump") == read_index(scenes.captured(tmp_path, long))


@pytest.mark.slow
def test_seeds_give_a_partition_each(nameframe, tmp_path):
    scenario = scenes.write(tmp_path / "s.yaml", scenes.yard(2, SMALL))
    assert nameframe("run", scenario, "--seeds", "0-1", "--workspace", "my space").code == 0
    dumps = [Dump.open(tmp_path / f"my space/yard-{seed}/dump") for seed in (0, 1)]
    assert [dump.name for dump in dumps] == ["yard-0", "yard-1"]
    assert read_index(dumps[0].path) != read_index(dumps[1].path)


@pytest.mark.usefixtures("history_in_memory")
def test_duplicate_and_reserved_names_are_refused(nameframe, scenario, tmp_path, yard_dump):
    rival = scenes.write(tmp_path / "rival.yaml", scenes.yard(2, SMALL))
    assert 'both named "yard"' in nameframe("run", scenario, rival).err
    nameframe("run", scenario)
    for target in (rival, yard_dump):
        assert 'both named "yard"' in nameframe("run", target).err
    assert (
        "uses itself" in nameframe("run", scenes.write(rival, scenes.yard(name="Collection"))).err
    )
    assert made(nameframe("run", shutil.copy(scenario, tmp_path / "copy.yaml"))) == []


def checks(tmp_path, asset, name):
    with open_instance(Workspace(tmp_path / "_out")) as instance:
        history = instance.event_log_storage.get_asset_check_execution_history(
            dg.AssetCheckKey(dg.AssetKey(asset), name), 9
        )
    return [
        (record.evaluation.partition, record.evaluation.passed)
        for record in reversed(history)
        if record.evaluation
    ]


def test_a_dump_that_fails_verification_gets_no_labels_by_any_road(nameframe, tmp_path, yard_dump):
    bad = shutil.copytree(yard_dump, tmp_path / "_out/bad/dump")
    image = bad / "frames/plugin_000001/rgb.png"
    original = image.read_bytes()
    faults.plant("changed file", faults.FaultTarget(bad, "plugin_000001", None))
    done = nameframe("run", bad, yard_dump)
    assert (done.code, "frame plugin_000001: rgb.png" in done.out) == (1, True)
    assert "yard: grade" in done.out
    assert checks(tmp_path, "verification", "agrees_with_itself") == [
        ("bad", False),
        ("yard", True),
    ]

    workspace = Workspace(tmp_path / "_out")
    with (
        open_instance(workspace) as instance,
        pytest.raises(dg.Failure, match="failed verification"),
    ):
        dg.materialize(
            [build_asset(stages()["labels"])],
            partition_key="bad",
            instance=instance,
            resources={"workspace": WorkspaceResource(root=str(workspace.root))},
        )
    assert not (tmp_path / "_out/bad/labels").exists()

    image.write_bytes(original)
    assert nameframe("run", tmp_path / "_out/bad").code == 0
    assert (tmp_path / "_out/bad/dataset/yolo/images/train/bad_plugin_000000.png").is_file()


def test_the_gate_fails_the_run_and_shows_as_a_check(nameframe, tmp_path):
    scenario = scenes.write(tmp_path / "pan.yaml", scenes.slow_pan(8, resolution=SMALL))
    settings = {"dataset": {"split_strategy": "sequential"}}
    scenes.write(tmp_path / "_out/nameframe.yaml", settings)
    assert nameframe("run", scenario).code == 0
    scenes.write(tmp_path / "_out/nameframe.yaml", settings | {"validate": {"fail_under": 80}})
    done = nameframe("run", scenario)
    assert (done.code, "BELOW the gate" in done.out) == (1, True)
    assert checks(tmp_path, "validation", "grade") == [("yard", False)] * 2


def test_init_writes_what_runs_and_overwrites_nothing(nameframe, tmp_path):
    assert nameframe("init", "here").code == 0
    workspace, file = Workspace(tmp_path / "here"), tmp_path / "here/nameframe.yaml"
    defaults = workspace.settings()
    edited = file.read_text().replace("\n  # ", "\n  ").replace("  to: ", "  to: s3://bucket/a")
    file.write_text(edited)
    off = {"augment", "upload", "train", "evaluate"}
    assert workspace.settings().model_dump(exclude=off) == defaults.model_dump(exclude=off)
    assert nameframe("init", "here").code == 0
    assert file.read_text() == edited
    assert nameframe("compile", "here/scenarios/yard.yaml").code == 0


@pytest.mark.usefixtures("history_in_memory")
def test_scattered_foxes(nameframe, tmp_path, shared):
    foxes = {"class": "fox", "model": str(shared / "models/fox/Fox.glb"), "height": 0.8, "count": 4}
    done = nameframe(
        "run", scenes.write(tmp_path / "s.yaml", scenes.yard(5, name="foxes", actors=[foxes]))
    )
    assert (done.code, "foxes: grade A" in done.out) == (0, True)


def test_the_solo_sample_comes_out_as_unity_wrote_it(nameframe, tmp_path, shared):
    source = shared / "samples/solo_perception/solo"
    # Every frame has the same two cubes and one person, in the same places, so any val would leak.
    assert "The val split is empty" in nameframe("run", source).out
    unity = []
    for file in source.glob("sequence.*/*.frame_data.json"):
        step = json.loads(file.read_text())
        [boxes] = [a["values"] for a in step["captures"][0]["annotations"] if "Box2D" in a["@type"]]
        [counts] = [m["values"] for m in step["metrics"] if m["id"] == "RenderedObjectInfo"]
        pixels = {count["instanceId"]: count["visiblePixels"] for count in counts}
        unity += [
            (b["instanceId"], b["origin"] + b["dimension"], pixels[b["instanceId"]]) for b in boxes
        ]
    files = (tmp_path / "_out/solo/dataset/coco/annotations").iterdir()
    ours = [a for file in files for a in json.loads(file.read_text())["annotations"]]
    assert sorted((a["instance_id"], a["bbox"], a["area"]) for a in ours) == sorted(unity)
    assert len(ours) == 30
    solids = [a for a in ours if "bbox_3d" in a]
    assert len(solids) == 20
    for a in solids:
        (x, y, w, h), (px, py, pw, ph) = a["bbox"], a["bbox_3d"]["projected_bbox"]
        assert [px, py, px + pw, py + ph] == pytest.approx([x, y, x + w, y + h], abs=1)
    assert sum(a["num_keypoints"] for a in ours) == 131 + 19
    assert made(nameframe("run", source)) == []
