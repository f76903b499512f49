"""The running game, borrowed for a while: paused, changed, and then left as it was found."""

import re
import secrets
import sys
import time
from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from nameframe_core.dump.records import Color, Vector3
from nameframe_core.runtimes.unreal.axes import Placement, to_rotation
from nameframe_core.runtimes.unreal.link import Link, UnrealError
from nameframe_core.runtimes.unreal.settings import UnrealSettings

_OURS = re.compile(r"NameFrame_[0-9a-f]{8}_\d+")
_NOT_YET_RENAMED = re.compile(r"(CubeActor|FusionCameraActor)_\d+")
_COLOR = re.compile(r"R=(\d+),G=(\d+),B=(\d+)")
# Replies have three decimals, and Unreal snaps a pitch that is within 0.1° of the vertical.
_TOLERANCES = {"location": 0.05, "rotation": 3e-3, "scale": 1e-3}
_IS_PAUSED = "vget /action/game/is_paused"
_LOADED = "A Blueprint's class ends in _C, and is found only once the level has loaded it."
_AFTER_ERROR_S = 5  # for all of the clean-up
_HANDOVER_S = 0.3  # the plug-in takes a moment to listen again


class Game:
    def __init__(self, settings: UnrealSettings) -> None:
        self.link = Link(settings)
        # Unreal crashes if an actor takes the name of one that is destroyed but not yet collected.
        token = secrets.token_hex(4)
        self._names = (f"NameFrame_{token}_{number}" for number in count())
        self._colors: dict[str, Color] = {}  # as the level had them
        self._resume = False
        self._found: set[str] | None = None
        try:
            self.objects = self._enter()
        except BaseException:
            self.close()
            raise

    def _enter(self) -> list[str]:
        """Pause, and list the level's own objects."""
        was_running = self.link.text(_IS_PAUSED).lower() != "true"
        if was_running:  # in older plug-ins, `pause` toggles
            self._resume = True
            self.link.ask("vset /action/game/pause")
        if not self.is_paused():
            raise self.link.error(
                "did not pause, so its pictures would be of different instants. Press Play, and "
                "use a game mode that allows pausing."
            )
        names = self._list()
        left_behind = [name for name in names if _OURS.fullmatch(name)]
        self._resume = was_running or bool(left_behind)  # the capture that left them paused it
        self.destroy(left_behind)
        self._found = set(names) - set(left_behind)
        return sorted(self._found)

    def is_paused(self) -> bool:
        return self.link.text(_IS_PAUSED).lower() != "false"

    def _list(self) -> list[str]:
        listed = self.link.text("vget /objects")
        return [] if listed == "ok" else listed.split()

    def read(self, paths: Sequence[str], length: int) -> np.ndarray:
        """A row of numbers for each of `paths`, such as /object/Wall/bounds."""
        rows = np.empty((len(paths), length))
        replies = self.link.ask(*(f"vget {path}" for path in paths))
        for row, path, reply in zip(rows, paths, replies, strict=True):
            try:
                row[:] = np.array(reply.split(), float).reshape(length)
            except ValueError:
                raise self.link.error(
                    f"answered `vget {path}` with {reply[:60]!r}, not with {length} number(s). "
                    "Use the UnrealCV plug-in for Unreal 5."
                ) from None
        return rows

    def spawn(self, unreal_class: str | None, number: int) -> list[str]:
        """New actors of a class, or for None, cubes."""
        verb = f"spawn {unreal_class}" if unreal_class else "spawn_cube"
        names = [next(self._names) for _ in range(number)]
        commands = (f"vset /objects/{verb} {name}" for name in names)
        replies = self.link.ask(*commands, advice=_LOADED if unreal_class else "See its log.")
        if replies != [name.encode() for name in names]:
            listed = self._list()  # an older plug-in answers `ok`, and names cubes itself
            names = [name for name in names if name in listed]
            names = names or [self.adopt(name) for name in self._strays(listed, "CubeActor")]
            if len(names) != number:
                raise self.link.error(f"made no actor at `vset /objects/{verb}`. See its log.")
        return names

    def adopt(self, name: str) -> str:
        """Give an actor one of our names, by which a later run knows it if this one is killed."""
        ours = next(self._names)
        return name if self.link.attempt(f"vset /object/{name}/name {ours}") == [None] else ours

    def _strays(self, listed: Sequence[str], prefix: str = "") -> list[str]:
        """Those that we spawned, but that Unreal named."""
        new = [] if self._found is None else [name for name in listed if name not in self._found]
        return [n for n in new if _NOT_YET_RENAMED.fullmatch(n) and n.startswith(prefix)]

    def destroy(self, names: Sequence[str]) -> None:
        self.link.ask(*(f"vset /object/{name}/destroy" for name in names))

    def colors(self, names: Sequence[str]) -> list[Color | None]:
        found = []
        for reply in self.link.ask(*(f"vget /object/{name}/color" for name in names)):
            match = _COLOR.search(reply.decode(errors="replace"))
            found.append(match and (int(match[1]), int(match[2]), int(match[3])))
        return found

    def paint(self, colors: Mapping[str, Color]) -> None:
        """Set the colours that objects have in the mask."""
        theirs = [n for n in colors if n in (self._found or ()) and n not in self._colors]
        self._colors |= {n: c for n, c in zip(theirs, self.colors(theirs), strict=True) if c}
        self.link.ask(*_painting(colors))

    def check_colors(self, colors: Mapping[str, Color], advice: str) -> None:
        for (name, color), found in zip(colors.items(), self.colors(list(colors)), strict=True):
            if found != color:
                raise self.link.error(f"gave {name} the mask colour {found}, not {color}. {advice}")

    def place(self, placements: Mapping[str, Placement]) -> None:
        """The keys are paths: /object/<name> or /camera/<number>."""
        # The plug-in's pattern for a number takes no exponent.
        told = _by_path(placements).items()
        self.link.ask(*(f"vset {path} {a:.6f} {b:.6f} {c:.6f}" for path, (a, b, c) in told))

    def misplaced(self, placements: Mapping[str, Placement]) -> str | None:
        """Describe the first that is not as it was put. The plug-in says `ok` in any case."""
        told = _by_path(placements)
        for (path, wanted), found in zip(told.items(), self.read(list(told), 3), strict=True):
            field = path.rpartition("/")[2]
            if field == "rotation":  # other angles can mean the same
                off = abs(to_rotation(found) - to_rotation(wanted))
            else:
                off = abs(found - wanted) - 1e-6 * abs(found)
            if not off.max() <= _TOLERANCES[field]:
                return f"has {path} at {found.tolist()}, not {np.round(wanted, 3).tolist()}"
        return None

    def close(self) -> None:
        """Clean up. Where an error is already on its way, a second one does not replace it."""
        failing = sys.exception() is not None
        try:
            if failing:
                self.link.hurry(_AFTER_ERROR_S)
            if not self.link.is_open:
                time.sleep(_HANDOVER_S)
                self.link.connect()
            self._restore()
        except UnrealError:
            if not failing:
                raise self.link.error(
                    "stopped answering during the clean-up. The work itself is done, and the next "
                    "command that connects removes what is left in the level."
                ) from None
        finally:
            self.link.close()

    def _restore(self) -> None:
        listed = self._list()
        ours = [name for name in listed if _OURS.fullmatch(name)] + self._strays(listed)
        self.link.attempt(
            *(f"vset /object/{name}/destroy" for name in ours),
            *(["vset /action/game/resume"] if self._resume else []),
            *_painting(self._colors),
        )


def _painting(colors: Mapping[str, Color]) -> list[str]:
    return [f"vset /object/{name}/color {r} {g} {b}" for name, (r, g, b) in colors.items()]


def _by_path(placements: Mapping[str, Placement]) -> dict[str, Vector3]:
    return {f"{path}/{k}": v for path, placed in placements.items() for k, v in placed.fields()}
