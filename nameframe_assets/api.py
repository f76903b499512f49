"""`run` and `backfill`: the two ways to drive the graph without the UI."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing import active_children, get_context, parent_process
from threading import Thread

import dagster as dg

from nameframe_assets.assets import COLLECT, DERIVE, GENERATE
from nameframe_assets.instance import add_partitions, open_instance, sync_partitions
from nameframe_assets.launch import Ending, Order, ending_of, execute, submit
from nameframe_assets.resources import Site
from nameframe_assets.runs import in_flight, selection
from nameframe_core.base.work import track, worker_count
from nameframe_core.dump.reader import is_dump
from nameframe_core.pipeline import twins
from nameframe_core.pipeline.collection import WorkspaceStatus, note_members, status
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.stamps import FOLLOWS
from nameframe_core.pipeline.workspace import Partition, Workspace

_POLL_S = 0.5


def generate(
    partitions: Sequence[Partition],
    workers: int | None,
    listen: Callable[[], Callable[[Outcome[object]], None]],
) -> Iterator[tuple[Partition, Ending]]:
    """Take each partition, and any twin that it gets, all the way. `listen` is called for each."""
    workspace, waiting = partitions[0].workspace, list(partitions)
    augment = workspace.settings().augment
    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        for partition in waiting:
            add_partitions(instance, [partition.key])
            origin = partition.origin()
            first = (
                ["capture_job"] if origin.scenario else ["source_import"] if origin.source else []
            )
            stages = [*first, *FOLLOWS, *["overlay_dump"] * bool(augment)]
            order = Order(GENERATE, partition.key, selection(stages))
            ending = execute(Site(workspace, workers, listen()), instance, order)
            yield partition, ending
            if augment and not ending.exit_code and twins.is_chosen(partition.dump(), augment):
                twin = twins.twin_of(partition)
                waiting += [twin] * (twin not in waiting and is_dump(twin.dump_path))


@dataclass(frozen=True)
class Backfill:
    ran: list[tuple[Order, Ending]]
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
    ran: list[tuple[Order, Ending]] = []
    with open_instance(workspace) as instance:
        in_flight(instance, workspace)
        while True:  # a round can make new dumps, which are the overlay twins
            now = status(workspace.root)
            sync_partitions(instance, now)
            tried = {(order.key, key) for order, _ in ran for key in order.assets}
            orders = [Order(DERIVE, d.name, selection(d.to_derive(retry=True))) for d in now.dumps]
            orders = [o for o in orders if o.assets and not tried & {(o.key, k) for k in o.assets}]
            if not orders:
                break
            ran += track(
                _carry_out(orders, workspace, instance, workers), "Backfilling", len(orders)
            )
        if stages := now.to_collect():
            ran += _carry_out(
                [Order(COLLECT, None, selection(stages))], workspace, instance, workers
            )
            now = status(workspace.root)
    if not now.membership.pending:
        note_members(workspace, now.membership)
    return Backfill(ran, now)


def _carry_out(
    orders: list[Order], workspace: Workspace, instance: dg.DagsterInstance, workers: int | None
) -> Iterator[tuple[Order, Ending]]:
    cores = worker_count(workers)
    at_once = min(cores, len(orders))
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        yield from _on_workers(orders, workspace, instance)
    elif at_once == 1:
        site = Site(workspace, cores, lambda _: None)
        yield from ((order, execute(site, instance, order)) for order in orders)
    else:
        yield from _on_processes(orders, workspace, at_once, cores // at_once)


def _on_processes(
    orders: list[Order], workspace: Workspace, at_once: int, cores: int
) -> Iterator[tuple[Order, Ending]]:
    pool = ProcessPoolExecutor(at_once, get_context("spawn"), _follow_parent)
    others = set(active_children())
    try:
        tasks = {pool.submit(_in_a_process, workspace, cores, order): order for order in orders}
        for task in as_completed(tasks):
            died = isinstance(task.exception(), BrokenProcessPool)
            yield tasks[task], Ending(1, "a process died. Run it again.") if died else task.result()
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


def _in_a_process(workspace: Workspace, cores: int, order: Order) -> Ending:
    with open_instance(workspace) as instance:
        return execute(Site(workspace, cores), instance, order)


def _on_workers(
    orders: list[Order], workspace: Workspace, instance: dg.DagsterInstance
) -> Iterator[tuple[Order, Ending]]:
    waiting = {submit(Site(workspace), instance, order): order for order in orders}
    while waiting:
        time.sleep(_POLL_S)
        for run_id in waiting.keys() - {run.run_id for run in in_flight(instance, workspace)}:
            [run] = instance.get_runs(dg.RunsFilter(run_ids=[run_id]))
            yield waiting.pop(run_id), ending_of(instance, run)
