"""Captures in a level, against the double. Expected pixels come from the tracer or by hand."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import nameframe_core as nf
from tests.support.engines import actor_ids, depth_of, frames_of
from tests.support.parts import from_above, tote
from tests.support.scenes import box, staged, write
from tests.support.unreal_double import Project, Thing, UnrealDouble

PAGE = (Path(__file__).parents[2] / "docs/guides/unreal.md").read_text()
SMALL = {"resolution": [160, 100]}  # f is 80 px


def harbour():
    """In Unreal's centimetres, where y is to the right of a camera that looks along x."""
    car = (((-200, -90, 0), (200, 90, 150)),)
    return Project(
        {
            "StaticMeshActor_1": Thing(location=(0, 0, -30), scale=(60, 60, 1), label="Floor"),
            "Warehouse_1": Thing(location=(1500, -600, 320), scale=(4, 8, 6)),
            "Warehouse_2": Thing(location=(1500, 600, 320), scale=(4, 8, 6)),
            "BP_Car_C_0": Thing(car, location=(200, 300, 20), rotation=(0, 90, 0)),
            "BP_Car_C_1": Thing(car, location=(500, -500, 20), rotation=(0, 30, 0)),
            "Bollard": Thing(location=(-200, -300, 70), scale=(0.4, 0.4, 1)),
        }
    )


def captured(tmp_path, scenario, project):
    with UnrealDouble(project) as unreal:
        file = write(tmp_path / "scenario.yaml", scenario)
        nf.capture(file, tmp_path / "dump", runtime="unreal", unreal=unreal.settings)
    assert project.running_images == 0
    assert nf.verify(tmp_path / "dump").findings == ()
    return frames_of(tmp_path / "dump")


def traced(tmp_path, scenario):
    nf.capture(write(tmp_path / "traced.yaml", scenario), tmp_path / "traced")
    return frames_of(tmp_path / "traced")


def actors_of(frame, class_name):
    actors = json.loads((frame / "frame.json").read_text())["actors"]
    own = (actor for actor in actors if actor["class"] == class_name)
    return [{k: v for k, v in a.items() if "model" not in k} for a in own]  # Unreal's have none


def pixels_of(frame, class_name):
    return np.isin(actor_ids(frame), [actor["id"] for actor in actors_of(frame, class_name)])


def test_the_levels_objects_take_classes_by_pattern_and_boxes_from_their_bounds(tmp_path):
    level = {"things": {"car": "bp_car*"}, "stuff": {"ground": "Floor", "building": ["Ware*"]}}
    [frame] = captured(tmp_path, staged(scene="level", level=level, camera=SMALL), harbour())
    square, askew = actors_of(frame, "car")
    # Its nose points along Unreal's y, which is south.
    assert square["actor_to_world"][:3] == [[0, 1, 0, 2], [-1, 0, 0, -3], [0, 0, 1, 0.2]]
    assert square["size"] == [4, 1.8, 1.5]
    assert "size" not in askew
    replicas = staged(
        box([2, -3, 0.2], (1.8, 4, 1.5)),
        box([5, 5, 0.2], (4, 1.8, 1.5), yaw_deg=-30),
        *(box([15, y, 0.2], (4, 8, 6)) for y in (-6, 6)),
        box([-2, 3, 0.2], (0.4, 0.4, 1)),
        box([0, 0, -0.8], (60, 60, 1)),
        camera=SMALL,
        ground={"size": 0.1},
    )
    ids = actor_ids(traced(tmp_path, replicas)[0])
    for name, replica_ids in (("car", [2, 3]), ("building", [4, 5]), ("scenery", 6), ("ground", 7)):
        assert pixels_of(frame, name).sum() > 40
        assert (pixels_of(frame, name) != np.isin(ids, replica_ids)).sum() <= 2, name
    assert np.array_equal(actor_ids(frame) == 0, ids == 0)  # the sky dome is sky
    facts = json.loads((frame / "frame.json").read_text())["environment"]
    assert sorted(facts) == ["fov_deg", "level", "level_objects", "roll_deg"]


def test_scattered_actors_stand_on_the_floor_and_keep_clear_of_named_objects(tmp_path):
    crates = box(None, (0.5, 0.5, 0.5), count=25, region=[[0, -6], [4, 0]], yaw_deg=0)
    level = {"things": {"car": "BP_Car*"}, "stuff": {"ground": "Floor"}}
    [frame] = captured(tmp_path, staged(crates, scene="level", level=level), harbour())
    x, y, z = np.array([actor["actor_to_world"] for actor in actors_of(frame, "crate")])[:, :3, 3].T
    assert len(x) == 25
    assert (z == 0.2).all()
    assert ((abs(x - 2) >= 0.9 + 0.25) | (abs(y + 3) >= 2 + 0.25)).all()


@pytest.mark.parametrize(("fields", "k"), [({}, 1), ({"height": 3}, 2)])
def test_an_unreal_class_fills_its_box_wherever_its_pivot_is(tmp_path, fields, k):
    cart = {"class": "cart", "model": "unreal:BP_Cart_C", "position": [-1, 1, 0], "yaw_deg": 90}
    [frame] = captured(tmp_path, staged(cart | fields), Project())
    assert actors_of(frame, "cart")[0]["size"] == [2 * k, k, 1.5 * k]
    # It faces north, so the post at its front right corner is to the north-east.
    bed = box([-1, 1, 0], (k, 2 * k, 0.5 * k))
    post = box([-1 + 0.35 * k, 1 + 0.8 * k, 0.5 * k], (0.3 * k, 0.4 * k, k))
    ids = actor_ids(traced(tmp_path, staged(bed, post))[0])
    assert (ids == 3).sum() > 100
    assert (pixels_of(frame, "cart") != (ids > 1)).sum() <= 2


def test_tumbled_actors_and_several_moving_cameras_match_the_tracer(tmp_path):
    keys = [{"time_s": t, "position": [-8, 3 * t, 2], "look_at": [0, 0, 1]} for t in (0, 1)]
    scenario = staged(
        box(None, (1.5, 0.6, 1), count={"uniform": [2, 7]}, pose="any"),
        box([0, 0, 3], labelled=False) | {"class": "clutter"},
        frames=2,
        sequence={"count": 3, "step_s": 0.5},
        modalities=["depth"],
        cameras=[{"resolution": [90, 120], "position": [0, 0, 9], "look_at": [0, 0, 0]}],
    ) | {"camera": SMALL | {"path": keys}}
    project = Project()
    project.alter_mask = lambda mask: np.where(mask, mask - 2, 0).astype(np.uint8)
    frames = captured(tmp_path, scenario, project)
    for ours, theirs in zip(frames, traced(tmp_path, scenario), strict=True):
        assert (actor_ids(ours) == actor_ids(theirs)).mean() >= 0.999
        assert actors_of(ours, "crate") == actors_of(theirs, "crate")


CRATE = staged(box([0, 0, 0], (2, 2, 2)), scene="level", camera=SMALL)
PANEL = (((-5, -150, 0), (5, 150, 300)),)
BARS = tuple(((-5, y, 0), (5, y + 60, 300)) for y in (-150, 90))


def test_a_landscape_hides_what_is_behind_it_although_the_mask_lacks_it(tmp_path):
    hill = Thing(location=(-300, 100, 100), rotation=(0, 20, 0), scale=(0.2, 2, 2), has_mesh=False)
    trigger = Thing(location=(-400, 0, 100), scale=(2, 2, 2), has_mesh=False, drawn=False)
    project = Project({"Landscape_0": hill, "TriggerBox_0": trigger})
    before = repr(project.things)
    [frame] = captured(tmp_path, CRATE | {"level": {"stuff": {"hill": "Land*"}}}, project)
    replicas = [*CRATE["actors"], box([-3, -1, 0], (0.2, 2, 2), yaw_deg=-20)]
    ids = actor_ids(traced(tmp_path, staged(*replicas, camera=SMALL))[0])
    assert np.array_equal(pixels_of(frame, "crate"), ids == 2)
    assert np.array_equal(pixels_of(frame, "hill"), ids == 3)
    assert np.array_equal(np.isnan(depth_of(frame)), ids == 3)
    assert repr(project.things) == before


def test_foliage_is_labelled_where_its_instances_are_with_their_holes(tmp_path):
    instances = ((-300, 0, 0), (-300, 400, 0))
    trees = Thing(PANEL, cut_out=BARS, instances=instances, location=(-50, 0, 0))
    scenario = CRATE | {"actors": [box([0, 0, 0], (2, 2, 2), yaw_deg=30)]}
    [frame] = captured(tmp_path, scenario, Project({"InstancedFoliageActor_0": trees}))
    bars = [box([-3.5, y, 0], (0.1, 0.6, 3)) for y in (1.2, -1.2, -2.8, -5.2)]
    ids = actor_ids(traced(tmp_path, staged(*scenario["actors"], *bars, camera=SMALL))[0])
    assert (ids == 2).sum() > 300
    assert (pixels_of(frame, "crate") != (ids == 2)).sum() <= 2
    assert (pixels_of(frame, "scenery") != (ids > 2)).sum() <= 2


def test_the_holes_of_cut_out_stuff_are_sky_where_sky_shows(tmp_path):
    fence = Thing(PANEL, location=(-300, 0, 0), cut_out=BARS)
    [frame] = captured(tmp_path, CRATE | {"actors": []}, Project({"Fence": fence}))
    assert (actor_ids(frame)[30:60, 70:90] == 0).all()
    assert np.isposinf(depth_of(frame)[30:60, 70:90]).all()
    assert pixels_of(frame, "scenery")[30:60, 58:64].all()


@pytest.mark.parametrize("spawned", [False, True])
@pytest.mark.parametrize("yaw", [0, 25])
def test_what_shows_through_cut_out_stuff_gets_its_own_class_and_depth(tmp_path, yaw, spawned):
    """The bin is wholly behind the first fence's panel. At a yaw of 0, all faces are parallel."""
    objects = {
        "Hedge": Thing(PANEL, location=(-100, 130, 0), cut_out=BARS),
        "Bin": Thing(location=(100, -40, 120), rotation=(0, yaw, 0)),
        "Wall": Thing(location=(600, 0, 300), rotation=(0, yaw, 0), scale=(1, 30, 6)),
    }
    level = {"things": {"bin": "Bin"}, "stuff": {"hedge": "Hedge", "wall": "Wall"}}
    fence = {"class": "fence", "model": "unreal:BP_Trellis_C", "position": [-3, 0, 0]}
    if not spawned:
        objects["Fence"] = Thing(PANEL, location=(-300, 0, 0), cut_out=BARS)
        level["stuff"]["fence"] = "Fence"
    actors = [fence | {"labelled": False}] * spawned
    project = Project(objects)
    before = repr(project.things)
    _, frame = captured(tmp_path, CRATE | {"actors": actors, "level": level, "frames": 2}, project)
    replicas = staged(
        *(
            box([x, y, 0], (0.1, 0.6, 3))
            for x, y in [(-3, 1.2), (-3, -1.2), (-1, -0.1), (-1, -2.5)]
        ),
        box([1, 0.4, 0.7], (1, 1, 1), yaw_deg=-yaw),
        box([6, 0, 0], (1, 30, 6), yaw_deg=-yaw),
        camera=SMALL,
        ground={"size": 0.01},
    )
    [truth] = traced(tmp_path, replicas)
    for name, ids in (("fence", [2, 3]), ("hedge", [4, 5]), ("bin", 6), ("wall", 7)):
        assert pixels_of(frame, name).sum() > 40
        assert (pixels_of(frame, name) != np.isin(actor_ids(truth), ids)).sum() <= 2, name
    solid = pixels_of(frame, "bin") | pixels_of(frame, "wall")
    assert np.isclose(depth_of(frame)[solid], depth_of(truth)[solid], rtol=1e-3).mean() > 0.999
    assert np.isnan(depth_of(frame)[pixels_of(frame, "fence")]).all()
    assert repr(project.things) == before


@pytest.mark.parametrize("origin", [900, 400, 150])
def test_an_actors_instanced_meshes_hide_the_stuff_and_the_things_behind_them(tmp_path, origin):
    """The mask's one copy is out of view, astray within it, or on an instance."""
    turned = {"location": (600, 0, 300), "rotation": (0, 25, 0), "scale": (1, 30, 6)}
    instances = tuple((0, y - origin, 0) for y in (150, -400))
    hedge = Thing(PANEL, instances=instances, location=(-300, origin, 0))
    project = Project({"BP_Hedge": hedge, "Wall": Thing(**turned)})
    before, crate = repr(project.things), box([0, 0, 0], (2, 2, 2), yaw_deg=30)
    scenario = CRATE | {"actors": [crate], "level": {"stuff": {"hedge": "BP_Hedge"}}, "frames": 2}
    panels = [box([-3, y, 0], (0.1, 3, 3)) for y in (-1.5, 4)]
    ids = actor_ids(traced(tmp_path, staged(crate, *panels, camera=SMALL))[0])
    for frame in captured(tmp_path, scenario, project):
        assert (pixels_of(frame, "hedge") != (ids > 2)).sum() <= 2
        assert (pixels_of(frame, "crate") != (ids == 2)).sum() <= 2
    assert repr(project.things) == before


def test_solid_stuff_is_examined_once_for_one_view(tmp_path):
    scenario = write(tmp_path / "s.yaml", CRATE | {"frames": 3})
    with UnrealDouble(Project({"Wall": Thing(location=(600, 0, 0), scale=(1, 9, 9))})) as unreal:
        nf.capture(scenario, tmp_path / "dump", runtime="unreal", unreal=unreal.settings)
    assert unreal.commands.count("vset /object/Wall/hide") == 2  # with the rest, and after its turn


def test_what_the_level_has_hidden_stays_hidden(tmp_path):
    hidden = {"location": (-300, 0, 0), "rotation": (0, 20, 0), "hidden": True}
    objects = {
        "Landscape_0": Thing(PANEL, has_mesh=False, **hidden),
        "InstancedFoliageActor_0": Thing(PANEL, instances=((100, 0, 0),), **hidden),
        "Fence": Thing(PANEL, cut_out=BARS, **hidden),
    }
    project = Project(objects)
    before = repr(project.things)
    for frame in captured(tmp_path, CRATE | {"frames": 2}, project):
        assert pixels_of(frame, "crate").sum() > 400 and not pixels_of(frame, "scenery").any()
    assert repr(project.things) == before


def test_a_child_actor_joins_its_parent_or_stops_the_capture(tmp_path):
    roof = "Roof_GEN_VARIABLE_BP_Box_C_CAT_3"
    objects = {
        "BP_Van_C_0": Thing(location=(0, 0, 100), scale=(2, 2, 2)),
        roof: Thing(location=(0, 0, 250)),
        "Zone_GEN_VARIABLE_BP_Trigger_C_CAT_4": Thing(has_mesh=False, drawn=False),
    }
    scenario = CRATE | {"actors": [], "level": {"things": {"van": ["BP_Van*"]}}}
    with pytest.raises(nf.InputError, match=f"child actor {roof} is a part of BP_Van_C_0"):
        captured(tmp_path, scenario, Project(objects))
    scenario["level"]["things"]["van"].append("Roof_*")
    [frame] = captured(tmp_path, scenario, Project(objects))
    assert [van["size"] for van in actors_of(frame, "van")] == [[2, 2, 3]]
    replicas = staged(box([0, 0, 0], (2, 2, 2)), box([0, 0, 2], (1, 1, 1)), camera=SMALL)
    assert np.array_equal(pixels_of(frame, "van"), actor_ids(traced(tmp_path, replicas)[0]) > 1)


def test_a_class_with_child_actors_is_refused(tmp_path):
    project, truck = Project(), {"class": "truck", "model": "unreal:BP_Truck_C"}
    before = repr(project.things)
    with pytest.raises(nf.InputError, match="with the child actor Part_GEN_VARIABLE_BP_Statue"):
        captured(tmp_path, CRATE | {"actors": [truck]}, project)
    assert repr(project.things) == before


@pytest.mark.parametrize(
    ("name", "fields", "level", "cause"),
    [
        (
            "Gate",
            {"cut_out": BARS, "location": (-300, 400, 0)},
            {"things": {"gate": "Gate"}},
            "all the mask of Gate: it has holes",
        ),
        (
            "BP_Hedge",
            {"instances": ((0, -900, 0),), "location": (-300, 900, 0)},
            {"things": {"hedge": "BP_Hedge"}},
            "cannot draw BP_Hedge in its mask",
        ),
        ("Landscape_0", {"has_mesh": False}, {}, "whether Landscape_0 hides a crate"),
        ("InstancedFoliageActor_0", {}, {"things": {"tree": "Inst*"}}, "InstancedFoliageActor_0"),
    ],
)
def test_where_a_things_pixels_cannot_be_known_the_capture_stops_and_names_why(
    tmp_path, name, fields, level, cause
):
    project = Project({name: Thing(PANEL, **{"location": (-300, 0, 0)} | fields)})
    before = repr(project.things)
    with pytest.raises(nf.InputError, match=cause):
        captured(tmp_path, CRATE | {"level": level}, project)
    assert not list(tmp_path.glob("dump/frames/*")) and repr(project.things) == before


def test_a_plug_in_with_no_normal_image_is_refused(tmp_path):
    with pytest.raises(nf.InputError, match="has no normal image"):
        captured(tmp_path, CRATE, Project(normals=False))
    assert not (tmp_path / "dump").exists()


def test_a_build_with_no_console_is_named_unless_every_class_is_movable(tmp_path):
    with pytest.raises(nf.InputError, match=r"`vbp`, which needs the console"):
        captured(tmp_path, CRATE, Project(console=False))
    cart = {"class": "cart", "model": "unreal:BP_Cart_C", "position": [0, 0, 0]}
    [frame] = captured(tmp_path, CRATE | {"actors": [cart]}, Project(console=False))
    assert pixels_of(frame, "cart").sum() > 50


def test_a_near_backdrop_that_is_named_as_sky_is_sky_with_a_depth(tmp_path):
    backdrop = Thing(location=(1250, 0, 100), scale=(1, 10, 10))
    scenario = staged(level={"stuff": {"sky": "Card"}}, scene="level", camera=SMALL)
    [frame] = captured(tmp_path, scenario, Project({"Card": backdrop}))
    assert pixels_of(frame, "sky").sum() == 40 * 40
    assert (depth_of(frame)[pixels_of(frame, "sky")] == 20).all()


def test_depth_beyond_float16_is_unknown_and_not_sky(tmp_path):
    view = SMALL | {"position": [0, 0, 30], "look_at": [9, 0, 30]}
    [frame] = captured(tmp_path, staged(box([9, 4, 28], (3, 3, 3)), camera=view), Project())
    column = depth_of(frame)[:, 80]  # the ground is at 2400 / (row - 49.5) m
    assert np.isposinf(column[:50]).all()
    assert np.isnan(column[51:54]).all()
    np.testing.assert_allclose(column[54:], 2400 / (np.arange(54, 100) - 49.5), rtol=2**-11)


def test_a_large_level_is_read_in_batches(tmp_path):
    stones = {
        f"Stone_{n}": Thing(location=(900, 30 * (n % 30 - 15), 30 * (n // 30)), scale=(0.3,) * 3)
        for n in range(450)
    }
    scenario = staged(scene="level", level={"things": {"stone": "Stone_*"}}, modalities=["depth"])
    [frame] = captured(tmp_path, scenario, Project(stones))
    assert len(np.unique(actor_ids(frame))) == 1 + 450


def test_the_manuals_commands_run_the_whole_chain(nameframe, tmp_path):
    scenario, _ = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    small = scenario.replace("frames: 200", "frames: 6").replace("[1280, 720]", "[192, 108]")
    (tmp_path / "harbour.yaml").write_text(small)
    commands = re.findall(r"^nameframe (\S+-unreal[^#\n]*)", PAGE.replace("\\\n", ""), re.MULTILINE)
    with UnrealDouble(harbour()) as unreal:
        results = [nameframe(*command.split(), *unreal.flags) for command in commands]
    assert [(result.code, result.err) for result in results] == [(0, "")] * 3
    assert "warning: actors" not in results[-1].out
    assert "Verification passed" in results[-1].out
    for made in ("labels/instances", "report/index.html", "grade/validation.json"):
        assert (tmp_path / made).exists()
    boxes = json.loads((tmp_path / "dataset/coco/annotations/instances_train.json").read_text())
    names = {category["id"]: category["name"] for category in boxes["categories"]}
    assert {names[box["category_id"]] for box in boxes["annotations"]} == {"crate", "cart", "car"}
    formats = "--format", "yolo-seg,kitti,semantic,sensors"
    assert nameframe("dataset", "dump", "more", *formats).code == 0


def test_it_is_a_dagster_capture_and_reuses_frames_only_from_the_same_level(nameframe, tmp_path):
    _, settings = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    scenario = staged(box(None, count=4), camera=SMALL, name="quay")

    def run(frames):
        result = nameframe("run", write(tmp_path / "quay.yaml", scenario | {"frames": frames}))
        assert result.code == 0, result.err
        return result.out

    with UnrealDouble() as unreal:
        (tmp_path / "_out").mkdir()
        ours = settings.replace("9000", f"{unreal.port}\n  timeout_s: 600")
        assert str(unreal.port) in ours
        (tmp_path / "_out/nameframe.yaml").write_text(ours)
        assert "5 frames (5 new)" in run(5)
        assert "6 frames (1 new, 5 reused)" in run(6)
        unreal.project.name = "Harbour"
        assert "7 frames (7 new)" in run(7)
        asked = len(unreal.commands)
        run(7)
        assert len(unreal.commands) == asked
    assert (
        json.loads((tmp_path / "_out/quay/dump/dump.json").read_text())["source"]["runtime"]
        == "unreal"
    )
    assert (tmp_path / "_out/quay/validation/validation.json").exists()


def test_a_pile_lies_in_a_bin_and_on_the_levels_floor(tmp_path):
    part = box(None, (0.3, 0.2, 0.1))
    corners = np.c_[np.indices((2, 2, 2)).reshape(3, -1).T - (0.5, 0.5, 0), np.ones(8)]
    inside = part | {"count": 8, "drop": {"into": "bin"}}
    beside = part | {"class": "stray", "drop": {}, "region": [[0, 0.8], [0.1, 0.9]]}
    container = tote((1, 0.8, 0.5), position=[0, 0, 0.2])
    scenario = from_above(container, inside, beside, height=3, level={"stuff": {"ground": "Floor"}})
    [frame] = captured(tmp_path, scenario, harbour())
    stray, *crates = (
        (corners * (*actor["size"], 1) @ actor["actor_to_world"][2]).min()
        for actor in actors_of(frame, "stray") + actors_of(frame, "crate")
    )
    assert (len(crates), stray, min(crates)) == pytest.approx((8, 0.2, 0.22), abs=0.003)
    assert min(pixels_of(frame, name).sum() for name in ("crate", "bin")) > 200


def test_a_conveyor_is_the_tracers(tmp_path):
    parts = box(None, (0.2, 0.1, 0.1), count=4, drop={"onto": "conveyor"})
    scenario = from_above(parts, height=2, conveyor={"speed_mps": 1}, frames=2)
    scenario |= {"sequence": {"step_s": 0.5}}
    frames = captured(tmp_path, scenario, Project({}))
    for ours, theirs in zip(frames, traced(tmp_path, scenario), strict=True):
        for name in ("crate", "conveyor"):
            assert pixels_of(ours, name).sum() > 100
            assert (pixels_of(ours, name) != pixels_of(theirs, name)).sum() <= 2
