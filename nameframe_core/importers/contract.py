"""What every importer must do, and the list of those that exist.

An importer says what a source's pixels mean, in our units and axes. Unlisted colours, sizes,
inferred instances, comparisons and the dump itself are handled once, for all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from nameframe_core.base.plugins import Registry
from nameframe_core.dump.records import ObjectClass
from nameframe_core.importers.settings import ImportSettings


@dataclass(frozen=True, slots=True)
class Shot:
    """One frame that the survey found. All shots are held at once, so it stays small."""

    name: str
    files: Mapping[str, Path]  # by role; the stage copies the one called "image"
    sequence: str | None = None
    step: int | None = None
    camera: str | None = None
    group: str | None = None
    detail: str | int | None = None  # whatever else `load` needs to find the frame
    split: str | None = None


@dataclass(frozen=True)
class Survey:
    classes: Sequence[ObjectClass]
    shots: Sequence[Shot]  # in order
    unmasked: int = 0  # images that have no mask
    notes: Sequence[str] = ()
    facts: Any = None  # JSON that changes with whatever shapes the frames and is not in `inputs`
    # Raised for just those sources that now give other frames, so that other dumps stay current.
    version: int = 1
    requires: tuple[str, ...] | None = None  # for dump.json
    provenance: Mapping[str, Any] = field(default_factory=dict)  # more fields of its `source`


@dataclass(frozen=True)
class Extent:
    box_xywh: Sequence[float] | None = None
    area: float | None = None


@dataclass(frozen=True, eq=False)
class Owner:
    """What one code of a mask stands for."""

    class_name: str
    id: int | None = None
    semantic: bool = False  # all of its class, and not one object
    fields: Mapping[str, Any] = field(default_factory=dict)  # further fields of its Actor
    stated: Extent | None = None  # what the source's own labels say of its pixels
    measured: Extent | None = None  # of its own mask, where that may overlap others


@dataclass(frozen=True)
class Layer:
    """A mask. Code 0 is nothing unless it is listed, and so is a code that is listed as None."""

    file: Path
    codes: np.ndarray
    owners: Mapping[int, Owner | None]
    coding: Literal["id", "grey", "rgb", "rgba"] = "id"  # colours are 0xRRGGBB or 0xAARRGGBB
    partial: bool = False  # the format leaves codes unlisted by design
    cause: str | None = None  # of unlisted codes, if the format knows better than the pixels


@dataclass(frozen=True)
class Depth:
    file: Path
    metres: np.ndarray  # +inf for sky, NaN for unknown
    radial: bool = False  # along the ray


@dataclass(frozen=True)
class ForeignFrame:
    layers: Sequence[Layer]  # each fills only the pixels that those before it left empty
    rgb: np.ndarray | None = None  # for a format whose image is not a file of its own
    depth: Depth | None = None
    amodal: Mapping[int, str] | None = None  # COCO RLE counts, by actor id
    K: np.ndarray | None = None
    world_to_camera: np.ndarray | None = None
    time_s: float | None = None
    environment: Mapping[str, Any] | None = None
    overlap_px: int = 0  # pixels that several of the source's masks claimed


class Importer(ABC):
    """Creating one surveys the source. Frames are then loaded one by one, on several threads."""

    # The settings that it reads, beside those that apply to every format. Others are refused.
    options: ClassVar[frozenset[str]] = frozenset()
    # True for a format that is only a folder of images, which no folder can be certain to be.
    loose: ClassVar[bool] = False
    survey: Survey
    workers: int | None = None  # set before `survey` is read, for one that is made on demand

    @staticmethod
    def recognises(source: Path) -> bool:
        """Whether `source` is certainly in this format."""
        return False

    @abstractmethod
    def __init__(self, source: Path, settings: ImportSettings) -> None: ...

    @abstractmethod
    def load(self, shot: Shot) -> ForeignFrame | dict[str, bytes]:
        """Its masks, or else the frame's finished files."""

    def inputs(self, shot: Shot) -> Iterable[Path]:
        """The files whose content the frame depends on."""
        return (shot.files[role] for role in sorted(shot.files))


DATASET_FORMATS = ("yolo", "darknet", "coco", "voc", "kitti", "labelme")
_FORMATS = "nameframe_core.importers.formats"
IMPORTERS: Registry[type[Importer]] = Registry(
    "an import format",
    "nameframe.importers",
    {
        "solo": f"{_FORMATS}.solo:Solo",
        "coco-panoptic": f"{_FORMATS}.coco_panoptic:CocoPanoptic",
        "bop": f"{_FORMATS}.bop:Bop",
        "blenderproc": f"{_FORMATS}.blenderproc:BlenderProc",
        "carla": f"{_FORMATS}.carla:Carla",
        "replicator": f"{_FORMATS}.replicator:Replicator",
        "valdrada": f"{_FORMATS}.valdrada:Valdrada",
        "nanosim": f"{_FORMATS}.nanosim:NanoSim",
        "cityscapes": f"{_FORMATS}.cityscapes:Cityscapes",
        "masks": f"{_FORMATS}.masks:Masks",
        **dict.fromkeys(DATASET_FORMATS, "nameframe_core.importers.datasets:LabelledDataset"),
    },
)
