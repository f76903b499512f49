"""The records of dump format 1. A reader ignores fields that it does not know."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from nameframe_core.base import limits
from nameframe_core.base.hashing import hash_value
from nameframe_core.dump.camera_models import CameraModel
from nameframe_core.dump.lenses import DISTORTION_LENGTHS, camera_model

FORMAT_VERSION = 1
OVERLAY = "overlay"
GIVEN_LABELS = "given_labels"
DISTORTION, FISHEYE, ROLLING_SHUTTER = "distortion", "fisheye", "rolling_shutter"
LENSES = (DISTORTION, FISHEYE)
FEATURES = (OVERLAY, GIVEN_LABELS, *LENSES, ROLLING_SHUTTER)  # what `requires` may list

HEADER = "dump.json"
INDEX = "index.jsonl"
JOB = "job.json"
TIMINGS = "timings.jsonl"
FRAMES = "frames"
MODELS = "models"

IMAGES = ("rgb.png", "rgb.jpg", "rgb.jpeg", "rgb.bmp", "rgb.webp", "rgb.tif", "rgb.avif", "rgb.jp2")
SEG = "seg.png"
FRAME = "frame.json"
SPAWNS = "spawn_manifest.json"


def _stays_inside(name: str) -> str:
    if name in ("", ".", "..") or re.search(r"[/\\:\0-\x1f]", name):
        raise ValueError(f"{name!r} must be a plain file name, with no path in it")
    return name


def _refuse_repeats(values: Sequence[Hashable], noun: str) -> None:
    if len(set(values)) < len(values):
        [(value, count)] = Counter(values).most_common(1)
        raise ValueError(f"the {noun} {value!r} is listed {count} times")


FileName = Annotated[str, AfterValidator(_stays_inside)]
Channel = Annotated[int, Field(ge=0, le=255)]
Color = tuple[Channel, Channel, Channel]
PixelBox = tuple[int, int, int, int]  # x, y, w, h
Vector3 = tuple[float, float, float]
Vector4 = tuple[float, float, float, float]
Matrix3 = tuple[Vector3, Vector3, Vector3]
Matrix4 = tuple[Vector4, Vector4, Vector4, Vector4]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)


class Keypoints(Record):
    names: tuple[str, ...]
    skeleton: tuple[tuple[int, int], ...] = ()
    flip: tuple[tuple[int, int], ...] = ()

    @model_validator(mode="after")
    def _pairs_are_of_names(self) -> Self:
        if any(not 0 <= n < len(self.names) for pair in self.skeleton + self.flip for n in pair):
            raise ValueError("`skeleton` and `flip` must count places in `names`, from 0")
        return self

    @classmethod
    def named(cls, names: Sequence[str], skeleton: Iterable[tuple[int, int]]) -> Self:
        """Keypoints that swap in a flip where their names differ by `left` and `right`."""
        place = {name.lower(): number for number, name in enumerate(names)}
        mirrored = (
            (n, name.replace("left", "right")) for name, n in place.items() if "left" in name
        )
        flip = tuple((n, place[other]) for n, other in mirrored if other in place)
        return cls(names=tuple(names), skeleton=tuple(skeleton), flip=flip)


class ObjectClass(Record):
    name: str = Field(min_length=1)
    kind: Literal["thing", "stuff"]
    color: Color | None = None
    keypoints: Keypoints | None = None


class OverlayRecipe(Record):
    """What `augment` made a dump from. A scale or a shape that is absent was drawn."""

    version: int
    video_sha256: str
    seed: int
    overlay_scale: float | None = None
    overlay_aspect_ratio: str | None = None
    visibility_threshold: float = Field(ge=0, le=1)
    boxes: Literal["visible", "original"]
    lossless: bool | None = None


class Source(Record):
    """Where the pixels came from. Other fields say which job or which import, and are kept."""

    model_config = ConfigDict(extra="allow")

    kind: str
    job: str | None = None  # the hash of the job that was captured
    engine: str | None = None  # the release of the program that rendered it, if that is not ours
    device: str | None = None  # "cpu" or "cuda"; none counts as "cpu"
    card: str | None = None  # the name of the card that began it
    parent: str | None = None  # the fingerprint of the dump that this one was derived from
    overlay: OverlayRecipe | None = None


class Symmetry(Record):
    """A rotation that leaves a model as it was, in its file's axes and units."""

    axis: Vector3
    through: Vector3
    order: int | None = Field(default=None, ge=2, le=360)  # None: by any angle


class ModelRecord(Record):
    """A mesh in the dump's models/ folder."""

    sha256: str
    symmetries: tuple[Symmetry, ...] | None = None


class Header(Record):
    """dump.json"""

    format_version: int = Field(ge=1)
    name: FileName
    complete: bool
    frames: int = Field(ge=0, le=limits.FRAMES)
    source: Source
    classes: tuple[ObjectClass, ...]
    requires: tuple[str, ...] | None = None
    models: dict[FileName, ModelRecord] | None = None

    @model_validator(mode="after")
    def _classes_differ(self) -> Self:
        _refuse_repeats([c.name for c in self.classes], "class")
        return self

    @property
    def has_given_labels(self) -> bool:
        """Whether actors carry a dataset's own boxes, and frames have no identity buffer."""
        return GIVEN_LABELS in (self.requires or ())

    @property
    def things(self) -> list[str]:
        return [c.name for c in self.classes if c.kind == "thing"]


class Entry(Record):
    """A line of index.jsonl"""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    frame: FileName
    sequence: str | None = None
    step: int | None = None
    camera: str | None = None
    group: str | None = None
    parent: str | None = None
    split: str | None = None  # train, val or test, in the dataset that it came from
    files: dict[FileName, str] = {}

    @property
    def image(self) -> str | None:
        return next((name for name in IMAGES if name in self.files), None)


class Camera(Record):
    K: Matrix3 | None = None
    world_to_camera: Matrix4 | None = None
    distortion: tuple[float, ...] | None = None  # OpenCV's coefficients, in its order
    fisheye: Vector4 | None = None
    readout_s: float | None = Field(default=None, gt=0)  # of a rolling shutter, top to bottom
    rig: str | None = None  # the name of its rig's first camera
    rig_to_camera: Matrix4 | None = None  # from that one's axes, as x forward, y left and z up

    @model_validator(mode="after")
    def _has_one_lens(self) -> Self:
        if self.distortion is not None and len(self.distortion) not in DISTORTION_LENGTHS:
            raise ValueError("`distortion` must have 4, 5, 8, 12 or 14 coefficients")
        if self.distortion and self.fisheye:
            raise ValueError("`distortion` and `fisheye` are two lenses, and it can have only one")
        return self

    @property
    def features(self) -> list[str]:
        """What dump.json's `requires` must list for it."""
        used = {DISTORTION: self.distortion, FISHEYE: self.fisheye, ROLLING_SHUTTER: self.readout_s}
        return [feature for feature, value in used.items() if value]

    def exported(self) -> dict[str, Any]:
        """K and the pose, even if they are unknown, and the other fields that it has."""
        known = self.model_dump(mode="json", exclude_none=True)
        return dict.fromkeys(("K", "world_to_camera")) | known


class Actor(Record):
    id: int = Field(ge=0, lt=2**63)
    class_name: str = Field(alias="class")
    color: Color = (0, 0, 0)  # required, unless labels are given
    box: Vector4 | None = None  # given: x, y, w and h, in pixels of the upright image
    polygons: tuple[tuple[float, ...], ...] | None = None  # given: each is x, y, x, y, ...
    rle: str | None = None  # given: COCO's `counts`
    area: float | None = Field(default=None, gt=0)  # given
    labels: tuple[str, ...] | None = None  # all that an imported source gave, if it gave several
    actor_to_world: Matrix4 | None = None
    size: Vector3 | None = None
    model: str | None = None  # its key in dump.json's `models`, if it is rigid
    model_to_world: Matrix4 | None = None  # rigid; from its file's coordinates times `model_scale`
    model_scale: Vector3 | None = None  # metres in a unit of the file, along each of its axes
    bones: dict[str, Vector3] | None = None
    bones_camera: dict[str, Vector3] | None = None  # under a rolling shutter: when each was read
    bone_radii: dict[str, float] | None = None  # metres from each bone out to the skin
    keypoints_2d: dict[str, Vector3] | None = None  # name -> x, y, COCO visibility
    attributes: dict[str, str] | None = None  # such as a traffic light's `state`
    crowd: bool | None = None
    ignore: bool | None = None
    ego: bool | None = None
    inferred: bool | None = None  # a connected region of a semantic mask; its id is no track
    parent_area: int | None = Field(default=None, ge=1)  # if augmented: its pixels in the parent
    parent_box: PixelBox | None = None


class Overlay(Record):
    """The rectangle of video in one frame of an augmented dump."""

    box: PixelBox
    actor: int | None = None  # the id of the actor that owns its pixels in the identity buffer
    video_frame: int  # counted from 0


class FrameRecord(Record):
    """frame.json"""

    width: int = Field(ge=1, le=limits.IMAGE_SIDE_PX)
    height: int = Field(ge=1, le=limits.IMAGE_SIDE_PX)
    orientation: int | None = Field(default=None, ge=1, le=8)  # EXIF's; the size is after it
    time_s: float | None = None
    camera: Camera | None = None
    actors: tuple[Actor, ...] = Field(max_length=limits.ACTORS_PER_FRAME)
    environment: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None
    overlay: Overlay | None = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.width * self.height > limits.IMAGE_PIXELS:
            raise ValueError(f"the image is over the limit of {limits.IMAGE_PIXELS:,} pixels")
        _refuse_repeats([actor.id for actor in self.actors], "actor id")
        return self

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def camera_model(self) -> CameraModel | None:
        """None without a K that has an inverse, which `verify` reports."""
        if not ((camera := self.camera) and camera.K and np.linalg.det(camera.K)):
            return None
        return camera_model(camera.K, camera.distortion, camera.fisheye)


_DISCARDED = AfterValidator(lambda _: None)


class _BonelessActor(Actor):
    bones: Annotated[dict[str, Vector3] | None, _DISCARDED] = None
    bones_camera: Annotated[dict[str, Vector3] | None, _DISCARDED] = None
    bone_radii: Annotated[dict[str, float] | None, _DISCARDED] = None


class BonelessRecord(FrameRecord):
    """Each actor's bones are checked and then freed, so a crowd's stay in the processor's cache."""

    actors: tuple[_BonelessActor, ...] = Field(max_length=limits.ACTORS_PER_FRAME)


class Spawn(Record):
    """One actor that a scenario asked for. `group` is its place in the scenario's `actors`."""

    id: int
    class_name: str = Field(alias="class")
    group: int
    position: Vector3 | None = None  # if placed
    yaw_deg: float | None = None
    drawn: dict[str, Any] | None = None
    reason: str | None = None  # if refused


class SpawnManifest(Record):
    """spawn_manifest.json. A take is one still or one sequence: what is drawn together."""

    world_hash: str
    take: int
    step: int
    requested: tuple[Spawn, ...]
    placed: tuple[Spawn, ...]
    refused: tuple[Spawn, ...]
    hash: str = ""

    def signed(self) -> Self:
        content = self.model_dump(mode="json", by_alias=True, exclude_none=True)
        return self.model_copy(update={"hash": manifest_hash(content)})


def manifest_hash(content: dict[str, Any]) -> str:
    return hash_value({key: value for key, value in content.items() if key != "hash"})


class JobRecord(Record):
    """What stages downstream of the dump need from job.json."""

    job_hash: str
    world_hash: str  # the job without its length: equal where two jobs share their frames
    takes: int = Field(ge=1)
    steps: int = Field(ge=1)  # recorded frames in each episode
    runtime: str
    plan: Any
    miniatures: dict[str, str] | None = None  # of each photograph that it may show, in Base64
    thumbnails: dict[str, str] | None = None  # likewise


def job_hashes(plan: dict[str, Any], runtime: str) -> tuple[str, str]:
    """The job's hash and its world's. Models count by content, as the plan names them by hash."""
    world = {key: value for key, value in plan.items() if key not in ("takes", "steps")}
    world_hash = hash_value([world, runtime])
    return hash_value([world_hash, plan.get("takes"), plan.get("steps")]), world_hash
