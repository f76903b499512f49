"""Split an export's frames and number its classes, as its history demands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.history import History
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.export.survey import Survey
from nameframe_core.derive.similar import View
from nameframe_core.derive.split import turns
from nameframe_core.derive.split.items import DROPPED, HELD_OUT
from nameframe_core.derive.split.record import SplitRecord
from nameframe_core.derive.split.recorded import RecordedSplit
from nameframe_core.derive.split.strategies import check_dump_count
from nameframe_core.dump.records import ObjectClass
from nameframe_core.formats.classes import ClassTable


@dataclass(frozen=True)
class Decision:
    splits: list[str]  # for each frame
    classes: ClassTable
    elsewhere: tuple[str, ...]  # the splits that this part of a collection leaves to the others
    revisions: dict[str, int]
    notes: tuple[str, ...]


def decide(
    found: Survey,
    classes: ClassTable,
    order: Sequence[str],
    settings: DatasetSettings,
    history: History,
    workers: int | None,
) -> Decision:
    """`order` is the list of classes that was asked for, of which these dumps may have a part."""
    items, views, strategy = found.items, found.views, settings.split_strategy
    if not items:
        raise InputError("There are no frames to export.")
    if strategy == "by_dump" and not history.is_partial:
        check_dump_count(len({item.origin for item in items}), settings.fractions)
    if settings.format == ("semantic",):  # it has no boxes, so `validate` will see none
        views = [view and View(view.signature) for view in views]
    held_out = {split: share for split, share in settings.fractions.items() if split in HELD_OUT}
    split = RecordedSplit(items, views, strategy, settings.fractions, workers, peers=history.peers)
    history.prepare(found, workers)

    with history.opened() as record:
        last, recorded = record.fact(f"export {history.name}", {}), split.recorded(record)
        pins = recorded | split.of_copies(record, recorded)
        has_new_classes = not {c.name for c in classes.classes} <= {*record.fact("classes", ())}
    if last.get("held out", held_out) != held_out:
        split.former = {"train": 1 - sum(last["held out"].values()), **last["held out"]}
    changes_record = has_new_classes or split.former or any(i.key not in recorded for i in items)
    if not changes_record:
        turns.give_up_turn()
    if history.is_shared:
        split.draft(pins, settings.fractions)

    with history.opened(in_turn=True) as record:
        result = split.settle(record)
        kept = () if history.is_partial else last.get("classes", ())
        table = _number_classes(record, classes, order, kept, history)
        facts = {"strategy": strategy, "held out": held_out, "classes": table.names}
        record.set_fact(f"export {history.name}", facts)
        empty = tuple(name for name in settings.fractions if name not in result.splits)
        history.keep(record, found, split.moved, not empty)
        revisions = history.revisions(sorted(found.dumps))
        notes = [*result.notes, *_class_notes(record, table, settings, history)]
        notes += _renumbered(last.get("own things", ()), table, "in the last export here")
    turns.give_up_turn()

    if recorded and last.get("strategy", strategy) != strategy:
        notes.append(
            f"Frames keep the splits that {last['strategy']} gave them, so {strategy} applies only "
            "to new ones. --resplit applies it to all."
        )
    is_part = history.is_partial and (history.peers or strategy == "by_dump")
    elsewhere = empty if is_part and strategy != "source" else ()
    if elsewhere and len(own := {*result.splits} - {DROPPED}) == 1:
        notes.append(
            f"All of this dump is in {own.pop()}, so train on published/, and not on this."
        )
    return Decision(result.splits, table, elsewhere, revisions, tuple(notes))


def _number_classes(
    record: SplitRecord,
    classes: ClassTable,
    order: Sequence[str],
    kept: Sequence[str],
    history: History,
) -> ClassTable:
    """Give new classes the next ids. The table runs up to the last of its own, and of `kept`."""
    kinds: dict[str, str] = {c.name: c.kind for c in classes.classes}
    unknown = {*order} - {*kinds, *record.fact("classes", ())}
    others = dict.fromkeys(unknown, "thing") | (history.class_kinds() if unknown else {})
    asked = {name: kinds.get(name) or others.get(name) for name in (*order, *kinds)}
    things = [*record.fact("things", ()), *(n for n, kind in asked.items() if kind == "thing")]
    every = [*record.fact("classes", ()), *asked]
    tables = []
    for fact, names, own in (
        ("classes", every, classes.classes),
        ("things", things, classes.things),
    ):
        record.set_fact(fact, listed := list(dict.fromkeys(names)))
        by_name = {each.name: each for each in own}
        count = max((n for n, name in enumerate(listed, 1) if name in (*by_name, *kept)), default=0)
        tables.append(
            tuple(
                by_name.get(name)
                or ObjectClass(name=name, kind="thing" if name in things else "stuff")
                for name in listed[:count]
            )
        )

    def index(old: dict[str, int], own: Sequence[ObjectClass], new: Sequence[ObjectClass]) -> dict:
        place = {each.name: number for number, each in enumerate(new)}
        return {name: place[own[number].name] for name, number in old.items()}

    return replace(
        classes,
        classes=tables[0],
        things=tables[1],
        class_index=index(classes.class_index, classes.classes, tables[0]),
        thing_index=index(classes.thing_index, classes.things, tables[1]),
    )


def _class_notes(
    record: SplitRecord, table: ClassTable, settings: DatasetSettings, history: History
) -> Iterator[str]:
    ids = {thing.name: number for number, thing in enumerate(table.things)}
    if table.reserved and not history.is_partial:
        yield (
            f"No frame has {', '.join(table.reserved)} now, but a class keeps its id for good. "
            "--resplit numbers the classes afresh."
        )
    if (asked := [ids[name] for name in settings.classes if name in ids]) != sorted(asked):
        yield "The classes keep their ids, and are not in the order given. --resplit reorders them."
    yield from _renumbered(record.fact("former things", ()), table, "before the resplit")


def _renumbered(former: Sequence[str], table: ClassTable, when: str) -> Iterator[str]:
    ids = {thing.name: number for number, thing in enumerate(table.things)}
    if moved := [
        f"{name} ({old} to {ids[name]})"
        for old, name in enumerate(former)
        if ids.get(name, old) != old
    ]:
        yield f"Class ids differ from those {when}: {', '.join(moved)}."
