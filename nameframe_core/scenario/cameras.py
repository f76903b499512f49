"""Compile a scenario's `camera` and `cameras`."""

from collections.abc import Sequence

from nameframe_core.base import limits
from nameframe_core.base.errors import suggest
from nameframe_core.dump.records import Matrix3
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Camera, Effects, Orbit
from nameframe_core.world.draws import Drawn, is_constant, outcomes
from nameframe_core.world.plan import CameraPlan, KeyFrame, OrbitPlan
from nameframe_core.world.scenes.track import expert

_Path = tuple[str | int, ...]
_WIDEST = 0.04  # a focal length over the side of the image, at about 170 degrees
_FORWARD = KeyFrame(time_s=0, position=[0.7, 0.0, 1.5], look_at=[12.0, 0.0, 0.2])


def compile_cameras(
    reading: CompileContext, actor_names: Sequence[str], scene: str, moving: bool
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
        aimed = any(reading.sets(*at, field) for field in ("position", "look_at", "path", "orbit"))
        if scene == "track" and not aimed and carrier in (None, expert.NAME):
            carrier, path = expert.NAME, [_FORWARD]
        elif camera.orbit:
            path = [KeyFrame(time_s=0, position=None, look_at=camera.look_at)]
            if min(outcomes(camera.orbit.elevation_deg)) < 0:
                problem = "can be below 0, which may put the camera under the ground."
                reading.warn((*at, "orbit", "elevation_deg"), problem)
        else:
            path = _path(reading, at, camera, moving)
        width, height = camera.resolution
        if width * height > limits.IMAGE_PIXELS:
            problem = f"asks for {width * height:,} pixels; the limit is {limits.IMAGE_PIXELS:,}."
            raise reading.error((*at, "resolution"), problem)
        plans[name.lower()] = CameraPlan(
            width=width,
            height=height,
            fov_deg=None if camera.k else camera.fov_deg,
            roll_deg=camera.roll_deg,
            path=tuple(path),
            name=name,
            attach_to=carrier,
            orbit=OrbitPlan(**values_of(camera.orbit, Orbit)) if camera.orbit else None,
            K=_intrinsics(reading, at, camera),
            effects=values_of(camera.effects, Effects) if "rgb" in scenario.modalities else {},
        )
    return tuple(plans.values())


def _intrinsics(reading: CompileContext, at: _Path, camera: Camera) -> Matrix3 | None:
    if not camera.k:
        return None
    (fx, skew, cx), (lower, fy, cy), last = camera.k
    width, height = camera.resolution
    if skew or lower or last != (0, 0, 1) or min(fx, fy) <= 0:
        problem = "should be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0."
        raise reading.error((*at, "k"), problem)
    if min(fx / width, fy / height) < _WIDEST or not (0 <= cx <= width and 0 <= cy <= height):
        problem = f"does not fit {width} x {height}. Give it in pixels, with its `resolution`."
        raise reading.error((*at, "k"), problem)
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > 0.1:
        problem = f"has its centre far from that of {width} x {height}. Check `resolution`."
        reading.warn((*at, "k"), problem)
    return camera.k


def _path(reading: CompileContext, at: _Path, camera: Camera, moving: bool) -> list[KeyFrame]:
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


def _check_aim(reading: CompileContext, at: _Path, position: Drawn, target: Drawn) -> None:
    if is_constant(position) and position == target:
        raise reading.error((*at, "look_at"), "is the camera's own position. Move one of them.")
    if isinstance(position, list) and min(outcomes(position[2])) <= 0:
        reading.warn((*at, "position"), "can be at or below the ground. The third value, z, is up.")
