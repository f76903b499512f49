"""Keep the photographs out of training, by whatever way they may have got into a dump."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Base64Bytes, Field

from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.names import printable
from nameframe_core.base.work import ordered_map
from nameframe_core.derive.export.survey import Survey, class_code, is_rendered
from nameframe_core.derive.similar import Match, Search, contains, image_view
from nameframe_core.derive.similar.crops import find_crops
from nameframe_core.derive.similar.retrieval import forms
from nameframe_core.derive.split.items import Item
from nameframe_core.dump.images import MINIATURE_PX, decode_grey, miniature
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import JOB, Record
from nameframe_core.formats.writer import Photograph

_CELLS = MINIATURE_PX**2
_SHA_256 = re.compile(rb"[0-9a-f]{64}")
_MIN_CORRELATION, _MAX_LEVELS_APART = 0.98, 20

_Used = dict[bytes, tuple[str, str]]  # the dump and the file of each small copy


class _Job(Record):
    miniatures: (
        dict[str, Annotated[Base64Bytes, Field(min_length=_CELLS, max_length=_CELLS)]] | None
    ) = None
    thumbnails: dict[str, Base64Bytes] | None = None


def refuse_ingredients(
    dumps: Sequence[Dump], photographs: Sequence[Photograph], workers: int | None
) -> list[str]:
    """A job names each file that it read by its hash, and keeps small copies of each photograph.

    Returns notes on what could not be checked.
    """
    by_digest = {photograph.info.digest: photograph for photograph in photographs}
    miniatures, thumbnails, unchecked = _Used(), _Used(), []
    for dump in (dump for dump in dumps if dump.has(JOB)):
        for digest in _SHA_256.findall(dump.read(JOB)):
            if photograph := by_digest.get(digest.decode()):
                raise _rendered_with(dump.name, photograph)
        job = dump.job(_Job)
        for used, kept in ((miniatures, job.miniatures), (thumbnails, job.thumbnails)):
            used |= {data: (dump.name, file) for file, data in (kept or {}).items()}
        if job.miniatures and not job.thumbnails:
            unchecked.append(dump.name)
    if miniatures:
        _refuse_whole_copies(miniatures, photographs, workers)
    _refuse_crops(thumbnails, photographs, workers)
    note = (
        f"{len(unchecked):,} dump(s), such as {min(unchecked, default='')}, keep no thumbnails of "
        "their `photos`, so a cropped copy of a photograph among those may go unnoticed. Capture "
        "them into new folders to have that checked."
    )
    return [note] if unchecked else []


def _refuse_crops(used: _Used, photographs: Sequence[Photograph], workers: int | None) -> None:
    readers = [partial(_grey, photograph) for photograph in photographs]
    if found := next(find_crops(list(map(decode_grey, used)), readers, workers), None):
        dump, file = list(used.values())[found[0]]
        raise _rendered_with(dump, photographs[found[1]], file)


def _refuse_whole_copies(
    used: _Used, photographs: Sequence[Photograph], workers: int | None
) -> None:
    """This needs no features, so it also finds plain images, and those of any stretch."""
    known, names = np.array([_levels(each) for each in used]), list(used.values())
    lengths = np.linalg.norm(known, axis=1)
    made = ordered_map(lambda each: miniature(_grey(each)), photographs, workers)
    for photograph, own in zip(photographs, made, strict=True):
        for form in forms(_levels(own).reshape(MINIATURE_PX, -1)).reshape(8, -1):
            length = np.linalg.norm(form)
            for n in np.flatnonzero(known @ form > _MIN_CORRELATION * lengths * length):
                # No cell may stand out, so the same place with other objects is no copy.
                if np.abs(known[n] * length / lengths[n] - form).max() <= _MAX_LEVELS_APART:
                    raise _rendered_with(names[n][0], photograph, names[n][1])


def _levels(stored: bytes) -> np.ndarray:
    levels = np.frombuffer(stored, np.uint8).astype(np.float32)
    return levels - levels.mean()


def _grey(photograph: Photograph) -> np.ndarray:
    return decode_grey(read_bytes(photograph.path))


def _rendered_with(name: str, photograph: Photograph, copy: str = "") -> InputError:
    which = f" ({printable(copy)} in its `photos`)" if copy else ""
    return InputError(
        f"{name} was rendered with the photograph {photograph.name} or a copy of it{which}, so a "
        "model would train on what scores it. Capture it with other images."
    )


def drop_copies(
    found: Survey,
    dumps: Sequence[Dump],
    photographs: Sequence[Photograph],
    workers: int | None,
) -> None:
    """Skip the frames that repeat a photograph, and the others of their instants."""
    digests = {photograph.info.digest for photograph in photographs}
    copies = {
        f"{dump.name}/{entry.frame}"
        for dump in dumps
        for entry in dump.entries()
        if entry.image and entry.files[entry.image].lower() in digests
    }
    rendered = {dump.name for dump in dumps if is_rendered(dump) or dump.header.source.parent}
    for item, photograph, is_backdrop in _appearances(found, photographs, workers):
        if is_backdrop and item.name.partition("/")[0] in rendered:
            raise _rendered_with(item.name, photograph)
        copies.add(item.name)
    instants = {item.instant for item in found.items if item.name in copies}
    gone = [item.name for item in found.items if item.instant in instants]
    kept = [n for n, item in enumerate(found.items) if item.instant not in instants]
    found.items = [found.items[n] for n in kept]
    found.views = [found.views[n] for n in kept]
    found.skipped |= dict.fromkeys(gone, "it repeats one of the photographs")
    if gone and not kept:
        raise InputError("Every frame repeats one of the photographs, so none is left to train on.")


def _appearances(
    found: Survey, photographs: Sequence[Photograph], workers: int | None
) -> Iterator[tuple[Item, Photograph, bool]]:
    """Each frame that shows a photograph, and whether it does so only behind its own objects."""
    count = len(found.views)
    views = found.views + [
        image_view(
            each.info,
            [class_code(label.class_name) for label in each.labels if not label.crowd],
            [label.box for label in each.labels if not label.crowd],
        )
        for each in photographs
    ]
    search, left, tried = Search(views, workers), set(range(count)), set[tuple[int, int]]()

    def judge(pair: tuple[int, int]) -> tuple[bool, bool]:
        frame, photograph = views[pair[0]], views[pair[1]]
        assert frame and photograph
        match = search.match(*pair)
        return match >= Match.LIKELY, match is Match.SCENE and contains(frame, photograph)

    while True:  # frames that go make room among the candidates for others
        listed = search.candidates(range(count, len(views)), sorted(left))
        pairs = sorted({(n, k) for k, near in listed.items() for n in near} - tried)
        tried.update(pairs)
        before = len(left)
        for (n, k), verdicts in zip(pairs, ordered_map(judge, pairs, workers), strict=True):
            if any(verdicts):
                left.discard(n)
                yield found.items[n], photographs[k - count], verdicts[1]
        if len(left) == before:
            return


def check_file_names(found: Survey, photographs: Sequence[Photograph]) -> None:
    stems = {photograph.stem.casefold(): photograph for photograph in photographs}
    for item in found.items:
        if other := stems.get(item.name.replace("/", "_").casefold()):
            raise InputError(
                f"{item.name} and the photograph {other.name} would get one file name. Rename "
                "the dump."
            )
