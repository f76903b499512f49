import hashlib
import os

import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.scenario import photos


def test_a_photograph_is_read_once_until_it_changes(tmp_path, monkeypatch):
    path, reads = tmp_path / "a.bmp", []
    monkeypatch.setattr(photos, "read_bytes", lambda file: reads.append(file) or file.read_bytes())

    def reads_after_two_compiles():
        for _ in range(2):
            [found] = photos.read_photos(tmp_path).hashes
            assert found == hashlib.sha256(path.read_bytes()).hexdigest()
        return len(reads)

    Image.new("RGB", (9, 9), "red").save(path)
    monkeypatch.setattr(photos, "_SETTLE_S", 1e6)
    assert reads_after_two_compiles() == 2  # its times are too new to be trusted
    monkeypatch.setattr(photos, "_SETTLE_S", -1)
    assert reads_after_two_compiles() == 3
    before = path.stat()
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "b.bmp")  # of the same size, and now age
    os.utime(tmp_path / "b.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "b.bmp").replace(path)
    assert reads_after_two_compiles() == 4


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_have_more_after_its_end_but_not_less(tmp_path, progressive):
    path = tmp_path / "a.jpg"
    Image.effect_noise((99, 99), 50).convert("RGB").save(path, progressive=progressive)
    whole = path.read_bytes()
    path.write_bytes(whole + b"a phone's own data")
    assert photos.read_photos(tmp_path).names == ("a.jpg",)
    path.write_bytes(whole[:-99])
    with pytest.raises(nf.InputError, match="not a readable image"):
        photos.read_photos(tmp_path)
