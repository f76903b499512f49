"""Refuse a plan that asks for a group of actors and never places one, before it is rendered."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import Spawn
from nameframe_core.world.plan import ActorPlan, Plan

_EPISODES, _PILES = 50, 3  # in which a group is asked for in vain, before it is given up
# By the start of a refusal.
_ADVICE = {
    "overlap": "Widen `region`, or lower `count`.",
    "too large": "Check its `units`, or make what holds it larger.",
    "no room": "Make what holds them larger, or lower `count`.",
    "fell out": "Make the container larger, or lower `count`.",
    "fell off": "Drop them onto something wider, or lower `count`.",
    "never settled": "Give them more room, or lower `count`.",
    "not inside": "Check the container's `up` and `size`, or drop them `onto` it.",
    "no target": "Give the target more room.",
}


def check_placed(plan: Plan, episodes: Iterable[Sequence[Spawn]]) -> None:
    """It reads no further than the episode by which every group has had an actor placed."""
    waiting, failures = set(range(len(plan.actors))), Counter[int]()
    reasons: dict[int, Counter[str]] = {}
    for number, spawns in enumerate(episodes, 1):
        asked = [spawn for spawn in spawns if spawn.group in waiting]
        waiting -= {spawn.group for spawn in asked if spawn.reason is None}
        classes = {str(spawn.id): spawn.class_name for spawn in spawns}
        for spawn in asked:
            reasons.setdefault(spawn.group, Counter())[_named(spawn.reason or "", classes)] += 1
        failures.update(waiting & {spawn.group for spawn in asked})
        if number >= _PILES:  # these are seldom asked for, if ever
            waiting &= set(failures)
        if all(failures[n] >= (_PILES if plan.actors[n].drop else _EPISODES) for n in waiting):
            break
    if failed := sorted(waiting & set(failures), key=lambda n: (bool(plan.actors[n].drop), n)):
        group = plan.actors[failed[0]]
        [(reason, _)] = reasons[failed[0]].most_common(1)
        raise InputError(
            f"None of actors[{failed[0]}] ({group.class_name}) could be placed, of "
            f"{reasons[failed[0]].total():,} tried. {reason[0].upper()}{reason[1:]}. "
            f"{_advice(group, reason)}"
        )


def _named(reason: str, classes: Mapping[str, str]) -> str:
    """With the class of the actor that was in the way."""
    return re.sub(r"actor (\d+)", lambda m: f"{m[0]} ({classes.get(m[1], 'scenery')})", reason)


def _advice(group: ActorPlan, reason: str) -> str:
    if not reason.startswith("overlap"):
        return _ADVICE[reason.partition(":")[0]]
    move = "Move or widen its `region`" if group.region else "Change its `position`"
    if "taken by actor" not in reason or "(scenery)" in reason:
        return f"{move}."
    return (
        f"{move}. An actor takes up its whole box, even if it is hollow: to put these in or on "
        "one, give it a `name`, and give these `drop: {into: NAME}` or `drop: {onto: NAME}`."
    )


def refusal_causes(plan: Plan, spawns: Iterable[Spawn]) -> list[str]:
    """Unlabelled clutter only fills what room there is, so a want of it is no news."""
    clutter = {known.name for known in plan.classes if known.kind == "stuff"}
    causes = ((s.reason.partition(":")[0], s.class_name) for s in spawns if s.reason)
    return [cause for cause, name in causes if cause != "overlap" or name not in clutter]


def refusal_notes(causes: Mapping[str, int]) -> tuple[str, ...]:
    """`causes` counts refusals by the words before their colon."""
    return tuple(
        f"{count:,} spawns were refused "
        + ("for want of room" if cause == "overlap" else f"({cause})")
        + f"; each frame's spawn_manifest.json says why. {_ADVICE.get(cause, '')}".rstrip()
        for cause, count in sorted(causes.items())
    )
