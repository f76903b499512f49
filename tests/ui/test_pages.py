"""The report's gallery and the validation page, by clicks, keys and touch."""

import json
import shutil

import pytest
from playwright.sync_api import expect

import nameframe_core as nf
from nameframe_core.derive.verify.findings import Finding
from tests.support.foreign import write_dump
from tests.support.report import busy_dump, opened


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    dump, out = busy_dump(tmp_path_factory), tmp_path_factory.mktemp("report")
    label = nf.open_dump(dump)[9].labels[0]
    planted = {"check": "rgb", "severity": "warning", "message": "is planted."}
    found = Finding(frame="plugin_000009", actor=label.actor_id, **planted)
    verification = nf.verify(dump).model_copy(update={"findings": (found,)})
    nf.report(dump, out, nf.ReportSettings(previews=6), verification=verification)
    return out / "index.html"


def shown(page):
    """The zoom, and the point of the image that is in the middle of the stage."""
    stage, image = (page.locator(name).bounding_box() for name in ("#stage", "#image"))
    sides = ("x", "width"), ("y", "height")
    middle = [(stage[at] + stage[side] / 2 - image[at]) / image[side] for at, side in sides]
    return pytest.approx([image["width"] / stage["width"], *middle], abs=0.02)


def place(page, x, y):
    page.locator("#stage").scroll_into_view_if_needed()
    box = page.locator("#stage").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def test_wheel_drag_keys_and_pinch_zoom_and_pan(chromium, report):
    with opened(chromium, report) as page:
        page.mouse.move(*place(page, 0.25, 0.25))
        page.mouse.wheel(0, -300)
        expect(page.locator("#stage.zoomed")).to_be_visible()
        assert shown(page) == [2, 0.375, 0.375]  # the point under the mouse has stayed
        page.mouse.down()
        page.mouse.move(*place(page, 0.05, 0.25))
        page.mouse.up()
        assert shown(page) == [2, 0.475, 0.375]
        for key, after in (("+", [4, 0.475, 0.375]), ("Shift+ArrowDown", [4, 0.475, 0.425])):
            page.keyboard.press(key)
            assert shown(page) == after
        page.keyboard.press("0")
        assert shown(page) == [1, 0.5, 0.5]

        touch = page.context.new_cdp_session(page)
        touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
        for kind, reach in (("Start", 0.1), ("Move", 0.2), ("Move", 0.3), ("End", 0)):
            fingers = (place(page, 0.5 + way * reach, 0.5) for way in (-1, 1) if reach)
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(fingers)]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        assert shown(page) == [3, 0.5, 0.5]


def is_in_view(page):
    stage, box = (page.locator(n).bounding_box() for n in ("#stage", "#marks .picked rect"))
    sides = ("x", "width"), ("y", "height")
    inside = all(-1 <= box[at] - stage[at] <= stage[side] - box[side] + 2 for at, side in sides)
    return inside and max(box[side] / stage[side] for _, side in sides) > 0.1


def test_a_row_and_a_finding_lead_to_their_objects(chromium, report):
    with opened(chromium, report) as page:
        row = page.locator("#things tr", has_text="min_size: a side under 3 px").first
        for _ in range(6):
            if not row.count():
                page.click("#next")
        row.click()
        assert is_in_view(page)
        page.get_by_text("Findings: 1").click()
        page.get_by_role("link", name="Show").click()
        assert (page.inner_text("#frame"), is_in_view(page)) == ("plugin_000009", True)


def test_keys_work_after_the_filter_and_a_reload_loses_nothing(chromium, report):
    def state():
        layers = page.eval_on_selector_all("#layers :checked", "all => all.map(n => n.name)")
        return page.inner_text("#frame"), layers, *map(page.input_value, ("#class", "#chart-class"))

    page = chromium.new_page()
    page.goto(report.as_uri())
    first = state()
    page.focus("#class")
    page.select_option("#class", label="doll")
    for key in ("b", "m", "ArrowRight"):
        page.keyboard.press(key)
    frame, layers, *chosen = changed = state()
    assert (frame != first[0], layers) == (True, ["masks", "keypoints", "rejected"])
    assert page.locator("#class :checked").inner_text() == "doll" and len({*chosen}) == 1
    page.reload()
    assert state() == changed
    page.close()


def test_both_pages_name_the_rare_classes_and_the_grade_fits_a_phone(chromium, tmp_path):
    # Each of ten frames has four of one class. The first two also have rare ones.
    rows = [[4, 8, 12, 16, *rare] for rare in ([1, 2, 3], [1, 2, 0], *[[0, 0, 0]] * 8)]
    id_maps = [[[n for n in row for _ in range(4 + k)]] * 8 for k, row in enumerate(rows)]
    dump = write_dump(tmp_path / "d", id_maps, ("car", "bus", "van", "tram"), name="depot")
    gate = nf.report(dump, tmp_path / "report").gates["min_balance"]
    assert '"tram", "bus" and "van"' in gate.warning
    nf.dataset(dump, tmp_path / "set", nf.DatasetSettings(split_strategy="sequential"))
    nf.validate(tmp_path / "set", tmp_path / "grade")
    with opened(chromium, tmp_path / "grade/index.html") as page:
        page.set_viewport_size({"width": 390, "height": 700})
        assert "depot" in page.inner_text("h1")
        advice = page.locator("#findings .message", has_text='1 "tram", 2 "bus", 2 "van" against')
        box = advice.bounding_box()
        assert box["x"] + box["width"] <= 390

    for name in ("yolo", "coco"):
        shutil.rmtree(tmp_path / "set" / name)
    described = json.loads((file := tmp_path / "set/dataset.json").read_text())
    (tmp_path / "set/mot").mkdir()
    file.write_text(json.dumps(described | {"formats": ["mot"]}))
    assert nf.validate(tmp_path / "set", tmp_path / "grade").grade == "F"
    with opened(chromium, tmp_path / "grade/index.html") as page:
        assert (
            page.inner_text(".tiles").count("not graded"),
            "100" in page.inner_text(".tiles"),
        ) == (4, False)
