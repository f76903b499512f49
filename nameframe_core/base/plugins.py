"""Named parts that load on first use, and that other packages add to through entry points."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from nameframe_core.base.errors import InputError, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class Registry(Generic[T]):
    noun: str
    group: str
    built_in: dict[str, str]  # name -> "module:attribute"

    @cached_property
    def _entries(self) -> dict[str, EntryPoint]:
        ours = {name: EntryPoint(name, path, self.group) for name, path in self.built_in.items()}
        return ours | {e.name: e for e in entry_points(group=self.group) if e.name not in ours}

    def names(self) -> list[str]:
        return list(self._entries)

    def load(self, name: str) -> T:
        entries = self._entries
        if name not in entries:
            raise InputError(f'"{name}" is not {self.noun}. {suggest(name, entries)}')
        return entries[name].load()
