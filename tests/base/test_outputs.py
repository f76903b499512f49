import ctypes
import os
import sys
from pathlib import Path

import pytest

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import check_output, is_complete, read_stamp, staged
from tests.support.foreign import rectangles, tree_bytes, write_dump


def fill(out, command="label", stamp="1", name="labels/a.txt"):
    with staged(out, command, stamp) as folder:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(stamp)


def test_an_output_replaces_an_empty_folder_and_its_own_last_one(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    fill(out)
    (out / "labels/train.cache").write_text("a trainer's copy of the old labels")
    fill(out, stamp="2", name="b.txt")
    assert (read_stamp(out), is_complete(out)) == ("2", True)
    assert sorted(tree_bytes(tmp_path)) == ["out/.nameframe", "out/b.txt"]
    (out / "b.txt").unlink()
    assert not is_complete(out)


def test_a_failure_leaves_the_last_output_intact(tmp_path):
    fill(tmp_path / "out")
    before = tree_bytes(tmp_path)
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "out", "label", "2") as folder:
        (folder / "half.txt").write_text("")
        raise KeyboardInterrupt
    assert tree_bytes(tmp_path) == before


def test_ctrl_c_between_the_two_renames_puts_the_last_output_back(tmp_path, monkeypatch):
    fill(tmp_path / "out")
    before, rename = tree_bytes(tmp_path), Path.rename

    def interrupted(source, target):
        if source.name.endswith("-new"):
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path / "out", stamp="2")
    assert tree_bytes(tmp_path) == before


def test_an_output_that_a_kill_left_aside_is_back_before_anything_reads_it(tmp_path):
    fill(tmp_path / "out")
    before = tree_bytes(tmp_path)
    (tmp_path / "out").rename(tmp_path / ".out.nameframe-old")
    fill(tmp_path / ".out.nameframe-new", stamp="2")
    check_output(tmp_path / "out", "label")
    assert tree_bytes(tmp_path) == before


def test_a_mount_point_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path / "volume")
    (tmp_path / "volume").mkdir()
    with pytest.raises(InputError, match=r"mount point.*Name a folder in it"):
        check_output(tmp_path / "volume", "label")
    fill(tmp_path / "volume/labels")


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ("mine", "notes.txt, which `label` did not write"),
        ("mine/notes.txt", "is a file"),
        ("ours", "labels/mine.txt, which `label` did not write"),
        ("report", "the output of `report`"),
        ("dump", "is a dump"),
        ("dump/frames/new", "inside the dump"),
    ],
)
def test_anything_else_is_refused_and_left_alone(tmp_path, place, words):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    fill(tmp_path / "ours")
    (tmp_path / "ours/labels/mine.txt").write_text("keep")
    fill(tmp_path / "report", "report")
    write_dump(tmp_path / "dump", [rectangles(0)])
    before = tree_bytes(tmp_path)
    with pytest.raises(InputError, match=words):
        fill(tmp_path / place)
    assert tree_bytes(tmp_path) == before


def test_one_folder_has_one_writer(tmp_path):
    with staged(tmp_path / "out", "label", "1"), pytest.raises(InputError, match="another run"):
        fill(tmp_path / "out")
    assert read_stamp(tmp_path / "out") == "1"


def dirty_pages(file):
    """How many the kernel has yet to write, by cachestat(2). None where it does not say."""
    whole, found = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    with file.open("rb") as opened:
        failed = ctypes.CDLL(None).syscall(451, opened.fileno(), whole, found, 0)
    return None if failed else found[1] + found[2]


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux")
@pytest.mark.parametrize("count", [2, 50])
def test_an_output_is_on_the_disk_before_it_takes_its_place(tmp_path, monkeypatch, count):
    (tmp_path / "probe").write_text("new")
    if not dirty_pages(tmp_path / "probe"):
        pytest.skip("this file system does not tell what is unwritten")
    unwritten, rename = [], Path.rename

    def watched(source, target):
        unwritten.extend(map(dirty_pages, source.iterdir()))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", watched)
    with staged(tmp_path / "out", "label", "1") as folder:
        for number in range(count):
            (folder / f"{number}.txt").write_text("a label")
    assert unwritten == [0] * (count + 1)
