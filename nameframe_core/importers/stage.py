"""The import loop: load each foreign frame, check it, and write it to a dump."""

import shutil
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.names import dump_name
from nameframe_core.base.work import ordered_map, track
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Entry, Header
from nameframe_core.dump.writer import DumpResult, holds_dump, writing_dump
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.importers.source import ImportSource, formats_of, open_source
from nameframe_core.importers.stats import ImportStats, ImportSummary

__all__ = ["formats_of", "import_capture", "import_source", "open_source"]

# Marks an import that stopped at a bad frame. The fix is another flag or a corrected source, which
# is another import, and that one may take this one's place.
_STOPPED = ".nameframe-stopped"


def import_capture(
    source: Path | str,
    dump: Path | str,
    settings: ImportSettings = ImportSettings(),
    *,
    workers: int | None = None,
) -> DumpResult:
    """Turn a dataset or a simulator's output into a dump, or finish an import that was interrupted.

    Parameters
    ----------
    source : Path or str
        A dataset's or a capture's folder, a data.yaml, a COCO file, or a glob of masks. It is only
        read.
    dump : Path or str
        A new folder, or one that holds an earlier run of this import.
    settings : ImportSettings, optional
        The format and its options. By default, the format is recognised by its file names.
    workers : int, optional
        The number of threads. By default, one for each core.

    Returns
    -------
    DumpResult
        The dump's `path`, its number of `frames`, how many were `written` by this call, and
        `notes` on all that was converted or left out.

    Raises
    ------
    InputError
        If the source is damaged or ambiguous, or `dump` holds something else.
    CheckFailed
        If the source contradicts itself, as with unlisted colours, unequal sizes or a wrong unit.

    Examples
    --------
    >>> settings = ImportSettings(images="images", class_name="part")
    >>> import_capture("masks", "dumps/parts", settings).frames  # doctest: +SKIP
    120
    """
    path = Path(dump)
    masks = Path(source).with_suffix("") if Path(source).is_file() else None  # of a JSON file
    for location in filter(None, (Path(source), masks, settings.images, settings.depth)):
        if location.exists() and path.resolve().is_relative_to(location.resolve()):
            raise InputError(
                f"{dump} is inside {location}, which is only read. Name another folder."
            )
    holds_dump(path)
    name = settings.name or dump_name(path)
    return import_source(open_source(Path(source), settings, workers), path, name, workers)


def import_source(source: ImportSource, path: Path, name: str, workers: int | None) -> DumpResult:
    found, count = holds_dump(path), len(source.shots)
    if found and found.source != source.identity:
        _refuse_unless_stopped(path, found, source)
    elif found and found.complete:
        return DumpResult(path, count, 0, (*source.notes, *_summarise(path, count).notes()))
    header = Header(
        format_version=records.FORMAT_VERSION,
        name=name,
        complete=False,
        frames=count,
        source=source.identity,
        classes=tuple(source.converter.classes),
        requires=source.importer.survey.requires,
    )

    def convert(number: int) -> tuple[dict[str, bytes], ImportStats]:
        shot = source.shots[number]
        with np.errstate(all="ignore"):  # a pose that overflows is refused by its record
            if isinstance(frame := source.importer.load(shot), dict):
                return frame, ImportStats()
            return source.converter.files(frame, shot, number)

    def make_way(old: Header) -> None:
        _refuse_unless_stopped(path, old, source)  # again, now that the lock is ours
        shutil.rmtree(path / records.FRAMES, ignore_errors=True)
        (path / records.INDEX).unlink(missing_ok=True)

    with writing_dump(path, header, make_way=make_way) as writer:
        (path / _STOPPED).unlink(missing_ok=True)
        remaining, summary = range(writer.done, count), _summarise(path, writer.done)
        try:
            with closing(ordered_map(convert, remaining, workers)) as converted:
                for files, stats in track(converted, f"Importing {name}", len(remaining)):
                    shot = source.shots[writer.done]
                    entry = Entry(
                        frame=shot.name,
                        sequence=shot.sequence,
                        step=shot.step,
                        camera=shot.camera,
                        group=shot.group,
                        split=shot.split,
                    )
                    writer.add(entry, files)
                    summary.add(shot.name, stats, files)
        except NameFrameError:
            (path / _STOPPED).touch()
            raise
    return DumpResult(path, count, len(remaining), (*source.notes, *summary.notes()))


def _refuse_unless_stopped(path: Path, found: Header, source: ImportSource) -> None:
    if found.complete or not (path / _STOPPED).exists():
        old, new = found.source.model_dump(), source.identity.model_dump()
        what = "another source, or of an older state or importer"
        if old.get("digest") == new["digest"]:
            same = old.get("options") == new.get("options")
            what = "this source " + ("by an older importer" if same else "with other options")
        raise InputError(
            f"{path} holds a dump of {what}, and dumps never change. Name a new folder."
        )


def _summarise(path: Path, frames: int) -> ImportSummary:
    """Of the frames that an earlier run wrote, so that the summary is always of the whole."""
    summary = ImportSummary()
    for frame in islice(Dump.open(path).frames(), frames):
        stats = ImportStats.model_validate(frame.record.validation or {})
        summary.add(frame.name, stats, frame.entry.files)
    return summary
