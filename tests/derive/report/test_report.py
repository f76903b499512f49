import json
import re

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

import nameframe_core as nf
from nameframe_core.base.documents import read_record
from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.report import sample, stage
from nameframe_core.derive.similar import signature, signature_cache
from nameframe_core.dump import png
from tests.support import docs
from tests.support.augment import augmented_from, flat_video
from tests.support.foreign import edit_json, rectangles, rehash, tree_bytes, write_dump
from tests.support.report import busy_dump, exported


def images(count, shape=(8, 12)):
    """Unrelated images of 96 x 64."""
    cells = np.random.default_rng(0).integers(30, 230, (count, *shape, 3), np.uint8)
    return list(cells.repeat(64 // shape[0], 1).repeat(96 // shape[1], 2))


def good_frames(count=10):
    return [rectangles(seed, 2) for seed in range(count)], images(count)


def gallery(out):
    page = (out / "index.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="gallery-data">(.*?)</script>', page)[1])


def strips(out):
    found = gallery(out)
    return {
        strip["title"]: {found["views"][n]["name"]: note for n, note in strip["slides"]}
        for strip in found["strips"]
    }


def empty(id_maps, rgb):
    id_maps[3][:] = id_maps[7][:] = 0


def specks(id_maps, rgb):
    for ids in id_maps:
        ids[-1, 0] = 3


def one_sided(id_maps, rgb):
    for ids in id_maps:
        ids[ids == 2] = 3


def badly_lit(id_maps, rgb):
    rgb[3] //= 10
    rgb[7][:40] = 255


def repeated(id_maps, rgb):
    rgb[3], rgb[5], rgb[7] = rgb[0], rgb[0] + 3, rgb[1] - 3


@pytest.mark.parametrize(
    ("plant", "gate", "value", "advice", "worst"),
    [
        (empty, "max_empty", 0.2, "camera.look_at", {"f0003": "no label", "f0007": "no label"}),
        (specks, "max_rejected", 1 / 3, "`min_size` rejected the most", {"f0000": "1 rejected"}),
        (one_sided, "min_balance", 0, '"even" has 0 labels', {}),
        (
            badly_lit,
            "max_badly_exposed",
            0.2,
            "time_of_day",
            {"f0003": "too dark", "f0007": "too bright"},
        ),
        (repeated, "max_duplicates", 0.3, "camera.position", {"f0005": "like f0000"}),
    ],
)
def test_a_planted_flaw_fails_its_gate_alone(tmp_path, plant, gate, value, advice, worst):
    id_maps, rgb = good_frames()
    plant(id_maps, rgb)
    dump = write_dump(tmp_path / "dump", id_maps, ("even", "odd"), images=rgb)
    imported = nf.report(dump, tmp_path / "out").gates[gate].advice
    assert imported and not re.search("`(camera|region|count|environment)", imported)
    edit_json(dump / "dump.json", lambda header: header["source"].update(kind="capture", job="0"))
    found = nf.report(dump, tmp_path / "out")
    assert [name for name, each in found.gates.items() if each.state == "failed"] == [gate]
    assert found.gates[gate].value == pytest.approx(value)
    (sentence,) = found.failed_gates
    assert advice in sentence and gate in sentence
    assert strips(tmp_path / "out").get("Worst", {}).items() >= worst.items()
    assert read_record(tmp_path / "out/report.json", stage.ReportSummary) == found


def test_strict_exits_1_just_past_a_threshold_and_still_writes_the_page(nameframe, tmp_path):
    id_maps, rgb = good_frames()
    empty(id_maps, rgb)
    write_dump(tmp_path / "dump", id_maps, images=rgb)
    assert nameframe("report", "dump", "lax").code == 0
    assert nameframe("report", "dump", "lax", "--strict", "--max-empty", 0.2).code == 0
    ended = nameframe("report", "dump", "out", "--strict", "--max-empty", 0.19)
    assert ended.code == 1 and "Empty frames" in ended.out + ended.err
    assert (tmp_path / "out/index.html").is_file()


def test_refused_spawns_name_the_actors_to_change(tmp_path, tmp_path_factory):
    found = nf.report(busy_dump(tmp_path_factory), tmp_path, nf.ReportSettings(max_refused=0))
    assert found.spawns.refused == 12
    assert "`actors[5]`" in found.gates["max_refused"].advice


def test_an_augmented_dump_shows_what_its_overlay_covers(tmp_path, tmp_path_factory):
    video, dump = flat_video(tmp_path / "clip.mp4"), busy_dump(tmp_path_factory)
    augmented = augmented_from(dump, tmp_path / "with_overlay", video, overlay_scale=0.5, seed=0)
    found = nf.report(augmented, tmp_path / "out")
    assert "`overlay_scale`" in found.gates["max_rejected"].advice
    things = [thing for view in gallery(tmp_path / "out")["views"] for thing in view["things"]]
    assert sum(thing.get("rule") == "overlay" for thing in things) == found.rejected["overlay"]
    assert found.kept == len(exported(augmented, tmp_path / "coco").anns)


@pytest.mark.parametrize("mark", ["ego", "ignore"])
def test_ego_and_ignored_actors_count_against_no_gate(tmp_path, mark):
    id_maps, rgb = good_frames(3)
    for ids in id_maps:
        ids[60:] = 3
    dump = write_dump(tmp_path / "dump", id_maps, ("own car", "a", "b"), images=rgb)
    for file in dump.glob("frames/*/frame.json"):
        edit_json(file, lambda record: record["actors"][-1].update({mark: True}))
    rehash(dump)
    found = nf.report(dump, tmp_path / "out")
    assert (found.rejected, found.failed_gates) == ({mark: 3}, ())


def test_a_frame_with_an_error_is_not_noted_for_its_warning(tmp_path):
    id_maps, rgb = good_frames(3)
    rgb[1][:] = 0
    dump = write_dump(tmp_path / "dump", id_maps, images=rgb)
    np.save(dump / "frames/f0001/depth.npy", np.full((64, 96), np.nan, np.float32))
    rehash(dump)
    nf.report(dump, tmp_path / "out", verification=nf.verify(dump))
    assert strips(tmp_path / "out")["Worst"]["f0001"].startswith("rgb error")


@pytest.mark.parametrize(
    ("id_maps", "classes", "judged"),
    [
        ([rectangles(0)], ("a",), {"max_empty": "passed", "max_rejected": "passed"}),
        ([np.zeros((4, 4), int)], (), {}),
        ([], ("a",), {"max_empty": "failed"}),
    ],
)
def test_a_gate_that_lacks_its_input_is_skipped(tmp_path, id_maps, classes, judged):
    dump = write_dump(tmp_path / "dump", id_maps, classes, images=False)
    found = nf.report(dump, tmp_path / "out")
    assert {n: gate.state for n, gate in found.gates.items() if gate.state != "skipped"} == judged
    assert (found.verification, found.spawns) == ("skipped", None)


def test_a_large_dump_decodes_only_what_it_shows_or_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "MOST_DECODED", 12)
    id_maps = [rectangles(seed, 1) for seed in range(60)]
    id_maps[41][:8, :8] = 2
    rgb = images(60)
    for number in range(1, 60):  # a slow film: each image is like the one before
        rgb[number] = rgb[number - 1].copy()
        rgb[number][0, 0, 0] = number
    lines = [{"sequence": "s", "camera": "ab"[n % 2], "step": n // 2} for n in range(60)]
    dump = write_dump(tmp_path / "dump", id_maps, ("rare", "usual"), lines=lines, images=rgb)
    decoded, read = set(), png.read  # every decoding of a PNG begins there
    monkeypatch.setattr(png, "read", lambda data: decoded.add(data) or read(data))
    nf.label(dump, tmp_path / "labels")
    decoded.clear()
    settings = nf.ReportSettings(previews=12)
    found = nf.report(dump, tmp_path / "out", settings, labels=tmp_path / "labels", workers=1)
    assert (len(found.previews), found.sampled) == (12, 6)
    assert 12 < len(decoded) <= 24
    assert "f0041" in found.previews  # the only frame with the rare class
    assert "--stride" in found.gates["max_duplicates"].advice
    clip = [int(name[1:]) for name in strips(tmp_path / "out")["Sequence s, camera a"]]
    assert np.diff(clip).tolist() == [2] * 5


@pytest.mark.parametrize(("apart", "change"), [(1, 1), (40, 0)])
def test_a_sample_finds_alike_neighbours_and_distant_copies(tmp_path, monkeypatch, apart, change):
    monkeypatch.setattr(sample, "MOST_DECODED", 40)
    rgb = images(80)
    for number in range(80):
        if number // apart % 2:  # half of them
            rgb[number] = rgb[number - apart] + change
    dump = write_dump(tmp_path / "dump", [rectangles(0)] * 80, images=rgb)
    found = nf.report(dump, tmp_path / "out", nf.ReportSettings(previews=1))
    # Two standard errors of a draw of 20 from 80. Compared among themselves, they would give 0.12.
    assert found.gates["max_duplicates"].value == pytest.approx(0.5, abs=0.2)


def test_the_sample_signs_a_jpeg_as_the_split_does(tmp_path, monkeypatch):
    dump = write_dump(tmp_path / "dump", [rectangles(0, width=640, height=400)], images=False)
    noise = np.random.default_rng(0).integers(0, 256, (400, 640, 3), np.uint8)
    Image.fromarray(noise).save(dump / "frames/f0000/rgb.jpg")
    rehash(dump)
    signed = []
    for module in (sample, signature_cache):
        monkeypatch.setattr(module, "signature", lambda rgb: signed.append(rgb) or signature(rgb))
    nf.report(dump, tmp_path / "report")
    nf.dataset(dump, tmp_path / "dataset")
    by_report, by_split = signed
    assert np.array_equal(by_report, by_split)


def test_images_shrink_to_keep_the_page_small(tmp_path, monkeypatch):
    monkeypatch.setattr("nameframe_core.derive.report.gallery._GALLERY_BYTES", 200_000)
    noise = list(np.random.default_rng(0).integers(0, 256, (3, 400, 700, 3), np.uint8))
    id_maps = [rectangles(seed, width=700, height=400) for seed in range(3)]
    found = nf.report(write_dump(tmp_path / "dump", id_maps, images=noise), tmp_path / "out")
    assert len(found.previews) == 3
    assert len(json.dumps(gallery(tmp_path / "out")["views"])) < 200_100


def test_the_files_do_not_depend_on_workers_strictness_or_place(tmp_path, tmp_path_factory):
    dump = busy_dump(tmp_path_factory)
    nf.report(dump, tmp_path / "a", workers=1)
    nf.report(dump, tmp_path / "b", nf.ReportSettings(strict=True), workers=3)
    files = tree_bytes(tmp_path / "a")
    assert files == tree_bytes(tmp_path / "b")
    assert not any(str(dump.parent).encode() in data for data in files.values())


def test_only_a_verified_report_has_the_workspaces_stamp(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(0)])
    nf.label(dump, tmp_path / "labels")
    stamp = stage.report_stamp("foreign", read_stamp(tmp_path / "labels"), nf.ReportSettings())
    for verification in (None, nf.verify(dump)):
        nf.report(dump, tmp_path / "out", labels=tmp_path / "labels", verification=verification)
        assert (read_stamp(tmp_path / "out") == stamp) == (verification is not None)


def test_a_damaged_image_stops_the_report_or_is_listed(tmp_path):
    id_maps, rgb = good_frames(3)
    dump = write_dump(tmp_path / "dump", id_maps, images=rgb)
    (dump / "frames/f0000/rgb.png").write_bytes(b"")
    with pytest.raises(nf.CheckFailed, match=r"f0000.*--skip-bad-frames"):
        nf.report(dump, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    rules = nf.LabelRules(skip_bad_frames=True)
    found = nf.report(dump, tmp_path / "out", rules=rules, verification=nf.verify(dump))
    assert (list(found.skipped), found.previews) == (["f0000"], ("f0001", "f0002"))
    assert found.kept == len(exported(dump, tmp_path / "coco", skip_bad_frames=True).anns)
    assert found.failed_gates[0].startswith("Verification failed (hashes")


def test_the_preview_draws_the_box_round_the_object(tmp_path):
    ids = np.zeros((360, 640), int)
    ids[100:200, 300:400] = 1
    nf.report(
        write_dump(tmp_path / "dump", [ids], images=[np.zeros((360, 640, 3), np.uint8)]),
        tmp_path / "out",
    )
    row = np.array(Image.open(tmp_path / "out/preview.jpg").convert("L"))[150]
    assert sorted(np.argsort(row)[-2:]) == [299, 400]


def test_the_manual_shows_the_defaults_and_its_example_runs(tmp_path, monkeypatch, capsys):
    (settings,) = docs.blocks("report.md", "yaml")
    assert YAML(typ="safe").load(settings) == {"report": nf.ReportSettings().model_dump()}
    id_maps, rgb = good_frames()
    empty(id_maps, rgb)
    write_dump(tmp_path / "dump", id_maps)
    monkeypatch.chdir(tmp_path)
    exec(*docs.blocks("report.md", "python"), {})
    assert [" ".join(text.split()) for text in docs.blocks("report.md", "text")] == [
        capsys.readouterr().out.strip()
    ]
