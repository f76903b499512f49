"""Hold Ultralytics' own loader to the tables that `validate` is tested against."""

import os
from pathlib import Path

import pytest

from tests.support.datasets import (
    BOX,
    LABEL,
    YOLO_CONFIGS,
    YOLO_FILES,
    link_images_from_elsewhere,
    save,
    write_yolo,
)

TASKS = {"box": "detect", "seg": "segment", "pose": "pose"}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Gives, for each image that Ultralytics would train on, how many labels it has."""
    os.environ.setdefault("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    from ultralytics import settings
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset, utils

    settings.update(sync=False)

    def labels(root, form):
        data = utils.check_det_dataset(root / "data.yaml", autodownload=False)
        config = get_cfg(overrides={"task": TASKS[form], "imgsz": 64})
        counts = {}
        for split in ("train", "val"):
            dataset = build_yolo_dataset(config, data[split], 2, data, mode=split)
            for index, label in enumerate(dataset.labels):
                dataset.load_image(index)
                counts[Path(label["im_file"]).stem] = len(label["cls"])
        return counts

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(utils, "check_font", lambda *_: None)  # it would download one
        yield labels


@pytest.mark.parametrize(("form", "plant", "check"), YOLO_FILES.values(), ids=YOLO_FILES)
def test_it_loses_the_files_that_we_say_it_loses(load, tmp_path, form, plant, check):
    plant(write_yolo(tmp_path, form))
    counts = load(tmp_path, form)
    assert bool(counts.pop("tr0", 0)) == (check is None)
    assert list(counts.values()) == [3] * 10


@pytest.mark.parametrize(("form", "plant", "check"), YOLO_CONFIGS.values(), ids=YOLO_CONFIGS)
def test_it_stops_on_the_configs_that_we_say_it_stops_on(load, tmp_path, form, plant, check):
    plant(write_yolo(tmp_path, form))
    if check:
        with pytest.raises((SyntaxError, KeyError, ValueError, TypeError, OSError, RuntimeError)):
            load(tmp_path, form)
    else:
        assert list(load(tmp_path, form).values()) == [3] * 11


def test_it_loses_the_labels_of_a_folder_that_links_elsewhere(load, tmp_path):
    link_images_from_elsewhere(write_yolo(tmp_path))
    with pytest.raises(ValueError, match="No labels found"):
        load(tmp_path, "box")


def test_only_its_detector_trains_on_boxes_and_polygons_together(load, tmp_path):
    save(write_yolo(tmp_path, "seg") / LABEL, BOX)
    assert sum(load(tmp_path, "box").values()) == 31
    with pytest.raises(ValueError, match="equal numbers of boxes and segments"):
        load(tmp_path, "seg")
