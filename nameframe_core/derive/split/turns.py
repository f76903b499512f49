"""The order in which runs that work side by side add frames to a workspace's record.

Each split depends on those before it, so a fixed order gives the same bytes on any number of cores.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

_POLL_S, _PATIENCE_S = 0.05, 120
_ticket: ContextVar[Path | None] = ContextVar("ticket", default=None)


@contextmanager
def issuing_tickets(parent: Path, count: int) -> Iterator[list[Path]]:
    """One for each run, in a folder of their own. The runs must start in this order."""
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory("", "turns-", parent, ignore_cleanup_errors=True) as folder:
        shutil.copymode(parent, folder)  # another machine's worker may be another user
        tickets = [Path(folder, f"{number:09}.turn").absolute() for number in range(count)]
        for ticket in tickets:
            ticket.touch()
        yield tickets


def _lock(ticket: Path) -> FileLock:
    return FileLock(ticket.with_suffix(".lock"))


@contextmanager
def holding(ticket: Path | None) -> Iterator[None]:
    if not (ticket and ticket.exists()):
        yield
        return
    token = _ticket.set(ticket)
    try:
        with _lock(ticket):
            yield
    finally:
        give_up_turn()
        _ticket.reset(token)


def wait_for_turn() -> None:
    """An earlier run that has died, or does not start, is waited for only a while."""
    ticket, seen_s = _ticket.get(), time.monotonic()
    while ticket and ticket.exists():
        if (first := min(ticket.parent.glob("*.turn"), default=ticket)) == ticket:
            return
        time.sleep(_POLL_S)
        try:
            with _lock(first).acquire(blocking=False):
                if time.monotonic() > seen_s + _PATIENCE_S:
                    first.unlink(missing_ok=True)
        except (Timeout, FileNotFoundError):
            seen_s = time.monotonic()


def give_up_turn() -> None:
    if ticket := _ticket.get():
        ticket.unlink(missing_ok=True)
