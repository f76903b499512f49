"""WebDataset and Parquet, read by tarfile and Arrow, against the COCO export of the same frames."""

import json
import tarfile

import pyarrow.parquet as pq
import pytest
from pycocotools.coco import COCO

import nameframe_core as nf
from tests.support.foreign import tree_bytes

BOTH = {"format": "webdataset,parquet", "shard_mb": 0.16}


def export(dump, out, workers=1, **settings):
    rules = nf.LabelRules(min_size=8)
    nf.dataset(dump, out, nf.DatasetSettings(**BOTH | settings), rules=rules, workers=workers)
    return out


def from_tars(out, split):
    for shard in sorted(out.glob(f"webdataset/{split}-*.tar")):
        with tarfile.open(shard) as tar:
            files = [tar.extractfile(member).read() for member in tar]
        yield from zip(map(json.loads, files[1::2]), files[::2], strict=True)


def test_both_hold_cocos_images_and_labels_in_bounded_files(yard_dump, tmp_path):
    out = export(yard_dump, tmp_path, format="coco,webdataset,parquet", masks="rle")
    coco, examples = COCO(out / "coco/annotations/instances_train.json"), [*from_tars(out, "train")]
    by_name = {image["file_name"]: coco.imgToAnns[n] for n, image in coco.imgs.items()}
    names = [record["file_name"] for record, _ in examples]
    assert names != sorted(names) == sorted(by_name)
    for record, image in examples:
        assert image == (out / "coco/images/train" / record["file_name"]).read_bytes()
        for is_crowd, key in enumerate(("objects", "ignore_regions")):
            ours = zip(*(record[key][c] for c in ("id", "category", "bbox", "rle")), strict=True)
            assert [*ours] == [
                (a["instance_id"], a["category_id"] - 1, a["bbox"], a["segmentation"]["counts"])
                for a in by_name[record["file_name"]]
                if a["iscrowd"] == is_crowd
            ]
    assert any(record["ignore_regions"]["id"] for record, _ in examples)
    tables = sorted(out.glob("parquet/data/train-*"))
    rows = [row for table in tables for row in pq.read_table(table).to_pylist()]
    assert [(row, row.pop("image")["bytes"]) for row in rows] == examples
    sizes = [file.stat().st_size for file in (*tables, *out.glob("webdataset/*.tar"))]
    assert (max(sizes) <= 160_000, 1 < len(tables) < len(rows)) == (True, True)


def test_the_seed_alone_decides_the_order(yard_dump, tmp_path):
    first, again = (export(yard_dump, tmp_path / str(n), workers=n) for n in (1, 2))
    other = export(yard_dump, tmp_path / "other", shuffle_seed=1)
    assert tree_bytes(first) == tree_bytes(again)
    ours, theirs = ([r["frame"] for r, _ in from_tars(out, "train")] for out in (first, other))
    assert (ours != theirs, sorted(ours)) == (True, sorted(theirs))


@pytest.mark.parametrize(
    ("name", "train", "val"),
    [
        ("webdataset", "train-00000.tar", "val-00009.tar"),
        ("parquet", "data/train-00000.parquet", "data/validation-00009.parquet"),
    ],
)
def test_validate_grades_them_and_finds_a_leak_and_damage(yard_dump, tmp_path, name, train, val):
    out = export(yard_dump, tmp_path / "out", format=name)
    for place in (out, out / name):
        graded = nf.validate(place)
        assert (graded.grade, graded.images, graded.not_graded) == ("A", 10, ())
    data = (out / name / train).read_bytes()
    (out / name / val).write_bytes(data)
    assert nf.validate(out, tmp_path / "page").findings[0].check == "exact_duplicate_leak"
    (out / name / val).unlink()
    (out / name / train).write_bytes(data[: len(data) // 2])
    assert "unreadable_file" in [finding.check for finding in nf.validate(out).findings]
