"""Real captures, against the ground truth that came with them."""

import json
from collections import Counter
from itertools import product

import numpy as np
import polars as pl
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from nameframe_core import (
    DatasetSettings,
    ImportSettings,
    dataset,
    import_capture,
    label,
    validate,
    verify,
)
from tests.support.import_scenes import extent, frames, kinds


@pytest.fixture(scope="module")
def dumps(shared, tmp_path_factory):
    samples, out = shared / "samples", tmp_path_factory.mktemp("samples")
    coco = samples / "coco_panoptic/sample_data"
    sources = {
        "solo": (samples / "solo_perception", {}),
        "bop": (samples / "bop_blenderproc", {}),
        "coco": (coco / "panoptic_examples.json", {"images": coco / "input_images"}),
        "carla": (samples / "carla_instance", {"format": "carla"}),
    }
    return {
        name: import_capture(source, out / name, ImportSettings(**settings))
        for name, (source, settings) in sources.items()
    }


def ledger(dump, out):
    label(dump, out)
    rows = pl.read_parquet(out / "instances/*.parquet").to_dicts()
    return {(r["frame"], r["actor_id"]): ([r[k] for k in "xywh"], r["area"]) for r in rows}


def unity(shared, sequence, kind):
    file = shared / f"samples/solo_perception/solo/sequence.{sequence}/step0.frame_data.json"
    step = json.loads(file.read_text())
    items = step["captures"][0]["annotations"] + step["metrics"]
    return {v["instanceId"]: v for item in items if kind in item["@type"] for v in item["values"]}


def test_solo_labels_equal_unitys_boxes_and_pixel_counts(shared, dumps, tmp_path):
    expected = {
        (f"s{n:06}_000000", actor): (
            box["origin"] + box["dimension"],
            unity(shared, n, "RenderedObjectInfo")[actor]["visiblePixels"],
        )
        for n in range(10)
        for actor, box in unity(shared, n, "BoundingBox2D").items()
    }
    assert len(expected) == 30
    assert ledger(dumps["solo"].path, tmp_path / "labels") == expected
    assert "All 30 of the source's boxes agree with its masks." in dumps["solo"].notes


def test_solo_3d_boxes_project_within_a_pixel_of_unitys_2d_boxes(shared, dumps):
    gaps = []
    for n, frame in enumerate(frames(dumps["solo"].path)):
        camera = frame.record["camera"]
        for actor in frame.of_class("Crate"):
            corners = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1), (1,))))
            to_camera = np.array(camera["world_to_camera"]) @ actor["actor_to_world"]
            points = camera["K"] @ (to_camera @ (corners * [*actor["size"], 1]).T)[:3]
            xy = points[:2] / points[2]
            box = unity(shared, n, "BoundingBox2D")[actor["id"]]
            stated = [box["origin"], np.add(box["origin"], box["dimension"])]
            gaps.append(abs(np.array([xy.min(axis=1), xy.max(axis=1)]) - stated).max())
    assert len(gaps) == 20
    assert max(gaps) < 1


def test_solo_keypoints_are_kept(shared, dumps):
    states = Counter()
    for n, frame in enumerate(frames(dumps["solo"].path)):
        (person,) = frame.of_class("Character")
        stated = unity(shared, n, "Keypoint")[person["id"]]["keypoints"]
        assert list(person["keypoints_2d"].values()) == [
            [*p["location"], p["state"]] for p in stated
        ]
        assert list(person["keypoints_2d"])[:2] == ["nose", "neck"]
        states.update(point[2] for point in person["keypoints_2d"].values())
    assert states == {2: 131, 1: 19, 0: 30}


def test_coco_panoptic_segments_crowds_and_void(shared, dumps):
    file = shared / "samples/coco_panoptic/sample_data/panoptic_examples.json"
    stated = {a["file_name"][:-4]: a for a in json.loads(file.read_text())["annotations"]}
    kind, counts = kinds(dumps["coco"].path), {}
    for frame in frames(dumps["coco"].path):
        for segment in stated[frame.line["frame"]]["segments_info"]:
            mask = frame.mask(segment["id"])
            assert (extent(mask), mask.sum()) == (segment["bbox"], segment["area"])
        things = [a for a in frame.actors.values() if kind[a["class"]] == "thing"]
        crowds, void = sum(a.get("crowd", 0) for a in things), (~frame.seg.any(axis=-1)).sum()
        counts[frame.line["frame"]] = (len(frame.actors), len(things), crowds, void)
    assert counts == {"000000142238": (18, 15, 1, 2712), "000000439180": (32, 28, 2, 7189)}
    assert Counter(kind.values()) == {"thing": 80, "stuff": 53}


def test_bop_pixel_counts_overlaps_amodal_masks_and_depth(shared, dumps):
    scene = shared / "samples/bop_blenderproc/bop_data/lm/train_pbr/000000"
    infos = json.loads((scene / "scene_gt_info.json").read_text())
    classes, overlaps = Counter(), []
    for n, frame in enumerate(frames(dumps["bop"].path)):
        amodal = json.loads((frame.folder / "amodal.json").read_text())
        overlaps.append(frame.stats.get("changed_pixels", {}).get("overlap", 0))
        stated = sum(info["px_count_visib"] for info in infos[str(n)])
        assert frame.seg.any(axis=-1).sum() == stated - overlaps[-1]
        for actor, info in enumerate(infos[str(n)], 1):
            classes[frame.actors[actor]["class"]] += 1
            own = np.asarray(Image.open(scene / f"mask_visib/{n:06}_{actor - 1:06}.png")) > 0
            assert not (frame.mask(actor) & ~own).any()
            assert coco_mask.area(amodal[str(actor)]) == info["px_count_all"]
        mm = np.asarray(Image.open(scene / f"depth/{n:06}.png"))
        np.testing.assert_allclose(frame.depth, np.where(mm == 65535, np.inf, mm / 1000), rtol=1e-6)
    assert classes == {"obj_000001": 20, "obj_000003": 10}
    assert sorted(filter(None, overlaps)) == [2, 4, 9]
    assert any("30 of the source's 30 boxes are one pixel short" in n for n in dumps["bop"].notes)


def test_carla_objects_are_pairs_of_tag_and_id(dumps):
    found = frames(dumps["carla"].path)
    counts = [(len(f.actors), len(f.of_class("car")), len(f.of_class("truck"))) for f in found]
    assert sorted(counts) == [(67, 0, 1), (240, 9, 0), (294, 12, 3), (357, 15, 6)]
    (third,) = (frame for frame in found if "(3)" in frame.line["frame"])
    riders, bicycles = ({a["id"] % 65536 for a in third.of_class(c)} for c in ("rider", "bicycle"))
    assert riders & bicycles == {49, 99, 100}


@pytest.mark.parametrize("name", ["solo", "bop", "coco", "carla"])
def test_every_sample_verifies(dumps, name):
    assert verify(dumps[name].path).ok


@pytest.mark.parametrize(("name", "formats"), [("solo", "coco"), ("bop", "yolo"), ("coco", "coco")])
def test_every_sample_with_images_exports_and_validates(dumps, name, formats, tmp_path):
    dataset([dumps[name].path], tmp_path / "dataset", DatasetSettings(format=formats))
    errors = [f.check for f in validate(tmp_path / "dataset").findings if f.severity == "error"]
    # SOLO's ten frames show the same objects in the same places, so none can be held out.
    assert errors == (["empty_split"] if name == "solo" else [])


def test_masks_with_no_images_still_label(dumps, tmp_path):
    label(dumps["carla"].path, tmp_path / "labels")
    classes = Counter(pl.read_parquet(tmp_path / "labels/instances/*.parquet")["class"])
    assert (classes["car"], classes["truck"], classes["road"]) == (36, 10, 0)
