"""The street's classes, with Cityscapes' names and colours where it has them."""

from nameframe_core.dump.records import Color, ObjectClass
from nameframe_core.world.models.catalog.figures import KEYPOINTS
from nameframe_core.world.scenes.static import SKY


def _stuff(name: str, color: Color) -> ObjectClass:
    return ObjectClass(name=name, kind="stuff", color=color)


def _thing(name: str, color: Color) -> ObjectClass:
    keypoints = KEYPOINTS if name in ("person", "rider") else None
    return ObjectClass(name=name, kind="thing", color=color, keypoints=keypoints)


# A job's hash holds these, so they never change.
HASHED = (
    _stuff("road", (128, 64, 128)),
    _stuff("sidewalk", (244, 35, 232)),
    _stuff("building", (70, 70, 70)),
    _stuff("pole", (153, 153, 153)),
    _stuff("traffic light", (250, 170, 30)),
    _stuff("traffic sign", (220, 220, 0)),
    _stuff("vegetation", (107, 142, 35)),
    _stuff("terrain", (152, 251, 152)),
    SKY,
    _stuff("static", (0, 0, 0)),
    _thing("person", (220, 20, 60)),
    _thing("car", (0, 0, 142)),
    _thing("truck", (0, 0, 70)),
    _thing("bus", (0, 60, 100)),
)
FURTHER = (
    _stuff("wall", (102, 102, 156)),
    _stuff("fence", (190, 153, 153)),
    _stuff("guard rail", (180, 165, 180)),
    _stuff("parking", (250, 170, 160)),
    _stuff("ground", (81, 0, 81)),
    _stuff("lane marking", (255, 255, 255)),
    _stuff("crosswalk", (200, 128, 128)),
    _stuff("curb", (196, 196, 196)),
    _stuff("manhole", (100, 128, 160)),
    _stuff("stop line", (255, 200, 200)),
    _stuff("arrow marking", (200, 220, 255)),
    _stuff("hedge", (60, 110, 50)),
    _stuff("bollard", (110, 110, 140)),
    _thing("rider", (255, 0, 0)),
    _thing("bicycle", (119, 11, 32)),
    _thing("motorcycle", (0, 0, 230)),
    _thing("traffic light", (250, 170, 30)),
    _thing("traffic sign", (220, 220, 0)),
    _thing("street furniture", (250, 0, 130)),
)
# What scenery is called where a scenario has taken its class's name. Any other is "static".
BROADER = dict.fromkeys(("lane marking", "stop line", "arrow marking", "crosswalk"), "road")
BROADER |= {"manhole": "road", "parking": "road", "curb": "sidewalk", "ground": "terrain"}
BROADER |= {"wall": "building", "hedge": "vegetation", "bollard": "pole"}
BROADER |= {name: name for name in ("traffic light", "traffic sign")}  # which then stay stuff
