"""`run` and `backfill`: the two ways to drive the graph without the UI."""

import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing import active_children, get_context, parent_process
from pathlib import Path
from threading import Thread

import dagster as dg

from nameframe_assets.assets import Listener
from nameframe_assets.instance import add_partitions, in_flight, open_instance, sync_partitions
from nameframe_assets.launch import RunResult, RunSpec, execute
from nameframe_assets.names import COLLECT, DERIVE, GENERATE, PLAIN
from nameframe_core.base.work import track, worker_count
from nameframe_core.derive.contract import Outcome, Stage
from nameframe_core.derive.export.history import WorkspaceHistory
from nameframe_core.derive.split import turns
from nameframe_core.dump.reader import is_dump
from nameframe_core.pipeline.materialize import write_members
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.runner import Runner
from nameframe_core.pipeline.sources import Source
from nameframe_core.pipeline.status import WorkspaceStatus, status
from nameframe_core.pipeline.workspace import Partition, Workspace


def generate(
    partitions: Sequence[Partition], workers: int | None, tell: Listener
) -> Iterator[tuple[Partition, RunResult]]:
    """Run every stage for each partition, and then for any new dump that a stage derives."""
    workspace, waiting = partitions[0].workspace, list(partitions)
    below = Runner.of_dump(partitions[0], workspace.settings()).stages()
    told: set[Path] = set()  # an import and the dump's own stage report the same folder

    def on_outcome(stage: Stage, outcome: Outcome) -> None:
        if outcome.path not in told:
            told.add(outcome.path)
            tell(stage, outcome)

    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        for partition in waiting:
            add_partitions(instance, workspace, [partition.key])
            origin = partition.origin()
            above = [s for s in stages().values() if isinstance(s, Source) and s.serves(origin)]
            spec = RunSpec(
                GENERATE, partition.key, PLAIN.selection(s.name for s in (*above, *below))
            )
            told.clear()
            result = execute(workspace, instance, spec, workers, on_outcome)
            yield partition, result
            if not result.exit_code:
                made = [workspace.partition(path.parent.name) for path in told if is_dump(path)]
                waiting += [new for new in made if new not in waiting]


@dataclass(frozen=True)
class Backfill:
    ran: list[tuple[RunSpec, RunResult]]
    after: WorkspaceStatus


def adopt(workspace: Workspace) -> WorkspaceStatus:
    """The workspace's status, with Dagster's partitions and runs brought in line with it."""
    now = status(workspace.root)
    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        sync_partitions(instance, workspace, now)
    return now


def backfill(workspace: Workspace, workers: int | None) -> Backfill:
    """Derive all that is stale, a run for each dump, and then refresh the collection."""
    ran: list[tuple[RunSpec, RunResult]] = []
    tried: set[tuple[str | None, dg.AssetKey, str]] = set()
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
            results = _launch(specs, workspace, instance, workers)
            ran += track(results, "Backfilling", len(specs)) if specs[0].key else results
    if not now.membership.pending:
        write_members(workspace, now.membership)
    return Backfill(ran, now)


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
    specs: list[RunSpec], workspace: Workspace, instance: dg.DagsterInstance, workers: int | None
) -> Iterator[tuple[RunSpec, RunResult]]:
    cores = worker_count(workers)
    at_once = min(cores, len(specs))
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        from nameframe_assets.cluster import run_on_workers

        with turns.issuing_tickets(workspace.root / ".runs", len(specs)) as tickets:
            yield from run_on_workers(specs, tickets, workspace, instance)
    elif at_once == 1:
        for spec in specs:
            yield spec, execute(workspace, instance, spec, cores, lambda *_: None)
    else:
        with turns.issuing_tickets(workspace.root / ".runs", len(specs)) as tickets:
            yield from _on_processes(specs, tickets, workspace, at_once, cores // at_once)


def _on_processes(
    specs: list[RunSpec], tickets: list[Path], workspace: Workspace, at_once: int, cores: int
) -> Iterator[tuple[RunSpec, RunResult]]:
    # Dagster's run queue needs the daemon, and its default launcher a code server and a new process
    # for each run, which costs more than deriving a small dump. These processes take many runs.
    pool = ProcessPoolExecutor(at_once, get_context("spawn"), _follow_parent)
    others = set(active_children())
    try:
        pairs = zip(specs, tickets, strict=True)
        tasks = {pool.submit(_in_a_process, workspace, cores, s, t): s for s, t in pairs}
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


def _in_a_process(workspace: Workspace, cores: int, spec: RunSpec, ticket: Path) -> RunResult:
    with turns.holding(ticket), open_instance(workspace) as instance:
        return execute(workspace, instance, spec, cores)
