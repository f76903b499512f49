"""KITTI and MOT as their benchmarks define them."""

import shutil

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from tests.support.foreign import edit_json, rectangles, rehash, write_dump
from tests.support.scenes import box, captured, staged

CAMERA = {"K": [[50, 0, 48], [0, 50, 32], [0, 0, 1]], "world_to_camera": np.eye(4).tolist()}


def export(dump, form="kitti", **settings):
    settings = nf.DatasetSettings(**{"format": form, "val_frac": 0} | settings)
    nf.dataset(dump, dump.with_name("out"), settings)
    return dump.with_name("out") / form


def rows(folder, number=0):
    text = (folder / f"training/label_2/{number:06}.txt").read_text()
    return [line.split(" ") for line in text.splitlines()]


def imported(tmp_path, id_maps, classes=("car",), crowd=None):
    """Masks and a camera, with no depth, amodal mask or 3D box."""
    dump = write_dump(tmp_path / "dump", id_maps, classes)
    for file in dump.glob("frames/*/frame.json"):
        edit_json(file, lambda record: record.update(camera=CAMERA))
        if crowd is not None:
            edit_json(file, lambda record: record["actors"][crowd].update(crowd=True))
    rehash(dump)
    return dump


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    people = [box([0, y, 0], (0.5, 0.5, 1.8)) | {"class": "person"} for y in (-1, -2.5)]
    car = box([0, 3.4, 0], (1, 2, 2)) | {"class": "car"}
    camera = {"resolution": [160, 120], "fov_deg": 60}
    camera |= {"position": [-8, 0, 1.5], "look_at": [0, 0, 1.5]}
    scenario = staged(car, *people, camera=camera, frames=3, sequence={})
    return captured(tmp_path_factory.mktemp("crossing"), scenario)


def test_truncated_is_the_share_outside_the_image(crossing):
    # The car's box runs from 80 - 138.6 * 4.4 / 7.5 = -1.3 to 80 - 138.6 * 2.4 / 8.5 = 40.9.
    assert [row[:3] for row in rows(export(crossing))] == [
        ["Car", "0.03", "0"],
        *[["Pedestrian", "0.00", "0"]] * 2,
    ]


def test_truncated_is_estimated_without_a_3d_box(tmp_path):
    whole, cut, disc = np.zeros((3, 100, 200), int)
    whole[10:30, 10:50] = cut[10:30, :30] = 1
    y, x = np.ogrid[:100, :200]
    disc[np.hypot(y - 50, x + 0.5 - 24) < 40] = 2  # 16 px of its 80 are outside
    folder = export(imported(tmp_path, [whole, cut, disc], ("ball", "car")))
    assert [float(rows(folder, n)[0][1]) for n in range(3)] == pytest.approx(
        [0, 0.25, 0.2], abs=0.02
    )


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    """Three crates, of which screens hide none, 30% and 70%."""
    crates = [box([0, y, 0], (0.002, 2, 2)) for y in (-4, 0, 4)]
    screens = [box([-4, y, 0], (0.002, 0.8, 3)) for y in (0.6, 2.2)]
    return captured(tmp_path_factory.mktemp("queue"), staged(*crates, *screens))


@pytest.mark.parametrize(
    ("lacks", "levels"),
    [("", "01200"), ("depth", "01200"), ("size", "01100"), ("depth size", "01100")],
)
def test_occlusion_is_estimated_without_amodal_masks(queue, tmp_path, lacks, levels):
    dump = shutil.copytree(queue, tmp_path / "dump")
    [frame] = (dump / "frames").iterdir()
    for file in ["amodal.json"] + ["depth.npy"] * ("depth" in lacks):
        (frame / file).unlink()
    if "size" in lacks:
        edit_json(frame / "frame.json", lambda f: [a.pop("size", None) for a in f["actors"]])
    rehash(dump)
    assert "".join(row[2] for row in rows(export(dump))) == levels


def test_dontcare_comes_last_and_occlusion_is_unknown_only_if_nothing_tells(tmp_path):
    ids = np.zeros((64, 96), int)
    ids[2:12, 2:22], ids[20:40, 2:22], ids[20:40, 40:60], ids[20:40, 60:80] = 1, 2, 3, 4
    lines = rows(export(imported(tmp_path, [ids], crowd=0)))
    assert [(row[0], row[2]) for row in lines] == [
        ("Car", "0"),
        *[("Car", "3")] * 2,
        ("DontCare", "-1"),
    ]


def test_the_layout_is_the_devkits(tmp_path):
    dump = imported(tmp_path, [rectangles(seed) for seed in range(10)])
    png = dump / "frames/f0001/rgb.png"
    Image.open(png).save(png.with_suffix(".jpg"))
    png.unlink()
    rehash(dump)
    folder = export(dump, val_frac=0.2, test_frac=0.2, split_strategy="sequential")
    sets = {file.stem: file.read_text().split() for file in folder.glob("ImageSets/*.txt")}
    assert sets["trainval"] == sets["train"] + sets["val"]
    for top, names in (("training", sets["trainval"]), ("testing", sets["test"])):
        for kind, suffix in (("image_2", "png"), ("label_2", "txt"), ("calib", "txt")):
            files = sorted(file.name for file in (folder / top / kind).iterdir())
            assert files == [f"{name}.{suffix}" for name in names] != []
    lines = (folder / "mapping.txt").read_text().splitlines()
    assert lines == [f"{n:06} foreign/f{n:04}" for n in range(10)]
    with Image.open(folder / "training/image_2/000001.png") as image:
        assert image.format == "PNG"
        assert np.abs(np.array(image, int) - Image.open(png.with_suffix(".jpg"))).mean() < 1


def test_fields_and_calibration_are_those_of_kittis_own_files(crossing, shared):
    ours, theirs = export(crossing), shared / "samples/kitti_object"

    def keys(folder):
        lines = (folder / "training/calib/000001.txt").read_text().strip().splitlines()
        return [(line.split()[0], len(line.split())) for line in lines]

    assert keys(ours) == keys(theirs)
    for row in rows(ours, 1) + rows(theirs, 1)[:3]:
        alpha, *_, x, _, z, rotation_y = map(float, row[3:])
        assert (len(row), alpha) == (15, pytest.approx(rotation_y - np.arctan2(x, z), abs=0.02))


@pytest.mark.parametrize(
    "names", [("a b", "a_b"), ("Car", "car"), ("bus", "dontcare"), ("train", "tram")]
)
def test_classes_never_merge_by_their_spelling(tmp_path, names):
    dump = imported(tmp_path, [rectangles(0, 2)], names)
    with pytest.raises(nf.InputError, match="--kitti-types"):
        export(dump)
    first = {"a b": "a_b", "Car": "Car", "bus": "Bus", "train": "Tram"}[names[0]]
    assert [row[0] for row in rows(export(dump, kitti_types={names[1]: "Misc"}))] == ["Misc", first]


def test_mot_has_the_benchmarks_class_ids_and_a_seqmap(crossing):
    folder = export(crossing, "mot")
    assert (folder / "seqmaps/train.txt").read_text() == "name\ndump_s0\n"
    truth = folder / "train/dump_s0/gt"
    assert np.loadtxt(truth / "gt.txt", delimiter=",")[:, 7].tolist() == [3, 1, 1] * 3
    assert (truth / "labels.txt").read_text().split()[:3:2] == ["pedestrian", "car"]
    assert np.loadtxt(truth / "class_1_car.txt", delimiter=",")[:, 7].tolist() == [1] * 3


def test_an_export_of_kitti_alone_is_graded(crossing):
    folder = export(crossing)
    for given in (folder, folder.parent):
        result = nf.validate(given, workers=1)
        assert result.formats[0].instances == {"Car": {"train": 3}, "Pedestrian": {"train": 6}}
        assert result.parts["integrity"] == 100


def test_mot_makes_up_no_frame_rate(crossing, tmp_path):
    dump = shutil.copytree(crossing, tmp_path / "dump")
    (info,) = export(dump, "mot").glob("train/*/seqinfo.ini")
    assert "frameRate=20" in info.read_text()
    for file in dump.glob("frames/*/frame.json"):
        edit_json(file, lambda record: record.pop("time_s"))
    rehash(dump)
    export(dump, "mot")
    assert "frameRate" not in info.read_text() and "seqLength=3" in info.read_text()
