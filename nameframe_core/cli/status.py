"""A workspace's status as lines of text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from nameframe_core.cli.terminal import say

if TYPE_CHECKING:
    from nameframe_core.pipeline.status import WorkspaceStatus

_NAMED = 3


def show_status(now: "WorkspaceStatus", *, brief: bool = False) -> None:
    """`brief` leaves out the dumps that are fresh."""
    shown = [dump for dump in now.dumps if not brief or dump.state != "fresh"]
    width = max((len(dump.name) for dump in shown), default=0)
    for dump in shown:
        grade = f"{dump.grade} {dump.score:g}" if dump.grade else ""
        say(f"{dump.name:<{width}}  {dump.state:<11}  {grade:<6}  {dump.reason or ''}".rstrip())
        if dump.outdated and dump.state != "outdated":
            say(f"{'':<{width + 23}}outdated: {dump.outdated}")
        if len(stale := dump.to_derive(retry=False)) > (dump.state != "outdated"):
            say(f"{'':<{width + 23}}stale: {', '.join(stale)}")
    for problem in now.problems:
        say(f"warning: {problem}")
    counts = Counter(dump.state for dump in now.dumps)
    say(f"Dumps: {', '.join(f'{n:,} {state}' for state, n in counts.items()) or 'none'}.")
    worst = next(
        (f"{n} is {s.state}: {s.reason}" for n, s in now.collection.items() if s.reason), None
    )
    members = set(now.membership.members)
    if not worst and (old := sum(d.name in members for d in now.dumps if d.outdated)):
        worst = f"published, but with the old frames of {old:,} outdated dump(s)"
    count = len(members) + len(now.membership.pending)
    say(f"Collection of {count:,}: {worst or 'fresh, and published'}")


def show_plan(now: "WorkspaceStatus") -> None:
    plans = {dump.name: stages for dump in now.dumps if (stages := dump.to_derive(retry=True))}
    for name, stages in plans.items():
        say(f"would derive {name}: {', '.join(stages)}")
    if plans or now.to_collect():
        say("would then refresh what is stale in the collection")
    else:
        say_nothing_to_derive(now)
    for dump in (dump for dump in now.dumps if dump.outdated):
        say(f"{dump.name} is outdated: {dump.outdated}")


def say_nothing_to_derive(now: "WorkspaceStatus") -> None:
    is_outdated = any(dump.outdated for dump in now.dumps)
    say("Nothing to derive, and a backfill never renders." if is_outdated else "Nothing is stale.")


def show_warnings(by_owner: Iterable[tuple[str, Iterable[str]]]) -> None:
    """Each warning once, with the dumps that it is about."""
    owners: dict[str, list[str]] = defaultdict(list)
    for owner, warnings in by_owner:
        for warning in warnings:
            owners[warning] += [owner] * (owner not in owners[warning])
    for warning, names in owners.items():
        more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
        say(f"warning: {', '.join(names[:_NAMED])}{more}: {warning}")
