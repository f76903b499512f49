"""`dataset.real` in a workspace: through Dagster, and as the photographs change."""

import json
import shutil

import nameframe_core as nf
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from tests.support import archive
from tests.support.datasets import save, write_yolo
from tests.support.foreign import rectangles, tree_bytes, write_dump
from tests.support.real import OURS, TRUTH, map_list, yolo_boxes


def test_a_workspace_follows_its_photographs(nameframe, tmp_path):
    root = tmp_path / "_out"
    write_dump(root / "a/dump", map_list(), OURS)
    write_dump(root / "b/dump", [rectangles(9), rectangles(10)], ("cat", "dog"))
    real = write_yolo(root.with_name("photos"))
    archive.configure(root, dataset={"real": "../photos", "format": "yolo"})
    assert nameframe("backfill", "--workers", 1).code == 0
    assert yolo_boxes(root / "a/dataset") == yolo_boxes(root / "published") == TRUTH
    assert not list(root.glob("b/dataset/yolo/images/val/real_*"))  # they show none of its classes
    assert json.loads((root / "collection/validation/validation.json").read_text())["gap"]

    def stale():
        now = nf.status(root)
        return [d.reason for d in now.dumps if d.state != "fresh"], now.to_collect()

    real = real.rename(root / "moved")
    assert ["the photographs changed" in reason for reason in stale()[0]] == [True, True]
    archive.configure(root, dataset={"real": "moved", "format": "yolo"})
    assert stale() == ([], [])
    collection = ["collection_dataset", "collection_validation", "published"]
    for name, content in (("images/val/new.png", "va1.png"), ("images/val/va0.png", "va1.png")):
        original = tree_bytes(real).get(name)
        shutil.copy(real / "images/val" / content, real / name)
        assert stale() == (["dataset: the photographs changed"], collection)
        save(real / name, original) if original else (real / name).unlink()
        assert stale() == ([], [])

    save(real / "labels/val/va0.txt", "")
    assert stale() == (["dataset: the photographs changed"], collection)
    assert not materialize(Workspace(root), "collection_dataset", workers=1).fresh
    assert yolo_boxes(root / "collection/dataset") == TRUTH | {"real_va0.png": []}
