"""Cityscapes' 19 classes for training, in the order of their train ids."""

from dataclasses import replace

from nameframe_core.dump.records import Color, ObjectClass
from nameframe_core.formats.classes import ClassTable

_COLORS: dict[str, Color] = {
    "road": (128, 64, 128),
    "sidewalk": (244, 35, 232),
    "building": (70, 70, 70),
    "wall": (102, 102, 156),
    "fence": (190, 153, 153),
    "pole": (153, 153, 153),
    "traffic light": (250, 170, 30),
    "traffic sign": (220, 220, 0),
    "vegetation": (107, 142, 35),
    "terrain": (152, 251, 152),
    "sky": (70, 130, 180),
    "person": (220, 20, 60),
    "rider": (255, 0, 0),
    "car": (0, 0, 142),
    "truck": (0, 0, 70),
    "bus": (0, 60, 100),
    "train": (0, 80, 100),
    "motorcycle": (0, 0, 230),
    "bicycle": (119, 11, 32),
}
_FIRST_THING = 11
# What Cityscapes counts as part of another class, or names otherwise.
_PART_OF = dict.fromkeys(("lane marking", "stop line", "arrow marking", "road line"), "road")
_PART_OF |= {"crosswalk": "road", "manhole": "road", "curb": "sidewalk", "bollard": "pole"}
_PART_OF |= {"hedge": "vegetation", "pedestrian": "person"}


def with_train_ids(classes: ClassTable) -> ClassTable:
    """Classes are matched by their exported names. Any other is void."""
    train_ids, index = {name: number for number, name in enumerate(_COLORS)}, {}
    for own, number in classes.class_index.items():
        name = classes.classes[number].name.lower().replace("_", " ")
        if (name := _PART_OF.get(name, name)) in train_ids:
            index[own] = train_ids[name]
    listed = tuple(
        ObjectClass(name=name, kind="thing" if number >= _FIRST_THING else "stuff", color=color)
        for number, (name, color) in enumerate(_COLORS.items())
    )
    return replace(classes, classes=listed, class_index=index, has_void=True)
