"""How the frames differ from the photographs, against differences that were put there."""

import inspect
import json
import re

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.derive.gap import advice, measures
from nameframe_core.derive.gap.image_stats import image_stats
from nameframe_core.scenario.schema import Scenario
from tests.support import surface
from tests.support.datasets import save
from tests.support.foreign import write_dump

WIDTH, HEIGHT = 640, 120
COUNT = 12


def boxes(seed, scale=1, shift=0):
    """Evenly spread, so that two seeds give one distribution and no like images."""
    rng = np.random.default_rng(seed)
    sides, xs, ys = (
        rng.permutation(np.linspace(*ends, COUNT)) for ends in ((20, 30), (100, 300), (40, 80))
    )
    for side, x, y in zip(sides * scale, xs + shift, ys, strict=True):
        yield round(x - side / 2), round(y - side / 2), round(side), round(side)


def paint(box, gain=1, blur=0, noise=0, tint=(1, 1, 1), level=170):
    x, y, w, h = box
    image = np.full((HEIGHT, WIDTH, 3), 100.0)
    image[y : y + h, x : x + w] = level
    image = cv2.GaussianBlur(image, (0, 0), blur) if blur else image
    grain = np.random.default_rng(x).normal(0, noise, (HEIGHT, WIDTH, 1))
    return (image * gain * tint + grain).round().clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    id_maps = [np.zeros((HEIGHT, WIDTH), int) for _ in range(COUNT)]
    for id_map, (x, y, w, h) in zip(id_maps, boxes(0), strict=True):
        id_map[y : y + h, x : x + w] = 1
    # Dark, or each frame would be a cropped copy of a photograph.
    images = [paint(box, level=30) for box in boxes(0)]
    return write_dump(tmp_path_factory.mktemp("gap") / "made", id_maps, ("<b>",), images=images)


def exported(dump, folder, count=COUNT, scale=1, shift=0, **effects):
    for number, box in enumerate(list(boxes(1, scale, shift))[:count]):
        x, y, w, h = np.array(box) / (WIDTH, HEIGHT, WIDTH, HEIGHT)
        save(folder / f"real/{number}.png", paint(box, **effects))
        save(folder / f"real/{number}.txt", f"0 {x + w / 2} {y + h / 2} {w} {h}")
    save(folder / "real/classes.txt", "<b>")
    settings = nf.DatasetSettings(real=folder / "real", format="yolo", split_strategy="hash")
    nf.dataset(dump, folder / "out", settings, workers=1)
    return folder / "out"


@pytest.mark.parametrize(
    ("change", "measure", "words"),
    [
        ({}, None, None),
        (
            {"scale": 2},
            "box_size",
            r"larger\. In `camera.orbit.distance`, multiply the near end by 0\.5;",
        ),
        ({"scale": 0.5}, "box_size", r"smaller\. .* the far end by 2(\.1)?;"),
        ({"shift": 280}, "position_x", r"`camera.orbit.off_center` reach 0\.9;"),
        ({"gain": 0.5 ** (1 / 2.2)}, "brightness", r"exposure_ev`, lower the low end by 1\.0\."),
        ({"blur": 2}, "sharpness", r"softer\. .*blur_px` by (1\.9|2\.0)\."),
        ({"noise": 4}, "noise", r"grainier\. .*effects.noise` by (5\.9|6\.[0-2]),"),
        ({"tint": (1.1, 0.98, 0.85)}, "warmth", r"redder\. .*white_balance_k"),
    ],
)
def test_a_difference_is_found_alone_and_sized(dump, tmp_path, change, measure, words):
    gap = nf.validate(exported(dump, tmp_path, **change), workers=1).gap
    found = {each.measure: each.advice for each in gap.measures if each.differs}
    if "scale" in change:  # a larger box adds to the contrast
        found.pop("contrast", None)
    assert list(found) == [measure] * bool(measure)
    assert not measure or re.search(words, found[measure]), found


def test_frames_that_span_the_photographs_but_are_mostly_off_differ():
    photographs = np.linspace(100, 110, 20)
    for dark, differs in ((50, False), (90, True)):
        frames = np.r_[np.linspace(20, 60, dark), np.linspace(120, 200, 100 - dark)]
        found = measures._compare("brightness", None, [frames, photographs], 640)
        assert (found.covered, found.beyond, found.differs) == (1, dark / 100, differs)
    assert found.advice.startswith("90% of the frames are darker than the median photograph")


def test_few_photographs_give_figures_and_no_verdict(dump, tmp_path):
    gap = nf.validate(exported(dump, tmp_path, count=3, scale=2), workers=1).gap
    assert {(each.differs, each.advice) for each in gap.measures} == {(None, None)}
    assert gap.measures[0].real.median == np.median([w for *_, w, _ in boxes(1, 2)][:3])


@pytest.mark.parametrize("noise", [0, 8])
@pytest.mark.parametrize("blur", [1, 2, 3])
def test_blur_and_noise_are_measured_apart_at_any_size(blur, noise):
    disc = cv2.circle(np.full((600, 1280, 3), 60, np.uint8), (600, 300), 250, (200,) * 3, -1)
    grain = np.random.default_rng(0).normal(0, 2 * noise, (600, 1280, 1))  # halved by the scaling
    found = image_stats(
        (cv2.GaussianBlur(disc, (0, 0), 2 * blur) + grain).round().clip(0, 255).astype("u1")
    )
    assert found.sharpness == pytest.approx(blur, rel=0.15)
    assert found.noise == pytest.approx(noise, abs=0.3)


@pytest.mark.parametrize("grey", [0, 9, 255])
def test_a_flat_render_has_no_noise(grey):
    disc = cv2.circle(np.full((90, 640, 3), grey, np.uint8), (40, 40), 20, (128,) * 3, -1)
    assert image_stats(disc).noise < 0.01


def test_the_gap_is_in_the_terminal_the_json_and_the_page(dump, nameframe, tmp_path, chromium):
    done = nameframe("validate", exported(dump, tmp_path, scale=1.8), "--out", "grade")
    assert "differs  box size of <b>: 25 (20.6 to 29.4) against 45 (" in done.out
    assert "Grade A (100 of 100)" in done.out
    size = json.loads((tmp_path / "grade/validation.json").read_text())["gap"]["measures"][0]
    assert (size["class"], size["covered"], sum(size["real"]["histogram"])) == ("<b>", 0, COUNT)
    assert size["advice"] in done.out
    page = chromium.new_page()
    page.goto((tmp_path / "grade/index.html").as_uri())
    card = page.locator(".measure").first.inner_text()
    assert "box size of <b>" in card and size["advice"].replace("`", "") in card
    assert page.locator(".domains img").count() == 8


def test_advice_names_fields_that_exist():
    named = set(re.findall(r"`([\w.]+)`", inspect.getsource(advice)))
    named |= {each.shift[1] for each in measures._MEASURES.values() if each.shift}
    assert len(named) > 10
    assert named <= dict(surface.fields("", Scenario)).keys()
