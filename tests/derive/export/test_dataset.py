"""YOLO and COCO against a naive oracle, and what holds for every format."""

import json
import shutil

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ruamel.yaml import YAML

import nameframe_core as nf
from tests.support import scenes
from tests.support.foreign import edit_json, rectangles, rehash, tree_bytes, write_dump
from tests.support.gltf import PUPPET_BONES, puppet

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

EVERY_FORMAT = "yolo,yolo-seg,yolo-pose,coco,kitti,mot,semantic,sensors"
NO_RULES = nf.LabelRules(min_size=0, max_aspect=0)


def export(dumps, out, workers=None, rules=NO_RULES, **settings):
    settings = nf.DatasetSettings(**{"val_frac": 0} | settings)
    return nf.dataset(dumps, out, settings, rules=rules, workers=workers)


def coco(out, split="train"):
    return COCO(out / f"coco/annotations/instances_{split}.json")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Sequences of waving puppets among crates: all that any format needs."""
    folder = tmp_path_factory.mktemp("film")
    puppet(folder / "puppet.glb")
    puppets = {"class": "person", "model": "puppet.glb", "count": 3, "animation": "Wave"}
    actors = [puppets | {"keypoints": PUPPET_BONES}, scenes.yard()["actors"][0]]
    return scenes.captured(
        folder, scenes.yard(2, sequence={"count": 5, "step_s": 0.2}, actors=actors)
    )


@pytest.mark.parametrize("masks", ["polygon", "rle"])
def test_random_buffers_read_back_exactly_through_pycocotools(tmp_path, masks):
    random = np.random.default_rng(1)
    id_maps = [random.integers(0, 5, random.integers(1, 12, 2)) for _ in range(40)]
    id_maps = [np.kron(ids, np.ones((n % 3 + 1, n % 4 + 1), int)) for n, ids in enumerate(id_maps)]
    export(write_dump(tmp_path / "dump", id_maps, ("a", "b")), tmp_path / "out", masks=masks)
    truth = coco(tmp_path / "out")
    assert len(truth.imgs) == 40
    for image, ids in zip(truth.imgs.values(), id_maps, strict=True):
        annotations = truth.imgToAnns[image["id"]]
        lines = (
            (tmp_path / "out/yolo/labels/train" / image["file_name"])
            .with_suffix(".txt")
            .read_text()
        )
        assert [a["instance_id"] for a in annotations] == np.unique(ids[ids > 0]).tolist()
        for annotation, line in zip(annotations, lines.splitlines(), strict=True):
            mask = ids == annotation["instance_id"]
            y, x = np.nonzero(mask)
            box = [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]
            assert (annotation["bbox"], annotation["area"]) == (box, mask.sum())
            assert np.array_equal(truth.annToMask(annotation), mask)
            assert isinstance(annotation["segmentation"], list) == (masks == "polygon")
            kind, *numbers = map(float, line.split())
            cx, cy, w, h = np.array(numbers) * (ids.shape[::-1] * 2)
            assert [cx - w / 2, cy - h / 2, w, h] == pytest.approx(box, abs=1e-4)
            assert kind == annotation["category_id"] - 1 == annotation["instance_id"] % 2


@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_pycocotools_scores_the_truth_against_itself_at_one(film, tmp_path, kind):
    export(film, tmp_path / "out", format="coco")
    truth = coco(tmp_path / "out")
    keys = {"segm": ("bbox", "segmentation"), "keypoints": ("keypoints",)}.get(kind, ("bbox",))
    guesses = [
        {key: a[key] for key in ("image_id", "category_id", *keys)} | {"score": 1.0}
        for a in coco(tmp_path / "out").anns.values()
    ]
    scoring = COCOeval(truth, truth.loadRes(guesses), kind)
    scoring.params.kpt_oks_sigmas = np.full(3, 0.05)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)
    assert truth.cats[1]["skeleton"] == [[1, 2], [1, 3]]


def test_every_format_repeats_on_any_workers_and_from_any_place(film, tmp_path):
    export(film, tmp_path / "one", workers=1, format=EVERY_FORMAT, val_frac=0.2)
    moved = shutil.copytree(film, tmp_path / "déjà vu/dump")
    export(moved, tmp_path / "three", workers=3, format=EVERY_FORMAT, val_frac=0.2)
    assert tree_bytes(tmp_path / "one") == tree_bytes(tmp_path / "three")
    assert not [f for f in nf.validate(tmp_path / "one").findings if f.severity == "error"]


def test_an_empty_frame_stays_and_a_crowd_is_marked_or_left_out(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(0, 1), rectangles(0, 0)])
    edit_json(dump / "frames/f0000/frame.json", lambda f: f["actors"][0].update(crowd=True))
    rehash(dump)
    export(dump, tmp_path / "out")
    assert [file.read_text() for file in (tmp_path / "out/yolo/labels/train").iterdir()] == ["", ""]
    [crowd] = coco(tmp_path / "out").anns.values()
    assert (crowd["iscrowd"], list(crowd["segmentation"])) == (1, ["size", "counts"])
    assert len(coco(tmp_path / "out").imgs) == 2


def test_classes_merge_by_name_and_can_be_renamed_and_chosen(tmp_path):
    ids = np.repeat([[1, 2, 3]], 4, axis=1)
    first = write_dump(tmp_path / "a", [ids], ("car", "bus", "dog"), name="a")
    second = write_dump(tmp_path / "b", [ids], ("dog", "cat", "car"), name="b")

    def names(**settings):
        export([first, second], tmp_path / "out", **settings)
        truth = coco(tmp_path / "out")
        labels = [truth.cats[a["category_id"]]["name"] for a in truth.anns.values()]
        return [c["name"] for c in truth.cats.values()], labels

    assert names() == (["car", "bus", "dog", "cat"], ["bus", "dog", "car", "cat", "car", "dog"])
    chosen = {"rename": "car=vehicle, bus=vehicle", "classes": "cat,vehicle"}
    assert names(**chosen)[0] == ["car", "bus", "dog", "cat", "vehicle"]  # each keeps its id
    shutil.rmtree(tmp_path / "out")
    merged = names(**chosen)
    assert merged == (["cat", "vehicle"], ["vehicle", "vehicle", "cat", "vehicle"])
    with pytest.raises(nf.InputError, match='Did you mean "cat"'):
        names(classes="catt")


def test_class_names_stay_text_in_data_yaml(tmp_path):
    names = ["no", "007", 'a: "b" #c', "grüße 🦊", "- [x]"]
    export(write_dump(tmp_path / "dump", [rectangles(0)], names), tmp_path / "out")
    old_yaml = YAML(typ="safe", pure=True)
    old_yaml.version = (1, 1)
    config = old_yaml.load(tmp_path / "out/yolo/data.yaml")
    assert config == {
        "train": "images/train",
        "val": "images/val",
        "nc": 5,
        "names": dict(enumerate(names)),
    }


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"format": "yolo,kitti"}, "kitti format needs the camera"),
        ({"format": "mot"}, "follow one another"),
        ({"format": "sensors"}, "depth.npy"),
        ({"format": "yolo-pose"}, "keypoints"),
        ({"amodal_boxes": True}, "amodal.json"),
        ({"format": "yollo"}, 'Did you mean "yolo"'),
    ],
)
def test_a_format_says_what_it_lacks_before_writing(tmp_path, settings, words):
    dump = write_dump(tmp_path / "dump", [rectangles(0)])
    with pytest.raises(nf.InputError, match=words):
        export(dump, tmp_path / "out", **settings)
    assert list(tmp_path.iterdir()) == [dump]


def test_boxes_need_images_and_things(tmp_path):
    with pytest.raises(nf.InputError, match="colour image"):
        export(write_dump(tmp_path / "masks", [rectangles(0)], images=False), tmp_path / "out")
    with pytest.raises(nf.InputError, match="things to box"):
        export(scenes.captured(tmp_path, scenes.staged()), tmp_path / "out")


def test_images_are_copied_unchanged_or_linked_if_asked(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(0)])
    source, image = (
        dump / "frames/f0000/rgb.png",
        tmp_path / "out/yolo/images/train/foreign_f0000.png",
    )
    for link in (False, True):
        export(dump, tmp_path / "out", link=link)
        assert (image.read_bytes(), image.samefile(source)) == (source.read_bytes(), link)


def test_a_bad_image_stops_the_export_or_is_listed(tmp_path):
    dump = write_dump(tmp_path / "dump", [rectangles(seed) for seed in range(3)])
    (dump / "frames/f0001/rgb.png").write_bytes(b"")
    with pytest.raises(nf.CheckFailed, match=r"f0001: rgb\.png"):
        export(dump, tmp_path / "out", split_strategy="hash")
    summary = export(dump, tmp_path / "out", rules=nf.LabelRules(skip_bad_frames=True))
    assert list(summary.skipped) == ["foreign/f0001"]
    assert json.loads((tmp_path / "out/splits.json").read_text())["train"] == [
        "foreign/f0000",
        "foreign/f0002",
    ]


def test_the_carla_sample_has_no_images_and_exports_its_labels(tmp_path, shared):
    source = shared / "samples/carla_instance/team-3/images"
    nf.import_capture(source, tmp_path / "dump", nf.ImportSettings(format="carla"))
    assert export(tmp_path / "dump", tmp_path / "out", format="coco,semantic").labels_only
    truth = coco(tmp_path / "out")
    counts = [len(truth.getAnnIds(catIds=truth.getCatIds([name]))) for name in ("car", "truck")]
    assert counts == [12 + 15, 1 + 3 + 6]
    result = nf.validate(tmp_path / "out")
    assert (result.findings[0].check, result.score < 80) == ("labels_only", True)
    assert not [finding for finding in result.findings if finding.severity == "error"]


def test_images_for_only_some_dumps_are_refused(tmp_path):
    masks = write_dump(tmp_path / "a", [rectangles(0)], name="a", images=False)
    with pytest.raises(nf.InputError, match="colour image of each frame, which a lacks"):
        export(
            [masks, write_dump(tmp_path / "b", [rectangles(1)])], tmp_path / "out", format="coco"
        )


def test_mot_refuses_what_would_be_false_tracks(tmp_path):
    lines = [{"sequence": "town/1"}, {"sequence": "town:1"}]
    dump = write_dump(tmp_path / "dump", [rectangles(0), rectangles(1)], lines=lines)
    with pytest.raises(nf.InputError, match="would share a folder"):
        export(dump, tmp_path / "out", format="mot")
    edit_json(dump / "frames/f0001/frame.json", lambda f: f["actors"][0].update(inferred=True))
    rehash(dump)
    with pytest.raises(nf.InputError, match="inferred"):
        export(dump, tmp_path / "out", format="mot")
