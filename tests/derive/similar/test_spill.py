import errno
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.derive.similar import Signature, spill
from tests.support.datasets import write_yolo


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 1000)


def test_signatures_come_back_whole_and_take_no_memory():
    def content(number):
        return np.random.default_rng(number).bytes(14_000 + number)

    def kept(number):
        own = store.keep(Signature(content(number)))
        assert own.stored == content(number)
        return own

    store = spill.Spill()
    tracemalloc.start()
    with ThreadPoolExecutor(4) as threads:
        signatures = list(threads.map(kept, range(1000)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2e6
    assert all(each.stored == content(number) for number, each in enumerate(signatures))


def test_a_full_temporary_folder_is_not_blamed_on_the_images(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_yolo(tmp_path / "data")
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(nf.NameFrameError, match=r"No space left on device.*TMPDIR"):
        nf.validate(tmp_path / "data", tmp_path / "out")
