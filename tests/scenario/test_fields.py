"""Every public field is consumed: the compiler reads it, and changing it changes the world."""

from copy import deepcopy
from dataclasses import replace

import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.base.documents import YamlFile, models_in
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime
from nameframe_core.runtimes.unreal.runtime import UnrealRuntime
from nameframe_core.scenario.compiler import compile_reading
from nameframe_core.scenario.reading import CompileContext
from nameframe_core.scenario.schema import Camera, Scenario
from nameframe_core.world.scenes.registry import play
from tests.support.gltf import PUPPET_BONES, puppet
from tests.support.scenes import write

RUNTIME = replace(
    BuiltinRuntime.capabilities, features={"hdri", "backdrop", "intrinsics", "lens", "exposure"}
)
SHAPES = {"camera": {}, "frames": 2, "actors": [{"class": "a", "model": "builtin:box", "count": 9}]}
FILM = {
    "frames": 2,
    "sequence": {},
    "camera": {
        "path": [{"time_s": n, "position": [-8, n, 2], "look_at": [0, 0, 0]} for n in (0, 1)]
    },
    "actors": [{"class": "a", "model": "m.glb", "animation": "Wave", "keypoints": PUPPET_BONES}],
}
NAMED = {"class": "a", "model": "builtin:box", "name": "one"}
RIG = FILM | {
    "actors": [NAMED, NAMED | {"name": "two"}],
    "camera": {"attach_to": "one"},
    "cameras": [{}],
}
FILM_RIG = FILM | {"cameras": [deepcopy(FILM["camera"])]}
STREET = {
    "scene": "street",
    "seed": 7,
    "frames": 1,
    "camera": {},
    "ambient": {"vehicles": 0, "people": 1},
    "actors": [
        {"class": "car", "model": "builtin:van", "autopilot": True, "position": [-15, -2, 0]}
    ],
}
DRIVE = STREET | {"frames": 2, "sequence": {"step_s": 45}}
TRACK = {"scene": "track", "frames": 2, "camera": {}, "ambient": {"vehicles": 0}}
ORBIT = SHAPES | {"camera": {"orbit": {"distance": 9}}, "cameras": [{"orbit": {"distance": 9}}]}
FRAMED = SHAPES | {"camera": {"orbit": {"span": 0.2}}, "cameras": [{"orbit": {"span": 0.2}}]}
TABLE = SHAPES | {"ground": {"size": 7, "room": {}}}
_FOCUS = {"exposure": {"aperture_m": 0.01, "focus_m": 5}}
FOCUSED = SHAPES | {"camera": _FOCUS, "cameras": [deepcopy(_FOCUS)]}
ROOM = SHAPES | {"environment": {"indoor": {}, "backdrop": "photo"}, "photos": "red"}
MODEL = SHAPES | {"actors": [{"class": "a", "model": "m.glb"}]}
PART = {"class": "a", "model": "builtin:box", "size": [0.1] * 3}
BINS = [{"class": "bin", "model": "builtin:bin", "name": name} for name in ("one", "two")]
PILE = SHAPES | {"frames": 1, "actors": [*BINS, PART | {"drop": {"into": "one"}}]}
STACK = PILE | {"actors": [*BINS, PART | {"drop": {"onto": "one"}}]}
BELT = SHAPES | {"sequence": {}, "conveyor": {}, "actors": [PART | {"drop": {"onto": "conveyor"}}]}
MOVING = SHAPES | {"sequence": {}}
KEYS = [{"time_s": n, "position": [n, 0, 0]} for n in (0, 1)]
FOLLOWING = MOVING | {"actors": [PART | {"path": KEYS}]}
SYMMETRIC = SHAPES | {"actors": [PART | {"symmetries": [{"axis": "z", "order": 4}]}]}
ASSEMBLY = SHAPES | {"actors": [{"class": "a", "model": "m.glb", "instances": "parts"}]}
EITHER_CAMERA = {
    "k": [[500, 0, 320], [0, 500, 180], [0, 0, 1]],
    "distortion": [-0.1, 0, 0, 0, 0],
    "fisheye": [0, 0, 0, 0],
    "calibration": "lens.yaml",
    "exposure.time_s": 0.01,
    "exposure.readout_s": 0.01,
    "orbit.distance": 5,
    "orbit.elevation_deg": 5,
    "orbit.azimuth_deg": 5,
    "orbit.off_center": 0.5,
    "effects.exposure_ev": 1,
    "effects.white_balance_k": 4000,
    "effects.contrast": 1.5,
    "effects.blur_px": 1,
    "effects.noise": 3,
    "effects.vignette": 0.5,
    "effects.jpeg_quality": 80,
}

# field -> (a scenario, another value for the field)
CHANGES = {
    "name": (SHAPES, "other"),
    "seed": (SHAPES, 1),
    "frames": (SHAPES, 3),
    "views": (SHAPES, 2),
    "environment.fog": (SHAPES, 0.5),
    "camera.place": (STREET, "pole"),
    "cameras.place": (STREET | {"cameras": [{}]}, "car"),
    "town.every": (STREET | {"frames": 2}, 1),
    "town.district": (STREET, "suburb"),
    "town.lanes": (STREET, 2),
    "town.lane_width": (STREET, 4),
    "town.bends": (STREET, 1),
    "town.slope": (STREET, 0.05),
    "town.wear": (STREET, 1),
    "conveyor.speed_mps": (BELT, 1),
    "conveyor.length": (BELT, 3),
    "conveyor.width": (BELT, 1),
    "conveyor.height": (BELT, 1),
    "conveyor.surface": (BELT, "plain"),
    "conveyor.color": (BELT, [0, 99, 0]),
    "actors.drop.into": (PILE, "two"),
    "actors.drop.onto": (STACK, "ground"),
    "actors.velocity": (MOVING, [1, 0, 0]),
    "actors.spin_deg_s": (MOVING, 90),
    "actors.path.time_s": (FOLLOWING, 2),
    "actors.path.position": (FOLLOWING, [0, 1, 0]),
    "actors.path.yaw_deg": (FOLLOWING, 90),
    "actors.instances": (ASSEMBLY, "whole"),
    "actors.part_classes": (ASSEMBLY, {"*": "b"}),
    "actors.symmetries.axis": (SYMMETRIC, "x"),
    "actors.symmetries.order": (SYMMETRIC, 2),
    "actors.symmetries.through": (SYMMETRIC, [0, 0, 0]),
    "modalities": (SHAPES, ["rgb"]),
    "render.samples": (SHAPES, 8),
    "render.quality": (SHAPES, "realistic"),
    "sequence.count": (FILM, 2),
    "sequence.step_s": (FILM, 0.1),
    "sequence.stride": (FILM, 2),
    "camera.resolution": (SHAPES, [64, 64]),
    "camera.fov_deg": (SHAPES, 40),
    "camera.position": (SHAPES, [-9, 1, 2]),
    "camera.look_at": (SHAPES, [1, 1, 1]),
    "camera.roll_deg": (SHAPES, 5),
    "camera.path.time_s": (FILM, 2),
    "camera.path.position": (FILM, [-3, 3, 3]),
    "camera.path.look_at": (FILM, [1, 1, 1]),
    "camera.name": (RIG, "left"),
    "camera.attach_to": (RIG, "two"),
    "cameras.name": (RIG, "right"),
    "cameras.attach_to": (RIG, "two"),
    "cameras.resolution": (RIG, [64, 64]),
    "cameras.fov_deg": (RIG, 40),
    "cameras.position": (RIG, [-9, 1, 2]),
    "cameras.look_at": (RIG, [1, 1, 1]),
    "cameras.roll_deg": (RIG, 5),
    "cameras.path.time_s": (FILM_RIG, 2),
    "cameras.path.position": (FILM_RIG, [-3, 3, 3]),
    "cameras.path.look_at": (FILM_RIG, [1, 1, 1]),
    "scene": (SHAPES, "m.glb"),
    "ambient.vehicles": (STREET, 1),
    "ambient.people": (STREET, 2),
    "ambient.models": (STREET, {"person": "m.glb"}),
    "track.loops": (TRACK, 2),
    "track.stride": (TRACK, 5),
    "track.steer_noise": (TRACK, 0.2),
    "actors.autopilot": (STREET, False),
    "actors.route": (DRIVE, ["left"]),
    "environment.rain": (SHAPES, 0.5),
    "environment.time_of_day": (SHAPES, "dusk"),
    "environment.clouds": (SHAPES, 1),
    "environment.sun_azimuth_deg": (SHAPES, 10),
    "environment.sun_elevation_deg": (SHAPES, 10),
    "ground.surface": (SHAPES, "grass"),
    "ground.color": (SHAPES, "#102030"),
    "actors.class": (SHAPES, "b"),
    "actors.model": (SHAPES, "builtin:cone"),
    "actors.count": (SHAPES, 2),
    "actors.position": (FILM, [1, 1, 0]),
    "actors.region": (SHAPES, [[0, 0], [9, 9]]),
    "actors.yaw_deg": (SHAPES, 10),
    "actors.size": (SHAPES, [1, 2, 3]),
    "actors.height": (SHAPES, 0.5),
    "actors.color": (FILM, [9, 9, 9]),
    "actors.surface": (SHAPES, "planks"),
    "actors.allow_overlap": (SHAPES, True),
    "actors.animation": (FILM, "Reach"),
    "actors.animation_time_s": (FILM, 0.5),
    "actors.keypoints": (FILM, {"spine": "Spine"}),
    "actors.skeleton": (FILM, [["left_hand", "right_hand"]]),
    "actors.units": (MODEL, "cm"),
    "actors.up": (MODEL, "z"),
    "actors.variant": (MODEL, "Red"),
    "actors.pose": (MODEL, "any"),
    "actors.roughness": (FILM, 0.1),
    "actors.metallic": (SHAPES, 1),
    "actors.finish": (SHAPES, "cast"),
    "actors.absent": (SHAPES, 1),
    "actors.labelled": (SHAPES, False),
    "photos": (ROOM, "blue"),
    "textures": (SHAPES | {"ground": {"surface": "texture"}, "textures": "red"}, "blue"),
    "ground.size": (SHAPES, 5),
    **{f"ground.room.{name}": (TABLE, 13) for name in ("size", "table_height", "texture_size")},
    **{f"ground.room.{name}": (TABLE, 2) for name in ("prints", "furniture")},
    **{f"ground.room.{name}": (TABLE, "grass") for name in ("floor", "walls")},
    **{f"{camera}.orbit.span": (FRAMED, 0.4) for camera in ("camera", "cameras")},
    "environment.backdrop": (SHAPES, "pattern"),
    "environment.hdri": (SHAPES, "sky.hdr"),
    "environment.indoor.lamps": (ROOM, 3),
    "environment.indoor.temperature_k": (ROOM, 3000),
    "environment.indoor.fill": (ROOM, 0.1),
    "environment.indoor.ceiling": (ROOM, 4),
    **{
        f"{camera}.{field}": (ORBIT, value)
        for camera in ("camera", "cameras")
        for field, value in EITHER_CAMERA.items()
    },
    **{
        f"{camera}.exposure.{field}": (FOCUSED, 0.2)
        for camera in ("camera", "cameras")
        for field in ("aperture_m", "focus_m")
    },
}
# A name only lets a camera find its actor, so the proof is that the camera then misses it.
REFUSALS = {"actors.name": (RIG | {"camera": {"attach_to": "two"}}, "three")}
# Only Unreal has a level to match against; tests/engines/test_unreal.py sees them in its pixels.
IN_UNREAL = {"level.things": (SHAPES, {"car": "Car*"}), "level.stuff": (SHAPES, {"wall": "Wall*"})}


def leaves(model, prefix=""):
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        inner = next(models_in(field.annotation), None)
        yield from leaves(inner, f"{path}.") if inner else [path]


def changed(scenario, field, value):
    scenario = deepcopy(scenario)
    *sections, name = field.split(".")
    place = scenario
    for section in sections:
        place = place.setdefault(section, {})
        place = place[-1] if isinstance(place, list) else place
    place[name] = value
    return scenario


@pytest.fixture
def reading(tmp_path):
    puppet(tmp_path / "m.glb")
    (tmp_path / "sky.hdr").write_text("#?RADIANCE")
    (tmp_path / "lens.yaml").write_text(
        "{K: [50, 0, 32, 0, 50, 18, 0, 0, 1], D: [], resolution: [64, 36]}"
    )
    for color in ("red", "blue"):
        (tmp_path / color).mkdir()
        Image.new("RGB", (9, 9), color).save(tmp_path / color / "a.png")
    return lambda scenario, *schema: CompileContext(
        YamlFile.read(write(tmp_path / "s.yaml", scenario)), *schema
    )


def look(material):
    """A generated texture is made anew for each frame."""
    texture = material.color_texture
    return replace(material, color_texture=None), texture and hash(texture.rgba[::9].tobytes())


def what_is_rendered(job):
    """All that reaches the runtime or the dump's header."""
    frames = [
        (
            [view.tobytes() for view in (frame.view.K, frame.view.world_to_camera)],
            frame.light,
            frame.exposure and replace(frame.exposure, neighbours={}),
            (frame.camera, frame.effects, frame.hdri, str(frame.backdrop)),
            [
                (
                    b.actor,
                    b.tint,
                    [*map(look, b.mesh.materials)],
                    hash(b.mesh.vertices[:999].tobytes()),
                    hash(b.mesh.uv[:999].tobytes()),
                )
                for b in frame.bodies
            ],
        )
        for frame in play(job.plan, job.models)
    ]
    plan = job.plan
    return job.name, plan.classes, plan.modalities, plan.samples, plan.quality, frames


def test_the_table_covers_every_public_field():
    assert sorted(leaves(Scenario)) == sorted(CHANGES | REFUSALS | IN_UNREAL)


@pytest.mark.parametrize("field", IN_UNREAL)
def test_a_field_for_unreal_changes_its_job(reading, field):
    scenario, value = IN_UNREAL[field]
    before, after = (
        compile_reading(reading(written | {"scene": "level"}), UnrealRuntime.capabilities)
        for written in (scenario, changed(scenario, field, value))
    )
    assert before.job_hash != after.job_hash
    assert [known.name for known in after.plan.classes[len(before.plan.classes) :]] == [*value]


@pytest.mark.parametrize("field", CHANGES)
def test_each_field_changes_what_is_rendered(reading, field):
    scenario, value = CHANGES[field]
    before, again, after = (
        compile_reading(reading(each), RUNTIME)
        for each in (scenario, scenario, changed(scenario, field, value))
    )
    assert what_is_rendered(before) == what_is_rendered(again) != what_is_rendered(after)
    assert (before.job_hash == after.job_hash) == (field == "name")


@pytest.mark.parametrize("field", REFUSALS)
def test_a_request_that_cannot_be_met_is_refused(reading, field):
    scenario, value = REFUSALS[field]
    with pytest.raises(nf.InputError, match="which is no actor"):
        compile_reading(reading(changed(scenario, field, value)), RUNTIME)


def test_a_new_field_that_nothing_reads_is_caught(reading):
    class Zooming(Camera):
        zoom: float = 1

    class Newer(Scenario):
        camera: Zooming

    assert set(leaves(Newer)) - {*CHANGES, *REFUSALS, *IN_UNREAL} == {"camera.zoom"}
    with pytest.raises(nf.InputError, match=r"camera\.zoom has no effect"):
        compile_reading(reading(changed(SHAPES, "camera.zoom", 2), Newer), RUNTIME)


@pytest.mark.parametrize(
    "field",
    [
        "environment.hdri",
        "environment.backdrop",
        "cameras.k",
        "camera.distortion",
        "cameras.fisheye",
        "camera.calibration",
        "camera.exposure.time_s",
    ],
)
def test_a_feature_that_the_runtime_lacks_is_refused(reading, field):
    scenario, value = CHANGES[field]
    with pytest.raises(nf.InputError, match="needs a runtime with the feature"):
        compile_reading(reading(changed(scenario, field, value)), replace(RUNTIME, features=()))
