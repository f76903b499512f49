"""Find held-out images that a model would already have seen, in whole or in effect."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from nameframe_core.derive.similar import closest_matches
from nameframe_core.derive.validate.export import Origin
from nameframe_core.derive.validate.samples import SPLITS, Format, ImageKey, Sample

# Roboflow keeps the uploaded file's name in every version and augmentation made from it.
_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-z]+", re.IGNORECASE)


@dataclass(frozen=True)
class Leak:
    check: str
    relation: str  # completes "the held-out image ... its source"
    source: Sample
    held_out: Sample


def find_leaks(
    datasets: list[Format], origins: Callable[[], Iterable[Origin]], workers: int | None
) -> list[Leak]:
    """One leak for each image of val or test that has a source in an earlier split."""
    leaks: dict[ImageKey, Leak] = {}
    searched: list[dict[ImageKey, str | None]] = []
    for dataset in datasets:
        samples = sorted(dataset.samples, key=_rank)
        content = {sample.key: sample.picture.digest for sample in samples}
        if any(content.items() <= earlier.items() for earlier in searched):
            continue
        searched.append(content)
        for leak in _copies(samples):
            leaks.setdefault(leak.held_out.key, leak)
        for leak in _near_copies(samples, set(leaks), workers):
            leaks.setdefault(leak.held_out.key, leak)
        for leak in _relatives(samples, origins()):
            leaks.setdefault(leak.held_out.key, leak)
    return sorted(leaks.values(), key=lambda leak: (_rank(leak.held_out), leak.held_out.key))


def _rank(sample: Sample) -> int:
    return SPLITS.index(sample.split)


def _sharing(keyed: Iterable[tuple[Hashable, Sample]], check: str, relation: str) -> Iterator[Leak]:
    """Leaks among samples that have the same key. They must come with train first."""
    first: dict[Hashable, Sample] = {}
    for key, sample in keyed:
        if key is not None and (source := first.setdefault(key, sample)).split != sample.split:
            yield Leak(check, relation, source, sample)


def _copies(samples: list[Sample]) -> Iterator[Leak]:
    read = [sample for sample in samples if sample.picture.size_wh]
    check = "exact_duplicate_leak"
    yield from _sharing(((s.file, s) for s in read), check, "is the same file as")
    yield from _sharing(((s.picture.digest, s) for s in read), check, "is an exact copy of")


def _near_copies(
    samples: list[Sample], known: set[ImageKey], workers: int | None
) -> Iterator[Leak]:
    signed = [(s, s.picture.signature) for s in samples if s.picture.signature]
    for rank in (1, 2):
        held_out = [pair for pair in signed if _rank(pair[0]) == rank and pair[0].key not in known]
        seen = [pair for pair in signed if _rank(pair[0]) < rank]
        matches = closest_matches([p[1] for p in held_out], [p[1] for p in seen], workers)
        for i, j in matches.items():
            yield Leak("near_duplicate_leak", "is a near-duplicate of", seen[j][0], held_out[i][0])


def _relatives(samples: list[Sample], origins: Iterable[Origin]) -> Iterator[Leak]:
    check = "provenance_leak"
    uploads = ((_ROBOFLOW_NAME.fullmatch(s.stem), s) for s in samples)
    yield from _sharing(
        ((name[1], s) for name, s in uploads if name), check, "comes from the same upload as"
    )
    # Where a file is counts, not where it was put. A frame that is not there acts as a guard.
    by_stem = {sample.stem: sample for sample in reversed(samples)}
    groups: dict[str, str | None] = {}
    layouts: dict[str, str | None] = {}
    sequences: dict[str, list[Sample | None]] = defaultdict(list)
    for origin in origins:
        if sample := by_stem.get(origin.stem):
            groups[sample.stem], layouts[sample.stem] = origin.group, origin.layout
        if origin.sequence is not None:
            sequences[origin.sequence].append(sample)
    for ties, relation in (
        (groups, "shows the same instant as"),
        (layouts, "has the very same mask as"),
    ):
        yield from _sharing(((ties.get(s.stem), s) for s in samples), check, relation)
    for frames in sequences.values():
        for a, b in pairwise(frames):
            if a and b and a.split != b.split:
                source, held_out = sorted((a, b), key=_rank)
                yield Leak(check, "is the neighbour in its sequence of", source, held_out)
