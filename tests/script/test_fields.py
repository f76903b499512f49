"""`World.spawn` and `World.camera` take a scenario's fields, and mean the same by them."""

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.scenario import schema
from tests.support.gltf import PUPPET_BONES, puppet
from tests.support.meshfiles import text_stl

VIEW = {"position": (-6, 0, 2), "look_at": (0, 0, 0.5), "resolution": (96, 64)}
CRATE = {"size": (1, 1, 1), "color": (200, 30, 30)}


@pytest.fixture
def world():
    with nf.World("ground", samples=4, workers=1) as made:
        yield made


def test_a_model_in_millimetres_is_warned_of_and_takes_its_units(world, tmp_path):
    (tmp_path / "part.stl").write_bytes(text_stl())
    with pytest.warns(UserWarning, match="^model is 40 m long.*`units`") as said:
        world.spawn(tmp_path / "part.stl", (100, 0)).destroy()
    assert said[0].filename == __file__
    world.spawn(tmp_path / "part.stl", (0, 0), units="cm")
    shot = world.camera(
        (0, 0, 1.1), (0, 0, 0), K=[[100, 0, 48], [0, 100, 32], [0, 0, 1]], resolution=(96, 64)
    ).read()
    assert sorted(shot.labels[0].box_xywh[2:]) == [20, 40]


def test_a_shot_is_the_scenarios_frame(world, tmp_path):
    moving = CRATE | {"velocity": (0, 9, 0), "spin_deg_s": 40, "roughness": 0.2}
    lens = {"roll_deg": 8, "exposure": {"readout_s": 0.06}, "effects": {"vignette": 0.5}}
    scenario = {"frames": 3, "sequence": {}, "render": {"samples": 4}, "camera": VIEW | lens}
    scenario["actors"] = [moving | {"class": "box", "model": "builtin:box", "position": (0, 0, 0)}]
    nf.capture(scenario, tmp_path / "d")
    frames, camera = nf.open_dump(tmp_path / "d"), world.camera(**VIEW, **lens)
    world.tick(7)  # its motion starts when it is spawned
    crate = world.spawn("box", (0, 0), **moving)
    world.tick(2)
    shot = camera.read()
    assert (shot.labels[0].mask != frames[2].labels[0].mask).sum() <= 1
    assert abs(shot.rgb.astype(int) - frames[2].rgb).mean() < 2
    assert (*crate.position, crate.yaw_deg, crate.speed_mps) == pytest.approx((0, 0.9, 0, 4, 9))
    with world.record(tmp_path / "film", camera) as recording:
        recording.add()
    assert nf.verify(tmp_path / "film").ok
    assert (nf.open_dump(tmp_path / "film")[0].rgb == shot.rgb).all()
    assert shot._repr_png_().startswith(b"\x89PNG")


def test_what_is_moved_at_once_is_not_blurred(world):
    crate, sharp = world.spawn("box", (0, -2), **CRATE), world.camera(**VIEW)
    blurred = world.camera((9, 9, 9), (0, 0, 0), resolution=(96, 64), exposure={"readout_s": 0.09})
    world.tick()
    crate.move((0, 1))
    blurred.place(VIEW["position"], VIEW["look_at"])
    assert (blurred.read().instance == sharp.read().instance).all()


def test_groups_piles_distractors_and_keypoints(world, tmp_path):
    tote = world.spawn("bin", (0, 0), size=(1.5, 1.5, 0.6), labelled=False, name="tote")
    pile = world.spawn("box", count=6, size=(0.4, 0.3, 0.2), drop={"into": tote})
    pile += [world.spawn("sphere", height=0.2, drop={"into": "tote"})]
    assert all(abs(np.array(each.position)).max() < 0.75 for each in pile)
    with pytest.warns(UserWarning, match="of 30 found no place"):
        cones = world.spawn("cone", count=30, region=[[3, -1], [4, 1]])
    assert all(3 <= cone.position[0] <= 4 for cone in cones)
    puppet(tmp_path / "doll.glb")
    world.spawn(tmp_path / "doll.glb", (0, 2), height=1.5, keypoints=PUPPET_BONES, animation="Wave")
    labels = (
        world.camera(look_at=(0, 0, 0), orbit={"distance": 16, "elevation_deg": 80}).read().labels
    )
    assert {label.class_name for label in labels} == {"box", "sphere", "cone", "doll"}
    assert [len(n.keypoints) for n in labels if n.class_name == "doll"] == [len(PUPPET_BONES)]


@pytest.mark.parametrize("field", [f.alias or n for n, f in schema.Actors.model_fields.items()])
def test_each_field_of_an_actor_reaches_the_compiler(world, field):
    if field != "model":
        place = (
            {} if field in ("position", "region", "path", "drop") else {"region": [[0, 0], [1, 1]]}
        )
        with pytest.raises(nf.InputError, match=f"^{field}"):
            world.spawn("box", **place, **{field: [[{"no": 1}]]})


def test_a_misspelt_field_is_named(world):
    with pytest.raises(nf.InputError, match='Did you mean "roll_deg"'):
        world.camera(**VIEW, rol_deg=3)
    with pytest.raises(nf.InputError, match="`at` or `region`"):
        world.spawn("box", (0, 0), region=[[0, 0], [1, 1]])
