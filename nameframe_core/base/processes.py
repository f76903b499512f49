"""Run long work in processes, where the Python in it would make threads take turns.

Each thread of `ordered_map` hands its item to a child through a pipe. Unlike a pool from
`multiprocessing`, that never imports the user's script again, works inside a daemonic Celery
worker, and leaves nothing behind: a child ends with its pipe, however its parent ends.
"""

import os
import pickle
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.work import ordered_map, worker_count

T = TypeVar("T")
R = TypeVar("R")

# CPU seconds. Less work would not repay starting the children, or an item its journey.
_LEAST_TOTAL_S, _LEAST_EACH_S = 4.0, 0.002
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def process_map(
    work: Callable[[T], R], items: Iterable[T], workers: int | None, length: int
) -> Generator[R, None, None]:
    """Like `ordered_map`, for about `length` items. `work`, items and results must pickle.

    The first few items run on threads, and what they cost decides where the rest do.
    """
    count, stream = worker_count(workers), iter(items)
    trials, costs = 2 * count, []

    def timed(item: T) -> R:
        began = time.thread_time()
        result = work(item)
        costs.append(time.thread_time() - began)
        return result

    if count > 1 and length > 2 * trials:
        yield from ordered_map(timed, islice(stream, trials), count)
    each = min(costs, default=0.0)
    is_long = each > _LEAST_EACH_S and each * (length - trials) > _LEAST_TOTAL_S
    yield from _in_children(work, stream, count) if is_long else ordered_map(work, stream, count)


def _in_children(
    work: Callable[[T], R], items: Iterable[T], workers: int
) -> Generator[R, None, None]:
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def delegate(item: T) -> R:
        child = idle.get()
        try:
            return _ask(child, pickle.dumps((work, item)))
        finally:
            idle.put(child)

    with ExitStack() as stack:
        for _ in range(workers):
            idle.put(stack.enter_context(_child()))
        # With a second thread waiting for it, a child has its next item sooner.
        yield from ordered_map(delegate, items, 2 * workers)


@contextmanager
def _child() -> Iterator[subprocess.Popen[bytes]]:
    variables = dict.fromkeys(_THREAD_LIMITS, "1") | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path))
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | variables,
        start_new_session=True,  # Ctrl-C is the parent's to answer
    ) as child:
        try:
            yield child
        finally:
            child.kill()
            assert child.stdin
            with suppress(BrokenPipeError):  # it may hold a request that a dead child never took
                child.stdin.close()


def _ask(child: subprocess.Popen[bytes], request: bytes) -> Any:
    assert child.stdin and child.stdout
    try:
        child.stdin.write(request)
        child.stdin.flush()
        result, error = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise NameFrameError(
            "A worker process ended early, perhaps for lack of memory. Run the command again "
            "with fewer --workers; nothing is lost."
        ) from None
    if error:
        raise error
    return result


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            work, item = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, Exception | None] = work(item), None
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                answer = None, error
            answers.write(pickle.dumps(answer))
            answers.flush()
    os._exit(0)  # the parent has gone, so there is nothing to flush to


if __name__ == "__main__":
    _serve()
