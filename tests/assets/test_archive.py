"""Backfills, the schedule, the sensor, the collection and the gate, over archived dumps."""

import errno
import io
import json
import os
import shutil
import sys
import threading
import time

import cv2
import dagster as dg
import numpy as np
import pytest
from dagster._core.storage.runs import SqlRunStorage

import nameframe_core as nf
from nameframe_assets.assets import build_asset
from nameframe_assets.graph import build_definitions
from nameframe_assets.instance import open_instance
from nameframe_assets.launch import RunSpec, execute
from nameframe_assets.resources import WorkspaceResource
from nameframe_core.derive.report import stage as report_stage
from nameframe_core.derive.similar import signature_cache
from nameframe_core.derive.verify import stage as verify_stage
from nameframe_core.formats import writer
from nameframe_core.formats.coco.writer import Coco
from nameframe_core.pipeline import intake, publish
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.runtimes import capture
from tests.support import scenes
from tests.support.archive import add_dump, configure, identities, live_through, states, touched
from tests.support.foreign import rectangles, tree_bytes, write_dump
from tests.support.histories import picture

pytestmark = pytest.mark.slow

ONE = ("backfill", "--workers", "1")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "_out").mkdir()
    return tmp_path / "_out"


@pytest.fixture
def instance(root):
    with open_instance(Workspace(root)) as opened:
        yield opened


def tick(root, name):
    defs = build_definitions(Workspace(root))
    with open_instance(Workspace(root)) as instance:
        places = {"instance": instance, "repository_def": defs.get_repository_def()}
        if name == "derive_stale":
            return defs.resolve_schedule_def(name).evaluate_tick(
                dg.build_schedule_context(**places)
            )
        return defs.resolve_sensor_def(name).evaluate_tick(dg.build_sensor_context(**places))


def scheduled(root):
    requests = tick(root, "derive_stale").run_requests
    return {r.partition_key: {key.to_user_string() for key in r.asset_selection} for r in requests}


def test_an_archive_lives_through_changes(nameframe, root):
    live_through(lambda *words: nameframe(*words, *ONE[1:] * (words == ("backfill",))), root, 3)


def test_several_at_a_time_give_the_bytes_of_one_at_a_time(nameframe, root, instance, tmp_path):
    for number in range(2):
        add_dump(root, number)
        add_dump(tmp_path / "alone", number)
    assert "would derive d01: verification, labels" in nameframe("backfill", "--dry-run").out
    assert not (root / "d01/verification").exists()
    assert nameframe("backfill", "--workers", "2").code == 0
    assert nameframe(*ONE, "--workspace", "alone").code == 0
    for folder in ("d00", "d01", "collection"):
        assert tree_bytes(root / folder) == tree_bytes(tmp_path / "alone" / folder)
    runs = sorted((run.job_name, run.tags.get("dagster/partition")) for run in instance.get_runs())
    assert runs == [("collect", None), ("derive", "d00"), ("derive", "d01")]


def test_an_empty_collection_says_what_it_waits_for(nameframe, root):
    configure(root)
    assert "waiting: no dump is ready" in nameframe("status").out


@pytest.mark.usefixtures("history_in_memory")
def test_a_new_format_version_rebuilds_that_format_alone(nameframe, root, monkeypatch):
    add_dump(root, 0)
    nameframe(*ONE)
    before = identities(root)
    reason = f"dataset: the version of coco changed from {Coco.version} to 99"
    monkeypatch.setattr(Coco, "version", 99)
    assert states(nameframe)["d00"]["reason"] == reason
    nameframe(*ONE)
    assert touched(before, identities(root)) == {"dataset", "dataset/coco", "validation"}


@pytest.mark.usefixtures("history_in_memory")
def test_new_versions_of_two_stages_that_are_not_neighbours_need_one_backfill(
    nameframe, root, monkeypatch
):
    add_dump(root, 0)
    nameframe(*ONE)
    before = identities(root)
    for stage in (verify_stage, report_stage):
        monkeypatch.setattr(stage, "VERSION", stage.VERSION + 1)
    for name in ("collection/dataset", ".published"):
        shutil.rmtree(root / name)
    done = nameframe(*ONE)
    assert done.code == 0, done
    assert touched(before, identities(root)) == {"verification", "report"}
    assert (root / "published/splits.json").exists()


@pytest.mark.usefixtures("history_in_memory")
def test_one_new_dump_neither_decodes_nor_copies_the_others(nameframe, root, monkeypatch):
    add_dump(root, 0)
    done = nameframe(*ONE)
    assert done.code == 0, done
    before, decoded, copied = json.loads((root / "published/splits.json").read_text()), [], []
    signature, copy = signature_cache.signature, writer._copy
    monkeypatch.setattr(
        signature_cache, "signature", lambda rgb: decoded.append(1) or signature(rgb)
    )
    monkeypatch.setattr(writer, "_copy", lambda a, b: copied.append(b.name[:3]) or copy(a, b))
    add_dump(root, 1, seeds=[4, 101, 102, 103, 104, 105])  # its first frame is one of d00's
    done = nameframe(*ONE)
    assert done.code == 0, done
    assert (len(decoded), set(copied)) == (5, {"d01"})
    after = json.loads((root / "published/splits.json").read_text())
    assert all(set(before[split]) <= set(after[split]) for split in before)
    assert ("d00/f0004" in after["val"]) == ("d01/f0000" in after["val"])
    assert json.loads((root / "collection/validation/validation.json").read_text())["leaks"] == []


def test_the_gate_keeps_a_dump_out_and_holds_back_publication(nameframe, root):
    settings = {"dataset": {"split_strategy": "sequential"}, "validate": {"fail_under": 80}}
    configure(root, **settings)
    add_dump(root, 0)
    add_dump(root, 1, seeds=[11, 12, 13, 14, 11])  # it leaks into itself
    assert nameframe(*ONE).code == 1
    members = json.loads((root / "collection/members.json").read_text())
    assert members["members"] == ["d00"]
    assert "below the gate of 80" in members["excluded"]["d01"]
    published = tree_bytes(root / "published")

    shutil.rmtree(root / "d01")
    # Valid alone, but all of its frames have trained, so the collection is left with no val split.
    shutil.rmtree(root / "d00")
    add_dump(root, 2, seeds=[0, 1, 2, 3])
    add_dump(root, 3, seeds=[3, 2, 1, 0])
    done = nameframe(*ONE)
    assert (done.code, "collection_validation is failed" in done.out) == (1, True)
    assert tree_bytes(root / "published") == published != tree_bytes(root / "collection/dataset")
    assert "below the gate" in execute_collection(root, "published").problem


def execute_collection(root, name):
    with open_instance(Workspace(root)) as instance:
        return execute(Workspace(root), instance, RunSpec("collect", None, [dg.AssetKey(name)]))


def test_the_sensor_adopts_waits_and_retires(root, instance, tmp_path):
    def partitions():
        result = tick(root, "discover_partitions")
        assert not result.run_requests
        return sorted(instance.get_dynamic_partitions("dump")), result

    scenes.write(root / "scenarios/any.yaml", scenes.yard())
    add_dump(root, 0)
    missing = add_dump(root, 1) / "frames/f0004/rgb.png"
    missing.rename(tmp_path / "late.png")
    (root / "linked").mkdir()
    (root / "linked/dump").symlink_to(add_dump(tmp_path / "share", 2))
    write_dump(root / "a,b/dump", [rectangles(0)])
    keys, result = partitions()
    assert keys == ["d00", "linked", "yard"]
    made = (e for e in result.asset_events if isinstance(e, dg.AssetMaterialization))
    assert [event.partition for event in made] == ["d00", "linked"]
    assert "'a,b' cannot be a name" in result.skip_message

    (tmp_path / "late.png").rename(missing)
    shutil.rmtree(root / "d00/dump")
    assert partitions()[0] == ["d01", "linked", "yard"]

    (tmp_path / "share").rename(tmp_path / "unmounted")
    with pytest.raises(dg.Failure, match="cannot be reached"):
        partitions()
    assert "linked" in instance.get_dynamic_partitions("dump")


def test_a_share_that_is_down_fails_the_backfill_and_shrinks_nothing(nameframe, root, tmp_path):
    add_dump(root, 0)
    (root / "linked").symlink_to(add_dump(tmp_path / "share", 1).parent)
    assert nameframe(*ONE).code == 0
    published = tree_bytes(root / "published")
    (tmp_path / "share").rename(tmp_path / "unmounted")
    assert [nameframe(*command).code for command in (["status"], ONE)] == [1, 1]
    assert "waits for linked" in execute_collection(root, "collection_dataset").problem
    assert tree_bytes(root / "published") == published
    (root / "linked").unlink()
    assert nameframe(*ONE).code == 0
    assert len(list(root.glob("published/yolo/images/*/*"))) == 5


def test_a_stalled_copy_fails_and_is_tried_again_when_it_goes_on(nameframe, root, monkeypatch):
    file = add_dump(root, 0) / "frames/f0001/rgb.png"
    content = file.read_bytes()
    file.unlink()
    assert (nameframe(*ONE).code, states(nameframe)["d00"]["state"]) == (0, "waiting")
    monkeypatch.setattr(intake, "_COPY_STALLED_S", 0)
    assert (nameframe(*ONE).code, scheduled(root)) == (1, {})
    file.write_bytes(content)
    assert "verification" in scheduled(root)["d00"]


def test_the_schedule_asks_for_exactly_what_is_stale_and_idle(nameframe, root, instance):
    add_dump(root, 0)
    add_dump(root, 1)
    nameframe(*ONE)
    assert scheduled(root) == {}
    assert not tick(root, "refresh_collection").run_requests
    configure(root, dataset={"val_frac": 0.4})
    assert scheduled(root) == dict.fromkeys(["d00", "d01"], frozenset({"dataset", "validation"}))

    job = build_definitions(Workspace(root)).resolve_job_def("derive")
    busy = instance.create_run_for_job(
        job, status=dg.DagsterRunStatus.STARTED, tags={"dagster/partition": "d00"}
    )
    assert list(scheduled(root)) == ["d01"]
    assert not tick(root, "refresh_collection").run_requests
    (root / f".runs/{busy.run_id}.running").touch()  # as a killed process leaves it
    assert list(scheduled(root)) == ["d00", "d01"]
    assert instance.get_run_by_id(busy.run_id).is_failure
    assert tick(root, "refresh_collection").run_requests


def test_the_collection_follows_a_schedule_that_was_switched_on_in_the_ui(nameframe, root):
    add_dump(root, 0)
    nameframe("run", root / "d00/dump")
    assert not tick(root, "refresh_collection").run_requests
    assert scheduled(root) == {}  # its first tick, with no cron in nameframe.yaml
    [request] = tick(root, "refresh_collection").run_requests
    assert dg.AssetKey("published") in request.asset_selection


def test_an_error_is_not_repeated_by_the_schedule_but_is_by_a_backfill(nameframe, root):
    add_dump(root, 0)
    scenes.write(root / "d00/dataset/mine.txt", "keep")
    assert nameframe(*ONE).code == 1
    assert "mine.txt" in states(nameframe)["d00"]["reason"]
    assert scheduled(root) == {}
    (root / "d00/dataset/mine.txt").unlink()
    assert nameframe(*ONE).code == 0


def test_no_schedule_sensor_or_backfill_can_render(nameframe, root, instance, monkeypatch):
    small = scenes.yard(2, (64, 36))
    nameframe("run", scenes.write(root / "scenarios/edited.yaml", small | {"name": "edited"}))
    scenes.write(root / "scenarios/edited.yaml", small | {"name": "edited", "seed": 1})
    scenes.write(root / "scenarios/new.yaml", small | {"name": "new"})
    shutil.rmtree(root / "edited/verification")
    rendered, before = [], tree_bytes(root / "edited/dump")
    monkeypatch.setattr(capture, "capture_job", lambda *given, **_: rendered.append(given))

    assert list(scheduled(root)) == ["edited"]
    assert nameframe(*ONE).code == 0
    job = build_definitions(Workspace(root)).resolve_job_def("derive")
    raw_dump, resources = (
        build_asset(stages()["raw_dump"]),
        {"workspace": WorkspaceResource(root=str(root))},
    )
    for key in ("edited", "new"):
        execute(
            Workspace(root),
            instance,
            RunSpec("derive", key, list(job.asset_layer.executable_asset_keys)),
        )
        for tag in ("dagster/backfill", "dagster/schedule_name", "dagster/sensor_name"):
            options = {"instance": instance, "resources": resources, "raise_on_error": False}
            dg.materialize([raw_dump], partition_key=key, tags={tag: "any"}, **options)
    assert (rendered, tree_bytes(root / "edited/dump")) == ([], before)
    dg.materialize([raw_dump], partition_key="new", **options)
    assert len(rendered) == 1  # the same call, asked for by a person


def test_sources_are_imported_once_they_stop_growing(nameframe, root, instance):
    def write_frames(folder, seeds, age_s):
        folder.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            cv2.imwrite(str(folder / f"{seed}.png"), rectangles(seed).astype(np.uint8))
            cv2.imwrite(str(root / f"photos/{seed}.png"), rectangles(seed).astype(np.uint8) * 50)
        for path in [*root.glob("photos/**/*"), root / "photos", *folder.iterdir(), folder]:
            os.utime(path, (time.time() - (age_s if folder in (path, path.parent) else 99),) * 2)

    (root / "photos").mkdir()
    entry = {"glob": "incoming/*/masks", "format": "masks", "images": "photos", "class": "part"}
    configure(root, sources=[entry])
    write_frames(root / "incoming/done/masks", range(5), 99)
    write_frames(root / "incoming/busy/masks", range(5, 8), 1)
    assert "source_import" in scheduled(root)["done_masks"]
    assert instance.get_dynamic_partitions("dump") == ["done_masks"]
    assert nameframe(*ONE).code == 0
    assert [dump["state"] for dump in states(nameframe).values()] == ["waiting", "fresh"]

    write_frames(root / "incoming/done/masks", [9], 99)
    assert nameframe(*ONE).code == 0
    assert len(list(root.glob("published/yolo/images/*/done_masks_*"))) == 6
    assert len(list(root.glob("done_masks/superseded/*"))) == 1


@pytest.mark.usefixtures("history_in_memory")
def test_augmented_dumps_flow_through_the_graph(nameframe, root):
    (root / "videos").mkdir()
    video = cv2.VideoWriter(
        str(root / "videos/a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (32, 24)
    )
    video.write(np.full((24, 32, 3), 200, np.uint8))
    video.release()
    ids, images = zip(*(picture(layout, 0) for layout in range(5)), strict=True)
    parent = tree_bytes(write_dump(root / "d00/dump", ids, ("cat", "dog"), images=images))
    augmented = []
    for scale in (0.1, 0.2):
        configure(
            root, augment={"overlay_video_path": "videos", "probability": 1, "overlay_scale": scale}
        )
        assert nameframe(*ONE).code == 0
        augmented.append(tree_bytes(root / "d00_overlay/dump"))
    assert list(states(nameframe)) == ["d00", "d00_overlay"]
    assert (augmented[0] != augmented[1], tree_bytes(root / "d00/dump")) == (True, parent)
    held_out = json.loads((root / "published/splits.json").read_text())["val"]
    assert held_out == [held_out[0], held_out[0].replace("d00", "d00_overlay")]
    configure(root, augment={"overlay_video_path": "videos", "probability": 0})
    assert nf.status(root).membership.members == ("d00",)


@pytest.mark.usefixtures("history_in_memory")
def test_status_opens_no_frame(nameframe, root):
    add_dump(root, 0)
    nameframe(*ONE)
    add_dump(root, 1)
    opened, watching = [], [True]  # a hook cannot be taken away
    sys.addaudithook(lambda event, given: watching and event == "open" and opened.append(given[0]))
    found = nf.status(root).dumps
    watching.clear()
    assert [dump.state for dump in found] == ["fresh", "stale"]
    assert any("dump.json" in str(file) for file in opened)
    assert not any("/dump/frames/" in str(file) for file in opened)


def test_the_pool_bounds_captures_and_a_partition_has_one_writer(root, monkeypatch):
    running, seen, real, two_at_once = [], [], capture.capture_job, threading.Event()

    def slow(job, path, *arguments, **_):
        if path.exists():  # the second run of one partition, which has nothing to capture
            return real(job, path, *arguments)
        running.append(job.name)
        seen.append(tuple(running))
        if len(running) == 2:
            two_at_once.set()
        two_at_once.wait(60)
        time.sleep(0.3)  # for a third to come in, if it can
        running.remove(job.name)
        return real(job, path, *arguments)

    monkeypatch.setattr(capture, "capture_job", slow)
    configure(root, capture={"at_once": 2})
    for name in "abc":
        scenes.write(
            root / f"scenarios/{name}.yaml", scenes.staged(scenes.box([0, 0, 0]), name=name)
        )
    threads = [
        threading.Thread(
            target=materialize,
            args=(Workspace(root), "raw_dump", name),
            kwargs={"workers": 1, "render": True},
        )
        for name in "aabc"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(seen), max(map(len, seen))) == (3, 2)
    assert all(len(set(names)) == len(names) for names in seen)
    assert len(list(root.glob("*/dump/index.jsonl"))) == 3


def test_prune_deletes_only_what_is_confirmed_and_ours(nameframe, root, tmp_path, monkeypatch):
    current = add_dump(root, 0)
    old = [
        shutil.copytree(current, root / f"d00/superseded/{name}") for name in ("old", "annotated")
    ]
    (old[1] / "notes.txt").write_text("mine")
    (root / "d00/superseded/link").symlink_to(add_dump(tmp_path / "share", 1))
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert "Deleted 0 of 3" in nameframe("prune").out
    assert "Deleted 2 of 3" in nameframe("prune", "--yes").out
    assert list((root / "d00/superseded").iterdir()) == [old[1]]
    assert nf.verify(current).ok
    assert nf.verify(tmp_path / "share/d01/dump").ok


def test_prune_keeps_a_dump_that_is_linked_to_or_gains_a_file_meanwhile(root):
    current = add_dump(root, 0)
    linked, noted = (shutil.copytree(current, root / f"d00/superseded/{n}") for n in "ab")
    (root / "revived").mkdir()
    (root / "revived/dump").symlink_to(linked)
    left = nf.prune(root, confirm=lambda _: (noted / "notes.txt").write_text("mine"))
    assert [each.path for each in left] == [noted]
    assert tree_bytes(root / "revived/dump") == tree_bytes(current)


def test_a_disk_that_fills_while_publishing_blocks_no_later_run(nameframe, root, monkeypatch):
    def until_full(source, target, *_, **__):
        shutil.copytree(source, target, dirs_exist_ok=True)
        os.truncate(target / ".nameframe", 150)
        raise OSError(errno.ENOSPC, "No space left on device")

    add_dump(root, 0)
    with monkeypatch.context() as patch:
        patch.setattr(publish, "share_tree", until_full)
        assert "No space left" in nameframe(*ONE).out
    image = next(root.glob("collection/dataset/yolo/images/train/*"))
    image.rename(root / ".aside")
    assert f"{image.name} was removed" in execute_collection(root, "published").problem
    assert not (root / "published").exists()
    (root / ".aside").rename(image)
    assert nameframe(*ONE).code == 0
    assert tree_bytes(root / "published") == tree_bytes(root / "collection/dataset")


def test_a_run_whose_end_was_never_recorded_holds_up_no_schedule(nameframe, root, monkeypatch):
    def no_memory(*_):
        raise MemoryError

    add_dump(root, 0)
    monkeypatch.setattr(stages()["verification"], "run", no_memory)
    with monkeypatch.context() as patch:  # as on a full disk
        patch.setattr(SqlRunStorage, "handle_run_event", lambda *_, **__: None)
        done = nameframe("run", root / "d00")
    assert (done.code, done.err.count("\n"), "not enough memory" in done.err) == (2, 1, True)
    assert list(scheduled(root)) == ["d00"]


def test_a_bad_cron_is_named(nameframe, root):
    configure(root, schedule="every night")
    add_dump(root, 0)
    done = nameframe("backfill")
    assert (done.code, 'cron "every night"' in done.err) == (2, True)


@pytest.mark.usefixtures("history_in_memory")
def test_settings_for_many_dumps_fail_none_and_class_ids_hold(nameframe, root):
    configure(root, dataset={"split_strategy": "by_dump", "rename": {"bus": "car"}})
    for number, (name, classes) in enumerate({"m": ("car", "bus"), "n": ("car", "man")}.items()):
        write_dump(root / name / "dump", [rectangles(10 * number + n) for n in range(5)], classes)
    assert nameframe(*ONE).code == 0
    write_dump(root / "a/dump", [rectangles(n) for n in range(50, 55)], ("dog", "man"))
    assert nameframe(*ONE).code == 0
    assert json.loads((root / "published/dataset.json").read_text())["classes"] == [
        "car",
        "man",
        "dog",
    ]
    assert not (root / "published/yolo/data.yaml").samefile(
        root / "collection/dataset/yolo/data.yaml"
    )
