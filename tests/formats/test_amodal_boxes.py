"""COCO's `amodal_bbox`, as a trainer is given it."""

import json

import pytest
from PIL import Image

from nameframe_core.formats.labelled import read_split


@pytest.mark.parametrize(
    ("given", "read"),
    [([2, 4, 20, 8], (2, 4, 20, 8)), ([0, 0, 0, 0], None), ([-1] * 4, None), (None, None)],
)
def test_a_placeholder_is_no_amodal_box(given, read, tmp_path):
    (folder := tmp_path / "train").mkdir()
    Image.new("RGB", (32, 32)).save(folder / "a.png")
    note = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 4, 12, 8], "amodal_bbox": given}
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": 32, "height": 32}],
        "annotations": [note],
        "categories": [{"id": 1, "name": "part"}],
    }
    (folder / "_annotations.coco.json").write_text(json.dumps(content))
    [image] = read_split(tmp_path, "train")[1]
    assert [label.amodal_box for label in image.labels] == [read]
