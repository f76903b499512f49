import numpy as np
import polars as pl
import pytest
from pycocotools import mask as coco_mask
from scipy import ndimage

from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import label
from tests.support import scenes
from tests.support.foreign import edit_json, rectangles, rehash, tree_bytes, write_dump

NO_RULES = LabelRules(min_size=0, max_aspect=0)


def ledger(tmp_path, id_maps, rules=NO_RULES):
    label(write_dump(tmp_path / "dump", id_maps, images=False), tmp_path / "labels", rules)
    return pl.read_parquet(tmp_path / "labels/instances/*.parquet").to_dicts()


def test_a_ring_and_its_far_fragment_are_one_instance(tmp_path):
    ids = [
        [0, 1, 1, 1, 0, 0],
        [0, 1, 2, 1, 0, 0],
        [0, 1, 1, 1, 0, 0],
        [0, 0, 0, 0, 0, 1],
    ]
    ring, dot = ledger(tmp_path, [ids])
    assert [ring[k] for k in ("x", "y", "w", "h", "area", "fragments")] == [1, 0, 5, 4, 9, 2]
    assert [dot[k] for k in ("x", "y", "w", "h", "area", "fragments")] == [2, 1, 1, 1, 1, 1]
    assert dot["polygons"] == [[3, 2, 2, 2, 2, 1, 3, 1]]


def random_ids(random):
    height, width = random.integers(1, 40, 2)
    ids = random.integers(0, random.integers(2, 6), (height, width))
    match random.integers(4):
        case 0:  # blobs
            return ndimage.median_filter(ids, 3)
        case 1:  # one instance riddled with holes, some with islands
            return np.where(random.random(ids.shape) < 0.75, 1, ids)
        case 2:  # rings within rings
            y, x = np.ogrid[:height, :width]
            return np.maximum(abs(y - height // 2), abs(x - width // 2)) % random.integers(2, 4)
    return ids


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_random_buffers_equal_the_naive_oracle(tmp_path):
    random = np.random.default_rng(0)
    id_maps = [random_ids(random) for _ in range(300)]
    id_maps += [np.ones((5, 7), int), np.zeros((5, 7), int), random.integers(0, 700, (40, 40))]
    id_maps.append(np.kron(random.integers(0, 30, (6, 6)), np.ones((200, 300), int)))
    rows = ledger(tmp_path, id_maps)
    assert len(rows) == sum(len(np.unique(ids[ids > 0])) for ids in id_maps)
    for row in rows:
        mask = id_maps[int(row["frame"][1:])] == row["actor_id"]
        expected = coco_mask.encode(np.asfortranarray(mask))
        assert row["rle"] == expected["counts"].decode()
        assert [row[k] for k in "xywh"] == coco_mask.toBbox(expected).tolist()
        assert row["area"] == mask.sum()
        assert row["fragments"] == ndimage.label(mask, np.ones((3, 3)))[1] == len(row["polygons"])
        assert coco_mask.merge(coco_mask.frPyObjects(row["polygons"], *mask.shape)) == expected


@pytest.mark.parametrize(
    ("w", "h", "rules", "rejected"),
    [
        (3, 3, {}, None),
        (2, 30, {}, "min_size"),
        (3, 60, {}, None),
        (61, 3, {}, "max_aspect"),
        (61, 3, {"max_aspect": 0}, None),
        (30, 3, {"max_aspect": 9}, "max_aspect"),
        (1, 1, {"min_size": 0}, None),
        (4, 4, {"min_area": 16}, None),
        (4, 4, {"min_area": 17}, "min_area"),
    ],
)
def test_rules_at_their_edges(tmp_path, w, h, rules, rejected):
    ids = np.zeros((64, 64), int)
    ids[:h, :w] = 1
    assert [row["rejected"] for row in ledger(tmp_path, [ids], LabelRules(**rules))] == [rejected]


def test_the_ledger_balances(tmp_path):
    ids = rectangles(0, 3)
    ids[0, 0] = 4
    dump = write_dump(tmp_path / "dump", [ids, ids * 0], classes=("even", "odd"))
    edit_json(dump / "frames/f0000/frame.json", lambda f: f["actors"][0].update(ego=True))
    rehash(dump)
    summary = label(dump, tmp_path / "labels")
    assert (summary.visible, summary.kept, summary.empty_frames) == (4, 2, 1)
    assert summary.rejected == {"ego": 1, "min_size": 1}
    assert (summary.classes["odd"].kept, summary.classes["odd"].rejected) == (1, 1)


def test_any_number_of_workers_gives_the_same_bytes(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(seed) for seed in range(12)])
    label(dump, tmp_path / "one", workers=1)
    label(dump, tmp_path / "three", workers=3)
    assert tree_bytes(tmp_path / "one") == tree_bytes(tmp_path / "three")


def test_a_bad_frame_stops_it_or_is_listed(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(seed) for seed in range(3)])
    (dump / "frames/f0001/seg.png").write_bytes((dump / "frames/f0000/seg.png").read_bytes())
    with pytest.raises(CheckFailed, match=r"f0001: seg.png does not match its hash"):
        label(dump, tmp_path / "labels")
    assert [path.name for path in tmp_path.iterdir()] == ["dump"]
    summary = label(dump, tmp_path / "labels", LabelRules(skip_bad_frames=True))
    assert (summary.frames, list(summary.skipped)) == (2, ["f0001"])


def test_min_visibility_needs_amodal_masks(tmp_path):
    with pytest.raises(InputError, match="needs amodal masks"):
        ledger(tmp_path, [rectangles(0)], LabelRules(min_visibility=0.5))


def test_joints_behind_their_own_body_are_occluded_without_the_depth_modality(tmp_path):
    person = {"class": "person", "model": "builtin:person", "position": [-5, 0, 0]}  # facing away
    found = []
    for name, modalities in (("with", ["depth"]), ("without", ["identity"])):
        scenario = scenes.staged(person, camera={"resolution": [160, 160]}, modalities=modalities)
        dump = scenes.captured(tmp_path, scenario, name)
        assert bool(list(dump.glob("frames/*/depth.npy"))) == (name == "with")
        label(dump, tmp_path / f"{name}-labels")
        found += pl.read_parquet(tmp_path / f"{name}-labels/instances")["keypoints"].to_list()
    assert found[0] == found[1]
    assert found[1][2] == 1 and 2 in found[1][2::3]  # the nose is hidden, and others are not
