"""Read a large COCO file without holding its masks: parsed, they take ten times their text.

One pass notes where each annotation lies, and each is read again when its image is checked.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

_WINDOW = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Annotation:
    """What the checks across a file need of one, and either the rest or where that lies."""

    id: Any
    image_id: Any
    category_id: Any
    has_mask: bool
    content: dict[str, Any] | None
    start: int
    length: int

    @classmethod
    def of(cls, value: Any, start: int = 0, length: int = 0) -> "Annotation":
        given = value if isinstance(value, dict) else {}
        ids = given.get("id"), given.get("image_id"), given.get("category_id")
        return cls(*ids, bool(given.get("segmentation")), None if length else given, start, length)

    def whole(self, file: BinaryIO) -> dict[str, Any]:
        if self.content is not None:
            return self.content
        file.seek(self.start)
        return json.loads(file.read(self.length).decode())


def skim(file: BinaryIO) -> dict[str, Any]:
    """The file's object, with an `Annotation` for each of its annotations.

    Raises ValueError, with no useful message, unless it is a JSON object in plain UTF-8.
    """
    text, content = _Text(file), {}
    for _ in text.members("{", "}"):
        key = text.value(":")[0]
        if not isinstance(key, str):
            raise ValueError
        text.take(":")
        if key == "annotations" and text.peek() == "[":
            content[key] = [Annotation.of(*text.value(",]")) for _ in text.members("[", "]")]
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
