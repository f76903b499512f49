import tracemalloc

import pytest

from nameframe_core.dump import reader
from nameframe_core.dump.reader import BadIndex, Dump
from tests.support.foreign import edit_json, rectangles, write_dump, write_index


def listing(folder, names):
    dump = write_dump(folder, [rectangles(0)], images=False)
    write_index(dump, [{"frame": name} for name in names])
    edit_json(dump / "dump.json", lambda header: header.update(frames=len(names)))
    return Dump.open(dump)


@pytest.mark.parametrize(("names", "line"), [("aa", 2), ("abca", 4), ("cabdbc", 5), ("bacdd", 5)])
def test_a_repeated_name_is_refused_at_its_line(tmp_path, names, line):
    read = []
    with pytest.raises(BadIndex, match=f":{line}: frame {names[line - 1]} is listed twice"):
        read.extend(entry.frame for entry in listing(tmp_path / "dump", names).entries())
    assert read == list(names[: line - 1])


def test_names_that_share_a_hash_are_no_repeat(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "hash", len, raising=False)
    assert [entry.frame for entry in listing(tmp_path / "dump", "cab").entries()] == list("cab")


@pytest.mark.parametrize("order", [1, -1])
def test_reading_the_index_keeps_no_names(tmp_path, order):
    dump = listing(tmp_path / "dump", [f"frame_{n:06}" for n in range(4000)][::order])
    list(dump.entries())  # fills pydantic's cache of strings, which is bounded
    tracemalloc.start()
    count = sum(1 for _ in dump.entries())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 4000 and peak < 25 * count
