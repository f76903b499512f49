"""A dump whose scenario, model or photographs have changed is outdated, and all say so."""

import shlex

import dagster as dg
import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_assets.assets import build_asset
from nameframe_assets.freshness import check_events, observations
from nameframe_assets.resources import WorkspaceResource
from nameframe_core.pipeline import outdated
from nameframe_core.pipeline.registry import stages
from nameframe_core.scenario.changes import changes
from tests.support import scenes
from tests.support.meshfiles import text_stl

pytestmark = pytest.mark.slow


def scenario(**fields):
    part = {"class": "part", "model": "part.stl", "position": {"uniform": [[0, -3, 0], [2, 3, 0]]}}
    base = scenes.staged(part | {"height": 2}, camera={"resolution": [64, 40]})
    return base | {"name": "parts", "frames": 5, "photos": "photos"} | fields


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "_out/scenarios").joinpath("photos").mkdir(parents=True)
    (folder / "part.stl").write_bytes(text_stl())
    Image.fromarray(np.full((32, 32, 3), 90, np.uint8)).save(folder / "photos/a.png")
    return folder


def test_each_input_is_watched_and_the_printed_command_renders_it(nameframe, folder, monkeypatch):
    def reason():
        [dump] = nf.status(folder.parent).dumps
        assert (dump.state == "outdated") == bool(dump.outdated)
        return dump.outdated

    monkeypatch.setattr(outdated, "_SETTLE_NS", 0)
    shown = {"environment": {"backdrop": "photo"}}
    file = scenes.write(folder / "parts.yaml", scenario(**shown))
    assert (nameframe("run", file).code, nameframe("backfill").code, reason()) == (0, 0, None)

    file.write_text(f"# a comment\n{file.read_text()}")
    assert reason() is None
    Image.fromarray(np.full((32, 32, 3), 10, np.uint8)).save(folder / "photos/b.png")
    assert reason().startswith("photos: b.png added.")
    (folder / "photos/b.png").unlink()
    (folder / "part.stl").write_bytes(text_stl().replace(b"vertex 40", b"vertex 41", 1))
    assert "actors[0].model: part.stl has changed" in reason()
    (folder / "part.stl").write_bytes(text_stl())
    assert reason() is None

    scenes.write(file, scenario(environment=shown["environment"] | {"clouds": 0.9}))
    assert reason().startswith("environment.clouds: 0.3 -> 0.9. Render it: nameframe run ")
    for command in ("status", "backfill"):
        said = nameframe(command).out
        assert ("outdated" in said, "fresh, and published" in said) == (True, False)
    with dg.instance_for_test() as instance:
        for said in ([reason()], []):  # it is reported once
            for event in (events := [*check_events(instance, nf.status(folder.parent))]):
                instance.report_runless_asset_event(event)
            failed = {e.asset_key.path[0]: e.metadata["behind"] for e in events if not e.passed}
            assert [row.data["reason"] for own in failed.values() for row in own.records] == said
    reported = {}
    [seen] = observations(nf.status(folder.parent), reported)
    assert (seen.asset_key.path, seen.metadata["reason"].value) == (["raw_dump"], reason())
    assert not [*observations(nf.status(folder.parent), reported)]

    with dg.instance_for_test() as instance:  # `generate`, launched for several partitions
        instance.add_dynamic_partitions("dump", ["parts"])
        assert not dg.materialize(
            [build_asset(stages()["raw_dump"])],
            instance=instance,
            resources={"workspace": WorkspaceResource(root=str(folder.parent))},
            partition_key="parts",
            tags={"dagster/backfill": "any"},
            raise_on_error=False,
        ).success
    assert nameframe(*shlex.split(reason().partition("Render it: nameframe ")[2])).code == 0
    [seen] = observations(nf.status(folder.parent), reported)
    assert (reason(), seen.description, reported) == (None, "It is fresh.", {})


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"frames": 9, "seed": 2}, ["seed: 0 -> 2", "frames: 5 -> 9"]),
        ({"views": 3}, ["views: 1 -> 3"]),
        ({"render": {"samples": 8}}, ["render.samples: 4 -> 8"]),
        ({"ground": {"surface": "dirt"}}, ["ground.surface: concrete -> dirt"]),
        ({"camera": {"resolution": [80, 40]}}, ["camera.resolution: [64, 40] -> [80, 40]"]),
        ({"camera": {"position": [-9, 0, 1]}}, ["camera.position: [-8, 0, 1] -> [-9, 0, 1]"]),
    ],
)
def test_changes_go_by_the_scenarios_own_names(folder, fields, said):
    def job(given):
        compiled = nf.compile_scenario(scenes.write(folder / "parts.yaml", given))
        return compiled.model_dump(mode="json", exclude_none=True)

    old = scenario(environment={"backdrop": "photo"})
    new = old | fields | {"camera": old["camera"] | fields.get("camera", {})}
    assert changes(job(old), job(new)) == said
