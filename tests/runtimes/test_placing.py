"""A capture that can place none of a group, and the split of an arrangement's views."""

import json

import pytest

import nameframe_core as nf
from tests.support.parts import from_above, tote
from tests.support.scenes import box, captured, write

PARTS = {"class": "part", "model": "builtin:box", "size": [0.05] * 3, "count": 3}
INTO = PARTS | {"drop": {"into": "bin"}}


@pytest.mark.parametrize(
    ("actors", "words"),
    [
        (
            [tote(), PARTS | {"region": [[-0.1, -0.1], [0.1, 0.1]]}],
            r"None of actors\[1\] \(part\).*taken by actor 2 \(bin\).*drop: {into: NAME}",
        ),
        ([tote(), INTO | {"size": [50] * 3}], r'50 x 50 x 50 m, and cannot enter "bin".*`units`'),
        ([tote(model="builtin:box"), INTO], 'lies on top of "bin".*`onto`'),
        ([box([0, 0, 0]), tote(), INTO], r"None of actors\[1\] \(bin\).*actor 2 \(crate\)"),
    ],
)
def test_it_fails_with_the_cause_and_leaves_no_dump(tmp_path, actors, words):
    write(tmp_path / "s.yaml", from_above(*actors, frames=100_000))
    with pytest.raises(nf.InputError, match=words):
        nf.capture(tmp_path / "s.yaml", tmp_path / "dump")
    assert not (tmp_path / "dump").exists()


def test_a_group_that_is_only_sometimes_there_or_partly_placed_is_a_note(tmp_path):
    never = box(None, absent=1)
    scenario = from_above(tote((0.12, 0.12, 0.06)), INTO | {"count": 12}, never, views=2)
    result = nf.capture(write(tmp_path / "s.yaml", scenario), tmp_path / "dump")
    assert "6 spawns were refused (no room)" in " ".join(result.notes)
    assert nf.verify(tmp_path / "dump").ok


@pytest.mark.parametrize("strategy", ["grouped", "hash"])
def test_views_share_a_split(tmp_path, strategy):
    camera = {"resolution": [64, 48], "orbit": {"distance": {"uniform": [5, 12]}}}
    dump = captured(
        tmp_path, from_above(box(None, count=4), frames=6, views=3) | {"camera": camera}
    )
    nf.dataset(dump, tmp_path / "out", nf.DatasetSettings(val_frac=0.4, split_strategy=strategy))
    splits = json.loads((tmp_path / "out/splits.json").read_text())
    train, val = ({int(name[-6:]) // 3 for name in splits[s]} for s in ("train", "val"))
    assert train and val and train.isdisjoint(val)
