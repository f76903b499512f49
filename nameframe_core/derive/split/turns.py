"""The order in which runs that work side by side add frames to a workspace's record.

Each split depends on those before it, so a fixed order gives the same bytes on any number of cores.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_POLL_S = 0.02
_ticket: ContextVar[Path | None] = ContextVar("ticket", default=None)


def issue_tickets(folder: Path, count: int) -> list[Path]:
    """One for each run, in a new folder. The runs must start in this order."""
    folder.mkdir(parents=True)
    tickets = [folder / f"{number:09}" for number in range(count)]
    for ticket in tickets:
        ticket.touch()
    return tickets


@contextmanager
def holding(ticket: Path) -> Iterator[None]:
    token = _ticket.set(ticket)
    try:
        yield
    finally:
        give_up_turn()
        _ticket.reset(token)


def wait_for_turn() -> None:
    ticket = _ticket.get()
    while ticket and ticket.exists() and min(ticket.parent.iterdir()) != ticket:
        time.sleep(_POLL_S)


def give_up_turn() -> None:
    if ticket := _ticket.get():
        ticket.unlink(missing_ok=True)
