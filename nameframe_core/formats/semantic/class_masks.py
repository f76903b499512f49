"""Semantic masks, which follow from identity: every surface is an actor with a class."""

from itertools import count

import numpy as np

from nameframe_core.dump.colors import class_color, identity_color
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Color
from nameframe_core.formats.classes import ClassTable, backdrop
from nameframe_core.formats.semantic.legend import Legend, LegendEntry


class ClassMasks:
    def __init__(self, classes: ClassTable) -> None:
        self._classes = classes
        self.legend = Legend([c.name for c in classes.classes], _distinct_colors(classes))

    def indices(self, frame: Frame, owners: np.ndarray) -> np.ndarray:
        """The class index of each pixel, from its owner's place in the frame's actors, or -1."""
        # One with a 3D box is only hard to make out, and its pixels are surely of its class.
        names = [None if a.ignore and not a.size else a.class_name for a in frame.record.actors]
        index, void = self._classes.class_index, self.legend.void
        table = [index.get(name or "", void) for name in (*names, backdrop(frame.dump))]
        return self.legend.indices(table)[owners]

    def entries(self) -> list[LegendEntry]:
        listed = zip(self._classes.classes, self.legend.colors.tolist(), strict=True)
        return [
            LegendEntry(id=number, name=c.name, rgb=(r, g, b), kind=c.kind)
            for number, (c, (r, g, b)) in enumerate(listed)
        ]


def _distinct_colors(classes: ClassTable) -> list[Color]:
    """Each class keeps its own colour, unless it has none or an earlier class took it."""
    taken: dict[Color, int] = {(0, 0, 0): -1} if classes.has_void else {}
    for number, each in enumerate(classes.classes):
        if each.color:
            taken.setdefault(each.color, number)
    colors = {number: color for color, number in taken.items()}
    spare = (class_color(n) if n < 200 else identity_color(n) for n in count())
    for number in range(len(classes.classes)):
        if number not in colors:
            colors[number] = next(color for color in spare if color not in taken)
            taken[colors[number]] = number
    return [colors[number] for number in range(len(classes.classes))]
