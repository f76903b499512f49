"""Read Pascal VOC: an XML file for each image, beside it or in `Annotations`."""

import re
from collections.abc import Iterator
from functools import partial
from xml.etree import ElementTree

from nameframe_core.formats.folders import contains, files_under
from nameframe_core.formats.per_image import LabelFiles, number, polygon_label, read_per_image
from nameframe_core.formats.records import Dataset, Label, LabelledImage

VOC_FILES = LabelFiles(".xml", re.compile(rb"<annotation[\s>]"))

_AT_ZERO = re.compile(rb"<[xy]min>\s*(?:-|0(?:\.0*)?\s*<)")
_FRACTIONAL = re.compile(rb"<[xy]min>\s*\d*\.")
_COORDINATE = re.compile(r"[xy]\d*")


def read_voc(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    # VOC counts whole pixels from 1. Tools that measure from the corner show it by a 0, or by
    # fractions; VOC 2012 itself has a few of those.
    votes = [
        (contains(file, _AT_ZERO), contains(file, _FRACTIONAL))
        for file in files_under(dataset.folder)
        if file.suffix.lower() == ".xml" and contains(file, re.compile(b"<bndbox"))
    ]
    from_corner = any(zero for zero, _ in votes) or 2 * sum(v for _, v in votes) > len(votes)
    return read_per_image(VOC_FILES, partial(_parse, 0 if from_corner else 1), dataset, workers)


def _parse(first_pixel: int, image: LabelledImage, text: str) -> str | None:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"is not valid XML ({error})") from None
    if root.tag != "annotation":
        raise ValueError(f"holds <{root.tag}>, and Pascal VOC has <annotation>")
    sides = (root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height"))
    width, height = (int(number(side, "`size`")) for side in sides)
    image.size_wh = (width, height) if min(width, height) > 0 else None  # LabelImg can write 0
    image.labels = [_label(e, n, first_pixel) for n, e in enumerate(root.findall("object"), 1)]
    return root.findtext("filename", "").strip()


def _label(entry: ElementTree.Element, key: int, first_pixel: int) -> Label:
    if not (name := entry.findtext("name", "").strip()):
        raise ValueError(f"has no `name` for object {key}")
    points = [e for e in entry.findall("polygon//*") if _COORDINATE.fullmatch(e.tag)]
    polygon = [number(point.text, f"the polygon of object {key}") for point in points]
    polygons = [polygon] if len(polygon) >= 6 and len(polygon) % 2 == 0 else []
    crowd = entry.findtext("difficult", "").strip().lower() in ("1", "true")  # never scored
    if polygons and entry.find("bndbox") is None:
        return polygon_label(name, key, polygons)._replace(crowd=crowd)
    left, top, right, bottom = (
        number(entry.findtext(f"bndbox/{tag}"), f"`{tag}` of object {key}")
        for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    left, top = left - first_pixel, top - first_pixel
    return Label(name, (left, top, right - left, bottom - top), key, crowd, polygons)
