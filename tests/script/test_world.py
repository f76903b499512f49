import math

import numpy as np
import polars as pl
import pytest

import nameframe_core as nf
from tests.foreign import tree_bytes


@pytest.fixture
def world():
    with nf.World(seed=7, vehicles=0, people=0, samples=4) as empty:
        yield empty


def test_pedals_and_steering_move_a_car_as_they_should(world):
    car = world.spawn("sedan", (-50, -1.75))
    world.tick(10)
    assert (car.position, world.time_s) == ((-50, -1.75, 0), 0.5)
    car.control(throttle=1)
    world.tick(40)
    assert car.speed_mps == pytest.approx(4 / 0.12 * (1 - math.exp(-0.24)), rel=0.01)
    assert car.position[1] == pytest.approx(-1.75)
    car.control(steer=0.5)
    world.tick(10)
    assert car.yaw_deg > 10 and car.position[1] > -1.5
    car.control(brake=1)
    world.tick(20)
    assert car.speed_mps == 0


def test_autopilot_stops_behind_an_obstacle_and_then_at_red(world):
    car, crate = world.spawn("taxi", (-48, -2.5), 10), world.spawn("box", (-25, -1.75))
    car.autopilot(["left"])
    assert car.position == pytest.approx((-48, -1.75, 0))
    found = car.obstacle_ahead()
    assert (found.actor, found.distance_m) == (crate, pytest.approx(23 - 0.5 - 2.36, abs=0.1))
    assert car.obstacle_ahead(10) is None
    world.tick(200)
    assert car.speed_mps == 0 and 0.5 < car.obstacle_ahead().distance_m < 3
    for wanted in ("amber", "red"):
        while car.signal() != wanted:
            world.tick()
    assert world.signal(world.junctions()[0], yaw_deg=0) == "red"
    crate.destroy()
    world.tick(300)
    assert car.speed_mps == 0 and -15 < car.position[0] < -13.8
    world.tick(300)
    assert car.position[0] == pytest.approx(1.75) and car.yaw_deg == pytest.approx(90)


def test_a_person_is_sent_over_a_crossing_or_steered(world):
    person, crossed_at = world.spawn("person", (-20, -8)), []
    person.walk_to((-25, 8))
    while not person.arrived and world.time_s < 120:
        world.tick(5)
        crossed_at += [person.position[0]] * (abs(person.position[1]) < 5.8)
    assert person.position == pytest.approx((-25, 8, 0.14))
    assert crossed_at == pytest.approx([-8.2] * len(crossed_at), abs=1.5)
    person.walk(yaw_deg=-90, speed_mps=2)
    world.tick(40)
    assert person.position == pytest.approx((-25, 4, 0))


def test_every_blueprint_fits_a_spawn_point_and_ambient_spares_them(world):
    for name in world.blueprints():
        world.spawn(name, world.spawn_points(people=name == "person")[0])
    spawned = world.actors()
    world.set_ambient(vehicles=10, people=5)
    assert len(world.actors()) == len(spawned) + 15
    world.set_ambient(vehicles=0, people=0)
    assert world.actors() == spawned
    assert len(world.junctions()) == 16 and world.junctions()[0].position == (0, 0)


def test_a_shot_has_the_arrays_and_labels_of_the_arithmetic():
    with nf.World("ground") as world:
        crate = world.spawn("box", (4.5, 0), size=(1, 2, 2), class_name="crate")
        camera = world.camera((-4, 0, 1), (0, 0, 1), resolution=(64, 48), fov_deg=90)
        shot = camera.read()
        [label] = shot.labels
        assert (label.actor_id, label.class_name, label.box_xywh) == (
            crate.id,
            "crate",
            (28, 20, 8, 8),
        )
        assert np.array_equal(label.mask, shot.instance == crate.id)
        assert (shot.depth[label.mask] == 8).all() and shot.rgb.shape == (48, 64, 3)
        assert [shot.class_names[n] for n in shot.semantic[[0, 24, 47], 32]] == [
            "sky",
            "crate",
            "ground",
        ]
        crate.move((4.5, 1))
        assert camera.read().labels[0].box_xywh[0] == 24
        camera.place((-4, 1, 1), (0, 1, 1))
        assert camera.read().labels[0].box_xywh[0] == 28


def test_a_recording_is_an_ordinary_dump_that_repeats(tmp_path):
    for name, workers in (("a", 1), ("b", 2)):
        with nf.World(seed=7, vehicles=20, people=20, samples=4, workers=workers) as world:
            car = world.spawn("van", world.spawn_points()[0])
            car.autopilot()
            size = {"resolution": (96, 54)}
            chase = world.camera((-8, 0, 3), (5, 0, 1), attach_to=car, **size)
            above = world.camera((0, -1, 40), (0, 0, 0), name="above", **size)
            with world.record(tmp_path / name / "run", chase, above) as recording:
                for _ in range(2):
                    world.tick(5)
                    shots = recording.add()
    dump = tmp_path / "a/run"
    assert tree_bytes(dump) == tree_bytes(tmp_path / "b/run")
    assert nf.verify(dump).ok
    nf.label(dump, tmp_path / "labels")
    rows = pl.read_parquet(tmp_path / "labels/instances/*.parquet").filter(
        pl.col("rejected").is_null()
    )
    kept = rows.filter(frame="plugin_000003")["actor_id"].to_list()
    assert car.id in kept == [label.actor_id for label in shots[1].labels]
    assert car.id not in [label.actor_id for label in shots[0].labels]
    with pytest.raises(nf.InputError, match="already holds"), world.record(dump, chase):
        pass


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda w, car: w.spawn("sedna", (0, 0)), '^"sedna" is no blueprint. Did you mean "sedan"'),
        (lambda w, car: w.spawn("bus", (1, 1)), "is taken by actor"),
        (lambda w, car: w.spawn("bus", "here"), "^position should be"),
        (lambda w, car: w.spawn("box", (9, 9), color=(300, 0, 0)), "^color: 300 is outside"),
        (lambda w, car: w.spawn("box", (9, 9), class_name="road"), 'has a class "road"'),
        (lambda w, car: w.spawn("no.glb", (9, 9)), "no.glb, which does not exist"),
        (lambda w, car: car.control(throttle=2), "^throttle: 2 is outside the range 0 to 1"),
        (lambda w, car: car.autopilot(["lfet"]), 'Did you mean "left"'),
        (lambda w, car: car.walk_to((0, 0)), "is for people"),
        (lambda w, car: (car.destroy(), car.position), "has been destroyed"),
        (lambda w, car: w.set_weather("rainy"), 'Did you mean "rain"'),
        (lambda w, car: w.set_weather(rain=3), "^rain: 3 is outside"),
        (lambda w, car: w.set_ambient(vehicles=999), "outside the range 0 to 300"),
        (lambda w, car: w.camera((1, 1, 1), (1, 1, 1)), "^look_at is the camera's own position"),
        (lambda w, car: w.tick(-1), "^steps"),
        (lambda w, car: nf.World("stret"), 'Did you mean "street"'),
    ],
)
def test_a_mistake_gets_one_line(world, mistake, message):
    with pytest.raises(nf.InputError, match=message) as raised:
        mistake(world, world.spawn("sedan", (0, 0)))
    assert "\n" not in str(raised.value)
