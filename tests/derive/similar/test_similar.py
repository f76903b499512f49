from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from nameframe_core.derive.similar import (
    alike,
    closest_matches,
    clusters,
    near_duplicates,
    search,
    signature,
)


def texture(seed=0, size_wh=(320, 180)):
    rng = np.random.default_rng(seed)
    layers = [rng.uniform(0, 1, (n, 2 * n, 3)) for n in (3, 10, 40)]
    smooth = [cv2.resize(layer, size_wh, interpolation=cv2.INTER_CUBIC) for layer in layers]
    return as_bytes(20 + 130 * smooth[0] + 50 * smooth[1] + 25 * smooth[2])


def as_bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def plain(level):
    return np.full((180, 320, 3), level, np.uint8)


def with_objects(ground, seed, side=14):
    rng, image = np.random.default_rng(seed), ground.copy()
    for x, y in rng.integers(0, (300, 160), (3, 2)):
        image[y : y + side, x : x + side] = rng.permutation([20, 130, 240])
    return image


def same(a, b):
    assert alike(signature(a), signature(b)) == alike(signature(b), signature(a))
    return alike(signature(a), signature(b))


SCENES = {
    "textured": lambda seed: with_objects(texture(), seed),
    "grey": lambda seed: with_objects(plain(110), seed),
    "white": lambda seed: with_objects(plain(255), seed),
    "black": lambda seed: with_objects(plain(0), seed),
    "night": lambda seed: with_objects(texture(), seed) // 4,
}
ALTERATIONS = {
    "noise": lambda a: as_bytes(a + np.random.default_rng(1).normal(0, 6, a.shape)),
    "jpeg": lambda a: cv2.imdecode(cv2.imencode(".jpg", a, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1),
    "half size": lambda a: cv2.resize(a, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "stretched": lambda a: cv2.resize(a, (640, 640)),
    "brighter": lambda a: as_bytes(a * 1.2),
    "darker": lambda a: as_bytes(a * 0.7),
    "gamma": lambda a: as_bytes(255 * (a / 255) ** 0.8),
    "next frame": lambda a: np.pad(a, ((1, 0), (2, 0), (0, 0)), "edge")[:-1, :-2],
}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_altered_copy_is_a_near_duplicate(scene, alter):
    assert same(scene(0), alter(scene(0)))


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_a_shared_background_is_not_enough(scene):
    assert list(near_duplicates([signature(scene(seed)) for seed in range(30)])) == []


@pytest.mark.parametrize("level", [0, 110, 255])
def test_a_small_thing_that_moved_counts_beside_a_large_one_that_did_not(level):
    a = plain(level)
    a[20:90, 20:120] = 200, 60, 30
    b = a.copy()
    a[120:132, 200:212] = b[40:52, 260:272] = 30, 200, 220
    assert not same(a, b)


def test_blank_pictures_go_by_their_colour():
    assert same(plain(40), plain(41))
    assert not same(plain(40), plain(50))
    assert not same(plain(40), with_objects(plain(40), 0, side=4))
    assert same(plain(0)[:1, :1], plain(0))


def test_two_fields_of_noise_differ():
    a, b = np.random.default_rng(0).integers(0, 256, (2, 720, 1280, 3), np.uint8)
    assert not same(a, b)


@pytest.fixture(scope="module")
def mixture():
    """Stills on one background, copies of some, and a pan whose ends are far apart."""
    ground, wide = texture(), texture(1, (400, 180))
    stills = [with_objects(ground, seed, side=4 + seed % 8) for seed in range(30)]
    copies = [alter(stills[i]) for i, alter in enumerate(ALTERATIONS.values())]
    pan = [wide[:, x : x + 320] for x in range(0, 44, 2)]
    pictures = [signature(picture) for picture in stills + copies + pan]
    pictures = [pictures[i] for i in np.random.default_rng(0).permutation(len(pictures))]
    related = np.zeros((len(pictures),) * 2, bool)
    for i, j in combinations(range(len(pictures)), 2):
        related[i, j] = alike(pictures[i], pictures[j])
    return pictures, related


@pytest.mark.parametrize(("shelf", "workers"), [(4096, 1), (25, 2)])
def test_the_searches_agree_with_comparing_every_pair(mixture, monkeypatch, shelf, workers):
    monkeypatch.setattr(search, "_SHELF_SIZE", shelf)
    monkeypatch.setattr(search, "_BATCH_SIZE", 16)
    pictures, related = mixture
    assert 40 < related.sum() < 400
    assert (
        sorted(map(list, near_duplicates(pictures, None, workers))) == np.argwhere(related).tolist()
    )

    ours, theirs, across = pictures[:20], pictures[20:], related[:20, 20:]
    assert sorted(map(list, near_duplicates(ours, theirs, workers))) == np.argwhere(across).tolist()
    closest = closest_matches(ours, theirs, workers)
    assert list(closest) == np.flatnonzero(across.any(axis=1)).tolist()
    assert all(across[i, j] for i, j in closest.items())

    labels = connected_components(related, directed=False)[1].tolist()
    assert clusters(pictures, workers) == [labels.index(label) for label in labels]


def test_nothing_to_search():
    assert clusters([]) == list(near_duplicates([], [signature(plain(0))])) == []


@pytest.mark.parametrize(("is_video", "groups"), [(True, 1), (False, 400)])
def test_many_like_frames_need_few_comparisons(monkeypatch, is_video, groups):
    compared, agree, ground = [], search.agree, texture()
    monkeypatch.setattr(search, "agree", lambda a, b: compared.append(1) or agree(a, b))
    frames = (
        np.roll(ground, i // 8, 1) if is_video else with_objects(ground, i) for i in range(400)
    )
    assert len(set(clusters([signature(frame) for frame in frames]))) == groups
    assert len(compared) < 8 * 400  # of 79,800 pairs
