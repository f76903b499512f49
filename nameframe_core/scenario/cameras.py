"""Compile a scenario's `camera` and `cameras`."""

from collections.abc import Iterator, Sequence

from nameframe_core.base.errors import suggest
from nameframe_core.scenario.optics import compile_exposure, compile_optics
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Camera, Effects, Orbit
from nameframe_core.world.draws import Drawn, is_constant, outcomes
from nameframe_core.world.plan import CameraPlan, KeyFrame, OrbitPlan
from nameframe_core.world.scenes.track import expert

_Path = tuple[str | int, ...]
_FORWARD = KeyFrame(time_s=0, position=[0.7, 0.0, 1.5], look_at=[12.0, 0.0, 0.2])


def compile_cameras(
    reading: CompileContext, actor_names: Sequence[str], scene: str, step_s: float | None
) -> tuple[CameraPlan, ...]:
    scenario = reading.scenario
    listed: list[tuple[_Path, Camera]] = [(("camera",), scenario.camera)]
    listed += [(("cameras", n), camera) for n, camera in enumerate(scenario.cameras)]
    cameras: dict[str, tuple[_Path, Camera]] = {}
    for number, (at, camera) in enumerate(listed):
        name = (camera.name if len(listed) > 1 else None) or (
            f"camera{number}" if number else "main"
        )
        if name.lower() in map(str.lower, cameras):
            raise reading.error((*at, "name"), f'is "{name}", which is taken. Choose another.')
        cameras[name] = at, camera
    parents: dict[str, str] = {}
    for name, (at, camera) in cameras.items():
        if (carrier := camera.attach_to) and carrier not in actor_names:
            others = [*actor_names, *(other for other in cameras if other != name)]
            if carrier not in others:
                hint = suggest(carrier, others) if others else "Give an actor that `name`."
                problem = f'names "{carrier}", which is no actor and no other camera. {hint}'
                raise reading.error((*at, "attach_to"), problem)
            parents[name] = carrier
    plans: dict[str, CameraPlan] = {}
    while waiting := [name for name in cameras if name not in plans]:
        ready = [name for name in waiting if name not in parents or parents[name] in plans]
        if not ready:
            problem = "leads to cameras that carry each other. One must stand by itself."
            raise reading.error((*cameras[waiting[0]][0], "attach_to"), problem)
        for name in ready:
            parent = plans[parents[name]] if name in parents else None
            plans[name] = _camera(reading, name, *cameras[name], parent, scene, step_s)
    return tuple(plans[name] for name in cameras)


def _camera(
    reading: CompileContext,
    name: str,
    at: _Path,
    camera: Camera,
    parent: CameraPlan | None,
    scene: str,
    step_s: float | None,
) -> CameraPlan:
    carrier, orbit = (parent.attach_to, None) if parent else (camera.attach_to, camera.orbit)
    aimed = any(reading.sets(*at, field) for field in ("position", "look_at", "path", "orbit"))
    if parent and reading.sets(*at, "orbit"):
        raise reading.error((*at, "orbit"), f'would part it from "{parent.name}". Give a position.')
    place = camera.place if scene == "street" else None
    if place and (carrier or parent or orbit):
        other = "orbit" if orbit else "attach_to"
        raise reading.error((*at, "place"), f"cannot go with `{other}`. Remove one of them.")
    if place:
        path = [KeyFrame(time_s=0, position=None, look_at=None)]
    elif scene == "track" and not (aimed or parent) and carrier in (None, expert.NAME):
        carrier, path = expert.NAME, [_FORWARD]
    elif orbit:
        if orbit.span and carrier:
            raise reading.error(
                (*at, "orbit", "span"), "cannot go with `attach_to`. Give a distance."
            )
        target = [0.0] * 3 if orbit.span else camera.look_at
        path = [KeyFrame(time_s=0, position=None, look_at=target)]
        if min(outcomes(orbit.elevation_deg)) < 0:
            problem = "can be below 0, which may put the camera under the ground."
            reading.warn((*at, "orbit", "elevation_deg"), problem)
    else:
        path = _path(reading, at, camera, step_s is not None, bool(parent))
    return CameraPlan(
        **compile_optics(reading, at, camera, parent),
        roll_deg=camera.roll_deg,
        path=tuple(path),
        name=name,
        attach_to=carrier,
        place=place,
        parent=parent.name if parent else None,
        orbit=OrbitPlan(**values_of(orbit, Orbit)) if orbit else None,
        effects=values_of(camera.effects, Effects) if "rgb" in reading.scenario.modalities else {},
        exposure=compile_exposure(reading, at, camera, step_s),
    )


def needed_features(
    reading: CompileContext, at: _Path, plan: CameraPlan
) -> Iterator[tuple[str, _Path, object]]:
    """Each feature that a runtime may need for it, the field that asks, and whether it does."""
    for feature, field, asked in (
        ("lens", "distortion", plan.distortion),
        ("lens", "fisheye", plan.fisheye),
        ("intrinsics", "k", plan.K),
    ):
        yield feature, (*at, "calibration" if reading.sets(*at, "calibration") else field), asked
    yield "exposure", (*at, "exposure"), plan.exposure


def _path(
    reading: CompileContext, at: _Path, camera: Camera, moving: bool, on_rig: bool
) -> list[KeyFrame]:
    keys = []
    for number, key in enumerate(camera.path if moving else ()):
        keys.append(KeyFrame(time_s=key.time_s, position=key.position, look_at=key.look_at))
        if number and key.time_s <= keys[-2].time_s:
            raise reading.error((*at, "path", number, "time_s"), "must be after the one before.")
        _check_aim(reading, (*at, "path", number), key.position, key.look_at, on_rig)
    if not keys:
        position = [0.0] * 3 if on_rig and not reading.sets(*at, "position") else camera.position
        target = None if on_rig and not reading.sets(*at, "look_at") else camera.look_at
        keys.append(KeyFrame(time_s=0, position=position, look_at=target))
        _check_aim(reading, at, position, target, on_rig)
    return keys


def _check_aim(
    reading: CompileContext, at: _Path, position: Drawn, target: Drawn, on_rig: bool
) -> None:
    if is_constant(position) and position == target:
        raise reading.error((*at, "look_at"), "is the camera's own position. Move one of them.")
    if not on_rig and isinstance(position, list) and min(outcomes(position[2])) <= 0:
        reading.warn((*at, "position"), "can be at or below the ground. The third value, z, is up.")
