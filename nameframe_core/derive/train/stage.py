"""Train the reference detector on a dataset's train split."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import require_extra
from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.base.outputs import check_output, is_complete, locked, read_stamp, staged
from nameframe_core.base.work import worker_count
from nameframe_core.derive.train.records import HASH_LENGTH, IMAGE_HASHES, MODEL, ONNX, TrainedModel
from nameframe_core.derive.train.settings import TrainSettings
from nameframe_core.formats.labelled import opened, read_split
from nameframe_core.formats.records import IGNORED_CLASS, LabelledImage

VERSION = 4
COMMAND = "train"
_LIBRARIES = ("torch", "huggingface_hub", "safetensors", "onnx", "onnx_ir", "onnxscript")
_FEWEST_IMAGES, _MOST_HELD_OUT, _HELD_OUT_RUNS = 10, 100, 5


def require_libraries() -> None:
    require_extra(_LIBRARIES, "train", "Training")


def train(
    dataset: Path | str,
    out: Path | str,
    settings: TrainSettings = TrainSettings(),
    *,
    workers: int | None = None,
) -> TrainedModel:
    """Train a small reference detector, and write it as ONNX. An interrupted run is resumed.

    Only the train split is read. A twentieth of it is held out, to choose the best epochs by.

    Parameters
    ----------
    dataset : path
        An export, or a dataset of boxes in any format that `validate` reads.
    out : path
        A new or empty folder, or an earlier model. It gets `model.onnx` and `model.json`.
    settings : TrainSettings, optional
        The epochs, the input's size, the backbone, the device and the seed.
    workers : int, optional
        The number of cores to use. By default, all.

    Returns
    -------
    TrainedModel
        Its `classes`, and its `ap` and `ap50` on the images that were held out.

    Raises
    ------
    InputError
        If the dataset is damaged or has under ten training images, the backbone cannot be had, or
        the extra `train` is not installed.

    Examples
    --------
    >>> train("work/published", "model").classes
    ('bracket', 'screw')
    """
    return train_into(Path(dataset), Path(out), settings, workers)


def train_into(
    dataset: Path, out: Path, settings: TrainSettings, workers: int | None, stamp: str | None = None
) -> TrainedModel:
    """A workspace gives its own `stamp`."""
    require_libraries()
    check_output(out, COMMAND)
    if out.resolve().is_relative_to(dataset.resolve()):
        raise InputError(f"{out} is inside the dataset, which is only read. Name another folder.")
    source, listed = read_split(dataset, "train")
    images, classes = opened(listed, workers), [n for n in source.class_names if n != IGNORED_CLASS]
    shown = {
        label.class_name for image in images for label in image.labels or () if not label.crowd
    }
    if len(images) < _FEWEST_IMAGES or not shown & set(classes):
        raise InputError(
            f"{dataset} has {len(images)} training image(s), with {len(shown)} class(es) in them. "
            f"Training needs {_FEWEST_IMAGES} images, and some boxes."
        )

    import torch

    from nameframe_core.derive.train import backbone, examples, onnx_file, tasks, views
    from nameframe_core.derive.train.fitting import best_epoch

    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no GPU that it can use. Give --device cpu.")
    device = torch.device(
        "cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu"
    )
    files, grid = (
        backbone.backbone_files(settings.backbone),
        examples.input_grid(images, settings.size),
    )
    digests = [str(image.info.digest) for image in images]
    labels = [
        hash_value(
            [
                (n.class_name, n.box, n.amodal_box, n.crowd, n.polygons, n.rle)
                for n in image.labels or ()
            ]
        )
        for image in images
    ]
    of_features = hash_value(
        [VERSION, digests, classes, labels, grid, hash_file(files[1]), settings.seed]
    )
    of_head = hash_value([of_features, settings.epochs])
    of_run = hash_value([of_head, settings.refiner_epochs])
    if read_stamp(out) == (stamp or of_run) and is_complete(out):
        return read_record(out / MODEL, TrainedModel)

    threads = torch.get_num_threads()
    with _scratch(out, of_features) as scratch, torch.random.fork_rng([]):
        try:
            torch.set_num_threads(worker_count(workers))
            held_out, saves = _held_out(images), (scratch / of_head[:16], scratch / of_run[:16])
            given = examples.Examples(images, classes, grid, held_out)
            kept = views.Views(given, settings.seed, scratch)
            detector, of_heads, of_refiners, best = tasks.trained(
                files, given, kept, settings, device, saves
            )
        except torch.OutOfMemoryError:
            raise InputError("The GPU has too little memory. Give --device cpu.") from None
        finally:
            torch.set_num_threads(threads)
        height, width = (side * backbone.PATCH for side in grid)
        notes = []
        if lacking := ", ".join(name for name in classes if name not in shown):
            notes.append(f"No training image has {lacking}, so it is never found.")
        if of_refiners and not detector.refiner:
            notes.append("The refiner did not help, and is left out. Try more --refiner-epochs.")
        model = TrainedModel.model_validate(
            {
                "classes": classes,
                "input_wh": (width, height),
                "settings": settings.model_copy(update={"backbone": _short(settings.backbone)}),
                "device": device.type,
                "dataset": Path(os.path.relpath(dataset.resolve(), out.resolve())).as_posix(),
                "version": source.export and source.export.version,
                "images": len(images) - len(held_out),
                "held_out": len(held_out),
                "epoch": best_epoch(of_heads),
                "ap": best["ap"],
                "ap50": best["ap50"],
                "history": of_heads,
                "refiner_epoch": best_epoch(of_refiners[:-1]) if detector.refiner else None,
                "refiner_history": of_refiners,
                "notes": notes,
            }
        )
        with staged(out, COMMAND, stamp or of_run) as new:
            (new / ONNX).write_bytes(onnx_file.to_onnx(detector, (height, width), classes))
            (new / IMAGE_HASHES).write_bytes(
                "".join(f"{d[:HASH_LENGTH]}\n" for d in digests).encode()
            )
            (new / MODEL).write_bytes(to_json(model, indent=True))
    return model


def _short(backbone: str) -> str:
    return Path(backbone).name if Path(backbone).is_absolute() else backbone


def _held_out(images: Sequence[LabelledImage]) -> list[int]:
    """A few runs of neighbours, so that few frames of a video lie beside one that trains."""
    count = min(max(len(images) // 20, 2), _MOST_HELD_OUT)
    runs = min(_HELD_OUT_RUNS, count)
    return [
        (run + 1) * len(images) // runs - 1 - n for run in range(runs) for n in range(count // runs)
    ]


@contextmanager
def _scratch(out: Path, key: str) -> Iterator[Path]:
    """A folder beside `out` that outlives an interrupted run, and goes when the run has ended."""
    place = out.resolve()
    folder = place.with_name(f".{place.name}.nameframe-training")
    place.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_name(f"{folder.name}-lock"), out):
        if not (own := folder / key[:16]).is_dir():
            shutil.rmtree(folder, ignore_errors=True)
            own.mkdir(parents=True)
        yield own
        shutil.rmtree(folder)
