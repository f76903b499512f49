import json
from collections import Counter

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import nameframe_core as nf
from tests.support.foreign import rectangles, write_dump
from tests.support.report import (
    MARKUP,
    ODD_FRAME,
    busy_dump,
    exported,
    fits_a_phone,
    frame_files,
    opened,
    plotted,
    table,
    ticks,
)


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return busy_dump(tmp_path_factory)


@pytest.fixture(scope="module")
def coco(dump, tmp_path_factory):
    return exported(dump, tmp_path_factory.mktemp("kept"))


@pytest.fixture(scope="module")
def everything(dump, tmp_path_factory):
    return exported(dump, tmp_path_factory.mktemp("all"), min_size=0, max_aspect=0)


@pytest.fixture(scope="module")
def loaded(chromium, dump, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    nf.report(dump, out, verification=nf.verify(dump))
    with opened(chromium, out / "index.html") as page:
        yield page


@pytest.fixture
def page(loaded):
    """The one page, with its controls put back."""
    loaded.select_option("#class", "")
    loaded.evaluate(
        """() => { for (const box of document.querySelectorAll('#layers input'))
            if (box.checked !== box.defaultChecked) box.click(); }"""
    )
    return loaded


def go_to(page, frame):
    page.locator(f".strip button[title='{frame}']").last.dispatch_event("click")


def boxes(page, kind):
    return sorted(
        page.eval_on_selector_all(
            f"#marks rect.{kind}",
            "all => all.map(r => ['x', 'y', 'width', 'height'].map(k => +r.getAttribute(k)))",
        )
    )


def of(coco, frame):
    return [each for each in coco.anns.values() if each["frame"] == frame]


def histogram(values, edges):
    return [np.histogram(values, [0, *edges, np.inf])[0].tolist()]


def test_the_counts_and_the_ledger_are_those_of_the_export(page, dump, coco, everything):
    manifests = frame_files(dump, "spawn_manifest.json").values()
    asked, placed = (
        Counter(spawn["class"] for m in manifests for spawn in m[key])
        for key in ("requested", "placed")
    )
    seen, kept = (Counter(a["class"] for a in c.anns.values()) for c in (everything, coco))
    steps = [count.total() for count in (asked, placed, seen, kept)]
    assert steps == sorted(set(steps), reverse=True)  # each step loses some

    empty = len(coco.imgs) - len({a["image_id"] for a in coco.anns.values()})
    tiles = [12, steps[3], len(kept), f"{steps[3] / 12:.1f}", steps[2] - steps[3], empty]
    assert page.locator("#counts b").all_text_contents() == list(map(str, tiles))
    assert sorted(table(page, "#classes")) == sorted(
        [c["name"], *(str(count[c["name"]]) for count in (asked, placed, seen, kept))]
        for c in coco.cats.values()
    )
    flow = [
        (row[0].split()[0], int(row[1].replace("\N{MINUS SIGN}", "-")))
        for row in table(page, "#flow")
    ]
    narrow = sum(min(a["bbox"][2:]) < 3 for a in everything.anns.values())
    assert flow == [
        ("Requested", steps[0]),
        ("refused", steps[1] - steps[0]),
        ("Placed", steps[1]),
        ("unseen", steps[2] - steps[1]),
        ("Visible", steps[2]),
        ("min_size", -narrow),
        ("Kept", steps[3]),
    ]
    shares = {
        "max_empty": empty / 12,
        "max_rejected": 1 - steps[3] / steps[2],
        "min_balance": min(kept[c["name"]] for c in coco.cats.values()) / max(kept.values()),
        "max_refused": 1 - steps[1] / steps[0],
    }
    for gate, share in shares.items():
        assert page.text_content(f"#{gate} .value") == f"{round(100 * share, 1):g}%"
    assert "15 checks passed" in " ".join(page.text_content("#verification").split())


@pytest.mark.parametrize("chosen", [None, "barrel"])
def test_the_charts_of_labels_are_those_of_the_export(page, coco, chosen):
    page.select_option("#chart-class", label=chosen or "All classes")
    kept = [a for a in coco.anns.values() if chosen in (None, a["class"])]
    x, y, w, h = np.array([a["bbox"] for a in kept]).T
    far = [np.linalg.norm(a["bbox_3d"]["center_camera"]) for a in kept]
    for name, values in {
        "size": np.sqrt(w * h),
        "aspect": w / h,
        "occlusion": [round(100 * a["occlusion"], 4) for a in kept],
        "distance": far,
    }.items():
        edges = list(map(float, ticks(page, name, "x")))
        assert plotted(page, name) == histogram(values, edges), name
    cells = np.histogram2d(y + h / 2, x + w / 2, (9, 16), [(0, 144), (0, 256)])[0]
    assert plotted(page, "position") == cells.tolist()
    lengths = Counter((int(a["frame"][-6:]) // 6, a["instance_id"]) for a in kept)
    assert (
        np.trim_zeros(plotted(page, "tracks")[0], "b") == np.bincount([*lengths.values()]).tolist()
    )


def test_the_other_charts_are_those_of_the_export_and_the_dump(page, dump, coco, everything):
    seen, kept = (Counter(a["class"] for a in c.anns.values()) for c in (everything, coco))
    names = ticks(page, "classes", "y")
    assert sorted(names) == sorted(seen)
    order = page.eval_on_selector("#chart-classes", "plot => plot.layout.yaxis.ticktext")
    assert plotted(page, "classes") == [
        [kept[n] for n in order],
        [seen[n] - kept[n] for n in order],
    ]
    each = np.bincount([len(coco.getAnnIds([image])) for image in coco.imgs]).tolist()
    assert np.trim_zeros(plotted(page, "per_frame")[0], "b") == each
    times = Counter(
        f["environment"]["time_of_day"] for f in frame_files(dump, "frame.json").values()
    )
    assert dict(zip(ticks(page, "weather", "x"), plotted(page, "weather")[0], strict=True)) == times
    lines = [json.loads(line) for line in (dump / "timings.jsonl").read_text().splitlines()]
    stages = page.eval_on_selector("#chart-time", "plot => plot.layout.yaxis.ticktext")
    means = [np.mean([line[f"{stage}_s"] for line in lines]) for stage in stages]
    assert (len(stages), plotted(page, "time")[0]) == (3, pytest.approx(means, abs=1e-6))
    assert page.locator(".plot .main-svg").count() >= 10


@pytest.mark.filterwarnings("ignore:__array__ implementation")  # of pycocotools
def test_each_layer_shows_what_the_export_holds(page, coco, everything):
    frame = next(
        a["frame"]
        for a in coco.anns.values()
        if a["num_keypoints"] and len(of(everything, a["frame"])) > len(of(coco, a["frame"]))
    )
    go_to(page, frame)
    kept = of(coco, frame)
    assert boxes(page, "box") == sorted(a["bbox"] for a in kept)
    assert sorted(boxes(page, "box") + boxes(page, "rejected")) == sorted(
        a["bbox"] for a in of(everything, frame)
    )
    assert "min_size" in page.locator("#marks text").all_text_contents()
    points = page.eval_on_selector_all(
        "#marks circle", "all => all.map(c => [+c.getAttribute('cx'), +c.getAttribute('cy')])"
    )
    joints = np.reshape([a["keypoints"] for a in kept], (-1, 3))
    assert np.allclose(points, joints[joints[:, 2] > 0, :2], atol=0.06)

    for key in "brk":
        page.keyboard.press(key)
    assert page.locator("#marks g *").count() == 0
    assert [row[1] for row in table(page, "#things")] == [
        "{} \N{MULTIPLICATION SIGN} {}".format(*a["bbox"][2:]) for a in kept
    ]

    page.get_by_label("3D boxes").check()
    ends = page.eval_on_selector_all(
        "#marks .solid", "all => all.map(l => [+l.getAttribute('x2'), +l.getAttribute('y2')])"
    )
    corners = np.array([a["bbox_3d"]["corners_2d"] for a in kept]).reshape(-1, 2)
    assert len(ends) == 12 * len(kept)
    assert np.abs(np.array(ends)[:, None] - corners).max(axis=2).min(axis=1).max() < 0.06

    page.get_by_label("Masks").check()
    page.wait_for_selector("#masks")
    painted = page.eval_on_selector(
        "#masks",
        """c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data
            .filter((_, at) => at % 4 === 3).map(alpha => alpha > 0).join('')""",
    )
    union = coco_mask.decode([a["segmentation"] for a in kept]).any(axis=2)
    assert painted == "".join(map(str, union.astype(int).ravel()))

    colour = page.get_attribute("#image", "src")
    page.keyboard.press("d")
    assert page.get_attribute("#image", "src") != colour
    assert "depth" in page.text_content("#facts")
    page.wait_for_selector("#masks")  # drawn again, over the depth


def test_the_keys_step_through_a_sequence(page):
    go_to(page, "plugin_000006")
    shown = []
    for key in ["ArrowRight"] * 5 + ["ArrowLeft"]:
        page.keyboard.press(key)
        shown.append(int(page.text_content("#frame")[-2:]))
    assert shown == [7, 8, 9, 10, 11, 10]
    assert "Sequence s1 · 5 of 6" in page.text_content("#facts")


def test_the_filter_keeps_one_class_and_the_frames_that_have_it(page, coco, everything):
    page.select_option("#class", label="doll")
    having = {a["frame"] for a in everything.anns.values() if a["class"] == "doll"}
    offered = page.eval_on_selector_all(
        ".strip button:not([hidden])", "all => all.map(b => b.title)"
    )
    assert set(offered) == having and len(having) < 12
    for _ in range(3):
        page.keyboard.press("ArrowRight")
        frame = page.text_content("#frame")
        assert frame in having
        assert boxes(page, "box") == [a["bbox"] for a in of(coco, frame) if a["class"] == "doll"]
    assert page.input_value("#class") == page.input_value("#chart-class") != ""


def test_the_page_fits_a_phone_and_follows_the_colour_scheme(page):
    assert fits_a_phone(page)
    light = page.eval_on_selector("#chart-size", "plot => plot.layout.font.color")
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(
        "light => document.getElementById('chart-size').layout.font.color !== light", arg=light
    )


def test_names_stay_text_in_a_dump_with_no_camera_or_depth(chromium, tmp_path):
    lines = [{"frame": f"{ODD_FRAME}{n}", "sequence": MARKUP, "step": n} for n in range(3)]
    classes = ("<b>é</b> &lt;", MARKUP, "__proto__")
    id_maps = [rectangles(seed, 2) for seed in range(3)]
    dump = write_dump(tmp_path / "dump", id_maps, classes, name="<u>'é\"&", lines=lines)
    nf.report(dump, tmp_path / "out")
    with opened(chromium, tmp_path / "out/index.html") as page:
        assert page.text_content("h1") == "<u>'é\"&"
        assert {row[0] for row in table(page, "#classes")} == set(classes)
        assert page.locator("#class option").all_text_contents()[1:] == list(classes)
        assert classes[0] in ticks(page, "classes", "y")
        assert classes[0] in page.text_content("#verdict li")
        assert MARKUP in page.locator("#marks text").all_text_contents()
        assert page.text_content("#frame").startswith(ODD_FRAME)
        assert f"Sequence {MARKUP}" in page.locator("#strips h3").all_text_contents()
        assert page.locator("u, i, img[onerror]").count() == 0
        off = page.eval_on_selector_all("#layers :disabled", "all => all.map(box => box.name)")
        assert off == ["keypoints", "solids", "depth", "normals", "flow", "rejected"]
        assert "Not verified" in page.text_content("#verification")
        assert "needs the poses" in page.text_content("#no-distance")
        page.select_option("#class", index=1)
        assert page.is_visible("#no-frame") and not page.is_visible("#viewer")
        page.keyboard.press("ArrowRight")
        assert fits_a_phone(page)
