import json
import shlex
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import nameframe_core as nf
from nameframe_core.derive.analytics.columns import TABLES as ANALYTICS_TABLES
from nameframe_core.derive.metadata.columns import TABLES
from nameframe_core.derive.metadata.stage import metadata
from tests.support import docs
from tests.support.augment import augmented_from, flat_video
from tests.support.foreign import edit_json, rectangles, rehash, tree_bytes, write_dump
from tests.support.report import (
    MARKUP,
    ODD_FRAME,
    busy_dump,
    exported,
    frame_files,
    set_environments,
)


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return busy_dump(tmp_path_factory)


@pytest.fixture(scope="module")
def out(dump, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables") / "metadata"
    metadata(dump, folder, workers=1)
    return folder


@pytest.fixture(scope="module")
def coco(dump, tmp_path_factory):
    return exported(dump, tmp_path_factory.mktemp("coco"))


def rows(folder, table):
    return pq.read_table(folder / f"{table}.parquet").to_pylist()


def card(folder):
    text = (folder / "README.md").read_text(encoding="utf-8")
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)


def commands(folder):
    (block,) = (token.content for token in card(folder) if token.info == "sh")
    return [shlex.split(line) for line in block.splitlines()]


def test_the_kept_instances_are_the_exports_annotations(out, coco):
    kept = [row for row in rows(out, "instances") if row["rejected"] is None]
    assert len(kept) == len(coco.anns)
    for row, each in zip(kept, coco.anns.values(), strict=True):
        assert [row[key] for key in "xywh"] == each["bbox"]
        assert row["actor_id"] == each["instance_id"]
        for key in ("frame", "class", "area", "occlusion", "truncated"):
            assert row[key] == each[key]
        far = np.linalg.norm(each["bbox_3d"]["center_camera"])
        assert row["distance_m"] == pytest.approx(far, abs=1e-5)
        assert (row["visible_keypoints"] or 0) == each["keypoints"][2::3].count(2)
    small = coco.getAnnIds(areaRng=[0, 32**2])
    assert sum(row["size"] == "small" for row in kept) == len(small)


def test_frames_actors_and_spawns_are_those_of_the_dump(out, dump):
    frames, records = rows(out, "frames"), frame_files(dump, "frame.json")
    assert [row["frame"] for row in frames] == list(records)
    first = frames[0]
    assert [first[f"camera_{axis}_m"] for axis in "xyz"] == [-8, -4.5, 2]
    assert (first["fov_deg"], first["weather"], first["sequence"]) == (60, "dry", "s0")
    assert json.loads(first["environment"]) == records[first["frame"]]["environment"]
    assert (dump / first["image"]).is_file()

    actors = {(row["frame"], row["actor_id"]): row for row in rows(out, "actors")}
    assert len(actors) == sum(len(record["actors"]) for record in records.values())
    spawns = {(row["frame"], row["actor_id"]): row for row in rows(out, "spawns")}
    for frame, manifest in frame_files(dump, "spawn_manifest.json").items():
        for spawn in manifest["refused"]:
            row = spawns.pop((frame, spawn["id"]))
            assert (row["outcome"], row["reason"]) == ("refused", spawn["reason"])
        for spawn in manifest["placed"]:
            row, actor = spawns.pop((frame, spawn["id"])), actors[frame, spawn["id"]]
            assert [actor[f"{axis}_m"] for axis in "xyz"] == pytest.approx(spawn["position"])
            assert actor["yaw_deg"] == pytest.approx(spawn["yaw_deg"], abs=1e-5)
            assert actor["visible"] == (row["outcome"] != "unseen")
    assert not spawns


def test_a_track_is_one_id_in_one_sequence_as_one_camera_sees_it(tmp_path):
    def ids(*present):
        found = np.zeros((8, 16), int)
        for actor, side in present:
            found[:side, 8 * actor - 8 : 8 * actor - 8 + side] = actor
        return found

    shots = [  # out of order, as an index may be
        ({"sequence": "a", "camera": "l", "step": 30}, ids((1, 5))),
        ({"sequence": "a", "camera": "l", "step": 0}, ids((1, 4), (2, 4))),
        ({"sequence": "a", "camera": "r", "step": 0}, ids((1, 4))),
        ({"sequence": "a", "camera": "l", "step": 10}, ids((1, 2), (2, 4))),
        ({"sequence": "a", "camera": "l", "step": 20}, ids()),
        ({"sequence": "b", "step": 0}, ids((1, 4), (2, 4))),
        ({}, ids((1, 4))),
    ]
    dump = write_dump(tmp_path / "dump", [s[1] for s in shots], lines=[s[0] for s in shots])
    edit_json(dump / "frames/f0005/frame.json", lambda r: r["actors"][1].update(inferred=True))
    rehash(dump)
    metadata(dump, tmp_path / "out")
    keys = "sequence camera actor_id first_frame last_frame visible kept breaks max_area"
    assert [[row[key] for key in keys.split()] for row in rows(tmp_path / "out", "tracks")] == [
        ["a", "l", 1, "f0001", "f0000", 3, 2, 1, 25],
        ["a", "l", 2, "f0001", "f0003", 2, 2, 0, 16],
        ["a", "r", 1, "f0002", "f0002", 1, 1, 0, 16],
        ["b", None, 1, "f0005", "f0005", 1, 1, 0, 16],
    ]


def test_what_a_dump_does_not_say_is_null(tmp_path):
    environments = [
        {"rain": 0.2, "time_of_day": "night"},
        {"rain": 0.5, "time_of_day": 14.5},
        {"rain": "lots", "weather": "fog"},
        {"rain": float("nan"), "weather": [1]},
        None,
    ]
    dump = write_dump(tmp_path / "dump", [rectangles(n, 1) for n in range(5)], images=False)
    timings = [{"frame": "f0001", "a_s": 1}, [], {"frame": "f0001", "a_s": 2, "b_s": "?"}, {}]
    (dump / "timings.jsonl").write_text("\n".join(map(json.dumps, timings)) + '\n{"fra')
    out = tmp_path / "[a]=*"
    found = metadata(set_environments(dump, environments), out)
    assert found.rows == dict(frames=5, actors=5, instances=5, tracks=0, spawns=0, timings=1)  # noqa: C408
    assert [(row["weather"], row["time_of_day"]) for row in rows(out, "frames")] == [
        ("light rain", "night"),
        ("heavy rain", None),
        ("fog", None),
        (None, None),
        (None, None),
    ]
    assert {(row["distance_m"], row["occlusion"]) for row in rows(out, "instances")} == {
        (None, None)
    }
    assert rows(out, "timings")[0]["seconds"] == 2
    assert [command[1] for command in commands(out)] == ["metadata"]


def test_the_files_do_not_depend_on_workers_or_place(out, dump, tmp_path):
    moved = shutil.copytree(dump, tmp_path / "moved")
    metadata(moved, tmp_path / "out", workers=3)
    assert tree_bytes(tmp_path / "out") == tree_bytes(out)


def test_a_damaged_manifest_stops_it_or_leaves_its_frame_out(dump, tmp_path):
    broken = shutil.copytree(dump, tmp_path / "broken")
    (broken / "frames/plugin_000003/spawn_manifest.json").write_text("{}")
    with pytest.raises(nf.CheckFailed, match="plugin_000003"):
        metadata(broken, tmp_path / "out")
    found = metadata(broken, tmp_path / "out", rules=nf.LabelRules(skip_bad_frames=True))
    assert (found.frames, list(found.skipped)) == (11, ["plugin_000003"])
    assert found.kept == sum(row["kept"] for row in rows(tmp_path / "out", "frames"))


def test_the_cards_commands_make_the_same_tables(out, dump, nameframe, tmp_path):
    names = {"SCENARIO": dump.with_name("dump.yaml")}
    for _, *arguments in commands(out):
        assert nameframe(*(names.get(word, word) for word in arguments)).code == 0
    assert tree_bytes(tmp_path / "OUT", ["timings.parquet"]) == tree_bytes(out, ["timings.parquet"])
    job = json.loads((dump / "job.json").read_text())
    text = (out / "README.md").read_text(encoding="utf-8")
    assert all(value in text for value in (job["job_hash"], *job["inputs"].values()))


def test_the_cards_commands_repeat_an_import_and_an_augmented_dump(nameframe, tmp_path):
    masks, video = tmp_path / "masks", flat_video(tmp_path / "clip.mp4")
    masks.mkdir()
    Image.fromarray(rectangles(0).astype(np.uint8)).save(masks / "0001.png")
    settings = nf.ImportSettings(format="masks", class_name="-it's $(a)", sequence=True)
    nf.import_capture(masks, tmp_path / "imported", settings)
    augmented_from(tmp_path / "imported", tmp_path / "with_overlay", video, boxes="original")
    for name in ("imported", "with_overlay"):
        first = metadata(tmp_path / name, tmp_path / f"{name}.1", rules=nf.LabelRules(min_size=15))
        names = {"SOURCE": masks, "PARENT": "imported", "DUMP": f"again/{name}", "OUT": f"{name}.2"}
        for _, *words in commands(tmp_path / f"{name}.1"):
            typed = (names.get(word, word.replace("VIDEO", video.name)) for word in words)
            assert nameframe(*typed).code == 0
        assert first.rejected and tree_bytes(tmp_path / f"{name}.1") == tree_bytes(
            tmp_path / f"{name}.2"
        )


def test_names_stay_text_in_the_tables_the_card_and_its_command(tmp_path):
    lines = [{"frame": ODD_FRAME}]
    classes = (MARKUP, "_a_ www.b.c ~~d~~ ```")
    dump = write_dump(tmp_path / "dump", [rectangles(0)], classes, name="# <b>é", lines=lines)
    source = {"format": "masks", "options": {"class": f"-{MARKUP}```"}, "from": "/home/me/masks"}
    edit_json(dump / "dump.json", lambda header: header["source"].update(source))
    metadata(dump, tmp_path / "out")
    assert {(r["frame"], r["class"]) for r in rows(tmp_path / "out", "instances")} == {
        (ODD_FRAME, name) for name in classes
    }
    inline = [token.children for token in card(tmp_path / "out") if token.type == "inline"]
    assert {part.type for parts in inline for part in parts} == {"text", "code_inline"}
    texts = ["".join(part.content for part in parts) for parts in inline]
    assert {"# <b>é", *classes} <= set(texts) and not any("/home" in text for text in texts)
    assert commands(tmp_path / "out")[0][-1] == f"--class=-{MARKUP}```"


def test_the_manual_and_the_files_describe_every_column(out):
    manual = docs.text("metadata.md")
    for table in (*TABLES, *ANALYTICS_TABLES):
        assert "\n".join(table.markdown()) in manual
    for file in out.glob("*.parquet"):
        assert all(field.metadata[b"description"] for field in pq.read_schema(file))


def test_the_manuals_three_questions_get_the_right_answers(out, dump, coco, monkeypatch):
    monkeypatch.chdir(out.parent)
    answers = {}
    for example in docs.blocks("metadata.md", "python"):
        exec(example, answers)
    kept = list(coco.anns.values())

    hidden = Counter(a["class"] for a in kept if a["occlusion"] > 0.5)
    total = Counter(a["class"] for a in kept)
    assert hidden and dict(
        answers["hidden"].select("class", "half_hidden").rows()
    ) == pytest.approx({name: hidden[name] / total[name] for name in total})
    far = dict.fromkeys(total, 0)
    for each in kept:
        if each["bbox"][3] >= 20:
            metres = np.linalg.norm(each["bbox_3d"]["center_camera"])
            far[each["class"]] = max(far[each["class"]], metres)
    reach = answers["reach"].group_by("class").agg(pl.col("furthest_m").max())
    assert dict(reach.rows()) == pytest.approx({k: v for k, v in far.items() if v}, abs=1e-4)
    manifests = frame_files(dump, "spawn_manifest.json").values()
    asked = Counter(spawn["group"] for each in manifests for spawn in each["requested"])
    waste = answers["waste"].row(0, named=True)
    assert dict(answers["waste"].select("group", "requested").rows()) == asked
    assert waste["kept"] == 0 and answers["waste"].filter(group=5)["refused"].item() == 0.5
