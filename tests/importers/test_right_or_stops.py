"""Sources that could be misread silently: each gives the right value, or stops."""

import json
import shutil

import cv2
import numpy as np
import pytest

from nameframe_core import CheckFailed, InputError, verify
from nameframe_core.importers.formats.replicator_files import choose_classes
from nameframe_core.importers.pairing import pair
from tests.support import import_writers as writers
from tests.support.foreign import edit_json
from tests.support.import_scenes import Scene, frames, kinds, save

SCENE = "train_pbr/000007"


def only(result):
    (frame,) = frames(result.path)
    return frame


def test_bop_sensors_named_as_their_image_folders(source, run):
    for sensor in ("rgb", "gray1"):
        scene = writers.bop(source, f"_{sensor}", steps=1) / SCENE
        (scene / f"rgb_{sensor}").rename(scene / sensor)
    save(scene / "gray2/000000.jpg", Scene().rgb)  # a sensor with no labels
    save(source / "test/000001/rgb/000000.png", Scene().rgb)  # a scene with none
    result = run(source)
    found = [(f.line["camera"], "rgb.png" in f.line["files"]) for f in frames(result.path)]
    assert found == [("gray1", True), ("rgb", True)]
    assert "2 images have no mask, and were left out." in result.notes


def test_bop_takes_each_frame_from_rgb_or_gray_and_says_when_there_are_none(source, run):
    scene = writers.bop(source, steps=2) / SCENE
    (scene / "gray").mkdir()
    (scene / "rgb/000001.png").rename(scene / "gray/000001.png")
    assert run(source).frames == 2
    shutil.rmtree(scene / "gray")
    shutil.rmtree(scene / "rgb")
    assert "2 frames have no image, and hold only masks." in run(source).notes


def bop_in_units(source, poses=1, depth=1, models=1, without=()):
    """Each number is how many millimetres that part's unit is."""

    def scale_poses(content):
        for pose in content["0"]:
            pose["cam_t_m2c"] = np.divide(pose["cam_t_m2c"], poses).tolist()

    def scale_camera(content):
        content["0"]["cam_t_w2c"] = np.divide(content["0"]["cam_t_w2c"], poses).tolist()
        content["0"]["depth_scale"] /= depth

    def scale_models(content):
        for model in content.values():
            model.update({key: value / models for key, value in model.items()})

    scene = writers.bop(source, steps=1) / SCENE
    edit_json(scene / "scene_gt.json", scale_poses)
    edit_json(scene / "scene_camera.json", scale_camera)
    edit_json(source / "models/models_info.json", scale_models)
    for part in without:
        shutil.rmtree(source / part if part == "models" else scene / part)
    return source


@pytest.mark.parametrize(
    "units",
    [
        {"poses": 1000},
        {"poses": 10},
        {"poses": 1000, "models": 1000},
        {"models": 1000},
        {"depth": 1000},
        {"poses": 1000, "without": ["depth"]},
        {"poses": 100, "without": ["depth"]},
        {"poses": 10, "without": ["depth"]},
    ],
)
def test_bop_units_follow_from_the_data(source, run, units):
    result, scene = run(bop_in_units(source, **units)), Scene()
    frame = only(result)
    frame.assert_camera(scene)
    frame.assert_box(1, scene.boxes[1])
    if "without" not in units:
        np.testing.assert_allclose(frame.depth[scene.ids > 0], scene.depth[scene.ids > 0], 1e-3)
    assert "not BOP's millimetres" in result.notes[0]


@pytest.mark.parametrize(
    "units",
    [
        {"depth": 0.1},
        {"poses": 10, "models": 10},
        {"poses": 25.4, "without": ["depth"]},
        {"poses": 100, "without": ["depth", "models"]},
        {"poses": 1000, "without": ["depth", "models"]},
    ],
)
def test_bop_units_that_the_data_do_not_decide_stop(source, run, units):
    with pytest.raises(CheckFailed, match="must be in millimetres"):
        run(bop_in_units(source, **units))


def test_bop_objects_that_are_mostly_hidden_change_no_unit(source, run):
    scene = bop_in_units(source, without=["depth"]) / SCENE
    for file in (scene / "mask_visib").iterdir():
        whole = cv2.imread(str(file), 0)
        save(scene / "mask" / file.name, whole)
        corner = np.zeros_like(whole)
        corner.flat[np.flatnonzero(whole)[:2]] = 255
        save(file, corner)
    only(run(source)).assert_box(1, Scene().boxes[1])


def test_bop_tracks_survive_an_object_that_leaves_the_list(source, run):
    scene = writers.bop(source, steps=2) / SCENE
    edit_json(scene / "scene_gt.json", lambda content: content["1"].pop(0))
    (scene / "mask_visib/000001_000001.png").replace(scene / "mask_visib/000001_000000.png")
    assert [list(f.actors) for f in frames(run(source, sequence=True).path)] == [[1, 2], [2]]


@pytest.mark.parametrize("far_m", [40, 10_000])
@pytest.mark.parametrize("key", ["distance", "depth"])
@pytest.mark.parametrize("with_camera", [True, False])
def test_blenderproc_mist_ends_in_sky(source, run, far_m, key, with_camera):
    scene = Scene()
    outputs, sky = writers.blenderproc_outputs(scene), scene.ids == 0
    y, x = np.indices(sky.shape) + 0.5
    rays = np.hypot(1, np.hypot(x - writers.W / 2, y - writers.H / 2) / writers.FOCAL)
    del outputs["depth"]
    outputs[key] = np.float32(np.where(sky, far_m, scene.range) / (rays if key == "depth" else 1))
    if not with_camera:
        del outputs["cam_states"]
    depth = only(run(writers.hdf5(source / "0.hdf5", outputs), fov_deg=writers.FOV)).depth
    assert (np.isinf(depth) == sky).all()
    inner = cv2.erode(np.uint8(~sky), np.ones((5, 5))) > 0
    np.testing.assert_allclose(depth[inner], scene.depth[inner], rtol=1e-5)


def test_blenderproc_edges_blended_with_the_sky_are_no_surfaces(source, run):
    ids = np.pad(np.ones((8, 8), int), 8)
    distance = cv2.blur(np.where(ids, 2, 1e4).astype(np.float32), (3, 3))
    writers.hdf5(source / "0.hdf5", {"instance_segmaps": ids, "distance": distance})
    depth = only(run(source, class_name="x", fov_deg=20)).depth
    assert (np.isinf(depth) == (ids == 0)).all()
    assert np.nanmax(depth[ids > 0]) < 2.01


@pytest.mark.parametrize("key", ["distance", "depth"])
def test_blenderproc_wall_in_the_background_is_no_sky(source, run, key):
    ids = np.pad(np.ones((8, 8), int), 28)
    y, x = np.indices(ids.shape) - 31.5
    values = np.where(ids, 2, 5) * (np.hypot(1, np.hypot(x, y) / 32) if key == "distance" else 1.0)
    writers.hdf5(source / "0.hdf5", {"instance_segmaps": ids, key: values})
    depth = only(run(source, class_name="x", fov_deg=90)).depth
    np.testing.assert_allclose(depth, np.where(ids, 2, 5), rtol=1e-5)


def test_blenderproc_stereo_keeps_objects_whose_names_it_lost(source, run):
    ids = Scene().paint([0, 1, 2, 0], int)
    outputs = {f"instance_segmaps_{eye}": ids for eye in (0, 1)}
    for n, name in enumerate(["World", "Cube"]):
        outputs[f"instance_attribute_maps_{n}"] = {"idx": n, "name": name}
    result = run(writers.hdf5(source / "0.hdf5", outputs))
    classes = [[a["class"] for a in f.actors.values()] for f in frames(result.path)]
    assert classes == 2 * [["Cube", "unnamed"]]
    assert "stereo_separate_keys" in result.notes[0]


def test_blenderproc_ids_that_change_class_are_no_tracks(source, run):
    for step, category in enumerate([4, 9]):
        attributes = [{"idx": 1, "category_id": category}]
        outputs = {"instance_segmaps": np.eye(4), "instance_attribute_maps": attributes}
        writers.hdf5(source / f"{step}.hdf5", outputs)
    with pytest.raises(InputError, match="not tracks"):
        run(source, sequence=True)


def relabel(source, car, person):
    for file in writers.replicator(source).glob("*.json"):
        text = file.read_text().replace('"car"', json.dumps(car))
        file.write_text(text.replace('"person"', json.dumps(person)))
    return source


@pytest.mark.parametrize(
    ("labels", "flags", "classes"),
    [
        (("actor,car", "person, actor"), {}, ["car", "person"]),
        (("actor,car", ["person", "actor"]), {"things": "actor"}, ["actor", "actor"]),
        (("actor,car", "car"), {}, ["car", "car"]),
    ],
)
def test_replicator_lists_of_labels(source, run, labels, flags, classes):
    result = run(relabel(source, *labels), **flags)
    actors = list(frames(result.path)[0].actors.values())
    assert [actor["class"] for actor in actors] == classes
    assert actors[0]["labels"] == ["actor", "car"]
    assert set(kinds(result.path)) == set(classes)


def test_replicator_parts_do_not_take_their_parents_class(source, run):
    for file in relabel(source, "car", "car,wheel").glob("*.json"):
        file.write_text(file.read_text().replace("/World/Person", "/World/Car/Wheel"))
    assert [a["class"] for a in frames(run(source).path)[0].actors.values()] == ["car", "wheel"]


def test_replicator_prim_of_two_classes_stops():
    texts = ["cone", "prop", "cone,prop"]
    with pytest.raises(InputError, match="cone and prop are also the classes"):
        choose_classes(texts, (), ())
    assert choose_classes(texts, ["cone"], ())["cone,prop"] == "cone"


@pytest.mark.parametrize("roll", [0, 4])
@pytest.mark.parametrize("up", ["y", "z"])
def test_replicator_stage_is_turned_to_z_up(source, run, monkeypatch, up, roll):
    monkeypatch.setattr(Scene, "roll", roll)
    frame, scene = frames(run(writers.replicator(source, up=up)).path)[0], Scene()
    frame.assert_camera(scene)
    frame.assert_box(2, scene.boxes[2])
    assert frame.actors[2]["bones"]["Head"] == pytest.approx([0.5, -1.5, 1.7])


def test_replicator_skeletons_without_depth_give_no_keypoints(source, run):
    result = run(writers.replicator(source, leave_out=["distance_to_camera"]))
    assert "bones" not in frames(result.path)[0].actors[2]
    assert "skeletons were left out" in result.notes[0]


def test_replicator_depth_is_held_against_its_3d_boxes(source, run):
    def scale(factor):
        for file in writers.replicator(source).glob("distance_*"):
            np.save(file, np.load(file) * factor)
        return source

    np.testing.assert_allclose(frames(run(scale(100)).path)[0].depth, Scene().depth, rtol=1e-5)
    with pytest.raises(CheckFailed, match="a unit is wrong"):
        run(scale(1000))


def test_carla_tags_follow_from_the_masks(source, run):
    masks = writers.carla(source, tags=(13, 10, 4, 7)) / "instance"
    classes = {a["class"] for a in frames(run(masks, format="carla").path)[0].actors.values()}
    assert classes == {"sky", "vehicle", "pedestrian", "road"}
    with pytest.raises(CheckFailed, match="wrong --carla-version"):
        run(masks, carla_version="0.9.15")
    writers.carla(source, tags=(13, 10, 4, 1))
    with pytest.raises(InputError, match="Give --carla-version"):
        run(masks, format="carla")


@pytest.mark.parametrize("sky_tag", [11, 0])
def test_carla_far_plane_is_sky(source, run, sky_tag):
    file = writers.carla(source, (1,), (sky_tag, 14, 12, 1)) / "depth/00000001.png"
    pixels, sky = cv2.imread(str(file))[..., ::-1].copy(), Scene().ids == 0
    pixels[sky] = (250, 255, 255)
    save(file, pixels)
    assert (np.isinf(only(run(source / "instance", depth=file.parent)).depth) == sky).all()


def test_cityscapes_sky_right_eye_and_train_ids(source, run):
    name, scene = "train/ulm/ulm_000000_000019", Scene()
    writers.cityscapes(source)
    save(source / f"disparity/{name}_disparity.png", scene.paint([0, 900, 900, 900], np.uint16))
    save(source / f"rightImg8bit/{name}_rightImg8bit.png", scene.rgb)
    result = run(source)
    assert (np.isinf(frames(result.path)[0].depth) == (scene.ids == 0)).all()
    assert "1 images have no mask, and were left out." in result.notes
    ids = scene.paint([10, 13000, 11000, 1], np.uint16)
    save(source / f"gtFine/{name}_gtFine_instanceIds.png", ids)
    with pytest.raises(CheckFailed, match="train ids"):
        run(source)


def test_solo_says_what_it_cannot_import(source, run):
    def second_labeler(step):
        annotations = step["captures"][0]["annotations"]
        annotations.append(annotations[0] | {"instances": annotations[0]["instances"][1:]})
        annotations[0]["instances"].pop()

    (writers.solo(source, steps=(0, 1)) / "sequence.0/step1.frame_data.json").unlink()
    assert "1 steps have images but no frame data, and were left out." in run(source).notes
    edit_json(source / "sequence.0/step0.frame_data.json", second_labeler)
    with pytest.raises(InputError, match="second InstanceSegmentationLabeler"):
        run(source)


def paired(tmp_path, masks, images):
    found = pair(*([tmp_path / f"{n}.png" for n in names.split()] for names in (masks, images)))
    return " ".join(f"{mask.stem}={image.stem}" for mask, image in found.items())


@pytest.mark.parametrize(
    ("masks", "images", "pairs"),
    [
        ("seg_01 seg_02", "rgba_2 rgba_1 rgba_7", "seg_01=rgba_1 seg_02=rgba_2"),
        ("01 10", "1 10", "01=1 10=10"),
        ("7_seg0 8_seg0", "cam1_8 cam1_7", "7_seg0=cam1_7 8_seg0=cam1_8"),
        ("l_seg_1 r_seg_1", "r_rgb_1 l_rgb_1", "l_seg_1=l_rgb_1 r_seg_1=r_rgb_1"),
        ("m_1_5 m_1_6", "i_1_5 i_2_5 i_2_6", "m_1_5=i_1_5"),
        ("cat_mask dog_mask", "dog cat", "cat_mask=cat dog_mask=dog"),
        ("cat_1 dog_2", "dog_1 cat_2", ""),
        ("cat", "dog", ""),
        ("seg_1", "rgb_2", ""),
    ],
)
def test_files_pair_by_what_varies_in_their_names(tmp_path, masks, images, pairs):
    assert paired(tmp_path, masks, images) == pairs


@pytest.mark.parametrize(
    ("images", "message"),
    [("left_0 right_0 left_1 right_1", "would be the same frame"), ("i1 i2", "counts from 0")],
)
def test_an_ambiguous_pairing_stops(tmp_path, images, message):
    with pytest.raises(InputError, match=message):
        paired(tmp_path, "seg_0 seg_1", images)


def test_only_sources_whose_frames_changed_have_a_new_version(source, run):
    def version(**flags):
        dump = run(source / "instance", format="carla", **flags).path
        return json.loads((dump / "dump.json").read_text())["source"].get("version")

    writers.carla(source, numbers=(1,))
    assert (version(), version(depth=source / "depth")) == (None, 2)


def test_the_shared_cases(shared, run):
    def case(name, **flags):
        result = run(shared / "cases" / name, **flags)
        assert verify(result.path, workers=1).ok
        return frames(result.path)

    cases = shared / "cases"
    assert ["rgb.jpg" in frame.line["files"] for frame in case("bop-hot3d")] == [True, True]
    assert case("bop-metres")[0].actors[1]["actor_to_world"][1][3] == 0.5
    (frame,) = case("blenderproc-sky")
    assert (np.isinf(frame.depth) == ~frame.mask(1)).all()
    assert [len(frame.actors) for frame in case("blenderproc-stereo-names")] == [2, 2]
    assert case("replicator-multilabel")[0].of_class("cone")[0]["labels"] == ["cone", "prop"]
    assert (
        sum(len(f.of_class("vehicle")) for f in case("carla-old-tags/inst", format="carla")) == 12
    )
    (frame,) = case("carla-sky-depth/inst", depth=cases / "carla-sky-depth/depth", fov_deg=90)
    assert (np.isinf(frame.depth) == frame.class_mask("sky")).all()
    images = cases / "masks-name-prefix/rgba_*"
    found = case("masks-name-prefix/segmentation_*", images=images, class_name="part")
    assert [len(frame.actors) for frame in found] == [3, 3, 3, 3]
