"""What holds for every format: recognition, identity, resuming, and bad input."""

import json
import shutil
import struct
import sys
import tracemalloc
import zlib

import numpy as np
import pytest

from nameframe_core import CheckFailed, ImportSettings, InputError
from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.outputs import locked
from nameframe_core.dump.writer import DumpWriter
from nameframe_core.importers.stage import formats_of, open_source
from nameframe_core.runtimes.blender.runtime import BlenderRuntime
from tests.support import import_writers as writers
from tests.support.foreign import edit_json, tree_bytes
from tests.support.import_scenes import Scene, frames, save

RECOGNISED = ["solo", "bop", "blenderproc", "replicator", "valdrada", "nanosim", "cityscapes"]
RECOGNISED += ["coco-panoptic"]


def build(name, root):
    return getattr(writers, name.replace("-", "_"))(root)


@pytest.mark.parametrize("name", RECOGNISED)
def test_cut_off_and_two_workers_give_the_same_bytes(source, run, tmp_path, monkeypatch, name):
    given = build(name, source)
    assert formats_of(given) == [name]
    before, whole = tree_bytes(source), run(given, workers=1)
    add = DumpWriter.add

    def add_two(writer, *frame):
        if writer.done == 2:
            raise KeyboardInterrupt
        add(writer, *frame)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DumpWriter, "add", add_two)
        run(given, tmp_path / "dump", workers=2)
    index = tmp_path / "dump/index.jsonl"
    index.write_bytes(index.read_bytes()[:-20])
    resumed = run(given, tmp_path / "dump", workers=2)
    assert (resumed.written, resumed.notes) == (2, whole.notes)
    assert tree_bytes(resumed.path) == tree_bytes(whole.path)
    again = run(given, tmp_path / "dump")
    assert (again.written, again.notes) == (0, whole.notes)
    assert tree_bytes(source) == before


@pytest.mark.parametrize("name", RECOGNISED)
def test_json_from_a_windows_editor_gives_the_same_frames(source, run, name):
    given = build(name, source)
    clean = tree_bytes(run(given).path, leave_out=["dump.json"])
    for file in source.rglob("*.json*"):
        text = file.read_text()
        if file.suffix == ".json":
            text = json.dumps(json.loads(text), indent=1, sort_keys=True, ensure_ascii=False)
        file.write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert tree_bytes(run(given).path, leave_out=["dump.json"]) == clean


def test_identity_follows_content_and_options_but_not_place(source, tmp_path):
    def identity(root, **flags):
        settings = ImportSettings(images=root / "images", colors=root / "table.csv", **flags)
        return open_source(root / "masks", settings).identity

    writers.masks(source)
    first = identity(source)
    assert identity(shutil.copytree(source, tmp_path / "moved"), name="other") == first
    options = [{"snap": 1}, {"unlisted": "ignore"}, {"things": "car"}, {"sequence": True}]
    seen = [first, identity(source, fov_deg=60), *(identity(source, **flags) for flags in options)]
    for file, old, new in [
        ("table.csv", b"200,10,10", b"200,10,11"),
        ("images/1.jpg", b"JFIF", b"JFXX"),
    ]:
        (source / file).write_bytes((source / file).read_bytes().replace(old, new))
        seen.append(identity(source))
    assert len(set(map(to_json, seen))) == len(seen)


def test_settings_survive_a_file(tmp_path):
    typed = {"class": "Piéton", "images": "a b/*.png", "things": "A, b", "format": "COCO_Panoptic"}
    settings = ImportSettings.model_validate(typed)
    (tmp_path / "s.json").write_bytes(to_json(settings))
    assert read_record(tmp_path / "s.json", ImportSettings) == settings
    assert (settings.class_name, settings.format) == ("Piéton", "coco-panoptic")


def test_a_finished_dump_is_never_replaced(source, run, tmp_path):
    before = tree_bytes(run(writers.nanosim(source), tmp_path / "dump").path)
    with pytest.raises(InputError, match="this source with other options"):
        run(source, tmp_path / "dump", snap=1)
    assert tree_bytes(tmp_path / "dump") == before


def test_a_stopped_import_is_not_cleared_while_another_run_holds_it(source, run, tmp_path):
    save(writers.nanosim(source) / "mask/frame_000002.png", np.zeros((48, 64, 3), np.uint8))
    dump = tmp_path / "dump"
    with pytest.raises(CheckFailed):
        run(source, dump)
    before = tree_bytes(dump / "frames")
    with locked(dump / ".nameframe-lock", dump), pytest.raises(InputError, match="another run"):
        run(source, dump, snap=1)
    assert before and tree_bytes(dump / "frames") == before


def test_what_is_not_certain_lists_the_candidates(source, run):
    masks = writers.masks(source)
    assert formats_of(source) == []
    with pytest.raises(InputError, match="candidates are: carla, masks"):
        run(masks)
    writers.nanosim(source / "a")
    writers.bop(source / "b")
    with pytest.raises(InputError, match=r"several formats.*: bop, nanosim"):
        run(source)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"colors": "table.csv"}, "--colors is for masks, and not nanosim"),
        ({"things": "vehicel"}, 'Did you mean "vehicle"'),
        ({"format": "nanosin"}, 'Did you mean "nanosim"'),
        *(({"format": name}, "Capture") for name in RECOGNISED if name != "nanosim"),
    ],
)
def test_a_flag_that_does_not_fit_is_refused(source, run, flags, message):
    with pytest.raises(InputError, match=message):
        run(writers.nanosim(source), **flags)


def test_a_dump_inside_what_is_read_is_refused(source, run):
    masks = writers.masks(source)
    for folder in (masks, source / "images"):
        with pytest.raises(InputError, match="only read"):
            run(masks, folder / "dump", images=source / "images", class_name="x")


def test_a_mask_of_another_size_is_named_with_both_sizes(source, run):
    save(writers.nanosim(source) / "mask/frame_000002.png", np.zeros((48, 64, 3), np.uint8))
    with pytest.raises(CheckFailed, match=r"000002\.jpg is 128 x 96, .*000002\.png is 64 x 48"):
        run(source)


@pytest.mark.parametrize("name", ["../0.png", "..\\0.png", "/0.png", "C:\\0.png"])
def test_names_in_a_source_cannot_lead_out_of_it(source, run, name):
    file = writers.coco_panoptic(source)
    edit_json(file, lambda content: content["annotations"][1].update(file_name=name))
    with pytest.raises(InputError, match="which is outside"):
        run(file)


def test_a_cameras_name_cannot_lead_out_of_the_dump(source, run):
    writers.solo(source, steps=(0,), cameras=("a", "b"))
    step = source / "sequence.0/step0.frame_data.json"
    edit_json(step, lambda content: content["captures"][1].update(id="/../../../x"))
    dump = run(source).path
    assert [frame.folder.resolve().parent for frame in frames(dump)] == 2 * [dump / "frames"]


def test_nothing_is_unpickled(source, run):
    np.save(writers.valdrada(source) / "depth/000000.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="pickled"):
        run(source)


def test_a_huge_mask_is_refused_by_its_header(source, run):
    data = bytearray(save(source / "a.png", Scene().rgb).read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (source / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="20000 x 20000, over the limit"):
        run(source, class_name="x")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("solo", "sequence.0/step1.frame_data.json"),
        ("solo", "sequence.0/step1.camera.Depth.exr"),
        ("bop", "train_pbr/000007/depth/000001.png"),
        ("blenderproc", "1.hdf5"),
        ("replicator", "bounding_box_3d_0001.npy"),
        ("nanosim", "manifest.jsonl"),
        ("nanosim", "rgb/frame_000002.jpg"),
        ("valdrada", "rgb/000001.png"),
    ],
)
def test_a_file_that_was_cut_short_is_named(source, run, capfd, name, file):
    path = build(name, source) / file
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=path.name):
        run(source)
    assert capfd.readouterr() == ("", "")


def test_a_wrong_field_is_named(source, run):
    writers.valdrada(source)
    edit_json(source / "labels/000001.json", lambda labels: labels["objects"][1].update(id="x"))
    with pytest.raises(InputError, match=r"000001\.json: objects\[1\]\.id should be"):
        run(source)


@pytest.mark.parametrize(("name", "module"), [("solo", "OpenEXR"), ("blenderproc", "h5py")])
def test_a_missing_reader_says_what_to_install(source, run, monkeypatch, name, module):
    build(name, source)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"needs {module}.*nameframe\[importers\]"):
        run(source)


def test_the_blender_runtime_says_what_to_install_too(monkeypatch):
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(InputError, match=r"blender runtime needs OpenEXR.*nameframe\[importers\]"):
        BlenderRuntime(None, 1)


def test_memory_hardly_grows_with_the_length_of_a_source(tmp_path, run):
    def peak(count):
        first = save(tmp_path / f"{count}/0.png", Scene().paint([0, 1, 2, 3]))
        for number in range(1, count):
            shutil.copy(first, first.with_stem(str(number)))
        tracemalloc.start()
        run(first.parent, class_name="x")
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1)
    # A decoded mask alone is 12 kB.
    assert (peak(120) - peak(20)) / 100 < 3000
