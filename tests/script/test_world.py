import math

import numpy as np
import polars as pl
import pytest

import nameframe_core as nf
from tests.support.foreign import tree_bytes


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


@pytest.mark.parametrize("step_s", [0.05, 1])
def test_steered_actors_stop_at_what_they_meet_and_can_leave_it(step_s):
    with nf.World("ground", step_s=step_s) as world:
        car, person = world.spawn("sedan", (-60, 0)), world.spawn("person", (0, -6))
        board = world.spawn("box", (0, 0), size=(0.05, 4, 1))
        world.spawn("box", (-20, 0, 3))  # overhead
        car.control(throttle=1)
        person.walk(90, speed_mps=12)
        world.tick(round(8 / step_s))
        assert (car.blocked_by, car.speed_mps, person.blocked_by) == (board.id, 0, board.id)
        assert car.position[0] == pytest.approx(-0.025 - 2.36, abs=0.02)
        assert -2.5 < person.position[1] < -2.2
        car.control(throttle=1, steer=1, reverse=True)
        person.walk(-90)
        world.tick(round(1 / step_s))
        assert car.speed_mps == pytest.approx(-3.77, abs=0.05) and car.yaw_deg < -10
        assert (car.blocked_by, person.blocked_by) == (None, None) and person.position[1] < -3.5


def test_a_kerb_is_mounted_and_a_building_is_not(world):
    car = world.spawn("sedan", (-24, 0), yaw_deg=90)
    car.control(throttle=0.5)
    world.tick(100)
    assert 9.6 < car.position[1] + 2.36 < 10.7 and car.position[2] == 0.14
    shot = world.camera((-24, 6, 2), (-24, 12, 1.9), resolution=(16, 16)).read()
    named = shot.semantic[shot.instance == car.blocked_by]
    assert {shot.class_names[number] for number in named} == {"building"}


@pytest.mark.parametrize("kind", ["coupe", "bus"])
def test_wheels_roll_without_slipping_and_steer_inside_the_box(kind):
    with nf.World("ground", samples=4) as world:
        car = world.spawn(kind, (0, 0))
        camera = world.camera((0, -9, 1), (0, 0, 1), resolution=(16, 16))

        def body():
            return camera.read()._snapshot.bodies[-1]

        rest = body()
        car.control(throttle=0.1)
        world.tick(20)
        before, after = rest.mesh.vertices, body().mesh.vertices
        moved = (before != after).any(axis=1)
        lowest = np.where(moved, before[:, 2], 9).argmin()  # on a spoke: it goes backwards
        radius = before[moved, 2].mean()
        chord = np.linalg.norm(after[lowest] - before[lowest])
        assert after[lowest, 0] < before[lowest, 0]
        rolled_m = radius * 2 * np.arcsin(chord / 2 / (np.hypot(0.66, 0.085) * radius))
        assert rolled_m == pytest.approx(car.position[0], abs=0.02)

        car.control(brake=1, steer=1)
        world.tick(10)
        steered = body()
        tyres = (steered.mesh.vertices[:, 1] != before[:, 1]) & (before[:, 1] > 0)
        assert before[tyres, 0].min() > 0
        level = tyres & (abs(before[:, 2] - radius) < 0.01)
        ends = [np.where(level, way * before[:, 0], -9).argmax() for way in (1, -1)]
        x, y, _ = np.subtract(*steered.mesh.vertices[ends])
        assert np.degrees(np.arctan2(y, x)) == pytest.approx(35, abs=2.1)
        assert steered.actor.size == rest.actor.size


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


def clearance_m(person, car, length_m, width_m):
    """From a person's middle to the outline of a car's body; negative within it."""
    x, y, _ = np.subtract(person.position, car.position)
    cos, sin = math.cos(math.radians(car.yaw_deg)), math.sin(math.radians(car.yaw_deg))
    return max(abs(x * cos + y * sin) - length_m / 2, abs(y * cos - x * sin) - width_m / 2)


@pytest.mark.parametrize(
    ("at", "yaw_deg", "goal"),
    [
        ((-24, -8.2), 0, (-45, -8)),
        ((-24, -8.6), 90, (-45, -8)),  # up against a wall
        ((-30.6, -9.8), 90, (-45, -8)),  # and with a pole on its other side
        ((-8.2, 0), 0, (-20, 8)),  # on the crossing
    ],
)
def test_a_person_goes_round_a_van_that_is_left_in_the_way(world, at, yaw_deg, goal):
    van = world.spawn("van", at, yaw_deg, allow_overlap=True)
    person = world.spawn("person", (-14, -8.4))
    person.walk_to(goal)
    path, gaps = [], []
    while not person.arrived and world.time_s < 120:
        world.tick()
        path.append(person.position[:2])
        gaps.append(clearance_m(person, van, 5.2, 1.96))
    assert path[-1] == pytest.approx(goal) and 0.3 < min(gaps) < 0.8
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() < 0.1
    assert min(y for _, y in path) > -10.5  # the fronts of the buildings


def test_ambient_people_pass_a_van_on_the_pavement():
    with nf.World(seed=7, vehicles=0, people=0) as world:
        van = world.spawn("van", (-20, -8.2))
        world.set_ambient(people=150)
        people, gaps, beside = world.actors()[1:], [], set()
        for _ in range(150):
            world.tick(4)
            near = [p for p in people if math.dist(p.position, van.position) < 4]
            gaps += [clearance_m(person, van, 5.2, 1.96) for person in near]
            beside |= {person for person in near if abs(person.position[0] + 20) < 0.5}
        assert min(gaps) > 0.2 and len(beside) >= 3


def test_a_person_who_is_sent_to_a_thing_stops_beside_it_or_under_it():
    with nf.World("ground", seed=6) as world:  # one who is slim enough for 0.2 m of room
        world.spawn("box", (3, 0, 2.5))
        world.spawn("box", (6, 0))
        person = world.spawn("person", (0, 0))
        for goal, reached in (((6, 0), (5, 0)), ((5.3, 0), (5.3, 0)), ((3, 0), (3, 0))):
            person.walk_to(goal)
            world.tick(100)
            assert person.arrived and person.position[:2] == pytest.approx(reached, abs=0.08)


def test_a_person_who_is_fenced_in_stays_there_and_keeps_no_script_waiting():
    with nf.World("ground") as world:
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            world.spawn("box", (x, y))
        person = world.spawn("person", (0, 0))
        person.walk_to((4, 0))
        world.tick(100)
        assert math.hypot(*person.position) < 0.3
        assert person.arrived and person.blocked_by == world.actors()[0].id


def test_spawn_points_serve_as_places(world):
    car, person = world.spawn("sedan", (0, 0), 33), world.spawn("person", (-20, -8))
    lane, pavement = world.spawn_points()[0], world.spawn_points(people=True)[0]
    car.move(lane)
    assert (*car.position[:2], car.yaw_deg) == pytest.approx((*lane.position, lane.yaw_deg))
    person.walk_to(pavement)
    world.tick(2400)
    assert person.position[:2] == pytest.approx(pavement.position)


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
            x, y, _ = car.position
            above = world.camera((x, y - 1, 40), (x, y, 0), name="above", **size)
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
        (lambda w, car: w.spawn("box", (20, 17)), "is taken by the scene's building"),
        (lambda w, car: w.spawn("bus", "here"), "^position should be"),
        (lambda w, car: w.spawn("box", (9, 9), color=(300, 0, 0)), "^color: 300 is outside"),
        (lambda w, car: w.spawn("box", (9, 9), class_name="road"), 'has a class "road"'),
        (lambda w, car: w.spawn("no.glb", (9, 9)), "no.glb, which does not exist"),
        (lambda w, car: car.control(throttle=2), "^throttle: 2 is outside the range 0 to 1"),
        (lambda w, car: car.autopilot(["lfet"]), 'Did you mean "left"'),
        (lambda w, car: car.autopilot(3), '^"3" is no turn'),
        (lambda w, car: car.walk_to((0, 0)), "is for people"),
        (lambda w, car: (car.destroy(), car.position), "has been destroyed"),
        (lambda w, car: w.set_weather("rainy"), 'Did you mean "rain"'),
        (lambda w, car: w.set_weather(rain=3), "^rain: 3 is outside"),
        (lambda w, car: w.set_ambient(vehicles=999), "outside the range 0 to 300"),
        (lambda w, car: w.camera((1, 1, 1), (1, 1, 1)), "^look_at is the camera's own position"),
        (lambda w, car: w.camera(None, (1, 1, 1)), "^position and look_at should each be"),
        (
            lambda w, car: w.record("d", [w.camera((0, 0, 9), (1, 1, 1))]).__enter__(),
            "as arguments",
        ),
        (lambda w, car: w.set_weather(["rain"]), "is no weather preset"),
        (lambda w, car: w.tick(-1), "^steps"),
        (lambda w, car: nf.World("stret"), 'Did you mean "street"'),
    ],
)
def test_a_mistake_gets_one_line(world, mistake, message):
    with pytest.raises(nf.InputError, match=message) as raised:
        mistake(world, world.spawn("sedan", (0, 0)))
    assert "\n" not in str(raised.value)


def test_a_label_has_its_hidden_parts_and_its_3d_box():
    with nf.World("ground", samples=4) as world:
        behind = world.spawn("box", (2, 0), 30, class_name="a", size=(1, 2, 2))
        world.spawn("box", (-1, 0), class_name="b", size=(0.2, 3, 0.9))
        cut = world.spawn("box", (-1, -5), class_name="c", size=(0.01, 2, 1))
        shot = world.camera((-6, 0, 1), (0, 0, 1), resolution=(200, 150), fov_deg=90).read()
    labels = {label.actor_id: label for label in shot.labels}
    own = labels[behind.id]
    assert (own.location, own.extent, own.truncation) == ((2, 0, 0), (1, 2, 2), 0)
    assert own.yaw_deg == pytest.approx(30) and own.occlusion == pytest.approx(0.42, abs=0.04)
    assert own.amodal_box_xywh[:3] == own.box_xywh[:3] and own.amodal_box_xywh[3] == 28
    assert labels[cut.id].truncation == pytest.approx(0.5, abs=0.01)


def test_an_origin_puts_the_world_on_the_earth():
    """At 45 degrees on WGS 84, a degree is 111,131.75 m northwards and 78,846.81 m eastwards."""
    world = nf.World("ground", origin=(45, 8, 200))
    assert world.to_geodetic((0, 0)) == pytest.approx((45, 8, 200))
    wider = 1 + 200 / 6.38e6
    latitude, longitude, height_m = world.to_geodetic((78.84681 * wider, -111.13175 * wider, 3))
    assert (latitude, longitude) == pytest.approx((44.999, 8.001), abs=3e-8)
    assert height_m == pytest.approx(203, abs=0.01)
    assert world.from_geodetic(world.to_geodetic((900, 20, -4))) == pytest.approx(
        (900, 20, -4), abs=1e-5
    )
    with pytest.raises(nf.InputError, match="origin's latitude"):
        nf.World("ground", origin=(139.7, 35.7))
    with pytest.raises(nf.InputError, match="`origin`"):
        nf.World("ground").from_geodetic((45, 8))
