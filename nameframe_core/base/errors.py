"""The errors that a person is meant to read. Anything else that is raised is a bug."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class NameFrameError(Exception):
    """The base of all expected errors. Its one line says what is wrong, where, and what to do.

    The command line prints that without a traceback, and exits with the class's `exit_code`.
    """

    exit_code = 2


class InputError(NameFrameError):
    """A file, setting or argument is missing, invalid or over a limit. The exit code is 2."""


class CheckFailed(NameFrameError):
    """The data is readable, but is corrupt, incomplete or fails a gate. The exit code is 1."""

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
            f"{place}{error.strerror or error}. Fix that and run the command again; nothing is "
            "lost."
        ) from None
    except MemoryError:
        raise NameFrameError("there is not enough memory. Free some, or lower --workers.") from None
