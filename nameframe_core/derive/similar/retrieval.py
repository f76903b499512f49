"""List, for each image, the few others that are worth comparing with it, in near-linear time.

Three rankings take turns: the coarse layout, in its eight mirrored and turned forms; shared local
features, which survive crops and any rotation; and shared boxes. Features and boxes count by how
rare they are, so a background that many images share does not crowd out the objects.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from zlib import crc32

import numpy as np

from nameframe_core.derive.similar.signatures import COSINES, GRID, GRID_LENGTH, View, product

_MIN_CORRELATION = 0.75 * GRID_LENGTH**2
_LEAF_SIZE, _TREES, _BATCH_SIZE = 1024, 3, 64
_QUERIES_AT_ONCE = 10_000  # whose eight forms take 4 kB each
_MAX_POSTINGS = 12  # that are read of one word
_MIN_FEATURE_VOTES, _MIN_BOX_VOTES = 2.0, 0.0
# Each table takes the signs of another choice of a descriptor's values. Value 3 has only one sign.
_BITS = [np.roll(np.delete(np.arange(32), 3)[np.arange(31) * 12 % 31], 10 * n) for n in range(3)]
_MIRROR = np.where(np.arange(32) < COSINES, 1, -1).astype(np.int8)


def forms(grids: np.ndarray) -> np.ndarray:
    """The eight forms of square grids. Bit 0 of a form flips x, bit 1 y, and bit 2 transposes."""
    flipped = [grids, grids[..., ::-1], grids[..., ::-1, :], grids[..., ::-1, ::-1]]
    return np.stack([*flipped, *(grid.swapaxes(-1, -2) for grid in flipped)], axis=-3)


def candidates(queries: Sequence[View], indexed: Sequence[View], count: int) -> list[list[int]]:
    """For each query, up to `count` indices into `indexed` from each ranking, the best first.

    The result for a query depends on no other query, nor on the order of `indexed`.
    """
    if not queries or not indexed:
        return [[] for _ in queries]
    order = sorted(range(len(indexed)), key=lambda n: _rank(indexed[n]))
    indexed = [indexed[n] for n in order]
    known, starts = _grids(indexed).reshape(-1, GRID**2), range(0, len(queries), _QUERIES_AT_ONCE)
    by_layout = np.vstack(
        [_nearest_layouts(queries[n : n + _QUERIES_AT_ONCE], known, count) for n in starts]
    )
    del known
    bits = min(14 + len(indexed).bit_length() * 3 // 4, 26)
    features = _Index(_feature_words(view, bits, False) for view in indexed)
    boxes = _Index(map(_box_words, indexed))
    found = []
    for view, near in zip(queries, by_layout, strict=True):
        words = [_feature_words(view, bits, mirrored) for mirrored in (False, True)]
        rankings = (
            near[near >= 0].tolist(),
            features.best(words, count, _MIN_FEATURE_VOTES),
            boxes.best([_box_words(view)], count, _MIN_BOX_VOTES),
        )
        in_turn = dict.fromkeys(chain.from_iterable(zip_longest(*rankings)))
        found.append([order[n] for n in in_turn if n is not None])
    return found


def _rank(view: View) -> bytes:
    """Orders signatures by their content, without holding all of it."""
    stored = view.signature.stored
    return stored[: 3 * GRID**2] + crc32(stored).to_bytes(4)


def _grids(views: Sequence[View]) -> np.ndarray:
    grids = (view.signature.grid for view in views)
    return np.fromiter(grids, np.dtype((np.int16, (GRID, GRID))), len(views))


def _feature_words(view: View, bits: int, mirrored: bool) -> np.ndarray:
    """A word for each feature and table, with the feature's angle in its lowest four bits."""
    features = view.signature.features
    signs = (features["descriptor"] * _MIRROR if mirrored else features["descriptor"]) > 0
    angles = (-features["angle"] if mirrored else features["angle"]) >> 4
    powers = 16 << np.arange(bits)
    words = [signs[:, table[:bits]] @ powers + (n << 30) + angles for n, table in enumerate(_BITS)]
    return np.concatenate(words).astype(np.uint32)


def _box_words(view: View) -> np.ndarray:
    """A box's class and corners, on two staggered grids of each of two sizes."""
    boxes, words = view.boxes, []
    for n, (cells, offset) in enumerate(((12, 0.25), (12, 0.75), (40, 0.25), (40, 0.75))):
        corners = (boxes[:, 1:] * cells + offset).astype(int)
        words.append((corners @ 41 ** np.arange(4) * 4 + n) % (1 << 28))
    return (np.concatenate(words) << 4).astype(np.uint32)


class _Index:
    """An inverted index, from a word to the images that have it."""

    def __init__(self, words: Iterable[np.ndarray]) -> None:
        postings = bytearray()
        for image, own in enumerate(words):  # the word, the image, and then the angle
            wide = own.astype(np.uint64)
            postings += ((wide >> 4 << 36) + (image << 4) + (wide & 15)).tobytes()
        self._postings = np.frombuffer(postings, np.uint64)
        self._postings.sort()

    def best(self, variants: list[np.ndarray], count: int, least: float) -> list[int]:
        """The images with the most votes that agree on a variant of the query and on a rotation."""
        variant = np.repeat(np.arange(len(variants)), [len(words) for words in variants])
        words = np.concatenate(variants).astype(np.uint64)
        order = np.argsort(words, kind="stable")
        words, variant = words[order], variant[order]
        first, last = (np.searchsorted(self._postings, (words >> 4) + n << 36) for n in (0, 1))
        taken = np.minimum(last - first, _MAX_POSTINGS)
        word = np.repeat(np.arange(len(words)), taken)
        postings = self._postings[np.arange(len(word)) + (first - taken.cumsum() + taken)[word]]
        turn = ((postings - words[word] + 2) & 15) >> 2
        image = (postings >> 4) & 0xFFFFFFFF
        bins, which = np.unique((image * 4 + turn).astype(int) * 2 + variant[word], False, True)
        votes = np.bincount(which, (last - first)[word] ** -0.5)
        ranked = np.argsort(-votes, kind="stable")[: 8 * count]
        return list(dict.fromkeys((bins[ranked[votes[ranked] > least]] // 8).tolist()))[:count]


def _nearest_layouts(queries: Sequence[View], known: np.ndarray, count: int) -> np.ndarray:
    """Indices by falling correlation, or -1. All products are of integers, and so are exact."""
    asked = forms(_grids(queries)).reshape(-1, GRID**2)
    best = np.full((len(asked), count), -1)  # the closeness in the high bits, the index in the low
    for seed in range(_TREES if len(known) > _LEAF_SIZE else 1):
        for rows, members in _leaves(
            asked, known, np.arange(len(asked)), np.arange(len(known)), seed
        ):
            leaf = known[members].astype(np.float32)
            squares = np.square(leaf).sum(axis=1)
            for batch in np.array_split(rows, len(rows) // _BATCH_SIZE + 1):
                vectors = asked[batch].astype(np.float32)
                closeness = (
                    2 * product(vectors, leaf.T) - squares - np.square(vectors).sum(axis=1)[:, None]
                )
                closeness += 2 * (GRID_LENGTH**2 - _MIN_CORRELATION)
                near = closeness.max(axis=1) > 0
                keys = (closeness[near].astype(np.int64) << 32) + members
                if keys.shape[1] > count:
                    keys = np.partition(keys, -count)[:, -count:]
                best[batch[near]] = _highest(np.hstack([best[batch[near]], keys]), count)
    best = _highest(best.reshape(len(queries), -1), count)
    return np.where(best < 0, -1, best & 0xFFFFFFFF)


def _highest(keys: np.ndarray, count: int) -> np.ndarray:
    keys = np.sort(keys)[:, ::-1]
    keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = -1
    return np.sort(keys)[:, : -count - 1 : -1]


def _leaves(
    asked: np.ndarray, known: np.ndarray, rows: np.ndarray, members: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The leaves of a random projection tree, each with the queries that fall in it."""
    if len(members) <= _LEAF_SIZE or not len(rows):
        yield rows, members
        return
    picked = known[np.random.default_rng([seed, len(members), members[0]]).choice(members, 8)]
    direction = (picked[:4].sum(axis=0) - picked[4:].sum(axis=0)).astype(np.int32)
    along = np.einsum("ij,j", known[members], direction)
    lower, upper = np.array_split(members[np.argsort(along, kind="stable")], 2)
    is_lower = np.einsum("ij,j", asked[rows], direction) <= np.median(along)
    yield from _leaves(asked, known, rows[is_lower], lower, seed)
    yield from _leaves(asked, known, rows[~is_lower], upper, seed)
