"""`run` and `backfill`: the two ways to drive the graph without the UI."""

import io
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import active_children, get_context, parent_process
from pathlib import Path
from threading import Thread

import dagster as dg

from nameframe_assets.assets import Listener
from nameframe_assets.instance import add_partitions, in_flight, open_instance, sync_partitions
from nameframe_assets.launch import RunResult, RunSpec, execute
from nameframe_assets.names import COLLECT, DERIVE, GENERATE, PLAIN, RENDER
from nameframe_core.base.work import logged_progress, showing_progress, track, worker_count
from nameframe_core.cli.terminal import say
from nameframe_core.derive.contract import Outcome, Stage
from nameframe_core.derive.export.history import WorkspaceHistory
from nameframe_core.derive.split import turns
from nameframe_core.pipeline.archive import adopt_archive
from nameframe_core.pipeline.materialize import write_members
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.runner import Runner
from nameframe_core.pipeline.sources import Source
from nameframe_core.pipeline.status import WorkspaceStatus, status
from nameframe_core.pipeline.workspace import Partition, Workspace


def generate(
    partitions: Sequence[Partition],
    workers: int | None,
    tell: Listener,
    *,
    side_by_side: bool = False,
    pieces: int = 1,
    device: str | None = None,
) -> Iterator[tuple[Partition, RunResult]]:
    """Run every stage for each partition, and then for any new dump that a stage derives.

    With `pieces`, each capture is first rendered by so many runs.
    """
    workspace, waiting, seen = (
        partitions[0].workspace,
        list(partitions),
        {p.key for p in partitions},
    )
    settings = workspace.settings()
    below = Runner.of_dump(partitions[0], settings).stages()
    cores, slots = worker_count(workers), settings.capture.at_once
    # One more than may render, so that a finished capture is derived meanwhile.
    local = _Local(min(cores, slots + 1) if side_by_side else 1, max(cores // slots, 1), tell)

    def spec_of(partition: Partition) -> RunSpec:
        origin = partition.origin()
        above = [s for s in stages().values() if isinstance(s, Source) and s.serves(origin)]
        assets = PLAIN.selection(s.name for s in (*above, *below))
        return RunSpec(GENERATE, partition.key, assets, device=device)

    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        cut = [p.key for p in partitions if pieces > 1 and p.origin().scenario]
        specs = [
            RunSpec(RENDER, key, (), (n, pieces), device) for key in cut for n in range(pieces)
        ]
        # What a piece fails at, the run that joins them tries again, and reports.
        done = _launch(specs, workspace, instance, replace(local, runs=min(cores, slots)), cores)
        list(track(done, "Rendering pieces", len(specs)) if specs else ())
        while waiting:
            add_partitions(instance, workspace, [partition.key for partition in waiting])
            specs, waiting = list(map(spec_of, waiting)), []
            results = _launch(specs, workspace, instance, local, cores)
            for spec, result in track(results, "Running", len(specs)) if side_by_side else results:
                yield workspace.partition(str(spec.key)), result
                made = [] if result.exit_code else sorted(set(result.dumps) - seen)
                waiting += map(workspace.partition, made)
                seen.update(made)


@dataclass(frozen=True)
class _Local:
    """How runs share this machine."""

    runs: int
    cores: int  # for each, where there are several
    tell: Listener | None = None


@dataclass(frozen=True)
class Backfill:
    ran: list[tuple[RunSpec, RunResult]]
    after: WorkspaceStatus


def adopt(workspace: Workspace) -> WorkspaceStatus:
    """The workspace's status, with Dagster's partitions and runs brought in line with it."""
    now = _with_problems(adopt_archive(workspace), status(workspace.root))
    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        sync_partitions(instance, workspace, now)
    return now


def _with_problems(problems: list[str], now: WorkspaceStatus) -> WorkspaceStatus:
    return now.model_copy(update={"problems": (*now.problems, *problems)})


def backfill(workspace: Workspace, workers: int | None) -> Backfill:
    """Derive all that is stale, a run for each dump, and then refresh the collection."""
    ran: list[tuple[RunSpec, RunResult]] = []
    tried: set[tuple[str | None, dg.AssetKey, str]] = set()
    left_out = adopt_archive(workspace)
    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        # A round can make new dumps, such as augmented ones, and move the frames of other dumps.
        while True:
            now = status(workspace.root)
            sync_partitions(instance, workspace, now)
            if not (specs := _next_runs(workspace, now, tried)):
                break
            # A failure that a later run makes good is none.
            ran = [(s, r) for s, r in ran if not r.exit_code or s.key not in {n.key for n in specs}]
            runs = min(cores := worker_count(workers), len(specs))
            results = _launch(specs, workspace, instance, _Local(runs, cores // runs), cores)
            ran += track(results, "Backfilling", len(specs)) if specs[0].key else results
    if not now.membership.pending:
        write_members(workspace, now.membership)
    return Backfill(ran, _with_problems(left_out, now))


def _next_runs(
    workspace: Workspace, now: WorkspaceStatus, tried: set[tuple[str | None, dg.AssetKey, str]]
) -> list[RunSpec]:
    """The dumps' runs, or else the collection's. An asset is tried again only if splits moved."""
    history = WorkspaceHistory(workspace.root)

    def tries(spec: RunSpec) -> set[tuple[str | None, dg.AssetKey, str]]:
        members = now.membership.members
        state = history.revisions([spec.key]) if spec.key else (history.revisions(members), members)
        return {(spec.key, asset, str(state)) for asset in spec.assets}

    plans = {dump.name: dump.to_derive(retry=True) for dump in now.dumps}
    specs = [
        RunSpec(DERIVE, name, PLAIN.selection(names)) for name, names in plans.items() if names
    ]
    specs = [spec for spec in specs if not tries(spec) & tried]
    # A dump that another's run is about to write anew waits for the next round.
    places = (
        (s.key, stages()[n].place(workspace.root / str(s.key)))
        for s in specs
        for n in plans[str(s.key)]
    )
    rewritten = {place.parent.name for key, place in places if place.parent.name != key}
    specs = [spec for spec in specs if spec.key not in rewritten]
    collect = RunSpec(COLLECT, None, PLAIN.selection(now.to_collect()))
    if not specs and collect.assets and not tries(collect) & tried:
        specs = [collect]
    tried.update(*map(tries, specs))
    return specs


def _launch(
    specs: list[RunSpec],
    workspace: Workspace,
    instance: dg.DagsterInstance,
    local: _Local,
    cores: int,
) -> Iterator[tuple[RunSpec, RunResult]]:
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        from nameframe_assets.cluster import run_on_workers

        with turns.issuing_tickets(workspace.root / ".runs", len(specs)) as tickets:
            yield from run_on_workers(specs, tickets, workspace, instance)
    elif min(local.runs, len(specs)) <= 1:
        for spec in specs:
            yield spec, execute(workspace, instance, spec, cores, _once_each(local.tell))
    else:
        with turns.issuing_tickets(workspace.root / ".runs", len(specs)) as tickets:
            yield from _on_processes(specs, tickets, workspace, local)


def _once_each(tell: Listener | None) -> Listener:
    """An import and the dump's own stage report the same folder."""
    told: set[Path] = set()

    def on_outcome(stage: Stage, outcome: Outcome) -> None:
        if tell and outcome.path not in told:
            told.add(outcome.path)
            tell(stage, outcome)

    return on_outcome


def _on_processes(
    specs: list[RunSpec], tickets: list[Path], workspace: Workspace, local: _Local
) -> Iterator[tuple[RunSpec, RunResult]]:
    # Dagster's run queue needs the daemon, and its default launcher a code server and a new process
    # for each run, which costs more than deriving a small dump. These processes take many runs.
    pool = ProcessPoolExecutor(local.runs, get_context("spawn"), _follow_parent)
    others = set(active_children())
    try:
        pairs = zip(specs, tickets, strict=True)
        tasks = {pool.submit(_in_a_process, workspace, local, s, t): s for s, t in pairs}
        for task in as_completed(tasks):
            died = isinstance(task.exception(), BrokenProcessPool)
            yield (
                tasks[task],
                RunResult(1, "a process died. Run it again.") if died else task.result(),
            )
    except BaseException:
        for process in set(active_children()) - others:
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """At Ctrl-C the parent ends this process. If the parent is killed, it has to end itself."""

    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=wait, daemon=True).start()


def _in_a_process(workspace: Workspace, local: _Local, spec: RunSpec, ticket: Path) -> RunResult:
    """What its listener prints is kept, so that the lines of two runs do not mix."""
    progress = showing_progress(logged_progress(partial(say, error=True)))
    with (
        turns.holding(ticket),
        open_instance(workspace) as instance,
        redirect_stdout(io.StringIO()) as printed,
        progress,
    ):
        result = execute(
            workspace, instance, spec, local.cores, local.tell and _once_each(local.tell)
        )
    return replace(result, printed=printed.getvalue())
