"""A packed dump has the fingerprint of its own, gives its outputs, and unpacks to its bytes."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump import packing
from nameframe_core.dump.compression import compress, decompress
from nameframe_core.dump.reader import Dump
from tests.support import archive
from tests.support.foreign import edit_json, tree_bytes

FROZEN = Path(__file__).parents[1] / "frozen"


@pytest.fixture
def loose(yard_dump, tmp_path):
    dump = shutil.copytree(yard_dump, tmp_path / "loose")
    (dump / "notes é.txt").write_text("mine")
    return dump


@pytest.fixture
def packed(loose, monkeypatch):
    monkeypatch.setattr(packing, "PART_BYTES", 100_000)
    nf.pack(loose, loose.with_name("packed"), workers=2)
    return loose.with_name("packed")


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (30, 40, 3), (9,), (0, 4)])
@pytest.mark.parametrize("kind", ["<f4", ">f4", "<f8"])
def test_any_array_comes_back_bit_for_bit(shape, kind):
    values = np.random.default_rng(0).random(shape).cumsum(axis=0).round(1).astype(kind)
    values.flat[::7], values.flat[3::11], values.flat[1::13] = np.inf, np.nan, -0.0
    np.save(file := io.BytesIO(), values)
    for data in (file.getvalue(), file.getvalue()[:-1], file.getvalue()[:20], b""):
        assert decompress(*compress("depth.npy", data), len(data)) == data


def test_it_is_smaller_and_unpacks_to_the_same_bytes(loose, packed, tmp_path):
    assert Dump.open(packed).fingerprint == Dump.open(loose).fingerprint
    sizes = [sum(map(len, tree_bytes(each).values())) for each in (packed, loose)]
    assert sizes[0] < 0.5 * sizes[1]
    nf.unpack(packed, tmp_path / "back", workers=1)
    assert tree_bytes(tmp_path / "back", ()) == tree_bytes(loose, ())
    nf.pack(packed, tmp_path / "again", workers=1)
    assert tree_bytes(tmp_path / "again") == tree_bytes(packed)
    assert "packed" in json.loads((packed / "dump.json").read_text())["requires"]


def test_every_command_reads_it_in_place(nameframe, loose, packed, tmp_path):
    formats = "yolo,coco,kitti,semantic,sensors,webdataset"
    for dump in (loose, packed):
        for command, *flags in (
            ["label"],
            ["metadata"],
            ["analytics"],
            ["dataset", "--format", formats],
        ):
            done = nameframe(command, dump, f"of-{dump.name}/{command}", *flags, "--workers", 1)
            assert done.code == 0, done.err
    assert tree_bytes(tmp_path / "of-packed") == tree_bytes(tmp_path / "of-loose")
    assert nf.verify(packed, workers=1) == nf.verify(loose, workers=1)
    assert np.array_equal(nf.open_dump(packed)[7].depth, nf.open_dump(loose)[7].depth)


def test_a_workspace_whose_dump_is_packed_stays_fresh(nameframe, history_in_memory, tmp_path):
    dump = archive.add_dump(tmp_path / "_out", 0)
    assert nameframe("backfill", "--workers", 1).code == 0
    assert nameframe("pack", dump.rename(tmp_path / "old"), dump).code == 0
    assert "Nothing is stale" in nameframe("backfill", "--workers", 1).out


def test_a_copy_that_is_not_whole_waits(packed, tmp_path):
    copy = shutil.copytree(packed, tmp_path / "work/yard/dump")
    part = next(copy.glob("images-*"))
    part.write_bytes(part.read_bytes()[:-1])
    [dump] = nf.status(tmp_path / "work").dumps
    assert dump.state == "waiting" and part.name in dump.reason


@pytest.mark.parametrize("pattern", ["records-*", "images-*", "arrays-*", "pack.index"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: bytes(len(b)), None])
def test_damage_fails_verification_and_is_never_unpacked(packed, tmp_path, pattern, damage):
    file = min(packed.glob(pattern))
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert nf.verify(packed, workers=1).checks["hashes"] == "failed"
    with pytest.raises(nf.NameFrameError):
        nf.unpack(packed, tmp_path / "back", workers=1)
    assert not (tmp_path / "back/dump.json").exists()


def test_an_interrupted_pack_is_no_dump_and_is_resumed(loose, packed, tmp_path):
    out, last = tmp_path / "out", max(loose.glob("frames/*/seg.png"))
    last.rename(tmp_path / "away")
    with pytest.raises(nf.CheckFailed, match="cannot be packed"):
        nf.pack(loose, out, workers=1)
    sent = {file.name: file.stat().st_ino for file in out.glob("*.pack")}
    assert sent and not (out / "dump.json").exists()
    with pytest.raises(nf.InputError, match="start of another dump"):
        nf.pack(archive.add_dump(tmp_path, 0), out)
    (tmp_path / "away").rename(last)
    nf.pack(loose, out, workers=1)
    assert tree_bytes(out) == tree_bytes(packed)
    assert sent == {name: (out / name).stat().st_ino for name in sent}
    assert nf.pack(loose, out).unpacked_bytes is None


def test_nothing_else_is_overwritten(nameframe, loose, packed, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/a.txt").touch()
    for out, said in ((loose, "never change"), ("mine", "other files"), (loose / "in", "inside")):
        assert said in nameframe("pack", loose, out).err
    edit_json(packed / "dump.json", lambda header: header["pack"]["files"].update({"../x": "00"}))
    assert "inside the dump" in nameframe("unpack", packed, "back").err


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("s3://name:SECRET@bucket/a", "no key or token"),
        ("s3://name:SEC/RET@bucket/a", "no key or token"),
        ("az://box/a?sig=SECRET", "no key or token"),
        ("https://SECRET/a", "cannot be used"),
    ],
)
def test_a_url_with_a_key_is_refused_unsaid(nameframe, tmp_path, url, said):
    archive.configure(tmp_path / "_out", archive={"dumps": url})
    for done in (nameframe("verify", url), nameframe("status")):
        assert done.code == 2 and said in done.err and "SEC" not in done.err


def test_the_first_packed_format_opens(tmp_path):
    assert nf.verify(FROZEN / "packed_1", workers=1).ok
    nf.unpack(FROZEN / "packed_1", tmp_path / "back", workers=1)
    assert Dump.open(tmp_path / "back").fingerprint == Dump.open(FROZEN / "packed_1").fingerprint
    assert np.isfinite(nf.open_dump(FROZEN / "packed_1")[0].depth).any()
