"""What a split knows of each frame, and what it gives back."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

SPLITS = ("train", "val", "test")
HELD_OUT = SPLITS[1:]
DROPPED = "dropped"


@dataclass(frozen=True, slots=True)
class Item:
    name: str  # "<dump name>/<frame>"
    key: str  # from its content: the same if its dump is renamed, or its frames are renumbered
    origin: str  # the name of the dump that rendered it: its own, or its parent's
    instant: str  # shared by frames that never part: a moment's cameras, a frame's augmentations
    layout: str | None  # shared by frames with the very same things in the very same pixels
    sequence: str | None
    step: int | None
    classes: tuple[str, ...]  # one for each instance
    may_be_video: bool = False  # its source did not say whether it follows the frame before it
    split: str | None = None  # in the dataset that it was imported from
    stem: str | None = None  # of its file there
    arrangement: str | None = None  # shared by renders of one draw, whatever their light or size
    family: tuple[str, ...] = ()  # the fingerprints of its dump and of that dump's parent
    image: str | None = None  # the hash of its colour image
    conditions: bytes = b"{}"  # its drawn values, as JSON


@dataclass(frozen=True)
class SplitResult:
    splits: list[str]  # for each item: one of SPLITS, or DROPPED
    notes: tuple[str, ...] = ()


def gather(keys: Iterable[Hashable]) -> list[list[int]]:
    """The places of equal keys, in order of first appearance."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return list(places.values())
