"""The terminal: plain lines on stdout, progress and errors on stderr, and the exit code."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper

import typer

from nameframe_core.base.allocator import keep_freed_memory
from nameframe_core.base.errors import NameFrameError, plain_errors
from nameframe_core.base.names import printable
from nameframe_core.base.work import logged_progress, showing_progress


def say(line: str, *, error: bool = False) -> None:
    """Print one line. Control characters in users' text are spelt out, never obeyed."""
    typer.echo(printable(line), err=error)


@contextmanager
def _bar(doing: str, total: int) -> Iterator[Callable[[], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task(doing, total=total)
        yield lambda: bars.advance(task)


def run_app(app: typer.Typer) -> None:
    """Run a command. Bad input and failed checks end in one line, and not in a traceback."""
    keep_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    display = _bar if sys.stderr.isatty() else logged_progress(lambda line: say(line, error=True))
    try:
        with plain_errors(), showing_progress(display):
            app(prog_name="nameframe")
    except NameFrameError as error:
        say(f"error: {error}", error=True)
        sys.exit(error.exit_code)
