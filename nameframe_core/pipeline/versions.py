"""The versions that a workspace has published, and what differs between two datasets."""

from datetime import UTC, datetime
from pathlib import Path

from nameframe_core.base.checksums import Integrity
from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import MARKER, read_stamp
from nameframe_core.derive.diff.compare import Diff, compare
from nameframe_core.derive.export.history import VERSIONS
from nameframe_core.derive.export.summary import SUMMARY, SplitCount
from nameframe_core.dump.records import Record
from nameframe_core.pipeline.workspace import Workspace

PUBLISHED = "published"


class Publication(Record):
    """<version>.json, beside the version's folder, which holds no time. 0.1.0 wrote none."""

    date: datetime
    grade: str | None = None
    score: float | None = None


class Version(Publication):
    version: str
    path: Path
    is_published: bool  # whether published/ is this one
    counts: dict[str, SplitCount]
    edit: str | None  # what someone has changed in it


class _Described(Record):
    version: str | None = None
    counts: dict[str, SplitCount] = {}  # noqa: RUF012


def _described(folder: Path) -> _Described:
    try:
        return read_record(folder / SUMMARY, _Described)
    except InputError:  # it is reported as an edit
        return _Described()


def version_of(folder: Path) -> str | None:
    return _described(folder).version


def publication_file(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.json")


def version_folders(workspace: Workspace) -> list[Path]:
    """An edited version that was set aside is the person's, and no version."""
    folders = (workspace.root / VERSIONS).glob("[!.]*")
    return sorted(folder for folder in folders if not folder.suffix and read_stamp(folder))


def versions(workspace: Path | str | None = None) -> list[Version]:
    """List the datasets that a workspace has published, the oldest first.

    Parameters
    ----------
    workspace : path, optional
        By default `$NAMEFRAME_WORKSPACE`, or else `_out`.

    Returns
    -------
    list of Version
        Each has its `version`, `path`, `date`, `grade`, `score` and `counts`, and `is_published`
        for the one that `published/` links to. `edit` names a file that someone has changed.

    Raises
    ------
    InputError
        If the record of a publication is damaged.

    Examples
    --------
    >>> [each.path for each in versions("_out") if each.is_published]
    [PosixPath('_out/.published/3f9c0a71d2be')]
    """
    at, found = Workspace.at(workspace), []
    link = at.root / PUBLISHED
    for folder in version_folders(at):
        if (file := publication_file(folder)).is_file():
            publication = read_record(file, Publication)
        else:
            written = int((folder / MARKER).stat().st_mtime)
            publication = Publication(date=datetime.fromtimestamp(written, UTC))
        # In a copy of the workspace that followed links, published/ is a folder of its own.
        is_copy = not link.is_symlink() and read_stamp(link) == read_stamp(folder)
        found.append(
            Version(
                **dict(publication),
                version=folder.name,
                path=folder,
                is_published=is_copy or link.resolve() == folder.resolve(),
                counts=_described(folder).counts,
                edit=Integrity(folder, at.cache).first_edit(),
            )
        )
    return sorted(found, key=lambda version: version.date)


def diff(
    first: Path | str,
    second: Path | str,
    *,
    workspace: Path | str | None = None,
    workers: int | None = None,
) -> Diff:
    """Compare two versions, or any two datasets: frames, splits, classes, labels and settings.

    Parameters
    ----------
    first, second : path or str
        A dataset in a format that `validate` reads, or else a version of the workspace: its name,
        the start of that, or "published".
    workspace : path, optional
        By default `$NAMEFRAME_WORKSPACE`, or else `_out`.
    workers : int, optional
        How many cores to use; all by default.

    Returns
    -------
    Diff
        The frames that were `added`, `removed`, `moved` between splits, `relabelled` or given
        `new_pixels`, and the `classes`, `labels` and `settings` that differ. `is_same` if none.

    Raises
    ------
    InputError
        If either is no dataset and no version.

    Examples
    --------
    >>> diff("3f9c", "published").moved
    {'val to test': ('yard_plugin_000004',)}
    """
    return compare(_locate(first, workspace), _locate(second, workspace), workers)


def _locate(name: Path | str, workspace: Path | str | None) -> Path:
    at = Workspace.at(workspace)
    if Path(name).exists():
        return Path(name)
    if str(name) == PUBLISHED and (at.root / PUBLISHED).exists():
        return at.root / PUBLISHED
    folders = version_folders(at)
    found = [folder for folder in folders if folder.name == str(name)]
    found = found or [folder for folder in folders if folder.name.startswith(str(name).lower())]
    if len(found) > 1:
        raise InputError(f"{name} starts {found[0].name} and {found[1].name}. Give more of it.")
    if not found:
        raise InputError(
            f"{name} does not exist, and is no version of the workspace {at.root}. "
            "`nameframe versions` lists those."
        )
    return found[0]
