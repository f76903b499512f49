"""The world as a script sees it."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, cast
from weakref import WeakSet

import numpy as np
import pymap3d

from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.names import dump_name, to_name
from nameframe_core.base.work import worker_count
from nameframe_core.dump.writer import holds_dump, writing_dump
from nameframe_core.runtimes.contract import RUNTIMES, Runtime
from nameframe_core.runtimes.devices import chosen_device, start_runtime
from nameframe_core.scenario.actors import BUILT_IN
from nameframe_core.scenario.catalogues import is_catalogue
from nameframe_core.scenario.parts import GROUND
from nameframe_core.scenario.schema import Render
from nameframe_core.script import arguments
from nameframe_core.script.actors import Actor
from nameframe_core.script.arguments import Point, SpawnPoint, number
from nameframe_core.script.cameras import Camera, Recording, script_header
from nameframe_core.script.spawning import spawn_group
from nameframe_core.world.agents.roads import Signal
from nameframe_core.world.environment.weather import draw_weather
from nameframe_core.world.models.catalog.kinds import KINDS
from nameframe_core.world.placement.ambient import kind_plan
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.scenes.registry import SCENES
from nameframe_core.world.simulation import Simulation

WEATHERS = {
    name: {"time_of_day": time_of_day, "rain": rain, "clouds": clouds, "fog": 0.6 * (name == "fog")}
    for name, time_of_day, rain, clouds in (
        ("clear", "day", 0, 0.15),
        ("overcast", "day", 0, 1),
        ("rain", "day", 0.8, 1),
        ("fog", "day", 0, 1),
        ("golden", "golden", 0, 0.3),
        ("low_sun", "low_sun", 0, 0.1),
        ("dusk", "dusk", 0, 0.4),
        ("night", "night", 0, 0.2),
        ("rainy_night", "night", 0.7, 1),
    )
}
_SPAWN_ROOM_M = (14.0, 2.6, 3.0)  # enough for a bus
_TARGET = "the target"


@dataclass(frozen=True)
class Junction:
    """A signalled junction of the street: its `id`, and the `position` (x, y) of its centre."""

    id: int
    position: tuple[float, float]


class World:
    """A scene in which time passes only at `tick`. The same calls give the same pixels.

    Lengths are metres, with x east, y north and z up. Yaw is in degrees, counter-clockwise from x.

    Parameters
    ----------
    scene : "street", "track", "ground", or the path of a glTF file.
    seed : Decides the town or the course, the traffic and the weather.
    step_s : Seconds in one step of `tick`.
    vehicles, people : How many ambient ones there are. By default, the scene's usual numbers.
    models : Built-in kind to model file, for ambient actors: ``{"sedan": "mine.glb"}``.
    town : A scenario's `town`, such as ``{"district": "suburb", "bends": 1}``.
    origin : Latitude and longitude in degrees, and optionally height in metres, of (0, 0, 0).
    samples : For each pixel. More are smoother, and slower.
    quality : "fast", or "realistic" for path tracing.
    runtime : The renderer, such as "builtin" or "blender". It starts at the first `Camera.read`.
    workers : Cores to render on. By default, all.
    device : "cpu", or "cuda" for an NVIDIA card. By default "cpu", but Blender picks its own.

    Raises
    ------
    InputError
        For a bad argument, here and in every method.

    Examples
    --------
    >>> with World("ground") as world:
    ...     crate = world.spawn("box", (4, 0), class_name="crate")
    ...     shot = world.camera((-4, 0, 1), (0, 0, 1), resolution=(64, 48)).read()
    >>> [label.class_name for label in shot.labels]
    ['crate']
    """

    def __init__(
        self,
        scene: str | Path = "street",
        *,
        seed: int = 0,
        step_s: float = 0.05,
        vehicles: int | None = None,
        people: int | None = None,
        models: Mapping[str, str | Path] | None = None,
        town: Mapping[str, Any] | None = None,
        origin: Sequence[float] | None = None,
        samples: int = 16,
        quality: str = "fast",
        runtime: str = "builtin",
        workers: int | None = None,
        device: str | None = None,
    ) -> None:
        self._runtime_type = RUNTIMES.load(str(runtime).lower())
        self._workers = worker_count(workers)
        self._device = chosen_device(self._runtime_type, device)
        self._card: str | None = None
        self._origin = None if origin is None else arguments.geodetic("origin", origin)
        self._renderer: Runtime | None = None
        self._cameras, self._named = 0, dict[str, int]()
        self._watching = WeakSet[Camera]()
        ambient = {"vehicles": vehicles, "people": people, "models": models and dict(models)}
        render = {"samples": samples, "quality": quality}
        self._compiled = partial(arguments.compiled, self._runtime_type.capabilities)
        plan, self._models = self._compiled(
            scene=scene,
            seed=seed,
            town=town,
            sequence={"step_s": step_s},
            render=None if render == Render().model_dump() else render,
            ambient=ambient if any(value is not None for value in ambient.values()) else None,
        )
        built = SCENES[plan.scene].build(plan, self._models, 0)
        self._simulation = Simulation(plan, self._models, built, 0)

    def _runtime(self) -> Runtime:
        if self._renderer is None:
            self._renderer, self._card = start_runtime(
                self._runtime_type, self._simulation.plan, self._workers, self._device
            )
        return self._renderer

    def close(self) -> None:
        """Release the renderer."""
        if self._renderer:
            self._renderer.close()
        self._renderer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def time_s(self) -> float:
        """Seconds since the world was made."""
        return self._simulation.time_s

    def tick(self, steps: int = 1) -> None:
        """Advance by `steps` steps of `step_s` each. Nothing is rendered."""
        if steps := number("steps", steps, 0, 1e9, whole=True):
            for part in (steps - 1, 1):
                self._simulation.advance(part)
                for camera in self._watching:
                    camera._note_step()

    def to_geodetic(self, position: SpawnPoint | Point) -> tuple[float, float, float]:
        """Return the WGS 84 latitude, longitude and height of (x, y, z), or of (x, y) at z = 0.

        The world is the plane that touches the ellipsoid at its `origin`.
        """
        place, z = arguments.point(position)
        found = pymap3d.enu2geodetic(place.real, place.imag, z or 0, *self._geodetic_origin())
        latitude, longitude, height_m = map(float, found)
        return latitude, longitude, height_m

    def from_geodetic(self, position: Sequence[float]) -> tuple[float, float, float]:
        """Return the (x, y, z) of a latitude, a longitude and a height, by default the origin's."""
        origin = self._geodetic_origin()
        given = arguments.geodetic("position", position, origin[2])
        x, y, z = map(float, pymap3d.geodetic2enu(*given, *origin))
        return x, y, z

    def _geodetic_origin(self) -> tuple[float, float, float]:
        if self._origin is None:
            raise InputError("This world is nowhere on Earth. Make it with an `origin`.")
        return self._origin

    def blueprints(self) -> list[str]:
        """Return the names that `spawn` takes: the vehicles and cycles, "person" and the shapes."""
        return [name.removeprefix("builtin:") for name in BUILT_IN]

    def junctions(self) -> list[Junction]:
        """Return the signalled junctions, the nearest to the origin first."""
        found = sorted(self._simulation.scene.roads.junctions, key=lambda j: abs(j.centre))
        return [Junction(j.number, (j.centre.real, j.centre.imag)) for j in found]

    def signal(self, junction: Junction, yaw_deg: float) -> Signal:
        """Return "green", "amber" or "red" for traffic that reaches `junction` at `yaw_deg`."""
        if junction not in self.junctions():
            raise InputError(f"{junction!r} is not one of this world's junctions().")
        way, traffic = arguments.heading(yaw_deg), self._simulation.traffic
        axis = int(abs(way.imag) > abs(way.real))
        return traffic.roads.junctions[junction.id].signal(axis, traffic.clock_s)

    def spawn_points(self, *, people: bool = False) -> list[SpawnPoint]:
        """Return free places in lanes, or on pavements for `people`, nearest the origin first."""
        roads, room = self._simulation.scene.roads, np.array(_SPAWN_ROOM_M)
        places = [
            (lane.at(along_m), lane.heading(along_m))
            for lane in roads.lanes
            for along_m in np.arange(7, lane.length - 7, room[0]).tolist()
        ]
        if people:
            room = np.array([1.0, 1.0, 2.0])
            places = [
                (a + way * complex(along_m, -0.6), way)
                for a, b in roads.pavements
                for way in [(b - a) / abs(b - a)]
                for along_m in np.arange(4, abs(b - a) - 3, 8).tolist()
            ]
        index, points = self._simulation.collision_index(), []
        for place, way in sorted(places, key=lambda pair: abs(pair[0])):
            yaw_deg = float(np.angle(way, deg=True))
            foot = np.array([place.real, place.imag, self._simulation.scene.height_m(place)])
            if index.blocker(Placement(foot, yaw_deg, room)) is None:
                points.append(SpawnPoint((place.real, place.imag), yaw_deg))
        return points

    def actors(self) -> list[Actor]:
        """Return every actor, the ambient ones too. On the track, the first is the expert."""
        return [Actor(n, self._simulation) for n in self._simulation.actors]

    def spawn(
        self,
        blueprint: str | Path,
        at: SpawnPoint | Point | None = None,
        yaw_deg: float | None = None,
        *,
        class_name: str | None = None,
        color: Sequence[int] | str | None = None,
        size: Point | None = None,
        height: float | None = None,
        allow_overlap: bool = False,
        **fields: Any,
    ) -> Any:
        """Add an actor, and return it. With `count` or `absent`, return a list of actors.

        Parameters
        ----------
        blueprint : One of `blueprints()`, or the path of a model file.
        at : A spawn point, (x, y) on the ground, or the (x, y, z) of the box's bottom centre.
            Without it, give `position`, `region`, `path` or `drop`.
        yaw_deg : By default the spawn point's, or 0.
        class_name : Its label. By default the blueprint's usual class, or the file's name.
        color : [r, g, b] from 0 to 255, or "#rrggbb".
        size, height : Length, width and height; or a height alone, which scales it evenly.
        allow_overlap : Lets it stand in other actors and in the scenery.
        **fields : Any other field of a scenario's actors, such as `units`, `pose` or `velocity`.
            Draws work, motion starts now, and `drop` can name an `Actor`.

        Warns
        -----
        UserWarning
            For what a scenario would be warned of, and if some of a `count` find no place.

        Raises
        ------
        InputError
            If the place is taken, the model cannot be read, or the class is the scene's stuff.

        Examples
        --------
        >>> car = world.spawn("taxi", world.spawn_points()[0])
        """
        simulation, name = self._simulation, str(blueprint).removeprefix("builtin:")
        is_many_files = name not in self.blueprints() and is_catalogue(Path(name))
        is_file = is_many_files or bool(Path(name).suffix)
        if not is_file and name not in self.blueprints():
            raise InputError(f'"{name}" is no blueprint. {suggest(name, self.blueprints())}')
        usual = kind_plan(name, simulation.plan, self._models).class_name if name in KINDS else None
        is_many, target = bool(fields.keys() & {"count", "absent"}), self._drop_target(fields)
        places = [key for key in ("position", "region", "path", "drop") if key in fields]
        if at is not None and (places or fields.get("count", 1) != 1):
            raise InputError(f"Give `at` or `{[*places, 'count'][0]}`, and not both.")
        if at is None and not places:
            raise InputError("Give the actor a place: `at`, `region`, `path` or `drop`.")
        if "name" in fields and str(fields["name"]) in self._named:
            raise InputError(f'name is "{fields["name"]}", which is taken. Choose another.')
        if isinstance(at, SpawnPoint) and yaw_deg is None:
            yaw_deg = at.yaw_deg
        fields |= {"color": color, "size": size, "height": height}
        fields |= {"allow_overlap": allow_overlap or None, "yaw_deg": yaw_deg if places else None}
        usual = None if is_many_files else usual or Path(name).stem.lower()
        fields.setdefault("class", class_name or usual)
        fields["model"] = name if is_file else f"builtin:{name}"
        # To the compiler, a box stands for the target of a drop.
        others = [{"class": _TARGET, "name": _TARGET, "model": "builtin:box"}] * bool(target)
        scene = simulation.plan.scene if fields.get("autopilot") else None
        plan, models = self._compiled(
            actors=[*others, fields],
            sequence={"step_s": simulation.plan.step_s},
            scene=scene if scene in ("street", "track") else "ground",
        )
        self._models.update(models)
        specs = spawn_group(simulation, plan, self._models, at, yaw_deg, target)
        placed = [Actor(spec.id, simulation) for spec in specs if spec.placement]
        if refusals := [spec.refusal for spec in specs if spec.refusal]:
            problem = f"{len(refusals):,} of {len(specs):,} found no place ({refusals[0]})."
            if not placed:
                raise InputError(problem)
            warnings.warn(problem, stacklevel=2)
        if own := plan.actors[-1].name:
            self._named[own] = placed[0].id
        return placed if is_many else placed[0]

    def _actor(self, actor: Actor | str, field: str) -> Actor:
        """Given as itself, or by the `name` that it was spawned with."""
        is_name = isinstance(actor, str)
        found = Actor(self._named.get(str(actor), 0), self._simulation) if is_name else actor
        if not isinstance(found, Actor) or found not in self.actors():
            raise InputError(f"{field} is {actor!r}, which is not one of this world's actors().")
        return found

    def _drop_target(self, fields: dict[str, Any]) -> int | None:
        """The id of the actor that `drop` names, which is then renamed in `fields`."""
        drop = fields.get("drop")
        for how, target in drop.items() if isinstance(drop, dict) else ():
            if target != GROUND:
                fields["drop"] = {**fields["drop"], how: _TARGET}
                return self._actor(target, f"drop.{how}").id
        return None

    def set_weather(
        self,
        preset: str | None = None,
        *,
        time_of_day: str | None = None,
        rain: float | None = None,
        fog: float | None = None,
        clouds: float | None = None,
        sun_azimuth_deg: float | None = None,
        sun_elevation_deg: float | None = None,
    ) -> None:
        """Change the light and the weather. What is not given stays as it is.

        Parameters
        ----------
        preset : "clear", "overcast", "rain", "fog", "golden", "low_sun", "dusk", "night" or
            "rainy_night".
        time_of_day : "day", "golden", "low_sun", "dusk" or "night". It and the rest override the
            preset.
        rain, fog, clouds : From 0 to 1.
        sun_azimuth_deg, sun_elevation_deg : Where the sun is. Azimuth is measured like yaw.
        """
        if preset is not None and str(preset) not in WEATHERS:
            raise InputError(f'"{preset}" is no weather preset. {suggest(str(preset), WEATHERS)}')
        given = {"time_of_day": time_of_day, "rain": rain, "fog": fog, "clouds": clouds}
        given |= {"sun_azimuth_deg": sun_azimuth_deg, "sun_elevation_deg": sun_elevation_deg}
        asked = WEATHERS.get(preset or "", {}) | {k: v for k, v in given.items() if v is not None}
        simulation = self._simulation
        kept = simulation.weather | ({"sun_elevation_deg": None} if "time_of_day" in asked else {})
        plan, _ = self._compiled(environment=kept | asked)
        simulation.weather = draw_weather(plan.environment, simulation.plan.seed, 0)

    def set_ambient(self, *, vehicles: int | None = None, people: int | None = None) -> None:
        """Bring the ambient `vehicles` or `people` to a number. Spawned actors are left alone."""
        simulation, scene = self._simulation, SCENES[self._simulation.plan.scene]
        counts = {
            walks: number(name, count, 0, room[1] if room else 0, whole=True)
            for walks, name, count, room in (
                (False, "vehicles", vehicles, scene.vehicles),
                (True, "people", people, scene.people),
            )
            if count is not None
        }
        for walks, count in counts.items():
            simulation.set_ambient(walks, count, simulation.collision_index())

    def camera(
        self,
        position: Point | None = None,
        look_at: Point | None = None,
        *,
        attach_to: Actor | Camera | str | None = None,
        resolution: tuple[int, int] | None = None,
        fov_deg: float | None = None,
        name: str | None = None,
        distortion: Sequence[float] | None = None,
        fisheye: Sequence[float] | None = None,
        calibration: str | Path | None = None,
        **fields: Any,
    ) -> Camera:
        """Return a new camera. It renders only when it is read.

        Parameters
        ----------
        position, look_at : (x, y, z), in the world's axes or else in the carrier's.
        attach_to : Actor, an actor's `name`, or Camera, optional
            Carries the camera: x is forward, y left and z up. An actor is left out of these
            labels. A camera gives its direction, size and lens, unless they are given here.
        resolution : Width and height in pixels. By default the calibration's, or (640, 360).
        fov_deg : The horizontal field of view. By default 60.
        name : Names its stream in a recording. By default "camera0", "camera1" and so on.
        distortion, fisheye : A lens, by OpenCV's coefficients.
        calibration : OpenCV's or ROS's YAML file, in place of `fov_deg` and a lens.
        **fields : Any other field of a scenario's camera, such as `K`, `roll_deg`, `effects` or
            `exposure`. `orbit` replaces `position`, and `path` replaces `look_at` too.

        Warns
        -----
        UserWarning
            For what a scenario would be warned of.
        """
        parent = attach_to if isinstance(attach_to, Camera) else None
        if parent and parent._simulation is not self._simulation:
            raise InputError("attach_to is a camera of another world.")
        is_carried = attach_to is not None and not isinstance(attach_to, Camera)
        carrier = self._actor(cast(Actor, attach_to), "attach_to") if is_carried else parent
        if fields.keys() & {"orbit", "path"}:
            fields |= {"position": position, "look_at": look_at}
        else:
            fields |= arguments.aim(position, look_at, on_rig=bool(parent))
        if "place" in fields:
            raise InputError("place is for scenarios. Give a `position`, or `attach_to` a car.")
        lens = {"fov_deg": fov_deg, "distortion": distortion, "fisheye": fisheye}
        lens["K"] = fields.pop("K", None)
        optics: Mapping[str, Any] = lens | {"calibration": calibration}
        if parent and all(value is None for value in optics.values()):
            optics = parent._optics
        if parent and resolution is None and calibration is None:
            resolution = parent._rig.plan.width, parent._rig.plan.height
        plan, _ = self._compiled(
            camera={**fields, **optics, "resolution": resolution},
            sequence={"step_s": self._simulation.plan.step_s},
        )
        named = plan.camera.model_copy(
            update={"name": to_name(str(name or f"camera{self._cameras}"))}
        )
        self._cameras += 1
        self._watching.add(made := Camera(self._simulation, self._runtime, named, carrier, optics))
        return made

    @contextmanager
    def record(self, dump: str | Path, *cameras: Camera) -> Iterator[Recording]:
        """Write a new dump, which is complete when the `with` block ends without an error.

        Parameters
        ----------
        dump : A folder that is new or empty.
        *cameras : Each gives a frame at every `Recording.add`.

        Raises
        ------
        InputError
            If the folder holds a dump already, or two cameras share a name.

        Examples
        --------
        >>> with world.record("film", camera) as recording:
        ...     for _ in range(100):
        ...         recording.add()
        ...         world.tick()
        """
        path, names = Path(dump), {c.name.lower() for c in cameras if isinstance(c, Camera)}
        if not cameras or len(names) < len(cameras):
            raise InputError(
                "record() takes one or more cameras as arguments, each with its own name."
            )
        if holds_dump(path):
            raise InputError(
                f"{path} already holds a dump, and dumps never change. Name a new folder."
            )
        header = script_header(
            dump_name(path), self._simulation.plan.classes, [c._rig.plan for c in cameras]
        )
        if self._device == "cuda":
            self._runtime()  # so that a missing card leaves no dump behind
        source = header.source.model_copy(update={"device": self._device, "card": self._card})
        header = header.model_copy(update={"source": source})
        with writing_dump(path, header, open_ended=True) as writer:
            recording = Recording(writer, header, cameras)
            try:
                yield recording
            finally:
                recording._open = False
