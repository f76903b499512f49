"""The resolved plan: all that decides a capture's pixels, with no path, comment or default left.

A job's identity hashes the plan without the fields that hold their defaults. So a field that is
added later takes a default which means "as before", and no stored dump is rendered again.
"""

from pathlib import Path
from typing import Any

from pydantic import Field

from nameframe_core.dump.records import Matrix3, ObjectClass, Record, Symmetry
from nameframe_core.world.draws import Drawn

CONVEYOR = "conveyor"  # its class, and its name as the target of a `drop`


class Files(Record):
    """Files that count by their content. Where they lie is never stored."""

    hash: str
    folder: Path = Field(default=Path(), exclude=True)
    names: tuple[str, ...] = Field(default=(), exclude=True, repr=False)
    hashes: tuple[str, ...] = Field(default=(), exclude=True, repr=False)  # one for each name


class KeyFrame(Record):
    time_s: float
    position: Drawn
    look_at: Drawn  # None: straight ahead


class OrbitPlan(Record):
    """About the one key frame's `look_at`, in place of its position."""

    distance: Drawn = None
    elevation_deg: Drawn
    azimuth_deg: Drawn
    off_center: Drawn
    span: Drawn = None  # in place of `distance` and `look_at`


class CameraPlan(Record):
    width: int
    height: int
    fov_deg: Drawn
    roll_deg: Drawn
    path: tuple[KeyFrame, ...]  # one key frame is a camera that stands still
    name: str = "main"
    attach_to: str | None = None  # the name of the actor in whose axes the path lies
    orbit: OrbitPlan | None = None
    K: Matrix3 | None = None  # in place of `fov_deg`
    effects: dict[str, Drawn] = Field(default={})
    distortion: tuple[float, ...] | None = None
    fisheye: tuple[float, ...] | None = None
    exposure: dict[str, Drawn] = Field(default={})
    parent: str | None = None  # the camera in whose axes the path lies; `attach_to` is that one's
    shares_fov: bool = False  # with its parent, whose draw it takes
    place: Drawn = None  # the kind of site at which the scene puts it, in place of `path`


class EnvironmentPlan(Record):
    time_of_day: Drawn
    rain: Drawn
    clouds: Drawn
    sun_azimuth_deg: Drawn
    sun_elevation_deg: Drawn = None  # None: as the time of day has it
    fog: Drawn = None


class IndoorPlan(Record):
    lamps: Drawn
    temperature_k: Drawn
    fill: Drawn
    ceiling: Drawn


class RoomPlan(Record):
    size: Drawn
    table_height: Drawn
    texture_size: Drawn
    floor: Drawn
    walls: Drawn
    prints: Drawn
    furniture: Drawn


class GroundPlan(Record):
    surface: Drawn
    color: Drawn = None  # None: the surface's own
    size: Drawn = None  # None: to the horizon
    room: RoomPlan | None = None


class ConveyorPlan(Record):
    speed_mps: Drawn
    length: Drawn
    width: Drawn
    height: Drawn
    surface: Drawn
    color: Drawn


class DropPlan(Record):
    target: str | None = None  # an actor's name; None for the ground or the conveyor
    into: bool = False
    conveyor: bool = False


class ActorKey(Record):
    time_s: float
    position: Drawn
    yaw_deg: Drawn = None  # None: as at the key frame before


class ActorPlan(Record):
    """One entry of the scenario's `actors`: a group of like actors."""

    class_name: str
    model: str  # "builtin:<name>", "unreal:<class>", or the hash of a model's files
    count: Drawn
    yaw_deg: Drawn
    position: Drawn = None
    region: tuple[tuple[float, float], tuple[float, float]] | None = None
    size: Drawn = None
    height: Drawn = None
    color: Drawn = None
    surface: Drawn = None
    allow_overlap: bool = False
    animation: Drawn = None  # a clip's number
    animation_time_s: Drawn = None  # None: any moment of the clip
    keypoints: dict[str, int] | None = None  # name -> the bone's node
    look: Drawn = None  # which of the built-in people
    name: str | None = None
    autopilot: bool = False
    route: tuple[str, ...] = ()
    pose: Drawn = None  # None: upright
    roughness: Drawn = None
    metallic: Drawn = None
    finish: Drawn = None
    absent: float = 0.0
    labelled: bool = True
    drop: DropPlan | None = None
    velocity: Drawn = None
    spin_deg_s: Drawn = None
    path: tuple[ActorKey, ...] = ()  # it starts at the first, which `position` repeats
    parts: tuple[str, ...] = ()  # the class of each instance, if it is several
    symmetries: tuple[Symmetry, ...] = ()
    # The class and the model of each file that the group draws from. Its own are the first's.
    catalogue: tuple[tuple[str, str], ...] = ()

    def member(self, number: int) -> "ActorPlan":
        """The group as one file of its catalogue makes it."""
        name, model = self.catalogue[number]
        return self.model_copy(update={"class_name": name, "model": model, "catalogue": ()})

    @property
    def members(self) -> list["ActorPlan"]:
        return [self.member(number) for number in range(len(self.catalogue))] or [self]

    @property
    def ids(self) -> int:
        """How many each actor takes."""
        return len(self.parts) or 1

    @property
    def is_fed(self) -> bool:
        """Whether the conveyor brings them."""
        return bool(self.drop and self.drop.conveyor)


class AmbientPlan(Record):
    vehicles: Drawn
    people: Drawn
    models: dict[str, str] = Field(default={})  # kind -> the hash of the model in its place


class TownPlan(Record):
    every: int | None = None  # episodes in each town; None for all
    district: Drawn
    lanes: Drawn
    lane_width: Drawn
    bends: Drawn
    slope: Drawn
    wear: Drawn


class TrackPlan(Record):
    steer_noise: Drawn


class LevelPlan(Record):
    patterns: tuple[tuple[str, str], ...]  # each with its class; the first that matches counts


class Plan(Record):
    seed: int
    scene: str
    takes: int  # episodes, each one still or one sequence: what is drawn together
    steps: int  # recorded instants in each episode; each gives a frame for every camera
    step_s: float | None  # None for stills
    stride: int
    modalities: tuple[str, ...]
    samples: int
    classes: tuple[ObjectClass, ...]
    camera: CameraPlan
    environment: EnvironmentPlan
    ground: GroundPlan | None = None  # of the `ground` scene
    actors: tuple[ActorPlan, ...]
    cameras: tuple[CameraPlan, ...] = ()  # beside `camera`
    scene_model: str | None = None  # the hash of a `gltf` scene's files
    ambient: AmbientPlan | None = None
    track: TrackPlan | None = None
    indoor: IndoorPlan | None = None  # in place of `environment`
    backdrop: Drawn = None
    photos: Files | None = None
    hdri: Files | None = None
    level: LevelPlan | None = None  # for a runtime that has a level of its own
    views: int = 1  # of each still. They are its `steps`
    conveyor: ConveyorPlan | None = None
    town: TownPlan | None = None
    quality: str = "fast"
    textures: Files | None = None
    # `classes` without the scene's further ones, which must not change a job's hash.
    hashed_classes: tuple[ObjectClass, ...] | None = Field(default=None, exclude=True)

    def stored(self) -> dict[str, Any]:
        """The form that is hashed, and that job.json holds."""
        hashed = self.model_copy(update={"classes": self.hashed_classes or self.classes})
        return hashed.model_dump(mode="json", exclude_defaults=True)
