"""What an augmented dump records, and when one is kept, resumed, replaced or refused."""

import hashlib
import io
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.derive.augment import replacing as augmented_dumps
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.augment.stage import augment, is_current
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.writer import DumpWriter
from tests.support.augment import (
    COLORS,
    augmented_from,
    covered,
    flat_video,
    folders,
    read,
    rectangles_of,
)
from tests.support.foreign import edit_json, read_index, rectangles, rehash, tree_bytes, write_dump


def test_an_augmented_dump_records_its_recipe_and_stands_on_its_own(tmp_path, parent, clip):
    before, fingerprint = tree_bytes(parent), Dump.open(parent).fingerprint
    augmented = augmented_from(
        Dump.open(parent, "key"), tmp_path / "street/dump", clip, seed=0, boxes="Original"
    )
    header = read(augmented / "dump.json")
    assert (header["name"], header["requires"]) == ("street", ["overlay"])
    source = header["source"]
    assert [source[k] for k in ("kind", "parent", "parent_name")] == ["derived", fingerprint, "key"]
    assert source["overlay"] == {
        "version": 3,
        "video_sha256": hashlib.sha256(clip.read_bytes()).hexdigest(),
        "seed": 0,
        "visibility_threshold": 0.3,
        "boxes": "original",
    }
    names = [line["frame"] for line in read_index(parent)]
    assert [(line["frame"], line["parent"]) for line in read_index(augmented)] == [
        (n, n) for n in names
    ]
    assert tree_bytes(parent) == before
    shutil.rmtree(parent)
    assert nf.verify(augmented).ok


def test_the_same_inputs_give_the_same_bytes(tmp_path, parent, clip):
    first = augmented_from(parent, tmp_path / "a/with_overlay", clip, workers=1)
    moved, renamed = shutil.copytree(parent, tmp_path / "b/p"), tmp_path / "b/other.mp4"
    second = augmented_from(
        moved, tmp_path / "b/with_overlay", shutil.copy(clip, renamed), workers=3
    )
    assert tree_bytes(first, ()) == tree_bytes(second, ())
    other = write_dump(tmp_path / "other", [rectangles(9)] * 7)
    assert rectangles_of(augmented_from(other, tmp_path / "c", clip)) != rectangles_of(first)


def test_a_current_augmented_dump_is_left_alone_and_a_stale_one_replaced(
    tmp_path, parent, monkeypatch
):
    video, augmented, dump = (
        flat_video(tmp_path / "v.avi"),
        tmp_path / "with_overlay",
        Dump.open(parent),
    )
    settings = AugmentSettings(overlay_video_path=video)
    assert not is_current(dump, augmented, settings)
    assert [augment(dump, augmented, settings).written for _ in range(2)] == [7, 0]
    with monkeypatch.context() as patch:
        patch.delattr(Frame, "read")
        assert is_current(dump, augmented, settings)
        for change in (
            {"seed": 1},
            {"boxes": "original"},
            {"overlay_scale": 0.2},
            {"overlay_aspect_ratio": "1:1"},
            {"visibility_threshold": 0.5},
            {"overlay_video_path": tmp_path / "absent.mp4"},
        ):
            assert not is_current(dump, augmented, settings.model_copy(update=change))
    flat_video(video, COLORS[:2])
    assert not is_current(dump, augmented, settings)
    shorter = write_dump(tmp_path / "shorter", [rectangles(0)] * 2)
    for source in (parent, shorter):
        assert augment(source, augmented, settings).written == len(folders(source))
        assert tree_bytes(augmented) == tree_bytes(
            augmented_from(source, tmp_path / f"new/{source.name}/with_overlay", video)
        )


def cut_off(monkeypatch, run, after):
    add = DumpWriter.add

    def add_some(writer, *frame):
        if writer.done == after:
            raise KeyboardInterrupt
        add(writer, *frame)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DumpWriter, "add", add_some)
        run()


@pytest.mark.parametrize("after, length", [(0, 3), (2, 3), (3, 3), (5, 3), (6, 2), (4, 1)])
def test_a_run_that_was_cut_off_resumes(tmp_path, parent, monkeypatch, after, length):
    video, augmented = flat_video(tmp_path / "v.mp4", COLORS[:length]), tmp_path / "with_overlay"
    settings = AugmentSettings(overlay_video_path=video)
    augmented_from(parent, augmented, video, seed=5)
    cut_off(monkeypatch, lambda: augment(parent, augmented, settings), after)
    assert not is_current(Dump.open(parent), augmented, settings)
    with pytest.raises(nf.CheckFailed, match="incomplete"):
        nf.label(augmented, tmp_path / "labels")
    assert augment(parent, augmented, settings).written == 7 - after
    assert tree_bytes(augmented) == tree_bytes(
        augmented_from(parent, tmp_path / "whole/with_overlay", video)
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_an_augmented_dump_that_was_half_taken_away_is_not_complete(
    tmp_path, parent, clip, monkeypatch, seed
):
    augmented = augmented_from(parent, tmp_path / "with_overlay", clip, seed=1)

    def remove_one(frames):
        (frames / "f0003/seg.png").unlink()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(augmented_dumps.shutil, "rmtree", remove_one)
        augmented_from(parent, augmented, clip, seed=2)
    whole = augmented_from(parent, tmp_path / "whole/with_overlay", clip, seed=seed)
    assert tree_bytes(augmented_from(parent, augmented, clip, seed=seed)) == tree_bytes(whole)


@pytest.mark.parametrize("mine", ["notes.txt", "frames/f0001/notes.txt", "frames/mine/rgb.png"])
def test_an_augmented_dump_that_holds_another_file_is_not_replaced(tmp_path, parent, clip, mine):
    augmented = augmented_from(parent, tmp_path / "with_overlay", clip)
    (augmented / mine).parent.mkdir(exist_ok=True)
    (augmented / mine).write_text("mine")
    before = tree_bytes(augmented)
    with pytest.raises(nf.InputError, match="did not write"):
        augmented_from(parent, augmented, clip, seed=1)
    assert tree_bytes(augmented) == before


def test_anything_else_is_refused(tmp_path, parent, clip):
    augmented = augmented_from(parent, tmp_path / "with_overlay", clip)
    theirs = write_dump(tmp_path / "theirs", [rectangles(0)])
    edit_json(theirs / "dump.json", lambda h: h.update(source={"kind": "derived", "parent": "x"}))
    before = tree_bytes(tmp_path)
    for source, to, words in (
        (parent, parent, "did not make"),
        (parent, theirs, "did not make"),
        (parent, parent / "with_overlay", "inside the dump"),
        (parent, tmp_path, "holds other files"),
        (parent, clip, "is a file"),
        (augmented, tmp_path / "again", "has an overlay already"),
    ):
        with pytest.raises(nf.InputError, match=words):
            augmented_from(source, to, clip)
    assert tree_bytes(tmp_path) == before


def test_a_bad_frame_stops_it_or_is_left_out(tmp_path, parent, clip):
    (parent / "frames/f0002/rgb.png").write_bytes(b"changed")
    augmented = tmp_path / "with_overlay"
    with pytest.raises(nf.CheckFailed, match=r"f0002.*hash"):
        augmented_from(parent, augmented, clip)
    result = augment(
        parent, augmented, AugmentSettings(overlay_video_path=clip, skip_bad_frames=True)
    )
    assert result.frames == 6 and "f0002" in result.notes[-1]
    assert "f0002" not in [folder.name for folder in folders(augmented)]
    assert nf.verify(augmented).ok
    with pytest.raises(nf.CheckFailed, match=r"f0002.*hash"):
        augmented_from(parent, augmented, clip)


def test_a_jpeg_stays_one_or_keeps_its_pixels_and_unknown_files_stay_behind(tmp_path, clip):
    parent = write_dump(tmp_path / "parent", [rectangles(0)], classes=("overlay",))
    old, jpeg = folders(parent)[0], io.BytesIO()
    Image.open(io.BytesIO((old / "rgb.png").read_bytes())).save(jpeg, "JPEG")
    (old / "rgb.png").rename(old / "normals.png")
    (old / "rgb.jpg").write_bytes(jpeg.getvalue())
    rehash(parent)
    result = augment(parent, tmp_path / "with_overlay", AugmentSettings(overlay_video_path=clip))
    assert (folders(result.path)[0] / "rgb.jpg").is_file()
    result = augment(parent, result.path, AugmentSettings(overlay_video_path=clip, lossless=True))
    new = folders(result.path)[0]
    assert sorted(file.name for file in new.iterdir()) == ["frame.json", "rgb.png", "seg.png"]
    assert "normals.png" in result.notes[-1]
    assert np.array_equal(*(read(f)[~covered(new)] for f in (old / "rgb.jpg", new / "rgb.png")))
    assert [c["name"] for c in read(result.path / "dump.json")["classes"]][1] == "overlay_2"


@pytest.mark.parametrize("mode, kind, order", [("RGBA", "<f8", "C"), ("P", "<f4", "F")])
def test_images_and_depths_in_other_layouts(tmp_path, clip, mode, kind, order):
    parent = write_dump(tmp_path / "parent", [rectangles(0)])
    old, depth = folders(parent)[0], np.random.default_rng(0).integers(1, 99, (64, 96))
    image = Image.fromarray(read(old / "rgb.png")).convert(mode)
    image.save(old / "rgb.png")
    np.save(old / "depth.npy", depth.astype(kind, order=order))
    rehash(parent)
    new = folders(augmented_from(parent, tmp_path / "with_overlay", clip))[0]
    under = covered(new)
    assert np.array_equal(read(new / "rgb.png")[~under], np.array(image.convert("RGB"))[~under])
    assert np.array_equal(read(new / "depth.npy"), np.where(under, np.nan, depth), equal_nan=True)


def test_a_dump_of_masks_alone_has_its_masks_covered(tmp_path, clip):
    parent = write_dump(tmp_path / "parent", [rectangles(0)], images=False)
    result = augment(parent, tmp_path / "with_overlay", AugmentSettings(overlay_video_path=clip))
    assert "no colour images" in result.notes[-1]
    assert nf.verify(result.path).ok


def test_memory_grows_with_neither_the_video_nor_the_dump(tmp_path):
    peaks = []
    for length in (4, 40):
        video = flat_video(tmp_path / f"{length}.avi", COLORS[:2] * length, (320, 240))
        parent = write_dump(tmp_path / f"{length}", [rectangles(0, 4, 200, 150)] * length)
        tracemalloc.start()
        augmented_from(parent, tmp_path / f"with_overlay{length}", video, workers=1, seed=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 320 * 240 * 3
