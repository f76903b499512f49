"""The import loop: load each foreign frame, check it, and land it in a dump."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nameframe_core.base.documents import read_bytes, to_json
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.names import to_name
from nameframe_core.base.work import ordered_map, track
from nameframe_core.dump import records
from nameframe_core.dump.colors import explain_unlisted
from nameframe_core.dump.images import encode_png, image_size
from nameframe_core.dump.records import Header, Source
from nameframe_core.dump.runs import UnlistedColors, find_runs
from nameframe_core.dump.writer import DumpResult, holds_dump, writing_dump
from nameframe_core.importers.contract import IMPORTERS, ForeignFrame, Importer
from nameframe_core.importers.settings import ImportSettings


@dataclass(frozen=True)
class OpenSource:
    importer: Importer
    identity: Source  # equal for two imports that would give the same frames


def formats_of(source: Path) -> list[str]:
    return [name for name in IMPORTERS.names() if IMPORTERS.load(name).recognises(source)]


def open_source(source: Path, settings: ImportSettings) -> OpenSource:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    candidates = [settings.format] if settings.format else formats_of(source)
    if len(candidates) != 1:
        raise InputError(
            f"The format of {source} is not {'certain' if candidates else 'recognised'}. "
            f"Give --format, out of: {', '.join(candidates or IMPORTERS.names())}."
        )
    importer = IMPORTERS.load(candidates[0])(source, settings)
    identity = {"kind": "import", "format": candidates[0], "digest": importer.digest}
    return OpenSource(importer, Source.model_validate(identity))


def import_capture(
    source: Path | str,
    dump: Path | str,
    settings: ImportSettings = ImportSettings(),
    *,
    workers: int | None = None,
) -> DumpResult:
    """Turn another simulator's output into `dump`, or finish an import that was cut off."""
    path = Path(dump).absolute()
    if path.resolve().is_relative_to(Path(source).resolve()):
        raise InputError(f"{dump} is inside the source, which is only read. Name another place.")
    name = settings.name or to_name((path.parent if path.name == "dump" else path).name)
    return import_source(open_source(Path(source), settings), Path(dump), name, workers)


def import_source(source: OpenSource, path: Path, name: str, workers: int | None) -> DumpResult:
    importer, count = source.importer, len(source.importer.entries)
    found = holds_dump(path)
    if found and found.source != source.identity:
        raise InputError(
            f"{path} holds a dump of another source, and dumps never change. Name a new folder."
        )
    if found and found.complete:
        return DumpResult(path, count, 0, importer.notes)
    header = Header(
        format_version=records.FORMAT_VERSION,
        name=name,
        complete=False,
        frames=count,
        source=source.identity,
        classes=importer.classes,
    )
    with writing_dump(path, header) as writer:
        remaining = range(writer.done, count)
        loaded = ordered_map(lambda number: _files(importer.load(number)), remaining, workers)
        for files in track(loaded, f"Importing {name}", len(remaining)):
            writer.add(importer.entries[writer.done], files)
    return DumpResult(path, count, len(remaining), importer.notes)


def _files(frame: ForeignFrame) -> dict[str, bytes]:
    colors = [actor.color for actor in frame.record.actors]
    table = np.array(colors, np.uint8).reshape(-1, 3)
    try:
        find_runs(frame.identity, table, np.zeros(len(colors), bool))
    except UnlistedColors:
        raise CheckFailed(
            f"{frame.mask_file}: {explain_unlisted(frame.identity, colors)}"
        ) from None
    files = {records.SEG: encode_png(frame.identity), records.FRAME: to_json(frame.record)}
    if frame.image_file:
        data = read_bytes(frame.image_file)
        try:
            width, height = image_size(data)
        except ValueError as error:
            raise InputError(f"{frame.image_file} {error}.") from None
        if (height, width) != frame.identity.shape[:2]:
            raise CheckFailed(
                f"{frame.image_file} is {width} x {height}, but its mask {frame.mask_file.name} is "
                f"{frame.record.width} x {frame.record.height}. Save both at one size."
            )
        files["rgb.png" if data.startswith(b"\x89PNG") else "rgb.jpg"] = data
    return files
