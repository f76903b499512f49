"""Read a large COCO file without holding its masks: parsed, they take ten times their text.

One pass notes where each annotation lies, and each is read again when its image is checked.
"""

import json
import re
from array import array
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nameframe_core.derive.validate.coco_annotations import is_number

_WINDOW = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


# Where an annotation's text lies in its file, as a start and a length; or the annotation itself.
Place = tuple[int, int] | dict[str, Any]


def is_id(value: Any) -> bool:
    return is_number(value) or type(value) in (int, str)


class Annotations:
    """What the checks across a file need of its annotations, in 28 bytes for each."""

    def __init__(self, found: Iterable[tuple[Any, int, int]]) -> None:
        """Each comes with its start and length. Those of no length are held whole."""
        self.nameless = self.with_masks = 0  # how many have no id, and so are left out; or a mask
        self.categories: set[Any] = set()
        self.with_zero_id: set[Any] = set()  # the ids of the images that have such an annotation
        self.with_text_id: set[Any] = set()
        self._images: dict[Any, int] = {}  # an image's id -> its number, by first mention
        self._owners, self._hashes = array("i"), array("q")
        self._starts, self._lengths = array("q"), array("q")
        self._held: list[dict[str, Any]] = []
        for value, start, length in found:
            if isinstance(value, dict) and is_id(value.get("id")):
                self._add(value, start, length)
            else:
                self.nameless += 1

    def _add(self, value: dict[str, Any], start: int, length: int) -> None:
        key, image, category = value["id"], value.get("image_id"), value.get("category_id")
        self.with_masks += bool(value.get("segmentation"))
        if is_id(category):
            self.categories.add(category)
        image = image if is_id(image) else None
        if key == 0:
            self.with_zero_id.add(image)
        if isinstance(key, str) and not key.isdigit():
            self.with_text_id.add(image)
        self._owners.append(self._images.setdefault(image, len(self._images)))
        self._hashes.append(hash(key))
        if length:
            self._starts.append(start)
            self._lengths.append(length)
        else:
            self._held.append(value)

    def __len__(self) -> int:
        return len(self._owners)

    def place(self, number: int) -> Place:
        return self._held[number] if self._held else (self._starts[number], self._lengths[number])

    def doubtful(self, listed: Container[Any]) -> Iterator[Place]:
        """In order, those whose image is not `listed`, or whose id may be another's too."""
        _, which, counts = np.unique(self._hashes, return_inverse=True, return_counts=True)
        unlisted = [number for image, number in self._images.items() if image not in listed]
        found = (counts > 1)[which] | np.isin(self._owners, unlisted)
        return map(self.place, np.flatnonzero(found).tolist())

    def by_image(self) -> Iterator[tuple[Any, list[Place]]]:
        order = np.argsort(self._owners, kind="stable")
        cuts = pairwise([0, *np.bincount(self._owners).cumsum().tolist()]) if len(self) else ()
        for image, (start, stop) in zip(self._images, cuts, strict=True):
            yield image, list(map(self.place, order[start:stop].tolist()))


def fetch(file: Path, places: Iterable[Place]) -> Iterator[dict[str, Any]]:
    with file.open("rb") as stream:
        for place in places:
            if isinstance(place, dict):
                yield place
            else:
                stream.seek(place[0])
                yield _DECODER.raw_decode(stream.read(place[1]).decode())[0]


def skim(file: BinaryIO) -> dict[str, Any]:
    """The file's object, with `Annotations` in place of that list.

    Raises ValueError, with no useful message, unless it is a JSON object in plain UTF-8.
    """
    text, content = _Text(file), {}
    for _ in text.members("{", "}"):
        key = text.value(":")[0]
        if not isinstance(key, str):
            raise ValueError
        text.take(":")
        if key == "annotations" and text.peek() == "[":
            content[key] = Annotations(text.value(",]") for _ in text.members("[", "]"))
        else:
            content[key] = text.value(",}")[0]
    if text.peek():
        raise ValueError
    return content


class _Text:
    """A window on a file. It is held as Latin-1, so that a character is a byte."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._text = file, ""
        self._start = self._at = 0  # of the window in the file, and of the reader in the window

    def _read_on(self) -> bool:
        rest = self._text[self._at :]
        more = self._file.read(max(_WINDOW, len(rest)))
        self._text, self._start, self._at = rest + more.decode("latin-1"), self._start + self._at, 0
        return bool(more)

    def _past_space(self, at: int) -> int:
        space = _SPACE.match(self._text, at)
        assert space
        return space.end()

    def peek(self) -> str:
        """The next character that is no space, or nothing at the end of the file."""
        self._at = self._past_space(self._at)
        while self._at == len(self._text) and self._read_on():
            self._at = self._past_space(0)
        return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> None:
        if self.peek() != mark:
            raise ValueError
        self._at += 1

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of an object or a list, for the caller to read it."""
        self.take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self.take(closing)

    def value(self, followers: str) -> tuple[Any, int, int]:
        """The next value, its place and its length. What follows shows that it was not cut off."""
        self.peek()
        while True:
            with suppress(ValueError):
                value, end = _DECODER.raw_decode(self._text, self._at)
                if self._text.startswith(tuple(followers), self._past_space(end)):
                    break
            if not self._read_on():
                raise ValueError
        start, source, self._at = self._start + self._at, self._text[self._at : end], end
        if not source.isascii():
            value = json.loads(source.encode("latin-1").decode())
        return value, start, len(source)
