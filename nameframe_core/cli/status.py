"""A workspace's status as lines of text."""

from collections import Counter
from typing import TYPE_CHECKING

from nameframe_core.cli.terminal import say

if TYPE_CHECKING:
    from nameframe_core.pipeline.status import WorkspaceStatus


def show_status(now: "WorkspaceStatus", *, brief: bool = False) -> None:
    """`brief` leaves out the dumps that are fresh."""
    shown = [dump for dump in now.dumps if not brief or dump.state != "fresh"]
    width = max((len(dump.name) for dump in shown), default=0)
    for dump in shown:
        grade = f"{dump.grade} {dump.score:g}" if dump.grade else ""
        say(f"{dump.name:<{width}}  {dump.state:<11}  {grade:<6}  {dump.reason or ''}".rstrip())
        if len(stale := dump.to_derive(retry=False)) > 1:
            say(f"{'':<{width + 23}}stale: {', '.join(stale)}")
    for problem in now.problems:
        say(f"warning: {problem}")
    counts = Counter(dump.state for dump in now.dumps)
    say(f"Dumps: {', '.join(f'{n:,} {state}' for state, n in counts.items()) or 'none'}.")
    worst = next(
        (f"{n} is {s.state}: {s.reason}" for n, s in now.collection.items() if s.reason), None
    )
    say(f"Collection of {len(now.membership.members):,}: {worst or 'fresh, and published'}")


def show_plan(now: "WorkspaceStatus") -> None:
    plans = {dump.name: stages for dump in now.dumps if (stages := dump.to_derive(retry=True))}
    for name, stages in plans.items():
        say(f"would derive {name}: {', '.join(stages)}")
    if plans or now.to_collect():
        say("would then refresh what is stale in the collection")
    else:
        say("Nothing is stale.")
