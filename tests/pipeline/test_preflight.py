"""Settings that a scenario cannot meet are refused before it is rendered, by every road."""

import dagster as dg
import pytest

from nameframe_assets.graph import build_definitions
from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.runtimes import capture
from tests.support import scenes
from tests.support.archive import add_dump, configure

UNMET = [
    ("label", "min_visibility", 0.3, ["rgb"], "needs amodal masks"),
    ("dataset", "amodal_boxes", True, ["rgb"], "`amodal` modality"),
    ("dataset", "format", "sensors", ["rgb"], "`depth` modality"),
    ("dataset", "format", "yolo", ["identity"], "a colour image"),
    ("dataset", "format", "yolo-pose", ["rgb"], "a class with keypoints"),
    ("dataset", "format", "mot", ["rgb"], "`sequence` section"),
    ("dataset", "classes", "crate,crat", ["rgb"], 'Did you mean "crate"?'),
]


class Rendered(BaseException):
    pass


@pytest.fixture(autouse=True)
def no_rendering(monkeypatch):
    def render(*_, **__):
        raise Rendered

    monkeypatch.setattr(capture, "capture_job", render)


def scenario(root, modalities=("rgb",), name="one", thing="crate"):
    actor = scenes.box([0, 0, 0]) | {"class": thing}
    content = scenes.staged(actor, name=name, modalities=list(modalities))
    return scenes.write(root / f"scenarios/{name}.yaml", content)


@pytest.mark.parametrize(("section", "key", "value", "modalities", "words"), UNMET)
def test_capture_run_and_the_dump_asset_refuse(
    nameframe, tmp_path, section, key, value, modalities, words
):
    root = tmp_path / "_out"
    file = scenario(root, modalities)
    flag = [f"--{key.replace('_', '-')}", *([] if value is True else [value])]
    configure(root, **{section: {key: value}})
    for line in (["capture", file, "dump", "--dataset-out", "out", *flag], ["run", file]):
        done = nameframe(*line)
        assert (done.code, words in done.err) == (2, True), done
    with pytest.raises(InputError) as refusal:
        materialize(Workspace(root), "raw_dump", "one", render=True)
    assert words in str(refusal.value)
    assert not [*tmp_path.glob("**/dump")]


@pytest.mark.parametrize(
    ("thing", "flags", "words"),
    [
        ("DontCare", ["--format", "kitti"], "KITTI"),
        ("a", ["--split-strategy", "by_dump"], "by_dump"),
    ],
)
def test_capture_refuses_classes_and_splits_that_cannot_be_written(
    nameframe, tmp_path, thing, flags, words
):
    done = nameframe("capture", scenario(tmp_path, thing=thing), "d", "--dataset-out", "o", *flags)
    assert (done.code, words in done.err) == (2, True), done


def test_a_launchpad_setting_of_a_later_asset_is_refused_too(tmp_path):
    scenario(tmp_path)
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("dump", ["one"])
        job = build_definitions(Workspace(tmp_path)).resolve_job_def("generate")
        config = {"ops": {"labels": {"config": {"min_visibility": 0.3}}}}
        with pytest.raises(dg.Failure, match="needs amodal masks"):
            job.execute_in_process(config, instance, "one")


def test_a_class_that_another_scenario_or_dump_has_is_met(tmp_path):
    scenario(tmp_path)
    scenario(tmp_path, name="two", thing="barrel")
    add_dump(tmp_path, 0, frames=1)
    configure(tmp_path, dataset={"classes": "box,barrel,cat", "rename": "crate=box"})
    with pytest.raises(Rendered):
        materialize(Workspace(tmp_path), "raw_dump", "one", render=True)


def test_settings_of_a_stage_that_capture_will_not_run_refuse_nothing(nameframe, tmp_path):
    with pytest.raises(Rendered):
        nameframe("capture", scenario(tmp_path), "dump", "--label-out", "out", "--format", "mot")
