"""Read a large COCO file without holding its masks: parsed, they take ten times their text.

One pass notes where each annotation lies, and each is read again with its image. ijson does not
serve: it gives no byte offsets, refuses the NaN and the long integers that pycocotools accepts, and
needs a pass for each top-level key, which takes five times as long in all.
"""

import json
import re
from array import array
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from nameframe_core.base import limits
from nameframe_core.base.documents import parse_json, read_bytes, read_json
from nameframe_core.base.files import decode_text

_MIN_SKIMMED = 4 << 20  # bytes; a smaller file is parsed once, and held
_WINDOW = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


# Where an annotation's text lies in its file, as a start and a length; or the annotation itself.
Place = tuple[int, int] | dict[str, Any]


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15  # which no NaN is


def is_id(value: Any) -> bool:
    return is_number(value) or type(value) in (int, str)


def id_text(value: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(value).removesuffix(".0") if type(value) is float else str(value)


def load(file: Path) -> tuple[Any, bool]:
    """The file's content, with `Annotations` for that list, and whether `json.load` accepts it."""
    with suppress(OSError, ValueError, RecursionError):  # reading it whole will say what is wrong
        if _MIN_SKIMMED <= file.stat().st_size <= limits.COCO_BYTES:
            with file.open("rb") as stream:
                return skim(stream), True
    data = read_bytes(file, limits.COCO_BYTES)
    try:
        content = parse_json(data)
    except ValueError:  # the slower json also takes deep nesting, and half a surrogate pair
        try:
            content = json.loads(decode_text(data))
        except (ValueError, RecursionError):
            content = read_json(file, limits.COCO_BYTES)
    if isinstance(content, dict) and isinstance(content.get("annotations"), list):
        content["annotations"] = Annotations((each, 0, 0) for each in content["annotations"])
    return content, data[:1].isascii()


class Annotations:
    """What the checks across a file need of its annotations, in 36 bytes for each."""

    def __init__(self, found: Iterable[tuple[Any, int, int]]) -> None:
        """Each comes with its start and length. Those of no length are held whole."""
        self.unread = self.nameless = self.with_masks = 0  # no object; no id; a mask
        self.has_keypoints = False
        self.categories: set[str] = set()
        self.with_zero_id: set[str] = set()  # the ids of the images that have such an annotation
        self.with_text_id: set[str] = set()
        self._images: dict[str, int] = {}  # an image's id -> its number, by first mention
        self._owners, self._hashes = array("i"), array("q")
        self._starts, self._lengths = array("q"), array("q")
        self._held: list[dict[str, Any]] = []
        for value, start, length in found:
            if isinstance(value, dict):
                self._add(value, start, length)
            else:
                self.unread += 1

    def _add(self, value: dict[str, Any], start: int, length: int) -> None:
        key, image = value.get("id"), id_text(value.get("image_id"))
        has_id = type(key) is int or is_id(key)
        self.nameless += not has_id
        self.with_masks += bool(mask := value.get("segmentation")) and mask != [[]]
        self.has_keypoints |= bool(value.get("keypoints"))
        self.categories.add(id_text(value.get("category_id")))
        if key == 0:
            self.with_zero_id.add(image)
        if isinstance(key, str) and not key.isdigit():
            self.with_text_id.add(image)
        self._owners.append(self._images.setdefault(image, len(self._images)))
        self._hashes.append(hash(key) if has_id else -len(self))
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

    @cached_property
    def _by_image(self) -> list[np.ndarray]:
        counts = np.bincount(self._owners)
        return np.split(np.argsort(self._owners, kind="stable"), counts.cumsum())

    def of_image(self, image: str) -> list[Place]:
        numbers = self._by_image[self._images[image]].tolist() if image in self._images else []
        return list(map(self.place, numbers))


def fetch(file: Path, places: Iterable[Place]) -> Iterator[dict[str, Any]]:
    with file.open("rb") as stream:
        for place in places:
            if isinstance(place, dict):
                yield place
            else:
                stream.seek(place[0])
                yield _parse(stream.read(place[1]))


def _parse(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:  # NaN, or half a surrogate pair, which json takes
        return json.loads(decode_text(data))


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
            value = _parse(source.encode("latin-1"))
        return value, start, len(source)
