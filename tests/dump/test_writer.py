import json

import pytest

from nameframe_core.dump.records import Entry, Header, Source
from nameframe_core.dump.writer import writing_dump

HEADER = Header(
    format_version=1, name="a", complete=False, frames=2, source=Source(kind="import"), classes=()
)


def test_a_partial_line_of_timings_does_not_corrupt_the_next(tmp_path):
    with pytest.raises(KeyboardInterrupt), writing_dump(tmp_path, HEADER) as writer:
        writer.add(Entry(frame="0"), {"a": b""}, {"render_s": 1})
        raise KeyboardInterrupt
    timings = tmp_path / "timings.jsonl"
    timings.write_bytes(timings.read_bytes()[:-5])
    with writing_dump(tmp_path, HEADER) as writer:
        writer.add(Entry(frame="1"), {"a": b""}, {"render_s": 2})
    assert json.loads(timings.read_text()) == {"frame": "1", "render_s": 2}


def test_a_new_volume_counts_as_empty(tmp_path):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / ".DS_Store").touch()
    with writing_dump(tmp_path, HEADER, open_ended=True):
        pass
    assert json.loads((tmp_path / "dump.json").read_text())["complete"]
