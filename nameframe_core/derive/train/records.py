"""What `train` writes."""

from nameframe_core.derive.train.settings import TrainSettings
from nameframe_core.dump.records import Record

MODEL, ONNX, IMAGE_HASHES = "model.json", "model.onnx", "images.txt"
HASH_LENGTH = 16


class Epoch(Record):
    loss: float
    ap: float
    ap50: float


class TrainedModel(Record):
    """model.json. Its scores are on images that are held out of the train split."""

    classes: tuple[str, ...]
    input_wh: tuple[int, int]
    settings: TrainSettings
    device: str
    dataset: str  # its place, from this folder
    version: str | None = None  # of that dataset
    images: int
    held_out: int
    epoch: int  # the one whose weights the head has, from 1
    ap: float
    ap50: float
    history: tuple[Epoch, ...]  # of the head alone
    refiner_epoch: int | None = None  # None if the detector has no refiner
    refiner_history: tuple[Epoch, ...] = ()  # the last is the one with its backbone frozen
    notes: tuple[str, ...] = ()
