"""The commands that make a valid copy of a dataset: an import, and an export."""

import os
import shlex
from itertools import count
from pathlib import Path

from nameframe_core.base.names import to_name
from nameframe_core.derive.validate.records import Validation
from nameframe_core.formats.discovery import Layout
from nameframe_core.formats.records import WITHOUT_BOXES, Dataset

# The checks whose faults `import --repair` leaves out, and those that any export is free of.
_LEFT_OUT = frozenset(
    {"missing_image", "corrupt_image", "image_size", "malformed_label", "malformed_annotation"}
    | {"coordinates_out_of_range", "unknown_class", "orphan_label", "duplicate_id"}
    | {"degenerate_box", "box_outside_image"}
)
_REWRITTEN = frozenset(
    {"lost_labels", "mixed_labels", "empty_split", "no_held_out_split", "wrong_area"}
    | {"bad_config", "unportable_config"}
)


def repair_commands(given: Path, layout: Layout, result: Validation) -> tuple[str, ...]:
    """For a POSIX shell. There are none if they would fix nothing, or could not run."""
    checks, leaks = {finding.check: finding.count for finding in result.findings}, len(result.leaks)
    if sum(checks.get(check, 0) for check in ("missing_image", "corrupt_image")) >= result.images:
        return ()
    dataset = next((each for each in layout.datasets if each.kind not in WITHOUT_BOXES), None)
    if dataset is None or any(fault.blocking and not fault.image for fault in dataset.faults):
        return ()
    if not leaks and (_LEFT_OUT | _REWRITTEN).isdisjoint(checks):
        return ()
    dump, out = (_free_place(layout.root, ending) for ending in ("dump", "repaired"))
    # One COCO file is graded with those of the other splits, and would be imported alone.
    source = layout.root if given.suffix.lower() == ".json" else given
    imports = [
        "import",
        _argument(source),
        dump,
        *["--repair"] * (not _LEFT_OUT.isdisjoint(checks)),
    ]
    exports = ["dataset", dump, out, "--format", "yolo,coco" if layout.export else _format(dataset)]
    if 2 * leaks < result.held_out and "empty_split" not in checks:  # else too little would be left
        exports += ["--split-strategy", "source"]
    return tuple(shlex.join(["nameframe", *words]) for words in (imports, exports))


def _format(dataset: Dataset) -> str:
    """One that holds all that its labels do."""
    if dataset.kind not in ("yolo", "darknet"):
        return "coco"
    found = "yolo"
    for label in (label for image in dataset.images() for label in image.labels or ()):
        if not label.polygons:  # in a pose dataset, every row has keypoints
            return "yolo-pose" if label.keypoints else "yolo"
        found = "yolo-seg"
    return found


def _free_place(root: Path, ending: str) -> str:
    """In the working folder, unless that is within the dataset, which is only read."""
    folder = root.parent if Path.cwd().is_relative_to(root.resolve()) else Path()
    names = (f"{to_name(root.name)}-{ending}{f'-{n}' * (n > 1)}" for n in count(1))
    return _argument(next(folder / name for name in names if not os.path.lexists(folder / name)))


def _argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
