"""BOP exports, against the model's own file, bop_toolkit's conventions and our importer."""

import json
import shutil

import cv2
import numpy as np
import polars as pl
import pytest
import trimesh
from pycocotools.coco import COCO

import nameframe_core as nf
from tests.support.augment import flat_video
from tests.support.parts import bracket, from_above, tote
from tests.support.scenes import box, captured, write

SIZE = (200, 150)
PART = {"class": "bracket", "model": "part.ply", "units": "mm", "up": "-y", "pose": "any"}
ONLY_BOP = nf.DatasetSettings(format="bop", val_frac=0)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Two views of a heap of brackets, which the image's edge cuts."""
    folder = tmp_path_factory.mktemp("bop")
    bracket(folder / "part.ply")
    heap = PART | {"count": 14, "region": [[-0.15, -0.1], [0.15, 0.1]], "allow_overlap": True}
    camera = {
        "resolution": SIZE,
        "look_at": [0, 0, 0],
        "roll_deg": 20,
        "effects": {"jpeg_quality": 90},
    }
    camera |= {"orbit": {"distance": 0.3, "elevation_deg": 50}}
    dump = captured(folder, from_above(heap, views=2) | {"camera": camera})
    nf.dataset(dump, folder / "out", nf.DatasetSettings(format="bop,coco", val_frac=0))
    return folder


def instances(scene):
    cameras, poses, infos = (
        json.loads((scene / f"scene_{name}.json").read_text())
        for name in ("camera", "gt", "gt_info")
    )
    for image, listed in poses.items():
        for index, (pose, info) in enumerate(zip(listed, infos[image], strict=True)):
            name = f"{int(image):06}_{index:06}.png"
            masks = [cv2.imread(str(scene / kind / name), 0) > 0 for kind in ("mask", "mask_visib")]
            yield int(image), cameras[image], pose, info, *masks


def rendered(mesh, camera, pose):
    """Depth on bop_toolkit's canvas of three times the image, from a ray through each pixel."""
    points = mesh.vertices @ np.reshape(pose["cam_R_m2c"], (3, 3)).T + pose["cam_t_m2c"]
    K, depth = np.reshape(camera["cam_K"], (3, 3)), np.full(np.multiply(SIZE[::-1], 3), np.inf)
    for corners in points[mesh.faces] @ K.T:
        seen = corners[:, :2] / corners[:, 2:]
        (left, top), (right, bottom) = (
            np.floor(seen.min(0)).astype(int),
            np.ceil(seen.max(0)).astype(int),
        )
        y, x = np.mgrid[top : bottom + 1, left : right + 1]
        weights = np.stack([x, y, np.ones_like(x)], axis=-1) @ np.linalg.inv(corners)
        hit = (weights >= 0).all(axis=-1)
        np.minimum.at(depth, (y[hit] + SIZE[1], x[hit] + SIZE[0]), 1 / weights[hit].sum(axis=1))
    return depth


def toolkit_box(mask, shift=(0, 0)):
    y, x = np.nonzero(mask)
    return [x.min() - shift[0], y.min() - shift[1], x.max() - x.min(), y.max() - y.min()]


def test_the_files_own_mesh_at_each_pose_gives_the_masks_depth_and_info(made):
    mesh, scene, cut = trimesh.load(made / "part.ply"), made / "out/bop/train/000000", 0
    for image, camera, pose, info, whole, visible in instances(scene):
        canvas = rendered(mesh, camera, pose)
        ours = canvas[SIZE[1] : -SIZE[1], SIZE[0] : -SIZE[0]]
        assert ((ours < np.inf) != whole).sum() <= 1
        assert info["px_count_all"] == pytest.approx((canvas < np.inf).sum(), abs=1)
        assert info["visib_fract"] == visible.sum() / info["px_count_all"]
        cut += info["px_count_all"] > whole.sum()
        if visible.any():
            assert info["bbox_obj"] == toolkit_box(canvas < np.inf, SIZE)
            assert info["bbox_visib"] == toolkit_box(visible)
            depth = cv2.imread(str(scene / f"depth/{image:06}.png"), -1) * camera["depth_scale"]
            assert np.percentile(abs(depth - ours)[visible], 99) < 0.06
    assert cut > 2
    assert cv2.imread(str(scene / "rgb/000001.png")).shape[1::-1] == SIZE


def test_the_model_is_the_files_and_coco_has_whole_boxes_with_visible_masks(made):
    ours, theirs = (trimesh.load(made / f) for f in ("out/bop/models/obj_000001.ply", "part.ply"))
    np.testing.assert_allclose(*(np.unique(m.vertices.round(3), axis=0) for m in (ours, theirs)))
    assert ours.volume == pytest.approx(theirs.volume, rel=1e-4)
    info = json.loads((made / "out/bop/models/models_info.json").read_text())["1"]
    assert [info[f"{kind}_{axis}"] for kind in ("min", "size") for axis in "xyz"] == [
        300,
        -50,
        20,
        80,
        30,
        50,
    ]
    assert info["diameter"] == pytest.approx(np.linalg.norm([80, 30, 50]), abs=1e-3)
    scene = made / "out/bop/train/000000"
    coco, seen = COCO(scene / "scene_gt_coco.json"), [i for i in instances(scene) if i[-1].any()]
    for annotation, (image, _, _, info, whole, visible) in zip(
        coco.anns.values(), seen, strict=True
    ):
        assert (coco.annToMask(annotation) == visible).all()
        assert annotation["bbox"] == list(cv2.boundingRect(whole.view(np.uint8)))
        assert annotation["image_id"] == image
        assert annotation["ignore"] or info["visib_fract"] >= 0.1


def test_the_importer_reads_back_the_same_labels_and_poses(made, tmp_path):
    nf.import_capture(made / "out/bop", tmp_path / "back")
    assert nf.verify(tmp_path / "back").ok
    tables = []
    for number, dump in enumerate((made / "dump", tmp_path / "back")):
        nf.metadata(dump, tmp_path / str(number))
        tables.append(pl.read_parquet(tmp_path / f"{number}/instances.parquet"))
    same = ["class", "x", "y", "w", "h", "area", "occlusion", "rejected"]
    assert tables[0][same].equals(tables[1][same])
    for name in ("model_to_camera", "model_scale"):
        np.testing.assert_allclose(*(table[name].to_list() for table in tables), atol=1e-7)


def test_coco_has_the_same_poses(made):
    annotations = COCO(made / "out/coco/annotations/instances_train.json").anns.values()
    ours = sorted(
        np.multiply(a["model_pose"]["model_to_camera"], 1000)[:3, 3].tolist() for a in annotations
    )
    seen = (i[2]["cam_t_m2c"] for i in instances(made / "out/bop/train/000000") if i[-1].any())
    np.testing.assert_allclose(ours, sorted(seen), atol=1e-5)


def test_an_augmented_dump_keeps_its_models_and_a_changed_model_is_caught(made, tmp_path):
    (tmp_path / "videos").mkdir()
    flat_video(tmp_path / "videos/clip.mp4")
    for seed in (1, 2):
        settings = nf.AugmentSettings(overlay_video_path=tmp_path / "videos", seed=seed)
        nf.augment(made / "dump", tmp_path / "covered", settings)
    nf.dataset(tmp_path / "covered", tmp_path / "out", ONLY_BOP)
    [model] = (shutil.copytree(made / "dump", tmp_path / "dump") / "models").iterdir()
    model.write_bytes(model.read_bytes()[:-1] + b"\1")
    assert "does not match its hash" in nf.verify(tmp_path / "dump").findings[0].message
    with pytest.raises(nf.CheckFailed, match="does not match its hash"):
        nf.dataset(tmp_path / "dump", tmp_path / "out", ONLY_BOP)


def test_declared_symmetries_leave_the_exported_model_as_it_was(tmp_path):
    prism = trimesh.creation.cylinder(30, 20, sections=3).apply_translation((7, 50, 0))
    prism.export(tmp_path / "part.ply")
    turns = [{"axis": "Z", "order": 3}, {"axis": [2, 0, 0], "order": 2}]
    can = {"class": "can", "model": "builtin:cylinder", "size": [0.05, 0.05, 0.1]}
    can |= {"position": [0.1, 0, 0], "symmetries": [{"axis": "z"}]}
    scenario = from_above(
        PART | {"position": [0, 0, 0], "symmetries": turns}, can, tote(position=[0, 0.3, 0])
    )
    assert not nf.compile_scenario(write(tmp_path / "s.yaml", scenario)).diagnostics
    nf.dataset(captured(tmp_path, scenario), tmp_path / "out", ONLY_BOP)
    infos = json.loads((tmp_path / "out/bop/models/models_info.json").read_text())
    assert infos["2"]["symmetries_continuous"] == [{"axis": [0, 0, 1], "offset": [0, 0, 50]}]
    assert len(infos["1"]["symmetries_discrete"]) == 5
    for matrix in infos["1"]["symmetries_discrete"]:
        moved = trimesh.transform_points(prism.vertices, np.reshape(matrix, (4, 4)))
        assert np.linalg.norm(moved[:, None] - prism.vertices, axis=2).min(axis=1).max() < 0.01
    turns[0]["order"] = 4
    [warning] = nf.compile_scenario(write(tmp_path / "s.yaml", scenario)).diagnostics
    assert "symmetries[0] moves the surface" in str(warning)


@pytest.mark.parametrize(
    ("fields", "axis", "warns"),
    [
        ({"model": "builtin:box", "size": [0.06, 0.03, 0.03]}, "x", False),
        ({"model": "builtin:box", "size": [0.06, 0.03, 0.03]}, "z", True),
        ({"model": "builtin:box", "size": [{"uniform": [0.03, 0.06]}] * 3}, "z", True),
        ({"model": "builtin:box", "height": {"uniform": [0.03, 0.06]}}, "z", False),
        ({"model": "slab.obj", "size": [0.05, 0.05, 0.2]}, "y", False),  # which is up in the file
        ({"model": "slab.obj", "size": [0.05, 0.05, 0.2]}, "x", True),
    ],
)
def test_a_symmetry_must_hold_at_the_actors_size(tmp_path, fields, axis, warns):
    trimesh.creation.box((0.1, 0.3, 0.3)).export(tmp_path / "slab.obj")
    actor = {"class": "a", "symmetries": [{"axis": axis, "order": 4}]} | fields
    found = nf.compile_scenario(write(tmp_path / "s.yaml", from_above(actor))).diagnostics
    assert ["moves the surface" in str(each) for each in found] == [True] * warns


def test_a_pose_holds_for_a_stretched_model_far_from_its_origin(tmp_path):
    mesh = bracket(tmp_path / "part.obj", offset=(4e6, 5e5, 0))
    part = {"class": "a", "model": "part.obj", "size": [0.3, 0.1, 0.2], "position": [0, 0, 0]}
    nf.dataset(captured(tmp_path, from_above(part, resolution=SIZE)), tmp_path / "out", ONLY_BOP)
    [(_, camera, pose, _, whole, _)] = instances(tmp_path / "out/bop/train/000000")
    model = trimesh.load(tmp_path / "out/bop/models/obj_000001.ply")
    np.testing.assert_allclose(model.bounds, mesh.bounds * (100 / 80, 200 / 30, 300 / 50))
    ours = rendered(model, camera, pose)[SIZE[1] : -SIZE[1], SIZE[0] : -SIZE[0]]
    assert ((ours < np.inf) != whole).sum() <= 1


@pytest.mark.parametrize(
    ("actor", "fields", "words"),
    [
        ({"model": "builtin:clutter"}, {}, "rigid model.*--classes"),
        ({"size": {"uniform": [[0.1] * 3, [0.2] * 3]}, "count": 9}, {}, "at most 8 sizes"),
        ({}, {"modalities": ["rgb", "depth"]}, "`amodal` modality"),
    ],
)
def test_a_dump_that_lacks_something_is_refused_first(tmp_path, actor, fields, words):
    dump = captured(tmp_path, from_above(box(None) | actor, resolution=(16, 12), **fields))
    with pytest.raises(nf.InputError, match=words):
        nf.dataset(dump, tmp_path / "out", ONLY_BOP)
    assert not (tmp_path / "out").exists()
