"""Run a model that `train` wrote, with onnxruntime alone."""

from pathlib import Path

import numpy as np

from nameframe_core.base.documents import read_bytes, read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import import_extra
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.evaluate.truth import Truth
from nameframe_core.derive.scoring import Boxes
from nameframe_core.derive.train.records import HASH_LENGTH, IMAGE_HASHES, MODEL, ONNX, TrainedModel
from nameframe_core.formats.images import upright_pixels
from nameframe_core.formats.records import LabelledImage

_LEAST_SCORE = 1e-3


def read_model(folder: Path) -> TrainedModel:
    if not (folder / MODEL).is_file():
        raise InputError(
            f"{folder} is no folder that `nameframe train` wrote: it has no {MODEL}. For another "
            "trainer's model, give its detections with --predictions."
        )
    return read_record(folder / MODEL, TrainedModel)


def detect(folder: Path, truth: Truth, workers: int | None) -> tuple[list[Boxes], list[str]]:
    """For each image, and notes. Each image takes one core, so that any number gives one result."""
    runtime, names = import_extra("onnxruntime", "train", "--model"), read_model(folder).classes
    numbers = np.array([-1 if (n := truth.number(name)) is None else n for name in names])
    if numbers.max() < 0:
        raise InputError(
            f"{folder} finds {', '.join(names):.200}, and the dataset has "
            f"{', '.join(truth.classes):.200}. Give their classes the same names."
        )
    options, content = runtime.SessionOptions(), read_bytes(folder / ONNX)
    options.intra_op_num_threads = 1
    runtime.disable_telemetry_events()
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception:  # its errors share no base
        raise InputError(f"{folder / ONNX} is cut short or damaged. Train it again.") from None

    def run(image: LabelledImage) -> Boxes:
        corners, scores, classes = session.run(
            None, {"image": upright_pixels(image.path, image.info)}
        )
        kept = (scores >= _LEAST_SCORE) & (numbers[classes] >= 0)
        return Boxes.from_corners(corners[kept], numbers[classes[kept]], scores=scores[kept])

    found = list(track(ordered_map(run, truth.images, workers), "Detecting", len(truth.images)))
    trained = set(read_bytes(folder / IMAGE_HASHES).decode(errors="replace").split())
    seen = sum(str(image.info.digest)[:HASH_LENGTH] in trained for image in truth.images)
    lacking = [name for n, name in enumerate(truth.classes) if n not in numbers]
    notes = [
        f"The model was trained on {seen:,} of these images, so its score is too high."
    ] * bool(seen)
    return found, notes + [f"The model has no class {', '.join(lacking)}."] * bool(lacking)
