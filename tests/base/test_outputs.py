import pytest

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import is_whole, read_stamp, staged
from tests.foreign import rectangles, tree_bytes, write_dump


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
    assert (read_stamp(out), is_whole(out)) == ("2", True)
    assert sorted(tree_bytes(tmp_path)) == ["out/.nameframe", "out/b.txt"]
    (out / "b.txt").unlink()
    assert not is_whole(out)


def test_a_failure_leaves_the_last_output_whole(tmp_path):
    fill(tmp_path / "out")
    before = tree_bytes(tmp_path)
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "out", "label", "2") as folder:
        (folder / "half.txt").write_text("")
        raise KeyboardInterrupt
    assert tree_bytes(tmp_path) == before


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
