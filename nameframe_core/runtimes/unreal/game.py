"""The running game, borrowed for a while: paused, changed, and then left as it was found."""

import re
import secrets
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import numpy as np

from nameframe_core.dump.records import Color, Vector3
from nameframe_core.runtimes.unreal.axes import Transform, to_rotation
from nameframe_core.runtimes.unreal.connection import Connection, UnrealError
from nameframe_core.runtimes.unreal.settings import UnrealSettings

CUBE, CAMERA = "CubeActor", "FusionCameraActor"  # the plug-in's own classes

OURS = re.compile(r"NameFrame_[0-9a-f]{8}_\d+")
# An empty actor that stays for as long as the pause is ours, so that it outlives a killed run.
_PAUSE_MARK = re.compile(r"NameFrame_[0-9a-f]{8}_paused")
# Another for each object of the level that we hide, so that the next run can show it again.
_HIDDEN_MARK = re.compile(r"NameFrame_[0-9a-f]{8}_hid_(.+)")
_COLOR = re.compile(r"R=(\d+),G=(\d+),B=(\d+)")
# Replies have three decimals, and Unreal snaps a pitch that is within 0.1° of the vertical.
_TOLERANCES = {"location": 0.05, "rotation": 3e-3, "scale": 1e-3}
_IS_PAUSED = "vget /action/game/is_paused"
_LOADED = "A Blueprint's class ends in _C, and is found only once the level has loaded it."
_AFTER_ERROR_S = 5  # for all of the clean-up
_HANDOVER_S = 0.3  # the plug-in takes a moment to listen again


class Game:
    def __init__(self, settings: UnrealSettings) -> None:
        self.connection = Connection(settings)
        # Unreal crashes if an actor takes the name of one that is destroyed but not yet collected.
        self._prefix, self._numbers = f"NameFrame_{secrets.token_hex(4)}", count()
        self._colors: dict[str, Color] = {}  # as the level had them
        self._was_running = False
        self._hidden, self._marked = set[str](), set[str]()
        try:
            self.objects = self._enter()
        except BaseException:
            self.close()
            raise

    def _enter(self) -> list[str]:
        """Pause, and list the level's own objects."""
        self._was_running = self.connection.text(_IS_PAUSED).lower() != "true"
        if self._was_running:  # in older plug-ins, `pause` toggles
            self.connection.attempt(f"vset /objects/spawn Actor {self._prefix}_paused")
            self.connection.ask("vset /action/game/pause")
        if not self.is_paused():
            raise self.connection.error(
                "did not pause, so its images would be of different instants. Press Play, and "
                "use a game mode that allows pausing."
            )
        names = self.actor_names()
        self.destroy(list(filter(OURS.fullmatch, names)))  # left by a run that was killed
        self.connection.attempt(*_unhiding(names))
        marks = OURS, _PAUSE_MARK, _HIDDEN_MARK
        return sorted({name for name in names if not any(m.fullmatch(name) for m in marks)})

    def is_paused(self) -> bool:
        return self.connection.text(_IS_PAUSED).lower() != "false"

    def actor_names(self) -> list[str]:
        listed = self.connection.text("vget /objects")
        return [] if listed == "ok" else listed.split()

    def read(self, paths: Sequence[str], length: int) -> np.ndarray:
        """A row of numbers for each of `paths`, such as /object/Wall/bounds."""
        rows = np.empty((len(paths), length))
        replies = self.connection.ask(*(f"vget {path}" for path in paths))
        for row, path, reply in zip(rows, paths, replies, strict=True):
            try:
                row[:] = np.array(reply.split(), float).reshape(length)
            except ValueError:
                raise self.connection.error(
                    f"answered `vget {path}` with {reply[:60]!r}, not with {length} number(s). "
                    "Use the UnrealCV plug-in for Unreal 5."
                ) from None
        return rows

    def spawn(self, unreal_class: str, number: int) -> list[str]:
        """Gives the new actors' names.

        The one command makes an actor and names it, so a later run knows all that a killed one
        left. The plug-in's commands for a cube and for a camera would leave the name to Unreal.
        """
        command = f"vset /objects/spawn {unreal_class}"
        names = [f"{self._prefix}_{next(self._numbers)}" for _ in range(number)]
        advice = "See its log." if unreal_class in (CUBE, CAMERA) else _LOADED
        replies = self.connection.ask(*(f"{command} {name}" for name in names), advice=advice)
        if replies != [name.encode() for name in names] and not set(names) <= set(
            self.actor_names()
        ):
            raise self.connection.error(f"made no actor at `{command}`. See its log.")
        return names

    def destroy(self, names: Sequence[str]) -> None:
        self.connection.ask(*_destroying(names))

    def has_command(self, command: str) -> bool:
        """Whether the plug-in has a handler for a command, which is run to find out."""
        try:
            self.connection.ask(command)
        except UnrealError as error:
            if "handler" not in str(error).lower():
                raise
            return False
        return True

    def hide(self, names: Sequence[str]) -> None:
        new = [name for name in names if not OURS.fullmatch(name) and name not in self._marked]
        self.connection.ask(
            *(f"vset /objects/spawn Actor {self._prefix}_hid_{name}" for name in new)
        )
        self._marked.update(new)
        self._hidden.update(names)
        self.set_visibility(names, "hide")

    def has_hidden(self, name: str) -> bool:
        return name in self._hidden

    def show(self, names: Iterable[str] | None = None) -> None:
        """By default, all that we have hidden."""
        shown = sorted(self._hidden if names is None else names)
        self.set_visibility(shown, "show")
        self._hidden.difference_update(shown)

    def set_visibility(self, names: Sequence[str], verb: str) -> None:
        """Unlike `hide`, this is not undone. It cannot be read back, so the reply is checked."""
        commands = [f"vset /object/{name}/{verb}" for name in names]
        for command, reply in zip(commands, self.connection.ask(*commands), strict=True):
            if reply != b"ok":
                raise self.connection.error(
                    f"answered `{command}` with {reply[:60]!r}. See its log."
                )

    def colors(self, names: Sequence[str]) -> list[Color | None]:
        found = []
        for reply in self.connection.ask(*(f"vget /object/{name}/color" for name in names)):
            match = _COLOR.search(reply.decode(errors="replace"))
            found.append(match and (int(match[1]), int(match[2]), int(match[3])))
        return found

    def paint(self, colors: Mapping[str, Color]) -> None:
        """Set the colours that objects have in the mask."""
        theirs = [n for n in colors if not OURS.fullmatch(n) and n not in self._colors]
        self._colors |= {n: c for n, c in zip(theirs, self.colors(theirs), strict=True) if c}
        self.connection.ask(*_painting(colors))

    def check_colors(self, colors: Mapping[str, Color], advice: str) -> None:
        for (name, color), found in zip(colors.items(), self.colors(list(colors)), strict=True):
            if found != color:
                raise self.connection.error(
                    f"gave {name} the mask colour {found}, not {color}. {advice}"
                )

    def place(self, transforms: Mapping[str, Transform]) -> None:
        """The keys are paths: /object/<name> or /camera/<number>."""
        # The plug-in's pattern for a number takes no exponent.
        told = _by_path(transforms).items()
        self.connection.ask(*(f"vset {path} {a:.6f} {b:.6f} {c:.6f}" for path, (a, b, c) in told))

    def misplaced(self, transforms: Mapping[str, Transform]) -> str | None:
        """Describe the first that is not as it was put. The plug-in says `ok` in any case."""
        told = _by_path(transforms)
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
                self.connection.limit_waits(_AFTER_ERROR_S)
            if not self.connection.is_open:
                time.sleep(_HANDOVER_S)
                self.connection.connect()
            self._restore()
        except UnrealError:
            if not failing:
                raise self.connection.error(
                    "stopped answering during the clean-up. The work itself is done, and the next "
                    "command that connects removes what is left in the level."
                ) from None
        finally:
            self.connection.close()

    def _restore(self) -> None:
        listed = self.actor_names()
        marks = list(filter(_PAUSE_MARK.fullmatch, listed))
        self.connection.attempt(
            *_destroying(filter(OURS.fullmatch, listed)),
            *_unhiding(listed),
            *_painting(self._colors),
            *(["vset /action/game/resume"] if self._was_running or marks else []),
            *_destroying(marks),
        )


def _destroying(names: Iterable[str]) -> list[str]:
    return [f"vset /object/{name}/destroy" for name in names]


def _unhiding(listed: Iterable[str]) -> list[str]:
    marks = [mark for name in listed if (mark := _HIDDEN_MARK.fullmatch(name))]
    return [f"vset /object/{mark[1]}/show" for mark in marks] + _destroying(m[0] for m in marks)


def _painting(colors: Mapping[str, Color]) -> list[str]:
    return [f"vset /object/{name}/color {r} {g} {b}" for name, (r, g, b) in colors.items()]


def _by_path(transforms: Mapping[str, Transform]) -> dict[str, Vector3]:
    return {f"{path}/{k}": v for path, to in transforms.items() for k, v in vars(to).items() if v}
