"""The one runner of stages: for `capture`'s chain, a workspace's dump, and the collection."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.contract import Context, NotReady, Outcome, Stage, Verdict
from nameframe_core.dump import records
from nameframe_core.dump.modalities import (
    MODALITIES,
)
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.pipeline.registry import stages, upstream
from nameframe_core.pipeline.settings import WorkspaceSettings
from nameframe_core.pipeline.sources import Source
from nameframe_core.pipeline.workspace import Partition, Workspace
from nameframe_core.runtimes.capture import dump_header
from nameframe_core.runtimes.contract import Engine
from nameframe_core.scenario.job import CaptureJob

# By a stage's name, settings that hold for one run, as a launchpad gives them.
Overrides = Mapping[str, Mapping[str, Any]]


@lru_cache(maxsize=64)
def _place(stage: Stage, home: Path) -> Path:
    """Cached, as `status` asks for each many times, and making a path is slow."""
    return stage.place(home)


@dataclass
class Runner:
    """The stages of one scope, over one dump or over the collection's members."""

    scope: str
    home: Path  # holds the outputs
    settings: WorkspaceSettings
    open_dumps: Callable[[], Sequence[Dump]]  # called only if a stage needs them
    workspace: Workspace | None = None
    workers: int | None = None
    overrides: Overrides = field(default_factory=dict)
    folders: Mapping[str, Path] = field(default_factory=dict)  # outputs that lie elsewhere
    # Stamps that later stages use in place of those on disk, to predict what they should become.
    expected: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_dump(cls, partition: Partition, settings: WorkspaceSettings, **options: Any) -> Self:
        home, workspace = partition.folder, partition.workspace
        return cls("dump", home, settings, lambda: [partition.dump()], workspace, **options)

    @classmethod
    def of_collection(
        cls,
        workspace: Workspace,
        settings: WorkspaceSettings,
        members: Callable[[], Sequence[str]],
        **options: Any,
    ) -> Self:
        def dumps() -> list[Dump]:
            return [workspace.partition(name).dump() for name in members()]

        return cls("collection", workspace.collection, settings, dumps, workspace, **options)

    @cached_property
    def dumps(self) -> Sequence[Dump]:
        return self.open_dumps()

    def inputs(self, name: str) -> dict[str, Path]:
        stage = stages()[name]
        if stage.scope == self.scope:
            owner = self.dumps[0].name if self.scope == "dump" else self.home.name
            return {owner: self._out(stage)}
        members = (self.member(dump) for dump in self.dumps)
        return {each.home.name: each._out(stage) for each in members if each.applies(stage)}

    def stamps(self, name: str) -> dict[str, str | None]:
        expected = self.expected.get(name)
        return {owner: expected or read_stamp(out) for owner, out in self.inputs(name).items()}

    def member(self, dump: Dump) -> "Runner":
        home = dump.path.parent
        return Runner("dump", home, self.settings, lambda: [dump], self.workspace)

    def _out(self, stage: Stage) -> Path:
        return self.folders.get(stage.name) or _place(stage, self.home)

    def settings_of(self, stage: Stage) -> Any:
        section = self.settings.section(stage.command)
        if stage.settings and self.workspace and (values := self.overrides.get(stage.name)):
            given = stage.overridden(section or stage.settings.model_construct(), values)
            return Workspace(self.workspace.root.absolute()).anchored(given)
        return section if stage.settings else None

    def context(self, stage: Stage) -> Context:
        root = self.workspace.root if self.workspace else None
        return Context(self._out(stage), self.settings_of(stage), self, root, self.workers)

    def is_on(self, stage: Stage) -> bool:
        """Whether it, and all that it depends on, is switched on."""
        return all(self.settings_of(s) is not None for s in upstream(stage.name) if s.settings)

    def stages(self) -> list[Stage]:
        """Those of this scope that lie below the dump, and are switched on."""
        own = (s for s in stages().values() if s.scope == self.scope and not isinstance(s, Source))
        return [stage for stage in own if self.is_on(stage)]

    def applies(self, stage: Stage) -> bool:
        own = (s for s in upstream(stage.name) if s.scope == self.scope)
        selective = (s for s in own if type(s).applies is not Stage.applies)
        return self.is_on(stage) and all(s.applies(self.context(s)) for s in selective)

    def verdict(self, stage: Stage) -> Verdict | None:
        """Of the output on disk."""
        context = self.context(stage)
        return stage.check(stage.load(context), context.settings) if stage.check_name else None

    def stops(self, stage: Stage, verdict: Verdict | None) -> bool:
        return bool(verdict and not verdict.passed and stage.is_gate(self.settings_of(stage)))

    def require_inputs(self, stage: Stage) -> None:
        """Gates are enforced here, not in Dagster, so that no choice of assets can bypass them."""
        for needed in upstream(*stage.inputs):
            if needed.scope != self.scope or isinstance(needed, Source):
                continue
            if not needed.is_usable(context := self.context(needed)):
                edit = f" ({edit})" if (edit := needed.first_edit(context)) else ""
                raise NotReady(
                    f"{self.home.name} has no up-to-date {needed.name}{edit}. "
                    "Materialise that first."
                )
            if (verdict := self.verdict(needed)) and self.stops(needed, verdict):
                raise NotReady(f"{self.home.name} failed {needed.name}: {verdict.message}")

    def run(self, stage: Stage) -> Outcome:
        context = self.context(stage)
        outcome = stage.update(context)
        verdict = stage.check(outcome.result, context.settings) if stage.check_name else None
        return replace(outcome, verdict=verdict, is_gate=stage.is_gate(context.settings))

    def preflight(self, chosen: Sequence[Stage], dumps: Sequence[Dump]) -> None:
        """Refuse settings that could not be met: by any dump, and then by these planned ones."""
        for stage in self.stages():
            stage.check_settings(self.settings_of(stage))
        planned = replace(self, open_dumps=lambda: dumps)
        for stage in filter(planned.applies, chosen if dumps else ()):
            stage.preflight(planned.context(stage))


@dataclass(frozen=True)
class PlannedDump(Dump):
    """The dump that a job would give, as far as that is known before it is rendered."""

    entry: records.Entry = field(kw_only=True)

    @classmethod
    def of(cls, job: CaptureJob) -> Self:
        made = [records.FRAME, *(MODALITIES[name].file for name in job.plan.modalities)]
        sequence = None if job.plan.step_s is None else "s0"
        entry = records.Entry(frame="planned", sequence=sequence, files=dict.fromkeys(made, ""))
        return cls(Path(job.name, "dump"), dump_header(job, Engine()), job.name, entry=entry)

    def entries(self) -> Iterator[records.Entry]:
        yield self.entry

    def frames(self) -> Iterator[Frame]:
        return iter(())


def preflight_dump(
    workspace: Workspace, job: CaptureJob | None, overrides: Overrides | None = None
) -> None:
    """Refuse settings that the job's dump could not meet or, with no job, that none could."""
    settings, planned = workspace.settings(), [PlannedDump.of(job)] if job else []
    home = workspace.root / (job.name if job else "")
    runner = Runner("dump", home, settings, list, workspace, None, overrides or {})
    runner.preflight(runner.stages(), planned)
