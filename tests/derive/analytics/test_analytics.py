import json
import shutil
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

import nameframe_core as nf
from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.analytics.stage import analytics, analytics_stamp
from nameframe_core.derive.metadata.stage import metadata
from tests.support.foreign import rectangles, tree_bytes, write_dump
from tests.support.report import (
    MARKUP,
    exported,
    fits_a_phone,
    frame_files,
    opened,
    plotted,
    set_environments,
    table,
    ticks,
)

CLASSES = ("car", MARKUP)
SIDES = {"small": 8, "medium": 40}


def frame(*things):
    """Five things of each (class, size)."""
    ids = np.zeros((45 * max(len(things), 1), 225), int)
    for row, (kind, size) in enumerate(things):
        for column in range(5):
            patch = ids[45 * row :, 45 * column :]
            patch[: SIDES[size], : SIDES[size]] = 2 * (5 * row + column + 1) + kind
    return ids


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """By day and dry there are both classes. In rain at night there are only small cars."""
    root = tmp_path_factory.mktemp("dumps")
    day = [frame((0, "small"), (0, "medium"), (1, "small"))] * 3 + [frame()]
    made = [
        write_dump(root / "day", day, CLASSES, name="<b>day"),
        write_dump(root / "wet", [frame((0, "small"))] * 2, CLASSES[:1], name="wet"),
    ]
    set_environments(made[0], [{"rain": 0, "time_of_day": "day"}] * 4)
    set_environments(made[1], [{"rain": 0.8, "time_of_day": "night"}] * 2)
    timed = [{"frame": name, "render_s": 2.5, "encode_s": 0.5} for name in ("f0000", "f0003")]
    (made[0] / "timings.jsonl").write_text("".join(json.dumps(line) + "\n" for line in timed))
    return made


@pytest.fixture(scope="module")
def out(dumps, tmp_path_factory):
    folder = tmp_path_factory.mktemp("analytics")
    analytics(dumps, folder, workers=1)
    return folder


def rows(folder, name):
    return [tuple(row.values()) for row in pq.read_table(folder / f"{name}.parquet").to_pylist()]


def test_the_coverage_is_that_of_the_exports(out, dumps, tmp_path):
    expected = Counter()
    for dump in dumps:
        coco, records = exported(dump, tmp_path / dump.name), frame_files(dump, "frame.json")
        for each in coco.anns.values():
            drawn = records[each["frame"]]["environment"]
            size = "small" if each["area"] < 1024 else "medium"
            weather = "heavy rain" if drawn["rain"] else "dry"
            expected[each["class"], size, weather, drawn["time_of_day"]] += 1
    coverage = rows(out, "coverage")
    assert len(coverage) == 2 * 3 * 4
    assert {row[:4]: row[4] for row in coverage if row[4]} == expected


def test_a_gap_is_listed_once_at_its_widest(out):
    gaps = rows(out, "gaps")
    assert [gap[:4] for gap in gaps] == [
        (None, None, "dry", "night"),
        (None, None, "heavy rain", "day"),
        (MARKUP, None, "heavy rain", "night"),
        ("car", "large", None, None),
        (MARKUP, "medium", None, None),
        (MARKUP, "large", None, None),
        ("car", "medium", "heavy rain", "night"),
    ]
    assert gaps[1][5] == "Capture frames with `time_of_day: day` and `rain: 0.8`."


def test_advice_asks_only_for_what_a_scenario_can_say(tmp_path):
    dump = write_dump(tmp_path / "dump", [frame(*[(0, "small")] * 2), frame(), frame()])
    times = [{"rain": 0.8, "time_of_day": "noon"}, {"time_of_day": "indoor"}]
    analytics(set_environments(dump, [*times, {"time_of_day": "sunset"}]), tmp_path / "out")
    assert {gap[2:4]: gap[5] for gap in rows(tmp_path / "out", "gaps") if gap[0] is None} == {
        ("heavy rain", "sunset"): "Capture frames with that time of day and `rain: 0.8`.",
        ("unknown", "indoor"): "Capture frames with `environment.indoor`.",
        ("unknown", "sunset"): "Capture frames with that time of day.",
    }


def test_drift_is_the_total_variation_distance(out):
    drift = {row[1]: row[2:] for row in rows(out, "drift") if row[0] == "wet"}
    assert drift["class"] == (pytest.approx(1 / 3), 10, "car", 1, pytest.approx(2 / 3))
    assert drift["weather"] == (1, 2, "heavy rain", 1, 0)
    assert drift["aspect"][0] == 0
    assert "distance" not in drift and "occlusion" not in drift  # neither dump has them


def test_the_cost_counts_only_the_frames_that_were_timed(out):
    assert rows(out, "cost") == [("<b>day", 4, 45, 2, 15, 6, 0.4), ("wet", 2, 10, 0, 0, None, None)]


def test_the_page_shows_the_tables_and_keeps_names_as_text(out, chromium):
    with opened(chromium, out / "index.html") as page:
        assert page.locator("#counts b").all_text_contents() == ["2", "6", "55", "7"]
        assert ticks(page, "classes", "x")[-1] == "heavy rain · night"
        assert plotted(page, "classes") == [[30, 0, 0, 10], [15, 0, 0, 0]]
        assert plotted(page, "sizes") == [[30, 0, 0, 10], [15, 0, 0, 0], [0, 0, 0, 0]]
        page.select_option("#size", label="medium")
        assert plotted(page, "classes") == [[15, 0, 0, 0], [0, 0, 0, 0]]
        assert table(page, "#gap-table")[2][:5] == [MARKUP, "any", "heavy rain", "night", "0"]
        assert table(page, "#drift-table")[0][:3] == ["<b>day", "0.33", "0.33"]
        assert table(page, "#cost-table")[0] == ["<b>day", "4 (2 timed)", "45", "6.0", "0.4"]
        assert (ticks(page, "cost", "y"), plotted(page, "cost")) == (["<b>day"], [[0.4]])
        assert page.locator("img").count() == 0
        assert fits_a_phone(page)


def test_ready_made_metadata_gives_the_same_bytes_and_opens_no_frame(out, dumps, tmp_path):
    bare, folders = [], [tmp_path / "m[0]", tmp_path / "m[1]"]
    for dump, folder in zip(dumps, folders, strict=True):
        metadata(dump, folder)
        bare.append(shutil.copytree(dump, tmp_path / dump.name, ignore=lambda *_: ["frames"]))
    found = analytics(bare[::-1], tmp_path / "out", metadata=folders[::-1], workers=3)
    assert tree_bytes(tmp_path / "out") == tree_bytes(out)
    stamps = dict(zip(found.dumps, map(read_stamp, folders), strict=True))
    assert read_stamp(out) == analytics_stamp(stamps)

    (folders[1] / "instances.parquet").write_bytes(b"cut")
    for listed, made, message in [
        ([], None, "at least one dump"),
        (bare[:1] * 2, None, "share the name"),
        (bare, folders[:1], "one folder for each dump"),
        (bare, folders[::-1], "metadata of another dump"),
        (bare, folders, "is damaged"),
    ]:
        with pytest.raises(nf.InputError, match=message):
            analytics(listed, tmp_path / "refused", metadata=made)
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("id_maps", "classes", "gaps"),
    [([rectangles(0)], ("a",), 1), ([np.zeros((4, 4), int)], (), 0), ([], ("a",), 0)],
)
def test_one_dump_with_little_in_it_is_no_error(tmp_path, id_maps, classes, gaps):
    found = analytics(write_dump(tmp_path / "dump", id_maps, classes), tmp_path / "out")
    assert (found.dumps, found.gaps, rows(tmp_path / "out", "drift")) == (("foreign",), gaps, [])
