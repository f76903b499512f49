"""Find held-out images that a model would already have seen, in whole or in effect."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from nameframe_core.derive.similar import Match, Search, image_view
from nameframe_core.derive.similar.names import named_leaks
from nameframe_core.derive.validate.index import DatasetIndex, ImageEntry
from nameframe_core.formats.provenance import Origin
from nameframe_core.formats.records import SPLITS, ImageKey

_SHARED_SCENES = 0.8  # of the held-out images


@dataclass(frozen=True)
class Leak:
    check: str
    relation: str  # completes "the held-out image ... its source"
    source: ImageEntry
    held_out: ImageEntry


@dataclass(frozen=True)
class Leakage:
    leaks: list[Leak]  # one for each image of val or test that has a source in an earlier split
    # If nearly all the held-out images show a scene of train: those that do, and are no leak.
    shared_scenes: list[Leak]


def find_leaks(
    datasets: list[DatasetIndex], origins: Callable[[], Iterable[Origin]], workers: int | None
) -> Leakage:
    leaks: dict[ImageKey, Leak] = {}
    scenes: dict[ImageKey, Leak] = {}
    # An export numbers its stills as it does the frames of a video, and its provenance says more.
    is_export = any(True for _ in origins())
    searched: list[dict[ImageKey, str | None]] = []
    for dataset in datasets:
        samples = sorted(dataset.samples, key=_rank)
        content = {sample.key: sample.info.digest for sample in samples}
        if any(content.items() <= earlier.items() for earlier in searched):
            continue
        searched.append(content)
        for leak in _copies(samples):
            leaks.setdefault(leak.held_out.key, leak)
        for leak in _near_copies(samples, set(leaks), not is_export, workers):
            (scenes if leak.check == "shared_scenes" else leaks).setdefault(leak.held_out.key, leak)
        for leak in _relatives(samples, origins()):
            leaks.setdefault(leak.held_out.key, leak)
    held_out = {s.key for dataset in datasets for s in dataset.samples if s.split != "train"}
    is_shared = not is_export and len(leaks | scenes) >= _SHARED_SCENES * len(held_out)
    return Leakage(
        sorted(leaks.values(), key=lambda leak: (_rank(leak.held_out), leak.held_out.key)),
        [scenes[key] for key in sorted(scenes.keys() - leaks.keys()) if is_shared],
    )


def _rank(sample: ImageEntry) -> int:
    return SPLITS.index(sample.split)


def _sharing(
    keyed: Iterable[tuple[Hashable, ImageEntry]], check: str, relation: str
) -> Iterator[Leak]:
    """Leaks among samples that have the same key. They must come with train first."""
    first: dict[Hashable, ImageEntry] = {}
    for key, sample in keyed:
        if key is not None and (source := first.setdefault(key, sample)).split != sample.split:
            yield Leak(check, relation, source, sample)


def _copies(samples: list[ImageEntry]) -> Iterator[Leak]:
    read = [sample for sample in samples if sample.info.size_wh]
    check = "exact_duplicate_leak"
    yield from _sharing(((s.file, s) for s in read), check, "is the same file as")
    yield from _sharing(((s.info.digest, s) for s in read), check, "is an exact copy of")


def _near_copies(
    samples: list[ImageEntry], known: set[ImageKey], by_name: bool, workers: int | None
) -> Iterator[Leak]:
    views = [image_view(s.info, s.classes, s.boxes_xywh) for s in samples]
    search, stems = Search(views, workers), [s.stem if by_name else None for s in samples]
    for rank in (1, 2):
        held_out = [n for n, s in enumerate(samples) if _rank(s) == rank and s.key not in known]
        seen = [n for n, s in enumerate(samples) if _rank(s) < rank]
        found = search.closest(held_out, seen)
        for n, (k, match) in found.items():
            if match is Match.SAME:
                yield Leak("near_duplicate_leak", "is a near-duplicate of", samples[k], samples[n])
            else:
                yield Leak("shared_scenes", "shows the same scene as", samples[k], samples[n])
        rest = [n for n in held_out if found.get(n, (n, None))[1] is not Match.SAME]
        for n, k, is_upload in named_leaks(search, views, stems, rest, seen):
            source, sample = samples[k], samples[n]
            if is_upload:
                yield Leak("provenance_leak", "comes from the same upload as", source, sample)
            else:
                yield Leak("near_duplicate_leak", "is the frame next to", source, sample)


def _relatives(samples: list[ImageEntry], origins: Iterable[Origin]) -> Iterator[Leak]:
    check = "provenance_leak"
    # Where a file is counts, not where it was put. A frame that is not there acts as a guard.
    by_stem = {sample.stem: sample for sample in reversed(samples)}
    groups: dict[str, str | None] = {}
    layouts: dict[str, str | None] = {}
    sequences: dict[str, list[ImageEntry | None]] = defaultdict(list)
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
