"""The record of every frame that was ever exported: its split, and what ties it to others."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from nameframe_core.base.errors import InputError
from nameframe_core.derive.split.items import HELD_OUT

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE frames (key TEXT PRIMARY KEY, name TEXT, split TEXT, spoiled INTEGER DEFAULT 0);
CREATE TABLE ties (key TEXT, tie TEXT, PRIMARY KEY (key, tie)) WITHOUT ROWID;
CREATE INDEX by_tie ON ties (tie);
CREATE TABLE views (key TEXT PRIMARY KEY, view BLOB);
CREATE TABLE members (dump TEXT, key TEXT, PRIMARY KEY (dump, key)) WITHOUT ROWID;
CREATE INDEX by_key ON members (key);
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB);
PRAGMA user_version = {FORMAT};
"""


class Recorded(NamedTuple):
    key: str
    name: str  # "<dump name>/<frame>", as it was last exported
    split: str | None  # None until it is assigned, and after a resplit
    spoiled: bool  # it was in train, and a resplit may have taken it out


class SplitRecord:
    """Frames go by their keys. A frame's `view` is what the leak search keeps of its image."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run, self._run_many = database.execute, database.executemany

    def fact(self, name: str, default: Any = None) -> Any:
        found = self._run("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return orjson.loads(found[0]) if found else default

    def set_fact(self, name: str, value: Any) -> None:
        self._run("REPLACE INTO facts VALUES (?, ?)", [name, orjson.dumps(value)])

    def get(self, key: str) -> Recorded | None:
        found = self._run("SELECT * FROM frames WHERE key = ?", [key]).fetchone()
        return found and Recorded(*found)

    def frames(self) -> Iterator[Recorded]:
        return map(Recorded._make, self._run("SELECT * FROM frames ORDER BY key"))

    def add(self, key: str, name: str, ties: Iterable[str] = ()) -> None:
        self._run(
            "INSERT INTO frames (key, name) VALUES (?1, ?2) "
            "ON CONFLICT (key) DO UPDATE SET name = ?2 WHERE name != ?2",
            [key, name],
        )
        self.add_ties(key, ties)

    def add_ties(self, key: str, ties: Iterable[str]) -> None:
        self._run_many("INSERT OR IGNORE INTO ties VALUES (?, ?)", [(key, tie) for tie in ties])

    def ties(self, key: str) -> list[str]:
        return [tie for (tie,) in self._run("SELECT tie FROM ties WHERE key = ?", [key])]

    def sharing(self, tie: str) -> list[tuple[str, str]]:
        """The key and the split of each assigned frame that has the tie."""
        query = (
            "SELECT key, split FROM ties JOIN frames USING (key) WHERE tie = ? AND split NOTNULL"
        )
        return self._run(query, [tie]).fetchall()

    def assign(self, key: str, split: str) -> None:
        self._run("UPDATE frames SET split = ? WHERE key = ?", [split, key])

    def spoil(self, key: str) -> None:
        self._run("UPDATE frames SET spoiled = 1 WHERE key = ?", [key])

    def view(self, key: str) -> bytes | None:
        found = self._run("SELECT view FROM views WHERE key = ?", [key]).fetchone()
        return found and found[0]

    def set_view(self, key: str, view: bytes) -> None:
        self._run(
            "INSERT INTO views VALUES (?1, ?2) "
            "ON CONFLICT (key) DO UPDATE SET view = ?2 WHERE view != ?2",
            [key, view],
        )

    def views(
        self, splits: Collection[str], skipped: Collection[str]
    ) -> Iterator[tuple[str, bytes]]:
        """The key and the view of each frame of the splits."""
        for frame in self.frames():
            if (
                frame.split in splits
                and frame.key not in skipped
                and (view := self.view(frame.key))
            ):
                yield frame.key, view

    def set_members(self, dump: str, keys: Iterable[str]) -> None:
        """The frames that a dump now has."""
        self._run("DELETE FROM members WHERE dump = ?", [dump])
        self._run_many("INSERT OR IGNORE INTO members VALUES (?, ?)", ((dump, key) for key in keys))

    def dumps_with(self, key: str) -> list[str]:
        return [dump for (dump,) in self._run("SELECT dump FROM members WHERE key = ?", [key])]

    def counts(self) -> Mapping[str, Counter[str]]:
        """For each dump, its frames by split."""
        found: dict[str, Counter[str]] = defaultdict(Counter)
        query = "SELECT dump, split, count(*) FROM members JOIN frames USING (key) GROUP BY 1, 2"
        for dump, split, count in self._run(query):
            if split in ("train", *HELD_OUT):
                found[dump][split] = count
        return found

    def reset(self) -> None:
        """Forget every split and class id, but not which frames have trained."""
        self._run("UPDATE frames SET spoiled = spoiled OR split IS 'train', split = NULL")
        former = self.fact("things") or self.fact("former things", [])
        self._run("DELETE FROM facts WHERE name != 'recalled'")
        self.set_fact("former things", former)


def connect(file: Path | str = "") -> sqlite3.Connection:
    """Without a file, the record is a temporary one."""
    database = sqlite3.connect(file)
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        database.close()
        raise InputError(f"{file} was written by a later release. Upgrade NameFrame.")
    if not version:
        database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
    return database


@contextmanager
def transaction(file: Path) -> Iterator[SplitRecord]:
    """All that the block does is stored, or nothing. The caller must hold a lock on the file."""
    try:
        with closing(connect(file)) as database, database:
            yield SplitRecord(database)
    except sqlite3.OperationalError as error:
        raise InputError(
            f"{file} cannot be written ({error}). The disk may be full. Fix that and run the "
            "command again; nothing is lost."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{file} is damaged ({error}). Restore it, or remove it: the splits are then read "
            "back from the workspace's versions and exports."
        ) from None
