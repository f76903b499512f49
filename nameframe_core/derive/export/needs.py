"""What a format may need of a dump. All of it is checked before anything is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.classes import ClassTable
from nameframe_core.derive.export.contract import Format
from nameframe_core.dump.reader import Dump


@dataclass(frozen=True)
class Need:
    words: str
    is_met: Callable[[Dump, ClassTable], bool]
    remedy: str
    by_every_dump: bool = True


NEEDS = {
    "rgb": Need(
        "a colour image of each frame",
        lambda dump, _: all(entry.image for entry in dump.entries()),
        "Capture with the `rgb` modality, or import with the images.",
    ),
    "things": Need(
        "a class of things to box",
        lambda _, classes: bool(classes.things),
        "Add actors, or choose a format of whole-image masks.",
        by_every_dump=False,
    ),
}


def check_needs(
    formats: Mapping[str, type[Format]], dumps: Sequence[Dump], classes: ClassTable
) -> None:
    askers = {need: name for name, kind in reversed(list(formats.items())) for need in kind.needs}
    for key, name in askers.items():
        need = NEEDS[key]
        lacking = [dump.name for dump in dumps if not need.is_met(dump, classes)]
        if lacking and (need.by_every_dump or len(lacking) == len(dumps)):
            raise InputError(
                f"The {name} format needs {need.words}, which {lacking[0]} lacks. {need.remedy}"
            )
