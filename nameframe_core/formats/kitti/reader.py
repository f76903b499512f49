"""Read KITTI's object labels: a text file for each image, with a row of 15 values for an object."""

import re

from nameframe_core.formats.per_image import LabelFiles, number
from nameframe_core.formats.records import IGNORED_CLASS, Label, LabelledImage

KITTI_FILES = LabelFiles(
    ".txt", re.compile(rb"\A\W*[A-Za-z][^\n:]{0,99}?(?:[ \t]+-?\d[\d.e+-]*){14}")
)

_FIRST_NUMBER = re.compile(r"\s+(?=-?\.?\d)")


def parse_kitti(image: LabelledImage, text: str) -> None:
    labels = []
    for key, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line:
            continue
        name, *rest = _FIRST_NUMBER.split(line, maxsplit=1)
        if len(words := "".join(rest).split()) not in (14, 15):  # results add a score
            raise ValueError(f":{key} has {len(words)} values after its type, and KITTI has 14")
        left, top, right, bottom = (number(word, f"the box of line {key}") for word in words[3:7])
        ignored = name.lower() == IGNORED_CLASS.lower()
        box = left, top, right - left, bottom - top
        labels.append(Label(IGNORED_CLASS if ignored else name, box, key, ignored))
    image.labels = labels
