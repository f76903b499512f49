"""Share GIL-bound work with child processes.

The parent works too, and never waits for a child to start. Neither `multiprocessing` nor loky
serves: both refuse to start inside a daemonic Celery worker, and their children outlive a parent
that is killed. A child here exits when its pipe closes.
"""

import os
import pickle
import subprocess
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from nameframe_core.base.allocator import collect_rarely
from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.work import worker_count

T = TypeVar("T")
R = TypeVar("R")

# The results of a batch, as far as the error that stopped it.
_Answer = tuple[list[Any], Exception | None]

_START_S = 0.4  # CPU seconds that a child spends on its imports
_STEADY_AFTER = 16  # items, after which I/O waits count too, as the storage must be slow
_BATCH_S, _MAX_IN_BATCH = 0.02, 64
_BATCHES_A_WORKER = 4  # whose results may be held while an earlier one is awaited
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def process_map(
    work: Callable[[T], R], items: Iterable[T], workers: int | None, length: int
) -> Generator[R, None, None]:
    """Like `map`, for about `length` items. `work`, items and results must pickle.

    Children are started once the items so far show that the rest would repay it.
    """
    most_children, stream = worker_count(workers) - 1, iter(items)
    cpu_s = wall_s = 0.0
    for done, item in enumerate(stream, 1):
        began = time.thread_time(), time.perf_counter()
        result = work(item)
        cpu_s += time.thread_time() - began[0]
        wall_s += time.perf_counter() - began[1]
        yield result
        each_s, left = (cpu_s if done < _STEADY_AFTER else wall_s) / done, length - done
        children = min(most_children, left - 1, int(each_s * left / _START_S) - 1)
        if children > 0:
            size = max(1, min(int(_BATCH_S / each_s), _MAX_IN_BATCH, left // (2 * children + 2)))
            yield from _shared(work, _batches(stream, size), children, left // size)
            return


def _batches(items: Iterator[T], size: int) -> Iterator[tuple[list[T], Exception | None]]:
    """A failure to give an item comes with the items before it, so that errors keep their order."""
    while True:
        batch: list[T] = []
        try:
            batch.extend(islice(items, size))
        except Exception as error:
            yield batch, error
            return
        if not batch:
            return
        yield batch, None


def _shared(
    work: Callable[[T], R],
    batches: Iterator[tuple[list[T], Exception | None]],
    count: int,
    length: int,
) -> Iterator[R]:
    answers: deque[Future[_Answer]] = deque()

    def take() -> Iterator[R]:
        results, error = answers.popleft().result()
        yield from results
        if error:
            raise error

    with ExitStack() as stack:
        children = [stack.enter_context(closing(_Child(work))) for _ in range(count)]
        for number, (batch, failure) in enumerate(batches):
            # A second batch keeps a child from waiting for us. At the end, we would wait for it.
            most = 2 if length - number > count + 1 else 1
            child = min(children, key=_Child.load)
            if child.load() < most and not failure and (request := _pickled(batch)):
                answers.append(child.ask(request))
            else:
                results, error = _attempt(work, batch)
                answers.append(Future())
                answers[-1].set_result((results, error or failure))
            while answers and (answers[0].done() or len(answers) > _BATCHES_A_WORKER * (count + 1)):
                yield from take()
        while answers:
            yield from take()


def _pickled(batch: list[Any]) -> bytes | None:
    """None if it nests too deeply, as what is read from a JSON file can."""
    with suppress(RecursionError):
        return pickle.dumps(batch)
    return None


def _attempt(work: Callable[[T], R], batch: list[T]) -> _Answer:
    results: list[R] = []
    for item in batch:
        try:
            results.append(work(item))
        except Exception as error:
            return results, error
    return results, None


class _Child:
    """A process that applies `work` to batches, and a thread for each of its two pipes."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        variables = dict.fromkeys(_THREAD_LIMITS, "1") | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path))
        }
        request = pickle.dumps(work)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            start_new_session=True,  # Ctrl-C is handled by the parent
        )
        self._sender, self._receiver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._asked: deque[Future[_Answer]] = deque()
        self._started = self._exchange(request)

    def load(self) -> float:
        """The batches that it has not answered. It takes none unless it has started."""
        while self._asked and self._asked[0].done():
            self._asked.popleft()
        has_started = self._started.done() and not self._started.exception()
        return len(self._asked) if has_started else float("inf")

    def ask(self, batch: bytes) -> Future[_Answer]:
        self._asked.append(self._exchange(batch))
        return self._asked[-1]

    def close(self) -> None:
        self._process.kill()
        self._sender.shutdown(cancel_futures=True)
        self._receiver.shutdown(cancel_futures=True)
        # Its pipe may hold a request that it never took.
        with suppress(OSError), self._process:
            pass

    def _exchange(self, request: bytes) -> Future[_Answer]:
        self._sender.submit(self._send, request)  # if that fails, so does the answer
        return self._receiver.submit(self._receive)

    def _send(self, request: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(request)
        self._process.stdin.flush()

    def _receive(self) -> _Answer:
        assert self._process.stdout
        try:
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise NameFrameError(
                "A worker process ended early, perhaps for lack of memory. Run the command again "
                "with fewer --workers; nothing is lost."
            ) from None


@contextmanager
def _until_parent_ends() -> Iterator[None]:
    """End the whole process after the block, with nothing flushed: no one is left to read it."""
    try:
        yield
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _listen(requests: SimpleQueue[Any]) -> None:
    """On a thread, so that a child stops at once, and cannot write into a later run's files."""
    with _until_parent_ends():
        while True:
            requests.put(pickle.load(sys.stdin.buffer))


def _serve() -> None:
    collect_rarely()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers
    requests: SimpleQueue[Any] = SimpleQueue()
    Thread(target=_listen, args=(requests,)).start()
    with _until_parent_ends():
        work = requests.get()
        batch: list[Any] = []  # whose answer says that this process has started
        while True:
            results, error = _attempt(work, batch)
            if error:
                trace = "".join(traceback.format_exception(error))
                error.add_note(f"In a worker process:\n{trace}")
            answers.write(pickle.dumps((results, error)))
            answers.flush()
            batch = requests.get()


if __name__ == "__main__":
    _serve()
