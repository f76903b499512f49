"""The errors that a person is meant to read. Anything else that is raised is a bug."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class NameFrameError(Exception):
    """Says in one line what is wrong, where, and what to do."""

    exit_code = 2


class InputError(NameFrameError):
    """Bad input or usage."""


class CheckFailed(NameFrameError):
    """The data was read, and a check or a gate refused it."""

    exit_code = 1


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    names = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{names[near[0]]}"?'
    return f"Choose from: {', '.join(names.values())}."


@contextmanager
def plain_errors() -> Iterator[None]:
    """Put a full disk, a missing permission or a lack of memory in words for a person."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise NameFrameError(
            f"{place}{error.strerror or error}. Mend that and run the command again; nothing is "
            "lost."
        ) from None
    except MemoryError:
        raise NameFrameError("there is not enough memory. Free some, or lower --workers.") from None
