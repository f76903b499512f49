"""The commands for a running Unreal project."""

import inspect
from collections.abc import Callable
from contextlib import closing
from typing import Any

import typer

from nameframe_core.cli.flags import with_flags
from nameframe_core.cli.terminal import say
from nameframe_core.runtimes.unreal.settings import UnrealSettings


def for_unreal(capture: Callable[..., None]) -> Callable[..., None]:
    """The `capture` command, with every flag but --runtime."""

    def capture_unreal(**values: Any) -> None:
        """Capture a scenario in the level that a running Unreal project has open."""
        capture(runtime="unreal", **values)

    kept = [p for p in inspect.signature(capture).parameters.values() if p.name != "runtime"]
    capture_unreal.__signature__ = inspect.Signature(kept)  # type: ignore[attr-defined]
    capture_unreal.__annotations__ = {parameter.name: parameter.annotation for parameter in kept}
    return capture_unreal


@with_flags
def check_unreal(unreal: UnrealSettings) -> None:
    """Test a running Unreal project: spawn a cube, and check its box, depth and colour."""
    from nameframe_core.runtimes.unreal.selftest import self_test

    result = self_test(unreal)
    say(f"Self-test {'passed' if result.ok else 'FAILED'} in {result.level}")
    for check in result.checks:
        say(f"  {check.name:<6} {'ok' if check.ok else 'FAILED':<6} {check.detail}")
    raise typer.Exit(int(not result.ok))


@with_flags
def list_unreal(unreal: UnrealSettings) -> None:
    """List the open level's objects: name, label, and bounds in a scenario's metres."""
    from nameframe_core.runtimes.unreal.game import Game
    from nameframe_core.runtimes.unreal.manifest import level_name, read_manifest

    with closing(Game(unreal)) as game:
        level, objects = level_name(game), read_manifest(game)
    say(f"{len(objects):,} object(s) in {level}")
    for found in objects:
        label = f" ({found.label})" if found.label not in (None, found.name) else ""
        low, high = found.bounds.round(2).tolist()
        say(f"  {found.name}{label}: {'sky' if found.is_sky else f'{low} to {high}'}")
