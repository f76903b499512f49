"""A dump to YOLO and COCO, beside supervision doing the same from the same identity buffers."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import supervision as sv

import nameframe_core as nf
from tests.benchmarks.timing import cpu_seconds, crowded_dump

FRAMES = 40
PEER_FRAMES = 4  # it holds a whole image for each mask, of every frame at once


def with_supervision(dump, out):
    classes = [c["name"] for c in json.loads((dump / "dump.json").read_text())["classes"][2:]]
    annotations = {}
    for number, folder in enumerate(sorted(dump.glob("frames/*"))):
        blue, green, red = cv2.split(cv2.imread(str(folder / "seg.png")))
        ids = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
        shown = set(np.unique(ids[::2, ::2]).tolist())
        actors = json.loads((folder / "frame.json").read_text())["actors"][1:]
        codes = {r << 16 | g << 8 | b: actor for actor in actors for r, g, b in [actor["color"]]}
        codes = {code: actor for code, actor in codes.items() if code in shown}
        masks = np.array([ids == code for code in codes])
        kinds = np.array([classes.index(actor["class"]) for actor in codes.values()])
        image = folder / f"{number}.png"  # it wants each image to have its own name
        if not image.exists():
            image.hardlink_to(folder / "rgb.png")
        annotations[str(image)] = sv.Detections(sv.mask_to_xyxy(masks), masks, class_id=kinds)
    boxes = {path: sv.Detections(d.xyxy, class_id=d.class_id) for path, d in annotations.items()}
    sv.DetectionDataset(classes, list(boxes), boxes).as_yolo(
        f"{out}/yolo/images", f"{out}/yolo/labels", f"{out}/yolo/data.yaml"
    )
    sv.DetectionDataset(classes, list(boxes), annotations).as_coco(
        f"{out}/coco/images", f"{out}/coco/instances.json"
    )


def main():
    cv2.setNumThreads(1)
    settings = nf.DatasetSettings(split_strategy="hash")
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        ours, theirs = (crowded_dump(scratch / str(n), n) for n in (FRAMES, PEER_FRAMES))
        rivals = {
            "ours": lambda: nf.dataset(ours, scratch / "ours", settings, workers=1),
            "theirs": lambda: with_supervision(theirs, scratch / "theirs"),
        }
        seconds = cpu_seconds(rivals, 3)
    ours_ms, theirs_ms = 1000 * seconds["ours"] / FRAMES, 1000 * seconds["theirs"] / PEER_FRAMES
    print(f"CPU ms a frame: NameFrame {ours_ms:.1f}; supervision {sv.__version__} {theirs_ms:.0f}")
    print(f"  {theirs_ms / ours_ms:.0f} x faster (target: at least 20)")


if __name__ == "__main__":
    main()
