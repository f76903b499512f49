"""The commands for a running Unreal project."""

import inspect
from collections.abc import Callable
from typing import Any

import typer

import nameframe_core as core
from nameframe_core.cli.flags import with_flags
from nameframe_core.cli.terminal import say
from nameframe_core.runtimes.unreal.settings import UnrealSettings


def for_unreal(capture: Callable[..., None]) -> Callable[..., None]:
    """The `capture` command, with every flag but --runtime and --device."""

    def capture_unreal(**values: Any) -> None:
        """Capture a scenario in the level that a running Unreal project has open."""
        capture(runtime="unreal", device=None, **values)

    every = inspect.signature(capture).parameters.values()
    kept = [p for p in every if p.name not in ("runtime", "device")]
    capture_unreal.__signature__ = inspect.Signature(kept)  # type: ignore[attr-defined]
    capture_unreal.__annotations__ = {parameter.name: parameter.annotation for parameter in kept}
    return capture_unreal


@with_flags
def check_unreal(unreal: UnrealSettings) -> None:
    """Test a running Unreal project: spawn a cube, and check its box, depth and colour."""
    result = core.check_unreal(unreal)
    say(f"Self-test {'passed' if result.ok else 'FAILED'} in {result.level}")
    for check in result.checks:
        say(f"  {check.name:<6} {'ok' if check.ok else 'FAILED':<6} {check.detail}")
    if result.unmasked:
        names = ", ".join(result.unmasked[:10]) + ", ..." * (len(result.unmasked) > 10)
        say(f"Not in Unreal's mask, so without depth wherever they show: {names}")
    raise typer.Exit(int(not result.ok))


@with_flags
def list_unreal(unreal: UnrealSettings) -> None:
    """List the open level's objects: name, label, and bounds in a scenario's metres."""
    manifest = core.list_unreal(unreal)
    say(f"{len(manifest.objects):,} object(s) in {manifest.level}")
    for found in manifest.objects:
        low, high = found.bounds.round(2).tolist()
        say(f"  {found.title}: {'sky' if found.is_sky else f'{low} to {high}'}")
