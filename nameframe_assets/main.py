"""The `nameframe` command: the core's commands, and those that need a workspace or Dagster."""

import os
import shlex
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import nameframe_core as core
from nameframe_core.cli.commands import app
from nameframe_core.cli.flags import Workers
from nameframe_core.cli.summaries import show
from nameframe_core.cli.terminal import run_app, say

if TYPE_CHECKING:
    from nameframe_core.pipeline.outcome import Outcome

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(help="The workspace.", show_default="$NAMEFRAME_WORKSPACE, or else _out"),
]


@app.command()
def init(
    folder: Annotated[
        Path | None, typer.Argument(help="The workspace.", show_default="_out")
    ] = None,
) -> None:
    """Start a workspace: example scenarios and nameframe.yaml, to edit. Nothing is overwritten."""
    new = core.init(folder)
    for path in new:
        say(f"Wrote {path}")
    for path in (path for path in new if path.parent.name == "scenarios"):
        flag = ["--workspace", str(folder)] if folder else []
        say(f"Next: {shlex.join(['nameframe', 'run', str(path), *flag])}")
    if not new:
        say("The examples and nameframe.yaml are there already.")


@app.command()
def run(
    targets: Annotated[
        list[Path], typer.Argument(help="Scenarios, dumps, or other simulators' output folders.")
    ],
    workspace: WorkspaceOption = None,
    seeds: Annotated[
        str | None, typer.Option(help="Capture each scenario once for each seed, such as 1-8.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Go all the way to a graded dataset, in Dagster. What is up to date is not redone."""
    from nameframe_core.pipeline.targets import parse_seeds, register
    from nameframe_core.pipeline.workspace import SETTINGS, Workspace

    home = Workspace.at(workspace)
    partitions = register(home, targets, () if seeds is None else parse_seeds(seeds))
    for folder in {t.parent.parent for t in targets if t.parent.name == "scenarios"}:
        if (folder / SETTINGS).is_file() and folder.resolve() != home.root.resolve():
            say(f"note: {folder / SETTINGS} is not used, as the workspace is {home.root}.")

    from nameframe_assets.instance import open_instance
    from nameframe_assets.launch import run_partition
    from nameframe_assets.resources import Site

    codes = []
    with open_instance(home) as instance:
        for partition in partitions:
            result = run_partition(Site(home, workers, _step_printer()), instance, partition)
            codes.append(result.exit_code)
            if result.problem:
                say(f"error: {result.problem}", error=True)
            elif not result.exit_code:
                _print_ending(partition.folder)
    raise typer.Exit(max(codes))


def _step_printer() -> "Callable[[Outcome[object]], None]":
    told: set[Path] = set()  # an import and raw_dump speak of one folder

    def tell(outcome: "Outcome[object]") -> None:
        if outcome.path not in told:
            told.add(outcome.path)
            show(outcome.result, outcome.path, prefix="fresh  " if outcome.fresh else "made   ")
            for note in outcome.notes:
                say(f"         {note}")

    return tell


def _print_ending(folder: Path) -> None:
    from nameframe_core.base.documents import read_json

    grade = read_json(folder / "validation" / "validation.json")
    say("")
    say(f"{folder.name}: grade {grade['grade']} ({grade['score']:g} of 100)")
    say(f"  dataset  {folder / 'dataset'}")
    say(f"  report   {folder / 'report' / 'index.html'}")


@app.command()
def ui(
    workspace: WorkspaceOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 3000,
) -> None:
    """Serve Dagster's UI for a workspace, until Ctrl-C."""
    from nameframe_assets.instance import dagster_home, open_instance
    from nameframe_core.pipeline.workspace import ENVIRONMENT_VARIABLE, Workspace

    home = Workspace.at(workspace)
    home.settings()
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise core.InputError(
            f"Port {port} cannot be used ({reason}). Give another --port."
        ) from None
    open_instance(home).dispose()
    environment = os.environ | {
        "DAGSTER_HOME": str(dagster_home(home)),
        ENVIRONMENT_VARIABLE: str(home.root.absolute()),
    }
    say(f"Serving {home.root} at http://127.0.0.1:{port}")
    location = ["--module-name", "nameframe_assets.definitions"]
    server = ["-m", "dagster", "dev", *location, "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, [sys.executable, *server], environment)


def main() -> None:
    run_app(app)
