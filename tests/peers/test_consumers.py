"""Each export, read by the program that it is for."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

import nameframe_core as nf
from tests.support import docs

TASKS = {"yolo": "detect", "yolo-seg": "segment", "yolo-pose": "pose", "yolo-obb": "obb"}


def ultralytics_samples(exported, form, split):
    """Each image as Ultralytics' loader gives it, with our COCO annotations of that image."""
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset, utils

    data = utils.check_det_dataset(exported / form / "data.yaml", autodownload=False)
    config = get_cfg(overrides={"task": TASKS[form], "mask_ratio": 1, "overlap_mask": False})
    loaded = build_yolo_dataset(config, data[split], 2, data, mode="val")
    truth = COCO(exported / f"coco/annotations/instances_{split}.json")
    ids = {image["file_name"]: image["id"] for image in truth.imgs.values()}
    assert sorted(Path(file).name for file in loaded.im_files) == sorted(ids)
    for number, label in enumerate(loaded.labels):
        listed = truth.imgToAnns[ids[Path(label["im_file"]).name]]
        # YOLO has no ignore regions.
        yield truth, [each for each in listed if not each["iscrowd"]], label, loaded[number]


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("form", ["yolo", "yolo-seg", "yolo-pose"])
def test_ultralytics_drops_nothing_and_reads_our_boxes(exported, form, split):
    for _, annotations, label, _ in ultralytics_samples(exported, form, split):
        assert label["cls"].ravel().tolist() == [a["category_id"] - 1 for a in annotations]
        boxes = label["bboxes"] * (640, 360, 640, 360)
        boxes[:, :2] -= boxes[:, 2:] / 2
        np.testing.assert_allclose(boxes, [a["bbox"] for a in annotations], atol=0.03)
        if form == "yolo-pose":
            points = (label["keypoints"] * (640, 360, 1)).reshape(len(boxes), -1)
            np.testing.assert_allclose(points, [a["keypoints"] for a in annotations], atol=0.01)


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_rotated_boxes_that_ultralytics_makes_are_the_least_round_our_masks(exported, split):
    import cv2

    for truth, annotations, _, sample in ultralytics_samples(exported, "yolo-obb", split):
        for box, annotation in zip(sample["bboxes"].numpy(), annotations, strict=True):
            pixels = np.argwhere(truth.annToMask(annotation))[:, None] + [
                (0, 0),
                (0, 1),
                (1, 0),
                (1, 1),
            ]
            least = np.prod(cv2.minAreaRect(pixels.reshape(-1, 2))[1])
            if not annotation["truncated"]:  # it cuts those to the image, and fits them again
                assert box[2] * box[3] * 640**2 == pytest.approx(least, rel=0.02)


def test_the_masks_that_ultralytics_fills_match_ours(exported):
    ious = []
    for truth, annotations, _, sample in ultralytics_samples(exported, "yolo-seg", "train"):
        filled = sample["masks"].numpy()[:, 140:500] > 0  # it pads 360 rows to 640
        for theirs, annotation in zip(filled, annotations, strict=True):
            ours = truth.annToMask(annotation) > 0
            ious.append((ours & theirs).sum() / (ours | theirs).sum())
    print(f"mean IoU {np.mean(ious):.4f} over {len(ious)} masks")  # noqa: T201
    assert np.mean(ious) >= 0.97


@pytest.mark.parametrize("form", TASKS)
def test_ultralytics_trains_by_the_command_in_the_docs(exported, tmp_path, form):
    [command] = re.findall(
        rf"^yolo .*dataset/{form}/data\.yaml.*$", docs.text("formats.md"), re.MULTILINE
    )
    (tmp_path / "dataset").symlink_to(exported)
    program, *arguments = shlex.split(command)
    quick = ["epochs=1", "imgsz=96", "plots=False", "workers=0", f"project={tmp_path}", "name=run"]
    subprocess.run(
        [Path(sys.executable).with_name(program), *arguments, *quick], cwd=tmp_path, check=True
    )
    [header, epoch] = (tmp_path / "run/results.csv").read_text().splitlines()
    losses = [
        float(v) for k, v in zip(header.split(","), epoch.split(","), strict=True) if "train/" in k
    ]
    assert np.isfinite(losses).all()
    assert sum(losses) > 0


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loader_with_workers_feeds_a_loss(exported, start):
    import torch

    frames = nf.SemanticDataset(exported)
    loader = torch.utils.data.DataLoader(
        frames, batch_size=8, num_workers=2, multiprocessing_context=start
    )
    images, masks = map(torch.cat, zip(*loader, strict=True))
    assert images.shape == (len(frames), 3, 360, 640)
    assert np.array_equal(masks[-1], frames[len(frames) - 1][1])
    weights = torch.from_numpy(frames.class_weights)
    assert weights[masks].double().mean().item() == pytest.approx(1, abs=1e-5)
    loss = torch.nn.CrossEntropyLoss(weights, ignore_index=frames.legend.void)
    guess = torch.zeros(1, len(weights), 360, 640)
    assert loss(guess, masks[:1]).item() == pytest.approx(np.log(len(weights)), rel=1e-2)
