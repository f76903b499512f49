"""The classes of an export."""

from collections.abc import Iterable
from dataclasses import dataclass

from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Keypoints, ObjectClass


@dataclass(frozen=True)
class ClassTable:
    classes: tuple[ObjectClass, ...]  # semantic ids count these from 0
    things: tuple[ObjectClass, ...]  # YOLO counts these from 0, and COCO from 1
    class_index: dict[str, int]  # by a dump's own name for the class; left out if not chosen
    thing_index: dict[str, int]
    has_void: bool  # whether a pixel can be of no class that is exported

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    @property
    def reserved(self) -> tuple[str, ...]:
        """The things that only hold their ids: earlier exports had them, and this one has not."""
        used = set(self.thing_index.values())
        return tuple(each.name for number, each in enumerate(self.things) if number not in used)


def backdrop(dump: Dump) -> str | None:
    """The class that the dump's black pixels take."""
    names = {c.name.lower(): c.name for c in dump.header.classes}
    return names.get("background") or names.get("sky")


def all_keypoints(classes: Iterable[ObjectClass]) -> Keypoints:
    """The keypoints of several classes as one list, in which equal names share a place."""
    sets = [c.keypoints for c in classes if c.keypoints]
    names = list(dict.fromkeys(name for each in sets for name in each.names))

    def pairs(kind: str) -> tuple[tuple[int, int], ...]:
        named = ((each.names[a], each.names[b]) for each in sets for a, b in getattr(each, kind))
        return tuple(dict.fromkeys((names.index(a), names.index(b)) for a, b in named))

    return Keypoints(names=tuple(names), skeleton=pairs("skeleton"), flip=pairs("flip"))
