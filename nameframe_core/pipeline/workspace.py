"""A workspace and its partitions: where everything lives, and where each dump comes from."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from nameframe_core.base.documents import YamlFile, read_bytes, read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.limits import YAML_BYTES
from nameframe_core.base.names import check_name, to_name
from nameframe_core.base.outputs import refuse_inside_dump, write_atomically
from nameframe_core.base.settings import Settings, field_name
from nameframe_core.base.storage import Bucket, as_url
from nameframe_core.derive.contract import CACHE, NotReady
from nameframe_core.dump.reader import ELSEWHERE, Dump, is_dump
from nameframe_core.dump.records import FileName, Record
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.pipeline.intake import check_reachable, matching_folders
from nameframe_core.pipeline.settings import WorkspaceSettings, settings_model

S = TypeVar("S", bound=Settings)

ENVIRONMENT_VARIABLE = "NAMEFRAME_WORKSPACE"
SETTINGS = "nameframe.yaml"
RESERVED = ("scenarios", "collection", "published", SETTINGS)
_ORIGIN = "source.json"


class Origin(Record):
    """source.json: what a partition's dump is made from. Paths start at the workspace."""

    scenario: Path | None = None
    seed: int | None = None
    source: Path | None = None
    options: ImportSettings | None = None
    settle_s: float | None = None  # for a folder that `sources` names, which schedules import


class Archived(Record):
    """Which of the archive's dumps a partition's copy of a dump.json stands for."""

    name: FileName
    is_nested: bool  # in <name>/dump, as in a workspace
    state: str

    @property
    def key(self) -> str:
        return self.name + "/dump" * self.is_nested


@dataclass(frozen=True)
class Listing:
    partitions: dict["Partition", Origin]
    problems: list[str]  # a message for each thing that cannot be a partition


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, path: Path | str | None = None) -> "Workspace":
        root = Path(path or os.environ.get(ENVIRONMENT_VARIABLE) or "_out")
        if as_url(root):
            raise InputError(f"A workspace is a folder. Name a bucket in its {SETTINGS}.")
        refuse_inside_dump(root / SETTINGS)
        if root.is_file():
            raise InputError(f"{root} is a file. A workspace is a folder.")
        return cls(root)

    @property
    def cache(self) -> Path:
        return self.root / CACHE

    @property
    def collection(self) -> Path:
        return self.root / "collection"

    def anchored(self, settings: S) -> S:
        """The settings, with their paths starting from the workspace."""
        paths = {name: self.root / v.expanduser() for name, v in settings if isinstance(v, Path)}
        return settings.model_copy(update=paths)

    def portable(self, path: Path) -> Path:
        """Relative to the workspace if it is part of the same project, so that the two can move.

        The project is the folder that holds the workspace, or the current one if that is above it.
        """
        whole, root = path.absolute(), self.root.resolve()
        if up := next((p for p in (whole, *whole.parents) if p.name == ".."), None):
            whole = up.resolve() / whole.relative_to(up)  # later links stay as they were named
        for project in (root, root.parent, Path.cwd()):
            if root.is_relative_to(project) and project != project.parent:
                for above in (p for p in (whole, *whole.parents) if p.resolve() == project):
                    return Path(os.path.relpath(project / whole.relative_to(above), root))
        return whole

    def link(self, place: Path, target: Path) -> None:
        """A link to a folder, which is relative if that is part of the project."""
        portable = self.portable(target.resolve())
        if not portable.is_absolute():
            portable = Path(os.path.relpath(target.resolve(), place.parent.resolve()))
        place.symlink_to(portable, target_is_directory=True)

    def settings(self) -> WorkspaceSettings:
        file = self.root / SETTINGS
        if not file.exists():
            return settings_model()()
        given, home = (
            _parsed_settings(file, read_bytes(file, YAML_BYTES)),
            Workspace(self.root.absolute()),
        )
        sections = {name: home.anchored(v) for name, v in given if isinstance(v, Settings)}
        return given.model_copy(update=sections)

    def partition(self, key: str) -> "Partition":
        try:
            check_name(key)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        if key.lower() in RESERVED:
            raise InputError(f'"{key}" is a name that the workspace uses itself. Choose another.')
        return Partition(self, key)

    def declared(self, problems: list[str]) -> dict[str, list[Origin]]:
        """By name, the files in scenarios/ and the folders that `sources` matches."""
        named: dict[str, list[Origin]] = {}
        for file in sorted(self.root.glob("scenarios/[!.]*")):
            if file.suffix.lower() in (".yaml", ".yml"):
                named.setdefault(scenario_name(file), []).append(Origin(scenario=file))
        for entry in self.settings().sources:
            given = entry.model_dump(exclude={"glob", "settle_s", "name"}, exclude_unset=True)
            options = self.anchored(ImportSettings.model_validate(given))
            try:
                for path, name in matching_folders(self.root, entry.glob).items():
                    origin = Origin(source=path, options=options, settle_s=entry.settle_s)
                    named.setdefault(entry.name or name, []).append(origin)
            except InputError as error:
                problems.append(str(error))
        return named

    def listing(self) -> Listing:
        """Every partition. One whose dump and source are both gone is simply not there."""
        found = Listing({}, [])
        declared = self.declared(found.problems)
        folders = [f for f in self.root.glob("[!.]*") if f.name not in RESERVED]
        held = {f.name for f in folders if _leads_to_dump(f)}
        keys: dict[str, str] = {}
        for key in sorted(
            {*held, *declared, *(f.name for f in folders if os.path.lexists(f / _ORIGIN))}
        ):
            try:
                partition = self.partition(key)
                if (other := keys.setdefault(key.casefold(), key)) != key:
                    raise InputError(
                        f'"{key}" and "{other}" differ only in letter case. Rename one.'
                    )
                origin = partition.origin(declared)
                if key in held or origin.scenario or origin.source:
                    found.partitions[partition] = origin
            except InputError as error:
                found.problems.append(str(error))
        return found


@lru_cache(maxsize=4)
def _parsed_settings(file: Path, _content: bytes) -> WorkspaceSettings:
    """Each dump of an archive asks for them."""
    read = YamlFile.read(file)
    given = read.parse(settings_model())
    if "evaluate" in given.model_fields_set and given.section("train") is None:
        raise InputError(
            f"{read.where(['evaluate'])}: evaluate scores the model of `train`, which is off. "
            "Add `train: {}`."
        )
    return given


def folder_lock(folder: Path) -> FileLock:
    """Entered, it waits to be the only writer of a partition or of the collection."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def _leads_to_dump(folder: Path) -> bool:
    """True too where that is unknown, so that a share that is down retires nothing."""
    try:
        check_reachable(folder / "dump")
    except InputError:
        return os.path.isdir(folder) or folder.is_symlink()  # noqa: PTH112 (it never raises)
    return (folder / "dump").is_dir()


def scenario_name(file: Path) -> str:
    """Without compiling it. A broken file goes by its stem, and says what is wrong when run."""
    with suppress(InputError, AttributeError):
        for key, value in YamlFile.read(file).value.items():
            if field_name(key) == "name" and value is not None:
                return str(value)
    return to_name(file.stem)


@dataclass(frozen=True)
class Partition:
    workspace: Workspace
    key: str

    @property
    def folder(self) -> Path:
        return self.workspace.root / self.key

    @property
    def dump_path(self) -> Path:
        return self.folder / "dump"

    def dump(self) -> Dump:
        if not is_dump(self.dump_path):
            check_reachable(self.dump_path)
            raise NotReady(
                f"{self.key} has no dump yet. Launch `generate`, or use `nameframe run`."
            )
        return Dump.open(self.dump_path, self.key, self.bucket())

    def archived(self) -> Archived | None:
        return (
            read_record(file, Archived) if (file := self.dump_path / ELSEWHERE).exists() else None
        )

    def bucket(self) -> Bucket | None:
        """Where its frames are, if not here. Only nameframe.yaml can say which bucket that is."""
        if not (archived := self.archived()):
            return None
        if not (url := self.workspace.settings().archive.dumps):
            raise InputError(
                f"{self.key} is in a bucket, and {SETTINGS} names none. Give `archive.dumps` "
                f"again, or remove {self.folder} to retire the dump."
            )
        return Bucket(url).below(archived.key)

    def locked(self) -> FileLock:
        return folder_lock(self.folder)

    def origin(self, declared: dict[str, list[Origin]] | None = None) -> Origin:
        """With paths that can be opened. It is empty for an archived dump, whose source is gone."""
        if os.path.lexists(self.folder / _ORIGIN):
            origin = read_record(self.folder / _ORIGIN, Origin)
            field = "scenario" if origin.scenario else "source"
            path = self.workspace.root / (origin.scenario or origin.source or _ORIGIN)
            if path.exists():
                return origin.model_copy(update={field: path})
        declared = self.workspace.declared([]) if declared is None else declared
        found = declared.get(self.key, [])
        seeded = re.fullmatch(r"(.+)-(0|[1-9]\d*)", self.key, re.ASCII)
        if seeded and not found and not os.path.lexists(self.dump_path):  # as `--seeds` names it
            scenarios = (each for each in declared.get(seeded[1], []) if each.scenario)
            found = [each.model_copy(update={"seed": int(seeded[2])}) for each in scenarios]
        if len(found) > 1:
            first, second = (each.scenario or each.source for each in found[:2])
            raise InputError(f'{first} and {second} are both named "{self.key}". Rename one.')
        return found[0] if found else Origin()

    def set_origin(self, origin: Origin) -> None:
        paths = {name: self.workspace.portable(v) for name, v in origin if isinstance(v, Path)}
        with self.locked():
            write_atomically(
                self.folder / _ORIGIN, to_json(origin.model_copy(update=paths), indent=True)
            )
