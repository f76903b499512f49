"""DOTA's oriented boxes: `<split>/images` and `<split>/labelTxt`, in pixels."""

from nameframe_core.base.errors import InputError
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.rectangles import least_rectangle, row_outline
from nameframe_core.formats.writer import Format, Sample, WriterSettings


class Dota(Format):
    options = ("drop_rejected",)
    columns = ("rle", "polygons")

    @classmethod
    def check(cls, classes: ClassTable, settings: WriterSettings) -> None:
        names = _names(classes)
        if clash := next((name for name in names if names.count(name) > 1), None):
            raise InputError(
                f'DOTA has no spaces in its names, so two classes would be "{clash}". Use --rename.'
            )

    def write(self, sample: Sample) -> None:
        # Its loaders look for nothing but PNG.
        self.copy_as_png(sample, sample.split, "images", f"{sample.stem}.png")
        names, lines = _names(self.classes), []
        for row in (*sample.instances, *sample.ignore_regions()):
            corners = " ".join(f"{v:z.2f}" for v in least_rectangle(row_outline(sample, row)).flat)
            difficult = bool(row["rejected"] or row["crowd"])
            lines.append(f"{corners} {names[self.classes.thing_index[row['class']]]} {difficult:d}")
        self.append(self.path(sample.split, "labelTxt", f"{sample.stem}.txt"), lines)

    def finish(self) -> None:
        self.append(self.path("classes.txt"), _names(self.classes))


def _names(classes: ClassTable) -> list[str]:
    return ["-".join(thing.name.split()) for thing in classes.things]
