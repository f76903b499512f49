"""Folders of masks, and the colour table."""

import cv2
import numpy as np
import pytest

from nameframe_core import CheckFailed, InputError
from nameframe_core.importers.color_table import read_color_table
from tests.support import import_writers as writers
from tests.support.import_scenes import GROUND, Scene, extent, frames, kinds, save

IDS = np.kron([[0, 1, 1, 0], [2, 0, 0, 3]], np.ones((2, 2), int))
BOXES = [[2, 0, 4, 2], [0, 2, 2, 2], [6, 2, 2, 2]]
TABLE = "r,g,b,class\n200,10,10,car\n10,10,200,piéton\n"


def boxes(result):
    (frame,) = frames(result.path)
    return {actor: extent(frame.mask(actor)) for actor in frame.actors}


def painted(values, dtype=np.uint8):
    return np.array(values, dtype)[IDS]


@pytest.mark.parametrize(
    ("name", "pixels", "ids"),
    [
        ("grey.png", painted([0, 1, 2, 255]), [1, 2, 255]),
        ("deep.PNG", painted([0, 256, 512, 65535], np.uint16), [256, 512, 65535]),
        ("wide.tif", painted([0, 1, 70_000, 2**30], np.int32), [1, 70_000, 2**30]),
        ("rgb.bmp", painted([(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)]), [1, 256, 65536]),
        ("clear.png", painted([(9, 9, 9, 0), *((0, 0, n, 255) for n in (1, 2, 3))]), [1, 2, 3]),
        ("no alpha.png", painted([(0, 0, n, 0) for n in range(4)]), [1, 2, 3]),
    ],
)
def test_class_makes_every_id_an_instance(source, run, name, pixels, ids):
    save(source / name, pixels)
    assert boxes(run(source, class_name="cell")) == dict(zip(ids, BOXES, strict=True))


def test_a_binary_mask_with_separate_regions_is_never_one_box_by_default(source, run, tmp_path):
    save(source / "a.png", np.kron([[255, 0, 255]], np.ones((5, 5))).astype(np.uint8))
    with pytest.raises(InputError, match='separate regions of "cell"'):
        run(source, class_name="cell")
    split = run(source, class_name="cell", things="cell")
    assert sorted(boxes(split).values()) == [[0, 0, 5, 5], [10, 0, 5, 5]]


def test_a_row_of_the_kind_instance_keeps_a_binary_mask_as_one_object(source, run, tmp_path):
    save(source / "a.png", np.kron([[255, 0, 255]], np.ones((5, 5))).astype(np.uint8))
    (tmp_path / "t.csv").write_text("id,class,kind\n255,cell,instance")
    assert list(boxes(run(source, colors=tmp_path / "t.csv")).values()) == [[0, 0, 15, 5]]


@pytest.mark.parametrize(
    "table", ["id,class\n1,car", "id,class,kind\n1,car,thing\n2,road,stuff", "id,class\n1,car\n2,a"]
)
def test_a_semantic_mask_never_gives_one_box_for_two_objects(source, run, table):
    pixels = np.zeros((40, 60), np.uint8)
    pixels[5:35, 5:35] = 1
    for number in range(20):
        save(source / f"{number}.png", pixels)
    (source / "t.csv").write_text(table)
    assert run(source, colors=source / "t.csv").frames == 20
    pixels[10:15, 50:55] = 1  # a far car, in a frame that no sample takes
    save(source / "19.png", pixels)
    with pytest.raises(InputError, match=r'19.png has separate regions of "car".*--things "car"'):
        run(source, colors=source / "t.csv")
    last = frames(run(source, colors=source / "t.csv", things="car").path)[-1]
    assert [extent(last.mask(n)) for n in last.actors] == [[5, 5, 30, 30], [50, 10, 5, 5]]


@pytest.mark.parametrize("rows", ["1,car\n2,road", "1,car\n2,car"])
def test_other_signs_of_a_semantic_table_stop(source, run, rows):
    save(source / "a.png", np.kron([[1, 2, 1, 2]], np.ones((5, 5))).astype(np.uint8))
    (source / "t.csv").write_text("id,class\n" + rows)
    with pytest.raises(InputError, match="may be semantic"):
        run(source, colors=source / "t.csv")


def test_16_bit_ids_in_three_channels_keep_their_low_bytes(source, run):
    source.mkdir()
    pixels = np.dstack(3 * [painted([0, 1, 2, 300], np.uint16)])
    (source / "a.png").write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    assert list(boxes(run(source, class_name="cell"))) == [1, 2, 300]


def test_a_palette_gives_indices_and_255_is_void(source, run):
    save(source / "a.png", painted([0, 1, 2, 255]), palette=[(5, 5, 5)] * 256)
    assert boxes(run(source, class_name="cell")) == {1: BOXES[0], 2: BOXES[1]}


def test_a_table_matches_a_palettes_colours_or_its_ids(source, run):
    palette = [(0, 0, 0), (200, 10, 10), (10, 10, 200)] + [(224, 224, 192)] * 253
    save(source / "a.png", painted([0, 1, 2, 255]), palette=palette)
    for text in (TABLE, "id,class\n1,car\n2,piéton\n"):
        (source / "table.csv").write_text(text, encoding="utf-8")
        (frame,) = frames(run(source, colors=source / "table.csv").path)
        assert [extent(frame.class_mask(name)) for name in ("car", "piéton")] == BOXES[:2]


def test_davis_folders_pair_with_their_own_images(source, run):
    for shade, name in enumerate(["bear", "camel", "dog"]):
        for step in (0, 5):
            save(source / f"JPEGImages/480p/{name}/{step:05}.png", painted([(shade, step, 0)] * 4))
            if name != "bear":
                save(source / f"Annotations/480p/{name}/{step:05}.png", painted([0, 1, 1, 2]))
    result = run(
        source / "Annotations", images=source / "JPEGImages", sequence=True, class_name="x"
    )
    assert result.notes == ("2 images have no mask, and were left out.",)
    for frame in frames(result.path):
        image = source / f"JPEGImages/480p/{frame.line['sequence']}/{frame.line['step']:05}.png"
        assert (frame.folder / "rgb.png").read_bytes() == image.read_bytes()
    assert result.frames == 4


def test_masks_and_jpegs_may_share_a_folder_with_hidden_files(source, run):
    save(source / "Frame 1.png", painted([0, 1, 2, 3]))
    save(source / "frame 1.JPG", painted([(9, 9, 9)] * 4))
    (source / "._Frame 1.png").write_bytes(b"resource fork")
    (frame,) = frames(run(source, images=source, class_name="x").path)
    assert sorted(frame.line["files"]) == ["frame.json", "rgb.jpg", "seg.png"]


def test_rows_are_objects_unless_things_or_kinds_say_otherwise(source, run):
    masks, table = writers.masks(source, 1), source / "table.csv"
    assert kinds(run(masks, colors=table).path) == {"car": "thing", "road": "thing"}
    named = run(masks, colors=table, things="car")
    assert kinds(named.path) == {"car": "thing", "road": "stuff"}
    assert [a.get("inferred") for a in frames(named.path)[0].of_class("car")] == [None, None]
    table.write_text("r,g,b,class,kind\n200,10,10,car,\n10,10,200,car,\n128,64,128,road,Stuff\n")
    assert kinds(run(masks, colors=table).path) == {"car": "thing", "road": "stuff"}


def test_regions_that_meet_at_a_corner_are_one_instance(source, run):
    save(source / "a.png", np.array([[0, 0, 0, 9], [9, 0, 0, 0], [0, 9, 0, 0]], np.uint8))
    assert boxes(run(source, class_name="x", things="x")) == {1: [3, 0, 1, 1], 2: [0, 1, 2, 2]}


@pytest.fixture
def shifted(source):
    """Masks whose road is one level off its row in the table."""
    writers.masks(source, 2)
    (source / "table.csv").write_text("r,g,b,class\n200,10,10,car\n10,10,200,car\n129,64,129,road")
    return {"source": source / "masks", "colors": source / "table.csv"}


def test_unlisted_colours_stop_with_a_count_a_cause_and_the_flags(shifted, run):
    expected = f"{Scene().area(GROUND):,} pixels .* truncation .*--unlisted ignore.*--snap N"
    with pytest.raises(CheckFailed, match=expected):
        run(**shifted)


@pytest.mark.parametrize(
    ("flags", "change", "road"),
    [({"snap": 1}, "snapped", 1), ({"unlisted": "ignore"}, "ignored", 0)],
)
def test_the_flag_that_helps_works_in_the_same_dump(shifted, run, tmp_path, flags, change, road):
    with pytest.raises(CheckFailed):
        run(**shifted, dump=tmp_path / "dump")
    frame = frames(run(**shifted, dump=tmp_path / "dump", **flags).path)[0]
    assert frame.stats == {"changed_pixels": {change: Scene().area(GROUND)}}
    assert len(frame.of_class("road")) == road


def test_snap_takes_the_nearest_and_no_further_than_asked(source, run):
    save(source / "a.png", painted([(2, 0, 2), (197, 13, 7), (10, 10, 204), (10, 10, 200)]))
    (source / "t.csv").write_text(TABLE + "10,10,207,bus\n", encoding="utf-8")
    with pytest.raises(CheckFailed, match="above 2"):
        run(source, colors=source / "t.csv", snap=2)
    (frame,) = frames(run(source, colors=source / "t.csv", snap=4).path)
    assert [extent(frame.class_mask(name)) for name in ("car", "bus", "piéton")] == BOXES


def test_blended_edges_are_not_taken_for_objects(source, run):
    sharp = Scene().paint([(0, 0, 0), (200, 10, 10), (10, 10, 200), (0, 0, 0)])
    save(source / "a.png", cv2.blur(sharp, (2, 2)))
    with pytest.raises(CheckFailed, match="anti-aliasing"):
        run(source, class_name="x")
    assert sorted(boxes(run(source, class_name="x", snap=120))) == [0x0A0AC8, 0xC80A0A]


def test_noise_within_an_object_is_not_taken_for_objects(source, run):
    pixels = Scene().paint([(0, 0, 0), (200, 10, 10), (10, 10, 200), (128, 64, 128)])
    pixels[90, 10:60:5] += np.random.default_rng(0).integers(1, 4, (10, 3), np.uint8)
    save(source / "a.png", pixels)
    with pytest.raises(CheckFailed, match="10 pixels"):
        run(source, class_name="x")
    assert len(boxes(run(source, class_name="x", snap=3))) == 3


def test_a_glob_does_not_read_the_dump_that_it_made(source, run):
    save(source / "a.png", painted([0, 1, 2, 3]))
    for written in (1, 0):
        assert run(source / "**/*.png", source / "dump", class_name="x").written == written


def test_specks_are_objects(source, run):
    pixels = np.zeros((9, 40), np.uint8)
    pixels[4, ::2] = np.arange(1, 21)
    save(source / "a.png", pixels)
    assert len(boxes(run(source, class_name="x"))) == 20


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        "My colours,,,\n\n" + TABLE.replace("\n", "\n,,,\n"),
        'Class , Red, GREEN, "B",note\n car\u00a0, 200, 10, 10\n"pie\u0301ton", 10, 10, 200, x\n',
        "r,g,b,class\n2.00E+02,10,10,CAR\n10,10,200,piéton\n200,10,10,car\n200,10,10,car.",
        "r;g;b;class;;\n200,0;10,0;10,00;car;;\n010;10.0;200;piéton;;\n200;10;10;Car;;",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_color_table(tmp_path / "t.csv", None).classes == {
        0xC80A0A: "car",
        0xA0AC8: "piéton",
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE.encode("cp1252"), "not UTF-8"),
        (TABLE.encode("utf-16"), "not UTF-8"),
        (b"200,10,10,car\n", "no header"),
        (b"r,g,b\n1,2,3\n", "no class column"),
        (b"r,g,b,class\n", "no rows"),
        (b"r,g,b,class,r\n1,2,3,a,4\n", "two columns"),
        (b"r,g,b,class\n0.5,0,0,a\n", r':2: r should be a whole number .* "0.5"'),
        (b"r,g,b,class\n0,256,0,a\n", ":2: g should be"),
        (b"r,g,b,class\n1,2,3,\n", ":2: the class is empty"),
        (b"r,g,b,class\n1,2,3,a\n1,2,3,b\n", ":3: .* line 2"),
        (b"r,g,b,class\n1,2,3,car, red\n", ":2: the row has 5 cells"),
        (b'r,g,b,class\n1,2,3,"car\n4,5,6,bus\n', "quote"),
        (b"id;class\n1.000;a\n", "id should be"),
    ],
)
def test_a_ambiguous_table_is_refused_with_its_cause(tmp_path, data, message):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_color_table(tmp_path / "t.csv", None)
