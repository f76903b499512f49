"""Every stage below works on an augmented dump unchanged."""

import shutil

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from tests.support import faults, scenes
from tests.support.augment import augmented_from, covered, folders, ledger, read
from tests.support.foreign import edit_json, rectangles, rehash, write_dump
from tests.support.gltf import PUPPET_BONES, puppet

FORMATS = "yolo,yolo-seg,yolo-pose,coco,kitti,mot,semantic,sensors"


def test_augmented_dumps_of_a_rendered_dump_pass_verify(tmp_path, yard_dump, busy_clip):
    bare = shutil.copytree(yard_dump, tmp_path / "bare")
    faults.strip(bare)
    for parent, scale in ((yard_dump, None), (yard_dump, 0.7), (bare, None)):
        augmented = augmented_from(
            parent, tmp_path / "with_overlay", busy_clip, seed=3, overlay_scale=scale
        )
        assert nf.verify(augmented).findings == ()


def test_an_augmented_dump_of_an_import_passes_verify(tmp_path, shared, busy_clip):
    nf.import_capture(shared / "samples/solo_perception/solo", tmp_path / "solo")
    assert nf.verify(augmented_from(tmp_path / "solo", tmp_path / "with_overlay", busy_clip)).ok


def test_a_photograph_whose_masks_barely_fit_still_passes(tmp_path, shared, busy_clip):
    sample = shared / "samples/coco_panoptic/sample_data"
    settings = nf.ImportSettings(images=sample / "input_images")
    nf.import_capture(sample / "panoptic_examples.json", tmp_path / "photos", settings)
    augmented = augmented_from(tmp_path / "photos", tmp_path / "with_overlay", busy_clip, seed=12)
    assert [finding.severity for finding in nf.verify(augmented).findings] == ["warning"]


def _redraw(file, change):
    Image.fromarray(change(read(file))).save(file)


def _shift_box(record):
    record["overlay"]["box"][2] -= 1


def _shrink_parents(record):
    for actor in record["actors"][:-1]:
        actor["parent_area"] = 1


def _forget_hidden(record):
    for actor in record["actors"]:
        actor.pop("parent_area", None)


def _from_parent(name):
    return lambda old, new: shutil.copy(old / name, new / name)


def _in_record(change):
    return lambda _, new: edit_json(new / "frame.json", change)


def _behind_overlay(change):
    def spoil(old, new):
        under, scene = covered(new)[..., None], change(read(old / "rgb.png"))
        _redraw(new / "rgb.png", lambda rgb: np.where(under, rgb, scene))

    return spoil


@pytest.mark.parametrize(
    "spoil, check",
    [
        (_from_parent("seg.png"), "records"),
        (_from_parent("depth.npy"), "depth"),
        (_in_record(_shift_box), "records"),
        (_in_record(_shrink_parents), "records"),
        (_in_record(_forget_hidden), "records"),
        (_in_record(lambda record: record.pop("overlay")), "records"),
        (_in_record(lambda record: record["validation"].update(visible_actors=99)), "presence"),
        (_behind_overlay(lambda rgb: rgb[:, ::-1]), "rgb"),
        (_behind_overlay(lambda rgb: np.roll(rgb, 60, axis=0)), "rgb"),
        (_behind_overlay(np.zeros_like), "rgb"),
    ],
)
def test_verify_finds_a_fault_in_an_augmented_dump(tmp_path, one_yard, busy_clip, spoil, check):
    augmented = augmented_from(
        one_yard, tmp_path / "with_overlay", busy_clip, seed=3, overlay_scale=0.15
    )
    spoil(folders(one_yard)[0], folders(augmented)[0])
    rehash(augmented)
    assert nf.verify(augmented).checks[check] == "failed"


@pytest.fixture(scope="module")
def one_yard(tmp_path_factory):
    return scenes.captured(tmp_path_factory.mktemp("one"), scenes.yard(1))


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A sequence with keypoints, which every format can take."""
    folder = tmp_path_factory.mktemp("walk")
    puppet(folder / "puppet.glb")
    person = {"class": "person", "model": "puppet.glb", "keypoints": PUPPET_BONES}
    scenario = scenes.slow_pan(4)
    scenario["actors"].append(person | {"count": 3, "region": [[-3, -3], [0, 3]]})
    return scenes.captured(folder, scenario)


@pytest.mark.parametrize("boxes", ["visible", "original"])
def test_every_format_takes_an_augmented_dump_and_validates(tmp_path, walk, busy_clip, boxes):
    augmented = augmented_from(walk, tmp_path / "with_overlay", busy_clip, seed=3, boxes=boxes)
    rows, out = ledger(augmented, tmp_path / "labels", nf.LabelRules()), tmp_path / "set"
    assert any(row["area"] == 0 for row in rows)
    nf.dataset(augmented, out, nf.DatasetSettings(format=FORMATS, val_frac=0))
    kept = [[row[key] for key in "xywh"] for row in rows if not row["rejected"]]
    coco = read(out / "coco/annotations/instances_train.json")
    assert [
        annotation["bbox"] for annotation in coco["annotations"] if not annotation["iscrowd"]
    ] == kept
    marked = sum(bool(row["rejected"] and row["area"]) for row in rows)
    assert len(coco["annotations"]) == len(kept) + marked
    assert "overlay" not in [category["name"] for category in coco["categories"]]
    for labels in ("yolo*/labels/*/*.txt", "kitti/*/label_2/*.txt", "mot/*/*/gt/gt.txt"):
        lines = sum(len(file.read_text().splitlines()) for file in out.glob(labels))
        assert lines == (3 * len(kept) if labels.startswith("yolo") else len(kept) + marked)
    index = [c["name"] for c in read(out / "semantic/classes.json")].index("overlay")
    for folder in folders(augmented):
        stem, under = f"with_overlay_{folder.name}", covered(folder)
        assert np.array_equal(read(out / f"semantic/index/{stem}.png") == index, under)
        assert np.array_equal(read(next(out.glob(f"sensors/*/{stem}/depth_mm.png"))) == 0, under)
    assert nf.report(augmented, tmp_path / "report").rejected["overlay"] > 0
    wrong = {"mask_box_mismatch", "formats_disagree", "wrong_area", "keypoint_off_object"}
    assert not wrong & {finding.check for finding in nf.validate(out).findings}
    if boxes == "original":  # and only an augmented dump is allowed such boxes
        edit_json(out / "dataset.json", lambda header: header["sources"][0].update(parent=None))
        found = {finding.check for finding in nf.validate(out).findings}
        assert {"mask_box_mismatch", "formats_disagree"} <= found


def test_validation_wants_an_augmented_box_to_hold_its_mask(tmp_path, parent, clip):
    augmented, out = (
        augmented_from(parent, tmp_path / "with_overlay", clip, boxes="original"),
        tmp_path / "set",
    )
    nf.dataset(augmented, out, nf.DatasetSettings(format="coco,yolo-seg", val_frac=0))

    def move(coco):
        for annotation in coco["annotations"]:
            annotation["bbox"][0] += 5

    edit_json(out / "coco/annotations/instances_train.json", move)
    found = {finding.check for finding in nf.validate(out).findings}
    assert {"mask_box_mismatch", "formats_disagree"} <= found


@pytest.fixture(scope="module")
def families(tmp_path_factory, clip):
    """Stills, sequences, and pairs of cameras: each with two augmented dumps."""
    folder, made = tmp_path_factory.mktemp("families"), {}
    for number, line in enumerate(
        (
            lambda n: {},
            lambda n: {"sequence": f"s{n // 4}", "step": n % 4},
            lambda n: {"camera": "ab"[n % 2], "group": f"g{n // 2}"},
        )
    ):
        name, maps = f"d{number}", [rectangles(100 * number + n) for n in range(12)]
        made[name] = write_dump(folder / name, maps, name=name, lines=[*map(line, range(12))])
        for seed in (1, 2):
            made[f"{name}-{seed}"] = augmented_from(
                made[name], folder / f"{name}-{seed}", clip, seed=seed
            )
    return made


@pytest.mark.parametrize("strategy", ["grouped", "hash", "by_dump", "sequential"])
@pytest.mark.parametrize("with_parents", [True, False])
def test_a_frame_and_its_augmented_copies_share_a_split(tmp_path, families, strategy, with_parents):
    dumps = [dump for name, dump in reversed(families.items()) if with_parents or "-" in name]
    settings = nf.DatasetSettings(format="yolo", split_strategy=strategy, val_frac=0.3)
    nf.dataset(dumps, tmp_path / "set", settings)
    splits_of = {}
    for assigned, names in read(tmp_path / "set/splits.json").items():
        for name in names:
            splits_of.setdefault((name[:2], name.partition("/")[2]), []).append(assigned)
    assert len(splits_of) == 36
    assert all(found == found[:1] * (2 + with_parents) for found in splits_of.values())
    assert {"train", "val"} <= {found[0] for found in splits_of.values()}
