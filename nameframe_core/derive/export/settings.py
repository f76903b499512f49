"""The settings of `dataset`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nameframe_core.base.settings import (
    ANY_CASE,
    NAME_LIST,
    NAME_MAP,
    WORD_LIST,
    Settings,
    field_name,
    named_place,
)

_SENSOR_NAME = BeforeValidator(field_name)


class DatasetSettings(Settings):
    """The options of `dataset`: the formats, the split and the classes."""

    format: Annotated[tuple[str, ...], WORD_LIST] = Field(
        default=("yolo", "coco"),
        min_length=1,
        description="From yolo, yolo-seg, yolo-pose, yolo-obb, dota, bop, coco, kitti, "
        "mot, semantic, sensors, webdataset and parquet.",
    )
    val_frac: float = Field(default=0.2, ge=0, lt=1, description="The fraction of frames for val.")
    test_frac: float = Field(default=0.0, ge=0, lt=1, description="The fraction for test.")
    split_strategy: Annotated[
        Literal["grouped", "hash", "by_dump", "sequential", "source"], ANY_CASE
    ] = Field(
        default="grouped",
        description="grouped, hash, by_dump, sequential, or source: an imported dataset's own "
        "splits, without the images that leak.",
    )
    stride: int = Field(default=1, ge=1, description="Take only every Nth frame.")
    masks: Annotated[Literal["polygon", "rle"], ANY_CASE] = Field(
        default="polygon", description="How COCO holds masks: polygon or rle. Both are exact."
    )
    rename: Annotated[dict[str, str], NAME_MAP] = Field(
        default={}, description="Rename or merge classes, as in car=vehicle,bus=vehicle."
    )
    classes: Annotated[tuple[str, ...], NAME_LIST] = Field(
        default=(), description="Export only these classes, in this order, by their new names."
    )
    semantic_ids: Annotated[Literal["own", "cityscapes"], ANY_CASE] = Field(
        default="own",
        description="The indices of semantic masks: own, or cityscapes for its 19 train ids.",
    )
    kitti_types: Annotated[dict[str, str], NAME_MAP] = Field(
        default={}, description="Change KITTI's type for classes, as in robot=Pedestrian."
    )
    amodal_boxes: bool = Field(
        default=False, description="In kitti and mot, include occluded parts in boxes."
    )
    drop_rejected: bool = Field(
        default=False,
        description="Omit the ignore regions for rejected instances, in formats that have them.",
    )
    depth_sensor: Annotated[
        Literal["exact", "structured_light", "active_stereo", "time_of_flight"], _SENSOR_NAME
    ] = Field(
        default="exact",
        description="Export depth as a sensor measures it: exact, structured_light, active_stereo "
        "or time_of_flight.",
    )
    depth_sensor_options: Annotated[dict[str, float], NAME_MAP] = Field(
        default={}, description="Change that sensor's figures, as in max_m=20,baseline_m=0.1."
    )
    shard_mb: float = Field(
        default=256, gt=0, le=100_000, description="The most MB in a file of webdataset or parquet."
    )
    shuffle_seed: int = Field(default=0, description="Seeds the order of the images in those.")
    link: bool = Field(
        default=False,
        description="Hard-link images to the dump's. Editing one then alters the dump.",
    )
    real: Annotated[Path | None, named_place("a folder of labelled photographs")] = Field(
        default=None,
        description="A dataset of labelled photographs, to be the whole val split.",
    )

    @model_validator(mode="after")
    def _leaves_training_frames(self) -> Self:
        if not self.real and self.val_frac + self.test_frac >= 1:
            raise ValueError("val_frac and test_frac leave nothing to train on. Lower them")
        if self.real and self.split_strategy == "source":
            raise ValueError("real and the source split would both fill val. Choose one")
        return self

    @model_validator(mode="after")
    def _describes_a_sensor(self) -> Self:
        if self.depth_sensor_options:  # `--help` reads these settings, and must not wait for numpy
            from nameframe_core.formats.depth_sensor import depth_sensor

            depth_sensor(self.depth_sensor, self.depth_sensor_options)
        return self

    @property
    def fractions(self) -> dict[str, float]:
        """The share of the frames for each split that is to have any."""
        held_out = {"val": 0 if self.real else self.val_frac, "test": self.test_frac}
        return {"train": 1 - sum(held_out.values())} | {s: f for s, f in held_out.items() if f}

    @property
    def splits(self) -> tuple[str, ...]:
        """Those that are exported."""
        wanted = {"train": True, "val": self.real or self.val_frac, "test": self.test_frac}
        return tuple(split for split, is_wanted in wanted.items() if is_wanted)

    def recorded(self) -> dict[str, Any]:
        """For dataset.json, which holds no path."""
        return self.model_dump(mode="json", exclude={"real"})
