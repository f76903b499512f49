"""What can be wrong with one frame, and how a stage stops at it or goes on without it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from nameframe_core.base.errors import CheckFailed
from nameframe_core.base.processes import process_map
from nameframe_core.base.work import ordered_map

F = TypeVar("F")
R = TypeVar("R")


class BadFrame(CheckFailed):
    """A frame's files are inconsistent. `check` names the check of `verify` that it fails."""

    def __init__(self, check: str, frame: str, problem: str) -> None:
        super().__init__(f"frame {frame}: {problem}")
        self.check, self.frame, self.problem = check, frame, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return BadFrame, (self.check, self.frame, self.problem)


def map_frames(
    work: Callable[[F], R],
    frames: Iterable[F],
    workers: int | None,
    *,
    skip_bad: bool,
    length: int | None = None,
) -> Iterator[R | BadFrame]:
    """Apply `work` to each frame, in order. A bad frame stops it, or is yielded if `skip_bad`.

    It runs on threads, or in processes if it pickles and gives the number of frames as `length`.
    """
    attempt = partial(_attempt, work, skip_bad)
    if length is None:
        return ordered_map(attempt, frames, workers)
    return process_map(attempt, frames, workers, length)


def good_results(results: Iterable[R | BadFrame], skipped: dict[str, str]) -> Iterator[R]:
    """The rest go into `skipped`: each bad frame's problem, by its name."""
    for result in results:
        if isinstance(result, BadFrame):
            skipped[result.frame] = result.problem
        else:
            yield result


def _attempt(work: Callable[[F], R], skip_bad: bool, frame: F) -> R | BadFrame:
    try:
        return work(frame)
    except BadFrame as fault:
        if skip_bad:
            return fault
        raise CheckFailed(f"{fault} --skip-bad-frames goes on without it.") from None
