"""What can be wrong with one frame, and how a stage stops at it or goes on without it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from nameframe_core.base.errors import CheckFailed
from nameframe_core.base.work import ordered_map

F = TypeVar("F")
R = TypeVar("R")


class BadFrame(CheckFailed):
    """A frame does not agree with itself. `check` names the check of `verify` that it fails."""

    def __init__(self, check: str, frame: str, problem: str) -> None:
        super().__init__(f"frame {frame}: {problem}")
        self.check, self.frame, self.problem = check, frame, problem


def map_frames(
    work: Callable[[F], R], frames: Iterable[F], workers: int | None, *, skip_bad: bool
) -> Iterator[R | BadFrame]:
    """Apply `work` to each frame, in order. A bad frame stops it, or is yielded if `skip_bad`."""

    def attempt(frame: F) -> R | BadFrame:
        try:
            return work(frame)
        except BadFrame as fault:
            if skip_bad:
                return fault
            raise CheckFailed(f"{fault} --skip-bad-frames goes on without it.") from None

    return ordered_map(attempt, frames, workers)
