"""What a format may need of a dump. All of it is checked before anything is written."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.split.items import Item
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.modalities import MODALITIES, RGB
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import LENSES, ROLLING_SHUTTER, FrameRecord
from nameframe_core.formats.bop.models import Shape
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.depth_sensor import EXACT
from nameframe_core.formats.writer import Format

_SIZES_PER_MODEL = 8


@dataclass(frozen=True)
class Need:
    words: str
    is_met: Callable[[Dump, ClassTable], bool]
    remedy: str
    by_every_dump: bool = True


def _modality(name: str, file: str) -> Need:
    return Need(
        f"{file} for each frame",
        lambda dump, _: all(file in entry.files for entry in dump.entries()),
        f"Capture with the `{name}` modality.",
    )


def _in_every_frame(holds: Callable[[FrameRecord], object]) -> Callable[[Dump, ClassTable], bool]:
    def is_met(dump: Dump, _: ClassTable) -> bool:
        for frame in dump.frames():
            with suppress(BadFrame):  # labelling will stop at it, or skip it
                if not holds(frame.record):
                    return False
        return True

    return is_met


def _has_masks(dump: Dump, classes: ClassTable) -> bool:
    def holds(frame: FrameRecord) -> bool:
        exported = (a for a in frame.actors if a.class_name in classes.thing_index)
        return all(a.polygons or a.rle or a.crowd or a.ignore for a in exported)

    return _in_every_frame(holds)(dump, classes)


def _has_models(dump: Dump, classes: ClassTable) -> bool:
    def holds(frame: FrameRecord) -> bool:
        exported = (a for a in frame.actors if a.class_name in classes.thing_index and not a.ego)
        stored = dump.header.models or {}
        return all(a.model in stored and a.model_to_world and a.model_scale for a in exported)

    return _in_every_frame(holds)(dump, classes)


def _has_few_sizes(dump: Dump, classes: ClassTable) -> bool:
    sizes: dict[str, set[Shape]] = defaultdict(set)

    def holds(frame: FrameRecord) -> bool:
        for actor in frame.actors:
            if actor.class_name in classes.thing_index and actor.model and actor.model_scale:
                sizes[actor.model].add(Shape.of(actor))
        return all(len(each) <= _SIZES_PER_MODEL for each in sizes.values())

    return _in_every_frame(holds)(dump, classes)


NEEDS = {
    "rgb": Need(
        "a colour image of each frame",
        lambda dump, _: all(entry.image for entry in dump.entries()),
        "Capture or import it with images. The coco and semantic formats can do without any.",
    ),
    "things": Need(
        "a class of things to box",
        lambda _, classes: bool(classes.things),
        "Add actors, or use the semantic format.",
        by_every_dump=False,
    ),
    "keypoints": Need(
        "a class with keypoints",
        lambda _, classes: any(thing.keypoints for thing in classes.things),
        "Map `keypoints` to a model's bones in the scenario.",
        by_every_dump=False,
    ),
    "camera": Need(
        "the camera's pose and K",
        _in_every_frame(lambda f: f.camera and f.camera.K and f.camera.world_to_camera),
        "Use yolo or coco for it.",
    ),
    "intrinsics": Need(
        "the camera's K",
        _in_every_frame(lambda frame: frame.camera_model),
        "Import it with --fov-deg, or leave the depth exact.",
    ),
    "pinhole": Need(
        "a camera that K describes alone, with no `distortion` or `fisheye`",
        lambda dump, _: set(LENSES).isdisjoint(dump.header.requires or ()),
        "Use coco or sensors, which hold the lens, or capture without it.",
    ),
    "masks": Need(
        "a mask for each object",
        lambda dump, classes: not dump.header.has_given_labels or _has_masks(dump, classes),
        "No mask is made up from a box: use yolo or coco for it.",
    ),
    "models": Need(
        "the rigid model of each object, and its pose",
        _has_models,
        "A capture stores them for model files and built-in shapes that are not animated. Leave "
        "other classes out with --classes, or capture the scenario again if the dump is older.",
    ),
    "model_sizes": Need(
        f"each model in at most {_SIZES_PER_MODEL} sizes",
        _has_few_sizes,
        "A pose has no scale there: capture with a `size` or `height` that is not random, or "
        "leave the class out with --classes.",
    ),
    "one_instant": Need(
        "one pose for all the rows of an image",
        lambda dump, _: ROLLING_SHUTTER not in (dump.header.requires or ()),
        "It has a rolling shutter: use coco, or capture without `readout_s`.",
    ),
    "sequences": Need(
        "frames that follow one another in time",
        lambda dump, _: all(entry.sequence is not None for entry in dump.entries()),
        "Capture with a `sequence` section.",
    ),
    "tracks": Need(
        "ids that follow their objects",
        _in_every_frame(lambda frame: not any(actor.inferred for actor in frame.actors)),
        "Its instances were inferred in each frame alone. Import instance masks.",
    ),
    **{name: _modality(name, each.file) for name, each in MODALITIES.items() if each is not RGB},
    "identity": Need(
        "the class of every pixel",
        lambda dump, _: not dump.header.has_given_labels,
        "It holds only a dataset's own labels: use yolo or coco for it.",
    ),
}


def lack_images(dumps: Sequence[Dump]) -> bool:
    """Whether these are masks alone, of which some formats can export the labels."""
    return not any(entry.image for dump in dumps for entry in dump.entries())


def check_needs(
    formats: Mapping[str, type[Format]],
    dumps: Sequence[Dump],
    classes: ClassTable,
    settings: DatasetSettings,
) -> None:
    stuff = [c.name for c in classes.classes if c.kind == "stuff" and c.name in settings.classes]
    if stuff and not any(kind.per_pixel for kind in formats.values()):
        raise InputError(
            f'--classes names "{stuff[0]}", which is stuff and gets no boxes. Leave it out, add '
            "the semantic format, or make it a thing: `import --things`, or a scenario's actor."
        )
    askers = {need: f"The {name} format" for name, kind in formats.items() for need in kind.needs}
    for name, kind in formats.items():  # these follow from what it reads
        if kind.per_pixel or {"rle", "polygons"} & set(kind.columns):
            askers.setdefault("identity" if kind.per_pixel else "masks", f"The {name} format")
    if "camera" in askers:  # whatever projects by K alone would be wrong through a lens
        askers.setdefault("pinhole", askers["camera"])
    if settings.depth_sensor != EXACT:
        if not any("depth_sensor" in kind.options for kind in formats.values()):
            raise InputError("--depth-sensor needs a format that holds depth, such as sensors.")
        askers["intrinsics"] = "--depth-sensor"
    if settings.real:
        askers.setdefault("rgb", "--real")
    if settings.amodal_boxes:
        askers["amodal"] = "--amodal-boxes"
    if (asker := askers.pop("rgb_or_none", None)) and not lack_images(dumps):
        askers.setdefault("rgb", asker)
    for key, name in askers.items():
        need = NEEDS[key]
        lacking = [dump.name for dump in dumps if not need.is_met(dump, classes)]
        if lacking and (need.by_every_dump or len(lacking) == len(dumps)):
            raise InputError(f"{name} needs {need.words}, which {lacking[0]} lacks. {need.remedy}")
    for kind in formats.values():
        kind.check(classes, settings)


def check_chosen_classes(
    settings: DatasetSettings, classes: ClassTable, items: Sequence[Item]
) -> None:
    """Refuse a class of things that --classes names, and that no frame has a box of."""
    if all(FORMATS.load(name).per_pixel for name in settings.format):
        return
    labelled = frozenset[str]().union(*{item.classes for item in items})
    for thing in classes.things:
        if thing.name in settings.classes and thing.name not in labelled:
            raise InputError(
                f'--classes names "{thing.name}", which gets no boxes: it is never visible, or the '
                "label rules reject it, as `label` shows. Leave it out, or relax the rule."
            )
