"""Compile a scenario's `camera` and `cameras`."""

from collections.abc import Sequence

from nameframe_core.base import limits
from nameframe_core.base.errors import suggest
from nameframe_core.scenario.reading import Reading
from nameframe_core.scenario.schema import Camera
from nameframe_core.world.draws import Drawn, is_constant, outcomes
from nameframe_core.world.plan import CameraPlan, KeyFrame
from nameframe_core.world.track import expert

_Path = tuple[str | int, ...]
_FORWARD = KeyFrame(time_s=0, position=[0.7, 0.0, 1.5], look_at=[12.0, 0.0, 0.2])


def compile_cameras(
    reading: Reading, actor_names: Sequence[str], scene: str, moving: bool
) -> tuple[CameraPlan, ...]:
    scenario = reading.scenario
    cameras: list[tuple[_Path, Camera]] = [(("camera",), scenario.camera)]
    cameras += [(("cameras", n), camera) for n, camera in enumerate(scenario.cameras)]
    plans: dict[str, CameraPlan] = {}
    for number, (at, camera) in enumerate(cameras):
        name = (camera.name if len(cameras) > 1 else None) or (
            f"camera{number}" if number else "main"
        )
        if name.lower() in plans:
            raise reading.error((*at, "name"), f'is "{name}", which is taken. Choose another.')
        carrier = camera.attach_to
        if carrier and carrier not in actor_names:
            hint = suggest(carrier, actor_names) if actor_names else "Give an actor that `name`."
            raise reading.error((*at, "attach_to"), f'names "{carrier}", which is no actor. {hint}')
        aimed = any(reading.sets(*at, field) for field in ("position", "look_at", "path"))
        if scene == "track" and not aimed and carrier in (None, expert.NAME):
            carrier, path = expert.NAME, [_FORWARD]
        else:
            path = _path(reading, at, camera, moving)
        width, height = camera.resolution
        if width * height > limits.IMAGE_PIXELS:
            problem = f"asks for {width * height:,} pixels; the limit is {limits.IMAGE_PIXELS:,}."
            raise reading.error((*at, "resolution"), problem)
        plans[name.lower()] = CameraPlan(
            width=width,
            height=height,
            fov_deg=camera.fov_deg,
            roll_deg=camera.roll_deg,
            path=tuple(path),
            name=name,
            attach_to=carrier,
        )
    return tuple(plans.values())


def _path(reading: Reading, at: _Path, camera: Camera, moving: bool) -> list[KeyFrame]:
    keys = []
    for number, key in enumerate(camera.path if moving else ()):
        keys.append(KeyFrame(time_s=key.time_s, position=key.position, look_at=key.look_at))
        if number and key.time_s <= keys[-2].time_s:
            raise reading.error((*at, "path", number, "time_s"), "must be after the one before.")
        _check_aim(reading, (*at, "path", number), key.position, key.look_at)
    if not keys:
        keys.append(KeyFrame(time_s=0, position=camera.position, look_at=camera.look_at))
        _check_aim(reading, at, camera.position, camera.look_at)
    return keys


def _check_aim(reading: Reading, at: _Path, position: Drawn, target: Drawn) -> None:
    if is_constant(position) and position == target:
        raise reading.error((*at, "look_at"), "is the camera's own position. Move one of them.")
    if isinstance(position, list) and min(outcomes(position[2])) <= 0:
        reading.warn((*at, "position"), "can be at or below the ground. The third value, z, is up.")
