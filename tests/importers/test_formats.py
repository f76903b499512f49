"""Each format, on files built from its specification, against the world that they show."""

import json
import shutil

import numpy as np
import pytest

from nameframe_core import CheckFailed, InputError, verify
from tests.support import import_writers as writers
from tests.support.foreign import edit_json
from tests.support.import_scenes import FOV, GROUND, Scene, frames, kinds, save


def verified(result):
    assert [f.message for f in verify(result.path, workers=1).findings] == []
    return frames(result.path)


def assert_all_carried(frame, scene, ids=(1, 2), depth_rtol=1e-5):
    frame.assert_camera(scene)
    np.testing.assert_allclose(frame.depth, scene.depth, rtol=depth_rtol)
    for number, actor in enumerate(ids, 1):
        assert (frame.mask(actor) == (scene.ids == number)).all()
        frame.assert_box(actor, scene.boxes[number])


@pytest.mark.parametrize("strategy", ["Depth", "Range"])
def test_solo_sequence_of_two_cameras(source, run, strategy):
    result = run(writers.solo(source, (2, 10), ("left", "right cam"), strategy))
    found = verified(result)
    assert [[f.line[k] for k in ("sequence", "step", "camera", "group")] for f in found] == [
        ["s0", step, camera, f"s000000_{step:06}"]
        for step in (2, 10)
        for camera in ("left", "right cam")
    ]
    assert kinds(result.path) == {"car": "thing", "person": "thing", "ground": "stuff"}
    scene, last = Scene(1, 0.5), found[-1]
    assert_all_carried(last, scene)
    assert (last.class_mask("ground") == (scene.ids == GROUND)).all()
    assert last.record["time_s"] == 0.5
    assert last.actors[2]["keypoints_2d"] == {"head": [9.5, 8, 2], "foot": [0, 0, 0]}
    assert last.actors[2]["bones"] == {"head": pytest.approx([0.5, -1.7, 1.7])}


def test_solo_with_only_a_semantic_mask_no_image_and_no_definitions(source, run):
    def strip(step):
        capture = step["captures"][0]
        capture.update(annotations=capture["annotations"][1:2], filename="", matrix=None)

    writers.solo(source, steps=(0,))
    (source / "annotation_definitions.json").unlink()
    edit_json(source / "sequence.0/step0.frame_data.json", strip)
    result = run(source)
    (frame,) = verified(result)
    assert set(kinds(result.path).values()) == {"stuff"}
    assert (frame.class_mask("car") == (Scene().ids == 1)).all()
    assert "sequence" not in frame.line


def test_classes_that_are_spelt_almost_alike_are_pointed_out(source, run):
    step = writers.solo(source) / "sequence.0/step1.frame_data.json"
    step.write_text(step.read_text().replace('"car"', '"Car"'))
    assert 'both "car" and "Car"' in run(source).notes[0]


def test_solo_frame_that_lost_its_mask_is_counted(source, run):
    (writers.solo(source) / "sequence.0/step1.camera.instance segmentation.png").unlink()
    result = run(source)
    assert result.frames == 2
    assert "1 images have no mask, and were left out." in result.notes


@pytest.mark.parametrize("sensor", ["", "_cam1"])
def test_bop_with_models(source, run, sensor):
    frame = verified(run(writers.bop(source, sensor), sequence=True))[1]
    scene = Scene(1)
    scene.depth[scene.ids == 0] = np.nan
    assert_all_carried(frame, scene, depth_rtol=2e-4)
    assert [a["class"] for a in frame.actors.values()] == ["obj_000005", "obj_000010"]
    assert (frame.line["step"], frame.line.get("camera")) == (1, sensor[1:] or None)


def test_bop_boxes_fit_without_a_camera_pose(source, run):
    result = run(writers.bop(source, with_world=False) / "train_pbr/000007")
    assert verify(result.path).checks["projection"] == "passed"


def test_bop_overlap_goes_to_the_nearer_object(source, run):
    writers.bop(source, steps=1)
    scene = Scene()
    near, far = sorted(scene.boxes, key=lambda n: scene.boxes[n].centre @ scene.forward)
    both = np.uint8(255) * np.isin(scene.ids, (1, 2))
    save(source / f"train_pbr/000007/mask_visib/000000_{far - 1:06}.png", both)
    (frame,) = frames(run(source).path)
    assert (frame.mask(near) == (scene.ids == near)).all()
    assert frame.stats["changed_pixels"] == {"overlap": scene.area(near)}


def test_bop_missing_mask_is_named(source, run):
    (writers.bop(source) / "train_pbr/000007/mask_visib/000001_000001.png").unlink()
    with pytest.raises(InputError, match=r"000001_000001\.png is missing"):
        run(source)


def test_blenderproc(source, run):
    result = run(writers.blenderproc(source))
    frame, scene = verified(result)[2], Scene(2)
    assert kinds(result.path) == {"category_4": "thing", "category_9": "thing"}
    frame.assert_camera(scene)
    np.testing.assert_allclose(frame.depth, scene.depth, rtol=1e-6)
    assert (frame.class_mask("category_9") == (scene.ids == 2)).all()


@pytest.mark.parametrize("separate", [False, True])
def test_blenderproc_stereo(source, run, separate):
    eyes = [writers.blenderproc_outputs(Scene(0, shift)) for shift in (0, 0.5)]
    keys = ("colors", "instance_segmaps", "category_id_segmaps")
    outputs = {key: np.stack([eye[key] for eye in eyes]) for key in keys}
    if separate:
        outputs = {f"{key}_{n}": eyes[n][key] for key in keys for n in (0, 1)}
    left, right = verified(run(writers.hdf5(source / "0.hdf5", outputs)))
    assert (left.line["group"], right.line["camera"]) == (right.line["group"], "right")
    assert (right.class_mask("category_4") == (Scene(0, 0.5).ids == 1)).all()


def test_blenderproc_distance_needs_intrinsics_and_instances_need_a_class(source, run):
    scene = Scene()
    writers.hdf5(source / "0.hdf5", {"instance_segmaps": scene.ids, "distance": scene.range})
    with pytest.raises(InputError, match=r"no classes\. Give --class"):
        run(source)
    assert "--fov-deg" in run(source, class_name="part").notes[0]
    (frame,) = frames(run(source, class_name="part", fov_deg=FOV).path)
    np.testing.assert_allclose(frame.depth, scene.depth, rtol=1e-6)
    assert len(frame.of_class("part")) == 3


def test_carla_pairs_by_frame_number_across_gaps(source, run):
    writers.carla(source, numbers=(98, 99, 103, 104))
    (source / "instance/000099.png").unlink()
    (source / "rgb/cam0_104.png").unlink()
    result = run(source / "instance", images=source / "rgb", depth=source / "depth", sequence=True)
    found, scene = verified(result), Scene(2)
    assert [(f.line["sequence"], f.line["step"]) for f in found] == [("s0", 98), ("s0", 103)]
    np.testing.assert_allclose(found[1].depth, scene.depth, atol=1e-4)
    assert (found[1].class_mask("pedestrian") == (scene.ids == 2)).all()
    assert found[0].actors.keys() == found[1].actors.keys()
    assert "1 images have no mask, and were left out." in result.notes
    assert "1 masks have no image, such as 000104, and were left out." in result.notes


def test_carla_globs_choose_sensors_from_one_folder(tmp_path, run):
    flat = tmp_path / "flat [1]"
    flat.mkdir()
    for file in list(writers.carla(tmp_path / "by sensor").glob("*/*.png")):
        file.rename(flat / f"{file.parent.name}-{file.name}")
    result = run(flat / "instance-*", format="carla", images=flat / "rgb-*.png")
    assert [sorted(f.line["files"]) for f in frames(result.path)] == 3 * [
        ["frame.json", "rgb.png", "seg.png"]
    ]


def test_carla_version_chooses_the_tags(source, run):
    masks = writers.carla(source, tags=(13, 10, 4, 7)) / "instance"
    old = frames(run(masks, carla_version="0.9.13").path)[0]
    assert {a["class"] for a in old.actors.values()} == {"sky", "vehicle", "pedestrian", "road"}
    writers.carla(source, tags=(11, 14, 12, 24))
    with pytest.raises(CheckFailed, match="wrong --carla-version"):
        run(masks, carla_version="0.9.13")


def test_carla_scenery_named_as_things_keeps_its_own_ids(source, run):
    masks = writers.carla(source, tags=(11, 8, 8, 1)) / "instance"
    (sign,) = frames(run(masks, format="carla", things="Traffic Sign").path)[0].of_class(
        "traffic_sign"
    )
    assert (sign["id"] % 65536, sign.get("inferred")) == (7 + 256 * 200, None)


def test_carla_depth_that_was_made_grey_is_refused(source, run):
    writers.carla(source, numbers=(1,))
    save(source / "depth/00000001.png", Scene().paint([[255] * 3, [9] * 3, [8] * 3, [30] * 3]))
    with pytest.raises(InputError, match=r"ColorConverter\.Raw"):
        run(source / "instance", depth=source / "depth")


@pytest.mark.parametrize(
    ("name", "colorize"),
    [("{kind}_{step:04}", True), ("{kind}_{step}", False), ("{annotator}/{kind}_{step:06}", True)],
)
def test_replicator(source, run, name, colorize):
    result = run(writers.replicator(source, name, colorize), sequence=True)
    for step, frame in enumerate(verified(result)):
        assert_all_carried(frame, Scene(step))
    assert frame.actors[2]["bones"]["Head"] == pytest.approx([0.5, -1.9, 1.7])
    assert result.notes == ("All 6 of the source's boxes agree with its masks.",)


@pytest.mark.parametrize("layout", ["%s/{annotator}/{kind}_{step}", "{annotator}/%s_{kind}_{step}"])
def test_replicator_cameras(source, run, layout):
    for camera, shift in (("Product", 0), ("Product_01", 0.5)):
        writers.replicator(source, layout % camera, shift=shift)
    found = frames(run(source).path)
    assert [(f.line["group"], f.line["camera"]) for f in found[:3]] == [
        ("000000", "Product"),
        ("000000", "Product_01"),
        ("000001", "Product"),
    ]
    found[1].assert_camera(Scene(0, 0.5))


def test_replicator_with_only_semantic_masks(source, run):
    writers.replicator(source, leave_out=["instance_segmentation"])
    assert kinds(run(source).path) == {"car": "stuff", "person": "stuff"}
    frame = verified(run(source, things="car"))[0]
    assert [a.get("inferred") for a in frame.actors.values()].count(True) == 1
    assert (frame.class_mask("car") == (Scene().ids == 1)).all()


def test_valdrada_suite(source, run):
    result = run(writers.valdrada_suite(source))
    (frame,) = verified(result)
    assert_all_carried(frame, Scene(), ids=(70_001, 16_000_000))
    assert (frame.class_mask("street") == (Scene().ids == GROUND)).all()
    (source / "depth.pfm").unlink()
    (frame,) = frames(run(source).path)
    np.testing.assert_allclose(frame.depth, Scene().depth, atol=2e-3)


def test_valdrada_sequence_omits_ids_by_design(source, run):
    result = run(writers.valdrada(source, listed=(1,)))
    frame, scene = verified(result)[2], Scene(2)
    assert_all_carried(frame, scene, ids=(70_001,))
    assert (frame.line["step"], frame.record["time_s"]) == (2, 0.1)
    assert frame.stats["changed_pixels"] == {"omitted": scene.area(2)}
    assert [a["ignore"] for a in frame.of_class("pedestrian")] == [True]
    assert (frame.class_mask("road") == (scene.ids == GROUND)).all()


def test_valdrada_semantic_ids_of_another_table_are_not_guessed(source, run):
    writers.valdrada(source)
    edit_json(source / "labels/000000.json", lambda labels: labels["objects"][0].update(class_id=2))
    result = run(source)
    assert kinds(result.path) == {"car": "thing", "pedestrian": "thing"}
    assert "classes.json" in result.notes[0]


def test_nanosim_is_stuff_until_things_are_named(source, run):
    plain = run(writers.nanosim(source))
    assert list(kinds(plain.path).items()) == [
        (name, "stuff") for name in ("road", "lidar", "vehicle", "background")
    ]
    found = verified(run(source, things="vehicle"))
    vehicles = [actor for frame in found for actor in frame.of_class("vehicle")]
    assert len({actor["id"] for actor in vehicles if actor["inferred"]}) == 6  # they are no tracks
    areas = {found[1].mask(actor["id"]).sum() for actor in found[1].of_class("vehicle")}
    assert areas == {Scene(1).area(1), Scene(1).area(2)}
    assert found[1].record["environment"] == {"ego_state": {"speed": 1}, "route": None}


def test_cityscapes(source, run):
    result = run(writers.cityscapes(source))
    found = verified(result)
    assert_all_carried(found[0], Scene(), ids=(26000,), depth_rtol=1e-2)
    found[1].assert_camera(Scene(1))
    assert [(a["class"], a.get("crowd")) for a in found[1].actors.values()] == [
        ("road", None),
        ("sky", None),
        ("person", True),
        ("car", None),
    ]
    assert result.notes == ("1 test frames have no public labels, and were left out.",)


def test_cityscapes_split_finds_its_images_and_label_ids_are_stuff(source, run):
    for file in list(writers.cityscapes(source).glob("gtFine/*/*/*instanceIds.png")):
        file.unlink()
    shutil.rmtree(source / "gtBbox3d")
    result = run(source / "gtFine/train")
    assert set(kinds(result.path).values()) == {"stuff"}
    assert all("rgb.png" in frame.line["files"] for frame in frames(result.path))


def test_coco_panoptic_reports_how_its_own_labels_differ(source, run):
    def spoil(content):
        car, person, grass = content["annotations"][0]["segments_info"]
        car["bbox"][2:] = [side - 1 for side in car["bbox"][2:]]
        person["bbox"][0] += 5
        grass["area"] = 12

    file = writers.coco_panoptic(source)
    edit_json(file, spoil)
    short, other, area = run(file, images=source / "images").notes
    assert short.startswith("1 of the source's 9 boxes are one pixel short")
    assert f"{Scene().box(2)} in the mask" in other
    assert f"frame 0, actor 70000: 12 stated, {Scene().area(GROUND)} in the mask" in area


def test_coco_detection_is_distinguished_from_panoptic(source, run):
    file = save(source / "instances.json", {"annotations": [{"bbox": [0, 0, 1, 1]}]})
    with pytest.raises(InputError, match="is not COCO panoptic"):
        run(file)
    file.write_text(json.dumps({"annotations": [{"segments_info": []}]}))
    with pytest.raises(InputError, match="categories is required"):
        run(file)


def test_a_panoptic_mask_never_takes_the_image_of_its_namesake_in_another_folder(source, run):
    def into_folders(content):
        for image, folder in zip(content["images"], "abc", strict=True):
            image["file_name"] = f"{folder}/photo.jpg"

    file = writers.coco_panoptic(source)
    edit_json(file, into_folders)
    save(source / "some/b/photo.jpg", Scene(1).rgb)
    result = run(file, images=source / "some")
    assert [frame.folder.name for frame in frames(result.path)] == ["1"]
    assert "2 masks have no image" in " ".join(result.notes)


def test_two_cityscapes_captures_with_the_same_names_are_refused(source, run):
    writers.cityscapes(source / "day")
    writers.cityscapes(source / "night")
    with pytest.raises(InputError, match=r"day.* and .*night.* are masks of one frame"):
        run(source)


def test_cityscapes_images_with_one_name_are_refused(source, run, tmp_path):
    writers.cityscapes(source)
    for weather in ("clear", "fog"):
        shutil.copytree(source / "leftImg8bit", tmp_path / "images" / weather)
    with pytest.raises(InputError, match=r"clear.* and .*fog.* could both be"):
        run(source, images=tmp_path / "images")
