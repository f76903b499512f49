"""What a stage declares, and what it is given. extending.md has an example."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from pydantic import BaseModel

from nameframe_core.base.documents import override, read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_file_cached, hash_value
from nameframe_core.base.outputs import is_complete, read_stamp, staged, tidy
from nameframe_core.base.settings import Settings
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Record

CACHE = ".cache"
UNEXPLAINED = "its input, its settings or its version changed"


class NotReady(InputError):
    """A stage was asked for before its inputs. Nothing is wrong with the data."""


@dataclass(frozen=True)
class Verdict:
    """The result of a stage's check. `status` shows a grade and a score beside their dump."""

    passed: bool
    message: str
    grade: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Outcome:
    """The result of running a stage, for the CLI to print and for Dagster to show."""

    result: Any  # the stage's summary
    path: Path
    stamp: str
    fresh: bool  # it was up to date already, and nothing was done
    notes: tuple[str, ...] = ()
    verdict: Verdict | None = None
    is_gate: bool = False  # whether a verdict that did not pass stops the run


class Upstream(Protocol):
    """The dumps that a stage works on, and the outputs of other stages, by their owner's name."""

    @property
    def dumps(self) -> Sequence[Dump]: ...

    def inputs(self, name: str) -> dict[str, Path]: ...

    def stamps(self, name: str) -> dict[str, str | None]: ...


@dataclass(frozen=True)
class Context:
    """What each method of a stage is given."""

    out: Path
    settings: Any  # an instance of the stage's `settings`
    upstream: Upstream
    workspace: Path | None  # None in `capture`'s chain
    workers: int | None

    @property
    def cache(self) -> Path | None:
        """A folder of the workspace that may be deleted at any time."""
        return self.workspace and self.workspace / CACHE

    @property
    def dumps(self) -> Sequence[Dump]:
        """The one dump, or the collection's members."""
        return self.upstream.dumps

    @property
    def dump(self) -> Dump:
        [only] = self.dumps
        return only

    def inputs(self, name: str) -> dict[str, Path]:
        """The folders of an input, by the name of each dump."""
        return self.upstream.inputs(name)

    def input(self, name: str) -> Path:
        """The folder of an input that has this stage's scope."""
        [only] = self.inputs(name).values()
        return only

    def input_stamp(self, name: str) -> str | None:
        [only] = self.upstream.stamps(name).values()
        return only


class Stage:
    """A step that derives one folder. Its stamp, status, settings and asset follow from this.

    A subclass sets `summary`, defines `run`, and says in its docstring what it makes. All else is
    optional. Its name is the one that it is registered by.
    """

    scope: ClassVar[Literal["dump", "collection"]] = "dump"
    inputs: ClassVar[tuple[str, ...]] = ("verification",)
    version: ClassVar[int] = 1  # raised whenever the same input would give other files
    summary: ClassVar[type[BaseModel]]  # what `run` returns
    settings: ClassVar[type[Settings] | None] = None
    optional: ClassVar[bool] = False  # off until nameframe.yaml has its section
    in_launchpad: ClassVar[bool] = True  # whether one run may override its settings
    check_name: ClassVar[str | None] = None  # given with `check`
    rechecks: ClassVar[bool] = False  # a failed check runs again once the dump's files change
    command = ""  # names its section of nameframe.yaml, and marks its output; else its name
    folder = ""  # in the dump's or the collection's folder; else its name

    def __init__(self, name: str) -> None:
        self.name = name
        self.command, self.folder = self.command or name, self.folder or name

    def run(self, context: Context) -> Any:
        """Fill `context.out`, which is empty, and return the summary."""
        raise NotImplementedError

    def check(self, summary: Any, settings: Any) -> Verdict:
        raise NotImplementedError

    def is_gate(self, settings: Any) -> bool:
        """Whether a failed check stops what follows, and a dump needs this to join the collection.

        Otherwise a failed check is a warning.
        """
        return self.check_name is not None

    def check_settings(self, settings: Any) -> None:
        """Raise InputError for settings that no dump could meet, before any work is done."""

    def overridden(self, settings: Any, values: Mapping[str, Any]) -> Any:
        """The settings of a run whose launchpad gives `values`."""
        return override(settings, values)

    def preflight(self, context: Context) -> None:
        """Raise InputError for settings that a scenario cannot meet, before it is rendered.

        Its dump is a planned one, with a header, one typical entry, and no frame.
        """

    def applies(self, context: Context) -> bool:
        return True

    def excludes(self, context: Context) -> str | None:
        """A reason to keep a valid dump out of the collection."""
        return None

    def facts(self, summary: Any, out: Path) -> dict[str, Any]:
        """What the UI shows: numbers, text, tables as lists of dicts, and JPEGs as bytes."""
        values = summary.model_dump(mode="json").items()
        return {key: value for key, value in values if isinstance(value, int | float | str)}

    def warnings(self, summary: Any) -> Iterable[str]:
        """What the person must be told. A failed check is told without this."""
        return ()

    def first_edit(self, context: Context) -> str | None:
        """What someone changed in the output, for a stage that can tell. It is then made anew."""
        return None

    def code_version(self) -> str:
        return str(self.version)

    def place(self, home: Path) -> Path:
        """Where its output lies, given the folder of a dump or of the collection."""
        return home / self.folder

    def stamp(self, context: Context) -> str:
        """A hash of all that the output depends on. It must open no frame."""
        settings = context.settings
        changed = settings.model_dump(mode="json", exclude_defaults=True) if settings else {}
        changed |= {key: _content(v) for key, v in settings or () if isinstance(v, Path)}
        inputs = {name: context.upstream.stamps(name) for name in self.inputs}
        dump = context.dump.fingerprint if self.scope == "dump" else None
        return hash_value([self.name, self.version, changed, inputs, dump])

    def why_stale(self, context: Context, stamp: str) -> str | None:
        found = read_stamp(context.out)
        if found is None:
            return "it has not been made"
        if found != stamp:
            with suppress(InputError, KeyError):  # an older summary may say less
                if changes := "; ".join(self.changes(context)):
                    return changes
            return UNEXPLAINED
        return None if is_complete(context.out, deep=False) else "some of its files are gone"

    def changes(self, context: Context) -> Iterator[str]:
        """What differs from when the output was made, as far as that is known."""
        return iter(())

    def is_usable(self, context: Context) -> bool:
        """Whether later stages may read the output as it is."""
        return read_stamp(context.out) == self.stamp(context)

    def load(self, context: Context) -> Any:
        return read_record(context.out / f"{self.folder}.json", self.summary)

    def build(self, context: Context) -> Any:
        """Put a complete, stamped output in place. Override it if a function does so itself."""
        with staged(context.out, self.command, self.stamp(context)) as new:
            summary = self.summary.model_validate(self.run(replace(context, out=new)))
            # Our records leave out fields that are None. Another model may require them.
            saved = (
                summary
                if isinstance(summary, Record)
                else summary.model_dump(mode="json", by_alias=True)
            )
            (new / f"{self.folder}.json").write_bytes(to_json(saved, indent=True))
        return summary

    def update(self, context: Context) -> Outcome:
        """Build the output, unless a workspace has it up to date."""
        out, stamp = context.out, self.stamp(context)
        tidy(out)
        is_current = context.workspace and read_stamp(out) == stamp and is_complete(out)
        if is_current and not self.first_edit(context):
            summary = self.load(context)
            if not self.rechecks or self.check(summary, context.settings).passed:
                return Outcome(summary, out, stamp, fresh=True)
        summary = self.build(context)
        return Outcome(summary, out, read_stamp(out) or stamp, fresh=False)


def _content(path: Path) -> dict[str, str]:
    """A path in the settings counts by what it holds, so that a workspace can move."""
    files = filter(Path.is_file, (path, *path.rglob("*")))
    return {file.relative_to(path).as_posix(): hash_file_cached(file) for file in files}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key, value in new.items():
        if old.get(key, value) != value:
            yield f"{key} changed from {old[key]} to {value}"
