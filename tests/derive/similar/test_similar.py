from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from nameframe_core.derive.similar import (
    Match,
    Search,
    View,
    compare,
    components,
    contains,
    image_view,
    retrieval,
    search,
    signature,
    signature_cache,
)
from nameframe_core.derive.similar.names import named_leaks
from nameframe_core.formats.images import ImageInfo
from tests.support.copies import ALTERATIONS, warped

SIZE_WH = (320, 240)
NO_BOXES = np.empty((0, 5))


def texture(seed=0, size_wh=SIZE_WH):
    rng = np.random.default_rng(seed)
    layers = [rng.uniform(0, 1, (n, 4 * n // 3, 3)) for n in (3, 12, 36)]
    smooth = [cv2.resize(layer, size_wh, interpolation=cv2.INTER_CUBIC) for layer in layers]
    return (20 + 90 * smooth[0] + 60 * smooth[1] + 55 * smooth[2]).clip(0, 255).astype(np.uint8)


def plain(level):
    return np.full((*SIZE_WH[::-1], 3), level, np.uint8)


def with_objects(ground, seed, side=22, shift=0):
    rng, image, boxes = np.random.default_rng(seed), ground.copy(), []
    for x, y in rng.integers(30, (270, 190), (3, 2)) + shift:
        image[y : y + side, x : x + side] = rng.permutation([20, 130, 240])
        boxes.append([0, *np.divide([x, y, side, side], SIZE_WH * 2)])
    return image, np.array(boxes)


def view(image, boxes=NO_BOXES):
    return View.labelled(signature(image), boxes[:, 0], boxes[:, 1:], (1, 1))


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_an_altered_copy_matches_with_labels_or_without(kind):
    source = with_objects(texture(), 0)
    copy = ALTERATIONS[kind](*source, np.random.default_rng(0))
    a, b = view(*source), view(*copy)
    assert compare(a, b) is compare(b, a) is Match.SAME
    assert compare(view(source[0]), view(copy[0])) is Match.SAME


def test_wrong_or_missing_labels_do_not_hide_a_copy():
    image, boxes = with_objects(texture(), 0)
    copy = cv2.imdecode(cv2.imencode(".jpg", image)[1], cv2.IMREAD_COLOR)
    for labels in (boxes + np.eye(5)[0], boxes[:1], with_objects(image, 5)[1], NO_BOXES):
        assert compare(view(image, boxes), view(copy, labels)) is Match.SAME


@pytest.mark.parametrize("ground", [texture(), plain(110), plain(255), texture() // 4])
@pytest.mark.parametrize("labels", ["true", "none", "placeholder"])
def test_a_shared_background_is_not_enough(ground, labels):
    given = {"none": NO_BOXES, "placeholder": np.array([[0, 0.4, 0.4, 0.2, 0.2]])}
    stills = [with_objects(ground, seed) for seed in range(5)]
    views = [view(image, given.get(labels, boxes)) for image, boxes in stills]
    assert Search(views, 1).links(range(5)) == []


@pytest.mark.parametrize(
    ("kind", "box"),
    [
        *product(["textured disc", "flat shape"], [(0.3, 0.3, 0.4, 0.4), (0, 0, 1, 1)]),
        ("no object", (0.5, 0.5, 0.03, 0.03)),
    ],
)
def test_unrelated_images_that_share_a_box_do_not_match(kind, box):
    def made(seed):
        image, rng = texture(seed, (96, 64)), np.random.default_rng(seed)
        mask = np.full((64, 96), kind == "no object", np.uint8)
        if kind == "textured disc":
            cv2.ellipse(mask, (48, 32), (19, 13), 0, 0, 360, 1, -1)
        elif kind == "flat shape":
            xs, ys = rng.integers(29, 67, 2), rng.integers(19, 45, 2)
            corners = [(xs[0], 19), (67, ys[0]), (xs[1], 45), (29, ys[1])]
            cv2.fillPoly(mask, [np.int32(corners)], 1)
            image[:] = rng.integers(0, 100, 3)
        image[mask == 0] = 240
        return view(image, np.array([[0, *box]]))

    assert Search([made(seed) for seed in range(6)], 1).links(range(6)) == []


def test_one_object_under_other_light_on_another_ground_matches():
    box, views = np.array([[0, 0.125, 0.25, 0.25, 0.25]]), []
    for seed, gain in ((1, 1), (2, 0.7)):
        image = texture(seed) // 2
        image[60:120, 40:120] = texture(0, (80, 60))
        views.append(view((image * gain).astype(np.uint8), box))
    assert compare(*views) is Match.SAME


@pytest.mark.parametrize(
    ("stems", "match", "found"),
    [
        (("clip_9", "clip_10"), Match.LIKELY, [(1, 0, False)]),
        (("clip_9", "clip_11"), Match.LIKELY, []),
        (("clip_9", "clip_10"), Match.SCENE, []),
        (("a_jpg.rf.12ab", "a_jpg.rf.34cd"), Match.SCENE, [(1, 0, True)]),
        (("a_jpg.rf.12ab", "a_jpg.rf.34cd"), Match.NONE, []),
    ],
)
def test_names_accuse_only_with_the_pixels(monkeypatch, stems, match, found):
    views = [view(*with_objects(plain(110), 0))] * 2
    monkeypatch.setattr(search, "compare", lambda a, b: match)
    assert list(named_leaks(Search(views, 1), views, stems, [1], [0])) == found


def test_the_next_frame_matches_whether_the_camera_or_the_objects_moved():
    wide = with_objects(texture(), 0)
    first, panned = (warped(*wide, [[1, 0, -x], [0, 1, 0]], (280, 240)) for x in (0, 30))
    for a, b in ((first, panned), (wide, with_objects(texture(), 0, shift=3))):
        assert compare(view(*a), view(*b)) is compare(view(a[0]), view(b[0])) is Match.SAME


def test_blank_images_go_by_their_colour():
    assert compare(view(plain(40)), view(plain(41))) is Match.SAME
    assert compare(view(plain(0)[:1, :1]), view(plain(0))) is Match.SAME
    assert compare(view(plain(40)), view(plain(50))) is Match.NONE
    assert compare(view(plain(40)), view(with_objects(plain(40), 0, side=4)[0])) is Match.NONE


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (9, 7), (240, 320)])
def test_two_fields_of_noise_differ_at_any_size(shape):
    a, b = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    assert compare(view(a), view(b)) < Match.LIKELY


def test_a_backdrop_holds_the_photograph_only_with_its_objects():
    photograph = with_objects(texture(), 0, side=30)
    for backdrop, holds in ((photograph[0], True), (texture(), False)):
        frame = with_objects(cv2.resize(backdrop[10:230, 20:310], SIZE_WH), 1)
        assert contains(view(*frame), view(*photograph)) is holds


@pytest.fixture(scope="module")
def stills_and_copies():
    ground = texture()
    stills = [with_objects(ground, seed) for seed in range(40)]
    rng = np.random.default_rng(0)
    copies = [ALTERATIONS[kind](*stills[n], rng) for n, kind in enumerate(("mirrored", "grey"))]
    return [view(*each) for each in stills + copies]


@pytest.mark.parametrize(("leaf", "workers"), [(1024, 1), (8, 2)])
def test_the_search_needs_few_comparisons(stills_and_copies, monkeypatch, leaf, workers):
    compared = []
    monkeypatch.setattr(retrieval, "_LEAF_SIZE", leaf)
    monkeypatch.setattr(search, "compare", lambda a, b: compared.append(1) or compare(a, b))
    found = Search(stills_and_copies, workers).closest(range(34, 42), range(34))
    assert {n: k for n, (k, match) in found.items() if match is Match.SAME} == {40: 0, 41: 1}
    assert len(compared) <= 3 * 8  # of 272 pairs


def test_candidates_do_not_depend_on_how_many_are_asked_for_at_once(stills_and_copies, monkeypatch):
    whole = retrieval.candidates(stills_and_copies, stills_and_copies, 3)
    monkeypatch.setattr(retrieval, "_QUERIES_AT_ONCE", 7)
    assert retrieval.candidates(stills_and_copies, stills_and_copies, 3) == whole


def test_nothing_to_search():
    assert Search([None, view(plain(0))], 1).closest([0, 1], [0]) == {}
    assert Search([], 1).links([]) == []
    assert components(4, [(3, 1), (2, 3)]) == [0, 1, 1, 1]


def test_a_damaged_cached_signature_is_made_again(tmp_path):
    with signature_cache.caching_signatures(tmp_path):
        made = signature_cache.signature_of("ab12", texture)
        assert signature_cache.signature_of("ab12", None).stored == made.stored
        file = next(tmp_path.rglob("ab12"))
        file.write_bytes(file.read_bytes()[:-9])
        assert signature_cache.signature_of("ab12", texture).stored == made.stored


@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_boxes_are_turned_back_to_the_stored_image(orientation):
    stored = Image.new("L", (40, 20))
    stored.paste(255, (4, 2, 12, 6))
    stored.getexif()[274] = orientation
    box = cv2.boundingRect(np.asarray(ImageOps.exif_transpose(stored)))
    image = ImageInfo("", (40, 20), "PNG", orientation, signature(plain(0)[:8, :8]))
    assert image_view(image, [7], [box]).boxes[0] == pytest.approx([7, 0.1, 0.1, 0.3, 0.3])
