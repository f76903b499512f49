"""The scenario's public fields. A default is part of a job's identity, so none may ever change."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from nameframe_core.base import limits
from nameframe_core.base.names import check_name
from nameframe_core.base.settings import NAME_LIST, WORD_LIST, Settings, field_name
from nameframe_core.dump.lenses import DISTORTION_LENGTHS
from nameframe_core.dump.modalities import MODALITIES
from nameframe_core.dump.records import Matrix3, Vector3
from nameframe_core.scenario.values import Colour, Kind, Number, Spin, Text, Vector, Word, Words
from nameframe_core.world.agents.roads import TURNS
from nameframe_core.world.environment.light import TIMES_OF_DAY
from nameframe_core.world.environment.random_images import IMAGE_KINDS, TEXTURE
from nameframe_core.world.models.catalog.designs import VEHICLES
from nameframe_core.world.models.catalog.kinds import PERSON
from nameframe_core.world.models.finishes import FINISHES
from nameframe_core.world.models.model import UNITS_M, UP_AXES
from nameframe_core.world.models.resurfacing import OWN
from nameframe_core.world.models.surfaces import SURFACES
from nameframe_core.world.placement.poses import POSES
from nameframe_core.world.scenes.street.layout import DISTRICTS, Character
from nameframe_core.world.scenes.street.sites import PLACES

_FAR_M = 4000


class _Checked:
    """An annotation that has a Kind check its field, and describe it to editors."""

    def __init__(self, check: Callable[[Any], Any], schema: Callable[[], dict[str, Any]]) -> None:
        self._validator = AfterValidator(lambda value: None if value is None else check(value))
        self._schema = schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return self._validator.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        return self._schema()


def _drawn(kind: Kind) -> _Checked:
    return _Checked(kind, kind.json_schema)


def _word(options: Collection[str]) -> _Checked:
    return _Checked(Word(options).constant, Word(options).constant_schema)


_METRES = Number(1e-4, _FAR_M)
Point = Annotated[Any, _drawn(Vector(Number(-_FAR_M, _FAR_M), "[x, y, z] in metres"))]
Angle = Annotated[Any, _drawn(Number(-720, 720))]
Share = Annotated[Any, _drawn(Number(0, 1))]
Paint = Annotated[
    Any, _drawn(Colour(Number(0, 255, whole=True), '[r, g, b] from 0 to 255, or "#rrggbb"'))
]
Surface = Annotated[Any, _drawn(Word((*SURFACES, *IMAGE_KINDS, TEXTURE)))]
Length = Annotated[Any, _drawn(_METRES)]
Kelvin = Annotated[Any, _drawn(Number(2000, 15_000))]
Headcount = Annotated[Any, _drawn(Number(0, limits.ACTORS_PER_FRAME, whole=True))]
Side = Annotated[int, Field(ge=1, le=limits.IMAGE_SIDE_PX)]
Coordinate = Annotated[float, Field(ge=-_FAR_M, le=_FAR_M)]
Corner = tuple[Coordinate, Coordinate]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Section(Settings):
    model_config = ConfigDict(validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _keep_blank_colors(cls, data: Any) -> Any:
        """To YAML, `color: #ff0000` is a key and a comment. It must not pass as left out."""
        if not isinstance(data, dict):
            return data
        return {k: "" if v is None and field_name(k) == "color" else v for k, v in data.items()}


class KeyFrame(Section):
    time_s: float = Field(ge=0)
    position: Point
    look_at: Point


class Orbit(Section):
    distance: Length = None
    span: Annotated[Any, _drawn(Number(0.005, 2))] = None
    elevation_deg: Annotated[Any, _drawn(Number(-90, 90))] = Field(default={"uniform": [10, 80]})
    azimuth_deg: Angle = Field(default={"uniform": [0, 360]})
    off_center: Share = 0

    @model_validator(mode="after")
    def _has_one_distance(self) -> Self:
        if (self.distance is None) == (self.span is None):
            raise ValueError("it needs a `distance` or a `span`, and not both")
        return self


class Effects(Section):
    exposure_ev: Annotated[Any, _drawn(Number(-4, 4))] = None
    white_balance_k: Kelvin = None
    contrast: Annotated[Any, _drawn(Number(0.5, 2))] = None
    blur_px: Annotated[Any, _drawn(Number(0, 8))] = None
    noise: Annotated[Any, _drawn(Number(0, 30))] = None
    vignette: Share = None
    jpeg_quality: Annotated[Any, _drawn(Number(10, 100, whole=True))] = None


class Exposure(Section):
    time_s: Annotated[Any, _drawn(Number(0, 1))] = None
    readout_s: Annotated[Any, _drawn(Number(0, 1))] = None
    aperture_m: Annotated[Any, _drawn(Number(0, 0.5))] = None
    focus_m: Length = None


def _coefficients(lengths: tuple[int, ...], spelling: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if value is None:
            return None
        rows = value if isinstance(value, list | tuple) else [value]  # numpy prints them in rows
        flat = [item for row in rows for item in (row if isinstance(row, list) else [row])]
        if len(flat) not in lengths:
            raise ValueError(f"should be {spelling}; found {value!r:.60}")
        return tuple(map(Number(-1e6, 1e6).constant, flat))

    return BeforeValidator(check)


_DISTORTION = "OpenCV's [k1, k2, p1, p2, k3], or its forms of 4, 8, 12 or 14 numbers"


class Camera(Section):
    name: Annotated[str, AfterValidator(check_name)] | None = None
    attach_to: Name | None = None
    resolution: tuple[Side, Side] = (640, 360)
    distortion: Annotated[
        tuple[float, ...] | None, _coefficients(DISTORTION_LENGTHS, _DISTORTION)
    ] = None
    fisheye: Annotated[tuple[float, ...] | None, _coefficients((4,), "[k1, k2, k3, k4]")] = None
    calibration: Name | None = None
    fov_deg: Annotated[Any, WithJsonSchema(Number(1, 360).json_schema())] = 60
    position: Point = (-8, 0, 3)
    look_at: Point = (0, 0, 0.5)
    roll_deg: Angle = 0
    path: tuple[KeyFrame, ...] = ()
    orbit: Orbit | None = None
    place: Annotated[Any, _drawn(Word(PLACES))] = None
    k: Matrix3 | None = None
    effects: Effects = Effects()
    exposure: Exposure = Exposure()

    @field_validator("fov_deg")
    @classmethod
    def _fits_the_lens(cls, value: Any, info: ValidationInfo) -> Any:
        return Number(1, 360 if info.data.get("fisheye") else 170)(value)


class Indoor(Section):
    lamps: Annotated[Any, _drawn(Number(1, 8, whole=True))] = 2
    temperature_k: Kelvin = 5000
    fill: Share = 0.5
    ceiling: Length = 2.5


class Environment(Section):
    time_of_day: Annotated[Any, _drawn(Word(TIMES_OF_DAY))] = "day"
    rain: Share = 0
    fog: Share = 0
    clouds: Share = 0.3
    sun_azimuth_deg: Angle = Field(default={"uniform": [0, 360]})
    sun_elevation_deg: Annotated[Any, _drawn(Number(0, 90))] = None
    indoor: Indoor | None = None
    backdrop: Annotated[Any, _drawn(Word(("sky", *IMAGE_KINDS)))] = "sky"
    hdri: Name | None = None


class Room(Section):
    size: Length = 4
    table_height: Length = 0.75
    texture_size: Length = 0.8
    floor: Surface = Field(default={"choice": ["planks", "tiles", "concrete"]})
    walls: Surface = Field(default={"choice": ["plain", "concrete"]})
    prints: Annotated[Any, _drawn(Number(0, 50, whole=True))] = 0
    furniture: Annotated[Any, _drawn(Number(0, 50, whole=True))] = 6


class Ground(Section):
    surface: Surface = "concrete"
    color: Paint = None
    size: Length = None
    room: Room | None = None


class Sequence(Section):
    count: int = Field(default=1, ge=1, le=limits.FRAMES)
    step_s: float = Field(default=0.05, gt=0)
    stride: int = Field(default=1, ge=1, le=limits.FRAMES)


class Ambient(Section):
    vehicles: Headcount = None
    people: Headcount = None
    models: dict[Annotated[str, _word((*VEHICLES, PERSON))], Name] = Field(default={})


class Town(Section):
    every: int | None = Field(default=None, ge=1, le=limits.FRAMES)
    district: Annotated[Any, _drawn(Word(DISTRICTS))] = Character.district
    lanes: Annotated[Any, _drawn(Number(1, 2, whole=True))] = Character.lanes
    lane_width: Annotated[Any, _drawn(Number(3.2, 4.2))] = Character.lane_width
    bends: Share = Character.bends
    slope: Annotated[Any, _drawn(Number(0, 0.1))] = Character.slope
    wear: Share = Character.wear


class Track(Section):
    loops: int = Field(default=1, ge=1, le=limits.FRAMES)
    stride: int = Field(default=10, ge=1, le=limits.FRAMES)
    steer_noise: Share = 0


Patterns = Annotated[tuple[Name, ...], NAME_LIST, Field(min_length=1)]


class Level(Section):
    things: dict[Name, Patterns] = Field(default={})
    stuff: dict[Name, Patterns] = Field(default={})


class Render(Section):
    quality: Annotated[str, _word(("fast", "realistic"))] = "fast"
    samples: int = Field(default=16, ge=4, le=1024)


class Conveyor(Section):
    speed_mps: Annotated[Any, _drawn(Number(0, 50))] = 0.2
    length: Length = 2
    width: Length = 0.5
    height: Length = 0.1
    surface: Annotated[Any, _drawn(Word(SURFACES))] = "concrete"
    color: Paint = (45, 48, 52)


class Drop(Section):
    into: Name | None = None
    onto: Name | None = None


class ActorKeyFrame(Section):
    time_s: float = Field(ge=0)
    position: Point
    yaw_deg: Annotated[Any, _drawn(Number(-360_000, 360_000))] = None


def _axis(value: Any) -> Any:
    if isinstance(value, str):
        return [float(name == Word(tuple("xyz")).constant(value)) for name in "xyz"]
    if isinstance(value, list) and not any(value):
        raise ValueError("an axis needs a direction: x, y, z, or a vector that is not zero")
    return value


class Symmetry(Section):
    axis: Annotated[Vector3, BeforeValidator(_axis, Vector3 | Literal["x", "y", "z"])]
    order: int | None = Field(default=None, ge=2, le=360)
    through: Vector3 | None = None


def _model_names(value: Any) -> str | list[str]:
    names = value if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(n, str | int) and str(n).strip() for n in names):
        raise ValueError(f"should be a file, a folder or a list of them; found {value!r:.60}")
    return [str(name).strip() for name in names] if names is value else str(value).strip()


class Actors(Section):
    class_name: Name | None = Field(default=None, alias="class")
    model: Annotated[Any, BeforeValidator(_model_names, str | list[str])]
    count: Headcount = 1
    position: Point = None
    region: tuple[Corner, Corner] | None = None
    yaw_deg: Angle = None
    size: Annotated[Any, _drawn(Vector(_METRES, "[length, width, height] in metres"))] = None
    height: Length = None
    color: Paint = None
    surface: Annotated[Any, _drawn(Word((*SURFACES, *IMAGE_KINDS, OWN)))] = "plain"
    allow_overlap: bool = False
    animation: Annotated[Any, _drawn(Text())] = None
    animation_time_s: Annotated[Any, _drawn(Number(0, 86_400))] = None
    keypoints: dict[Name, Name] | None = None
    skeleton: tuple[tuple[Name, Name], ...] | None = None
    name: Name | None = None
    autopilot: bool = False
    route: Annotated[tuple[Annotated[str, _word(TURNS)], ...], NAME_LIST] = ()
    units: Annotated[str, _word(UNITS_M)] = "m"
    up: Annotated[str, _word(UP_AXES)] | None = None
    variant: Name | None = None
    pose: Annotated[Any, _drawn(Word(POSES))] = "upright"
    roughness: Share = None
    metallic: Share = None
    finish: Annotated[Any, _drawn(Words((*FINISHES, OWN), {"anodized": "anodised"}))] = OWN
    absent: float = Field(default=0, ge=0, le=1)
    labelled: bool = True
    drop: Drop | None = None
    velocity: Annotated[Any, _drawn(Vector(Number(-500, 500), "[x, y, z] in m/s"))] = None
    spin_deg_s: Annotated[Any, _drawn(Spin(Number(-100_000, 100_000)))] = None
    path: tuple[ActorKeyFrame, ...] = ()
    instances: Annotated[str, _word(("whole", "parts"))] = "whole"
    part_classes: dict[Name, Name] = Field(default={})
    symmetries: tuple[Symmetry, ...] = Field(default=(), max_length=8)


if TYPE_CHECKING:
    _ModalityName = str
else:
    _ModalityName = Literal[tuple(name for name, each in MODALITIES.items() if not each.part_of)]
_MODALITY_LIST = BeforeValidator(lambda names: names, list[_ModalityName] | str)  # for editors


class Scenario(Section):
    name: Annotated[str, AfterValidator(check_name)] | None = None
    seed: int = Field(default=0, ge=0, lt=2**63)
    scene: Name | None = None
    frames: int = Field(default=24, ge=1, le=limits.FRAMES)
    views: int = Field(default=1, ge=1, le=10_000)
    modalities: Annotated[tuple[_ModalityName, ...], WORD_LIST, _MODALITY_LIST] = tuple(
        name for name, modality in MODALITIES.items() if modality.default
    )
    photos: Name | None = None
    textures: Name | None = None
    sequence: Sequence | None = None
    camera: Camera
    cameras: tuple[Camera, ...] = ()
    environment: Environment = Environment()
    ground: Ground = Ground()
    conveyor: Conveyor | None = None
    ambient: Ambient = Ambient()
    town: Town = Town()
    track: Track = Track()
    level: Level = Level()
    render: Render = Render()
    actors: tuple[Actors, ...] = ()

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.scene is None and not self.actors and "level" not in self.model_fields_set:
            raise ValueError("a scenario needs a `scene`, or some `actors`")
        return self
