"""By default `max_aspect` rejects what was cut thin, and keeps what is thin."""

import shutil

import numpy as np
import polars as pl
import pytest

import nameframe_core as nf
from tests.support.foreign import edit_json, rehash, write_dump
from tests.support.scenes import box, captured, staged

POLE = (0.05, 0.1, 4)
# The camera is at x = -4, with 40 px to the metre at x = 0. The image's sides are at y = ±4.
ACTORS = {
    "whole pole": box([0, 3, 0], POLE),
    "pole before a wall": box([-0.5, -2, 0], (0.05, 0.09, 4)),
    "pole with a hidden foot": box([0, 2, 0], POLE),
    "pole hidden down its side": box([0, -3.2, 0], (0.002, 0.17, 4)),
    "sliver behind a wall": box([0, 0.9 - 0.5, 0], (0.002, 1, 4)),
    "sliver at the edge": box([0, 4.4, 0], (0.002, 1, 4)),
    "wall": box([-2, 0.25 - 0.01 + 0.02, 0], (0.002, 0.52, 4)),
    "backdrop": box([1, -2.8, 0], (0.002, 1.5, 4)),
    "kerb": box([-1, 1.5, 0], (0.002, 0.4, 0.3)),
    "screen": box([-2, -1.8, 0], (0.002, 0.38, 4)),
}


def verdicts(dump, **rules):
    nf.label(dump, dump.with_name("labels"), nf.LabelRules(**rules))
    return pl.read_parquet(dump.with_name("labels") / "instances/*.parquet").to_dicts()


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    actors = [actor | {"class": name} for name, actor in ACTORS.items()]
    camera = {"position": [-4, 0, 1.5], "look_at": [0, 0, 1.5]}
    return captured(tmp_path_factory.mktemp("slivers"), staged(*actors, camera=camera))


@pytest.mark.parametrize("solid", [True, False])
@pytest.mark.parametrize("files", ["", "amodal.json", "depth.npy", "amodal.json depth.npy"])
def test_slivers_are_told_from_poles_by_whatever_the_dump_has(scene, tmp_path, files, solid):
    dump = shutil.copytree(scene, tmp_path / "dump")
    [frame] = (dump / "frames").iterdir()
    for file in files.split():
        (frame / file).unlink()
    if not solid:
        edit_json(frame / "frame.json", lambda f: [a.pop("size", None) for a in f["actors"]])
    rehash(dump)
    rejected = {row["class"]: row["rejected"] for row in verdicts(dump) if row["rejected"]}
    if "amodal" in files and not solid:  # then nothing tells how wide its hidden part is
        rejected.pop("pole hidden down its side", None)
    assert rejected == dict.fromkeys(["sliver behind a wall", "sliver at the edge"], "max_aspect")


def test_a_given_limit_rejects_every_thin_box(scene, tmp_path):
    rows = verdicts(shutil.copytree(scene, tmp_path / "dump"), max_aspect=20)
    assert {row["class"] for row in rows if row["rejected"] == "max_aspect"} == set([*ACTORS][:6])


@pytest.mark.parametrize(
    "columns",
    [
        [(10, 13)],  # its ends reach the edge
        [(0, 3), (20, 23), (40, 43)],  # one stands at the edge, and its class is thin
        [(10, 13), (13, 16), (16, 19)],  # a bundle
    ],
)
def test_imported_poles_are_kept(tmp_path, columns):
    ids = np.zeros((80, 64), int)
    for number, (left, right) in enumerate(columns, 1):
        ids[:, left:right] = number
    rows = verdicts(write_dump(tmp_path / "dump", [ids]))
    assert [row["rejected"] for row in rows] == [None] * len(columns)


def test_all_thirty_scattered_poles_are_labelled(tmp_path):
    region = {"count": 3, "region": [[-1, -2], [1, 2]]}
    pole = {"class": "pole", "model": "builtin:cylinder", "size": [0.1, 0.1, 3]} | region
    crate = {"class": "crate", "model": "builtin:box", "size": [0.5, 0.5, 0.5]} | region
    camera = {"resolution": [320, 240], "position": [-6, 0, 1.5], "look_at": [0, 0, 1.5]}
    scenario = {"name": "thin", "frames": 10, "camera": camera, "actors": [pole, crate]}
    dump = captured(tmp_path, scenario | {"modalities": ["identity", "amodal"]})
    assert nf.label(dump, tmp_path / "labels").classes["pole"].kept == 30
