"""A workspace and its partitions: where everything lives, and where each dump comes from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from nameframe_core.base.documents import YamlFile, read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.names import check_name, to_name
from nameframe_core.base.outputs import refuse_inside_dump, write_whole
from nameframe_core.base.settings import field_name
from nameframe_core.dump.reader import Dump, is_dump
from nameframe_core.dump.records import Record
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.pipeline.settings import WorkspaceSettings, commented_defaults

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


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, path: Path | str | None = None) -> "Workspace":
        root = Path(path or os.environ.get(ENVIRONMENT_VARIABLE) or "_out")
        refuse_inside_dump(root / SETTINGS)
        if root.is_file():
            raise InputError(f"{root} is a file. A workspace is a folder.")
        return cls(root)

    def settings(self) -> WorkspaceSettings:
        file = self.root / SETTINGS
        return (
            YamlFile.read(file).parse(WorkspaceSettings) if file.exists() else WorkspaceSettings()
        )

    def partition(self, key: str) -> "Partition":
        try:
            check_name(key)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        if key.lower() in RESERVED:
            raise InputError(f'"{key}" is a name that the workspace uses itself. Choose another.')
        return Partition(self, key)

    def scenarios(self) -> dict[str, list[Path]]:
        """The files in scenarios/, by the name that each gives itself."""
        named: dict[str, list[Path]] = {}
        for file in sorted(self.root.glob("scenarios/[!.]*")):
            if file.suffix.lower() in (".yaml", ".yml"):
                named.setdefault(scenario_name(file), []).append(file)
        return named

    def survey(self) -> tuple[list["Partition"], list[str]]:
        """Every partition, and a message for each name that cannot be one."""
        folders = sorted(self.root.glob("[!.]*/"))
        keys = [f.name for f in folders if is_dump(f / "dump") or (f / _ORIGIN).is_file()]
        partitions, problems = [], []
        for key in sorted({*keys, *self.scenarios()}):
            try:
                partitions.append(self.partition(key))
            except InputError as error:
                problems.append(str(error))
        return partitions, problems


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
            raise InputError(f"{self.key} has no dump yet. Materialise raw_dump, or use `run`.")
        return Dump.open(self.dump_path, self.key)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait to be the only writer of this partition."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield

    def origin(self) -> Origin:
        """With paths that can be opened. It is empty for an archived dump, whose source is gone."""
        if (self.folder / _ORIGIN).is_file():
            origin = read_record(self.folder / _ORIGIN, Origin)
            field = "scenario" if origin.scenario else "source"
            path = self.workspace.root / (origin.scenario or origin.source or _ORIGIN)
            if path.exists():
                return origin.model_copy(update={field: path})
        found = self.workspace.scenarios().get(self.key, [])
        if len(found) > 1:
            raise InputError(f'{found[0]} and {found[1]} are both named "{self.key}". Rename one.')
        return Origin(scenario=next(iter(found), None))

    def set_origin(self, origin: Origin) -> None:
        def stored(path: Path | None) -> Path | None:
            # A path inside the workspace is kept relative, so that the workspace can move.
            root, whole = self.workspace.root.absolute(), path and path.absolute()
            return whole.relative_to(root) if whole and whole.is_relative_to(root) else whole

        paths = {"scenario": stored(origin.scenario), "source": stored(origin.source)}
        with self.locked():
            write_whole(
                self.folder / _ORIGIN, to_json(origin.model_copy(update=paths), indent=True)
            )


def init(folder: Path | str | None = None) -> list[Path]:
    """Start a workspace with example scenarios and a nameframe.yaml. Gives the new files."""
    root = Workspace.at(folder).root
    contents = {root / SETTINGS: "".join(f"{line}\n" for line in commented_defaults()).encode()}
    for example in files("nameframe_core.scenario").joinpath("examples").iterdir():
        contents[root / "scenarios" / example.name] = example.read_bytes()
    new = sorted(path for path in contents if not path.exists())
    for path in new:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, contents[path])
    return new
