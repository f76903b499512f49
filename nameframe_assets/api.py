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

from nameframe_assets.assets import COLLECT, DERIVE, GENERATE, Listener, selection
from nameframe_assets.instance import add_partitions, in_flight, open_instance, sync_partitions
from nameframe_assets.launch import RunResult, RunSpec, execute
from nameframe_core.base.work import track, worker_count
from nameframe_core.derive.contract import Outcome, Stage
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
            add_partitions(instance, [partition.key])
            origin = partition.origin()
            above = [s for s in stages().values() if isinstance(s, Source) and s.serves(origin)]
            spec = RunSpec(GENERATE, partition.key, selection(s.name for s in (*above, *below)))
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
        sync_partitions(instance, now)
    return now


def backfill(workspace: Workspace, workers: int | None) -> Backfill:
    """Derive all that is stale, a run for each dump, and then refresh the collection."""
    ran: list[tuple[RunSpec, RunResult]] = []
    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        while True:  # a round can make new dumps, such as augmented ones
            now = status(workspace.root)
            sync_partitions(instance, now)
            tried = {(spec.key, key) for spec, _ in ran for key in spec.assets}
            specs = [RunSpec(DERIVE, d.name, selection(d.to_derive(retry=True))) for d in now.dumps]
            specs = [s for s in specs if s.assets and not tried & {(s.key, k) for k in s.assets}]
            if not specs:
                break
            ran += track(_launch(specs, workspace, instance, workers), "Backfilling", len(specs))
        if stale := now.to_collect():
            ran += _launch([RunSpec(COLLECT, None, selection(stale))], workspace, instance, workers)
            now = status(workspace.root)
    if not now.membership.pending:
        write_members(workspace, now.membership)
    return Backfill(ran, now)


def _launch(
    specs: list[RunSpec], workspace: Workspace, instance: dg.DagsterInstance, workers: int | None
) -> Iterator[tuple[RunSpec, RunResult]]:
    cores = worker_count(workers)
    at_once = min(cores, len(specs))
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        from nameframe_assets.cluster import run_on_workers

        yield from run_on_workers(specs, workspace, instance)
    elif at_once == 1:
        for spec in specs:
            yield spec, execute(workspace, instance, spec, cores, lambda *_: None)
    else:
        yield from _on_processes(specs, workspace, at_once, cores // at_once)


def _on_processes(
    specs: list[RunSpec], workspace: Workspace, at_once: int, cores: int
) -> Iterator[tuple[RunSpec, RunResult]]:
    # Dagster's run queue needs the daemon, and its default launcher a code server and a new process
    # for each run, which costs more than deriving a small dump. These processes take many runs.
    pool = ProcessPoolExecutor(at_once, get_context("spawn"), _follow_parent)
    others = set(active_children())
    try:
        tasks = {pool.submit(_in_a_process, workspace, cores, spec): spec for spec in specs}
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


def _in_a_process(workspace: Workspace, cores: int, spec: RunSpec) -> RunResult:
    with open_instance(workspace) as instance:
        return execute(workspace, instance, spec, cores)
