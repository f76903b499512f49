"""Keep the photographs out of training, by whatever way they may have got into a dump."""

import re
from collections.abc import Sequence

from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.contract import Photograph
from nameframe_core.derive.export.survey import Survey
from nameframe_core.derive.similar import closest_matches
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import JOB

_SHA_256 = re.compile(rb"[0-9a-f]{64}")


def refuse_ingredients(dumps: Sequence[Dump], photographs: Sequence[Photograph]) -> None:
    """A job names each file that it read by its hash."""
    by_digest = {photograph.picture.digest: photograph for photograph in photographs}
    for dump in dumps:
        job = dump.path / JOB
        for digest in _SHA_256.findall(job.read_bytes()) if job.is_file() else ():
            if photograph := by_digest.get(digest.decode()):
                raise InputError(
                    f"{dump.name} was rendered with the photograph {photograph.name}, so a model "
                    "would train on what scores it. Capture it with other pictures."
                )


def drop_copies(
    found: Survey, dumps: Sequence[Dump], photographs: Sequence[Photograph], workers: int | None
) -> None:
    """Skip the frames that repeat a photograph, and the others of their instants."""
    digests = {photograph.picture.digest for photograph in photographs}
    copies = {
        f"{dump.name}/{entry.frame}"
        for dump in dumps
        for entry in dump.entries()
        if entry.image and entry.files[entry.image].lower() in digests
    }
    signed = [(i.name, s) for i, s in zip(found.items, found.signatures, strict=True) if s]
    theirs = [s for photograph in photographs if (s := photograph.picture.signature)]
    copies |= {signed[n][0] for n in closest_matches([s for _, s in signed], theirs, workers)}
    instants = {item.instant for item in found.items if item.name in copies}
    gone = [item.name for item in found.items if item.instant in instants]
    kept = [n for n, item in enumerate(found.items) if item.instant not in instants]
    found.items = [found.items[n] for n in kept]
    found.signatures = [found.signatures[n] for n in kept]
    found.skipped |= dict.fromkeys(gone, "it repeats one of the photographs")
    if gone and not kept:
        raise InputError("Every frame repeats one of the photographs, so none is left to train on.")


def check_file_names(found: Survey, photographs: Sequence[Photograph]) -> None:
    stems = {photograph.stem.casefold(): photograph for photograph in photographs}
    for item in found.items:
        if other := stems.get(item.name.replace("/", "_").casefold()):
            raise InputError(
                f"{item.name} and the photograph {other.name} would get one file name. Rename "
                "the dump."
            )
