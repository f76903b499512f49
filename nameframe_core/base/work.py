"""Run work on several cores, in order and in bounded memory, and report its progress."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from itertools import islice
from typing import TypeVar

from nameframe_core.base.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

# Given what is being done and the number of steps, a display gives a function to call per step.
Display = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

_LOG_EVERY_S = 10
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def worker_count(workers: int | None) -> int:
    """The number asked for, or every core that this process may use."""
    if workers is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    return workers


def prefetched(items: Iterable[T], ahead: int = 2) -> Generator[T, None, None]:
    """The items, of which a thread makes the next few while this one is in use."""
    source, context, pool = iter(items), copy_context(), ThreadPoolExecutor(1)
    pending: deque[Future[list[T]]] = deque()
    try:
        while True:
            while len(pending) <= ahead:
                pending.append(pool.submit(lambda: context.run(lambda: list(islice(source, 1)))))
            if not (item := pending.popleft().result()):
                return
            yield item[0]
    finally:
        pool.shutdown(cancel_futures=True)


def ordered_map(
    work: Callable[[T], R], items: Iterable[T], workers: int | None
) -> Generator[R, None, None]:
    """Like `map`, on threads: decoding, hashing, numpy and the tracer all release the GIL."""
    count = worker_count(workers)
    if count == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(count)
    pending: deque[Future[R]] = deque()
    failures: list[Exception] = []

    def until_failure() -> Iterator[T]:
        """The items before a failure may have cost minutes, so their results are still given."""
        try:
            yield from items
        except Exception as error:
            failures.append(error)

    try:
        for item in until_failure():
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) >= 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if failures:
            raise failures[0]
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def showing_progress(display: Display) -> Iterator[None]:
    """Send the progress of all work inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def track(items: Iterable[T], doing: str, total: int) -> Iterator[T]:
    display = _display.get()
    with display(doing, total) if display else nullcontext(lambda: None) as advance:
        for item in items:
            yield item
            advance()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def logged_progress(log: Callable[[str], None]) -> Display:
    """A display for logs, where a bar cannot be drawn: a line every few seconds."""

    @contextmanager
    def display(doing: str, total: int) -> Iterator[Callable[[], None]]:
        done, last = 0, time.monotonic()
        began = last  # of the first step's end, as that one often pays for loading

        def advance() -> None:
            nonlocal done, last, began
            done, now = done + 1, time.monotonic()
            began = now if done == 1 else began
            if now - last >= _LOG_EVERY_S:
                left_s = (now - began) / max(done - 1, 1) * (total - done)
                log(
                    f"{doing}: {done:,} of {total:,}" + f", {duration(left_s)} left" * (left_s >= 1)
                )
                last = now

        yield advance

    return display
