"""Tell the images that show nothing from those that nobody has labelled yet."""

from collections import Counter
from collections.abc import Iterable


def unfinished_splits(kind: str, images: Iterable[tuple[str, bool]]) -> set[str]:
    """The splits in which an image with no label file cannot be taken for background.

    `images` gives each one's split, and whether it has a label file. Only YOLO defines a missing
    file as background, and no finished dataset is mostly that.
    """
    counts = Counter(images)
    allows_background = kind in ("yolo", "darknet")
    return {
        split
        for split, _ in counts
        if counts[split, False] > allows_background * counts[split, True]
    }
