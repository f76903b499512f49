"""What a step of a partition gives back, for the CLI to print and for Dagster to show."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from nameframe_core.base.errors import InputError

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[T]):
    result: T
    path: Path
    stamp: str
    fresh: bool  # it was up to date already, and nothing was done
    notes: tuple[str, ...] = ()


class NotReady(InputError):
    """A step was asked for before the one that it follows. Nothing is wrong with the data."""
