"""The `nameframe` command: the core's commands, and those that need a workspace or Dagster."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import nameframe_core as core
from nameframe_core.base.documents import read_json, to_json
from nameframe_core.base.storage import storage_patience
from nameframe_core.cli.commands import Resplit, app
from nameframe_core.cli.flags import Workers, with_flags
from nameframe_core.cli.status import say_nothing_to_derive, show_plan, show_status, show_warnings
from nameframe_core.cli.summaries import show
from nameframe_core.cli.terminal import run_app, say
from nameframe_core.cli.versions import diff_lines, version_lines
from nameframe_core.runtimes.settings import DeviceSettings

if TYPE_CHECKING:
    from nameframe_assets.launch import RunResult, RunSpec
    from nameframe_core.derive.contract import Outcome, Stage
    from nameframe_core.pipeline.prune import Superseded
    from nameframe_core.pipeline.workspace import Workspace

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(help="The workspace.", show_default="$NAMEFRAME_WORKSPACE, or else _out"),
]


@app.command()
def init(
    folder: Annotated[
        Path | None, typer.Argument(help="The workspace.", show_default="_out")
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            help="Write a scenario for these glTF, PLY, OBJ, STL, STEP or IGES files: one, "
            "several, a folder or a glob. Each file is a class."
        ),
    ] = None,
    clutter: Annotated[
        list[Path] | None, typer.Option(help="Other models, to stand among them unlabelled.")
    ] = None,
    units: Annotated[
        str | None, typer.Option(help="The model's unit: m, cm, mm, in or ft.", show_default="m")
    ] = None,
    up: Annotated[
        str | None,
        typer.Option(help="The model's up axis.", show_default="y; z for PLY, STL and CAD"),
    ] = None,
    backgrounds: Annotated[
        Path | None, typer.Option(help="A folder of photographs, for backdrops and textures.")
    ] = None,
    scene: Annotated[
        str | None,
        typer.Option(help="Where the model is: table, bin or conveyor.", show_default="table"),
    ] = None,
) -> None:
    """Create a workspace, with scenarios and nameframe.yaml to edit. Nothing is overwritten."""
    new = core.init(
        folder,
        model=model,
        units=units,
        up=up,
        backgrounds=backgrounds,
        scene=scene,
        clutter=clutter,
    )
    for path in new:
        say(f"Wrote {path}")
    for path in (path for path in new if path.parent.name == "scenarios"):
        if model:
            say(f"Look: {shlex.join(['nameframe', 'preview', str(path), 'preview.png'])}")
        flag = ["--workspace", str(folder)] if folder else []
        say(f"Next: {shlex.join(['nameframe', 'run', str(path), *flag])}")
    if not new:
        say(f"The {'scenario' if model else 'examples'} and nameframe.yaml are there already.")


@app.command()
@with_flags
def run(
    targets: Annotated[
        list[Path], typer.Argument(help="Scenarios, dumps, or other simulators' output folders.")
    ],
    workspace: WorkspaceOption = None,
    seeds: Annotated[
        list[str] | None,
        typer.Option(help="Capture each scenario once for each seed, such as 1-8."),
    ] = None,
    pieces: Annotated[
        int, typer.Option(min=1, max=10_000, help="Cut each capture among so many runs.")
    ] = 1,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only estimate the time and the disk, from a few frames."),
    ] = False,
    resplit: Resplit = False,
    *,
    on: DeviceSettings,
    workers: Workers = None,
) -> None:
    """Run the whole pipeline in Dagster, up to a graded dataset. Fresh outputs are not redone."""
    from nameframe_core.pipeline.targets import parse_seeds, register
    from nameframe_core.pipeline.workspace import SETTINGS, Workspace

    home = Workspace.at(workspace)
    numbers = parse_seeds(",".join(seeds)) if seeds else []
    if dry_run:
        from nameframe_core.pipeline.dry_run import dry_run as estimates

        for line in estimates(home, targets, numbers, workers, on.device):
            say(line)
        return
    partitions = register(home, targets, numbers)
    for folder in {t.parent.parent for t in targets if t.parent.name == "scenarios"}:
        if (folder / SETTINGS).is_file() and folder.resolve() != home.root.resolve():
            say(f"note: {folder / SETTINGS} is not used, as the workspace is {home.root}.")

    from nameframe_assets.api import generate

    if resplit:
        _resplit(home, workers)
    codes = []
    many = len(numbers) > 1
    for partition, result in generate(
        partitions, workers, _print_outcome, side_by_side=many, pieces=pieces, device=on.device
    ):
        codes.append(result.exit_code)
        typer.echo(result.printed, nl=False)
        if result.is_remote:
            show_warnings([(partition.key, result.warnings)])
        if result.problem:
            say(f"error: {f'{partition.key}: ' * many}{result.problem}", error=True)
        elif result.exit_code and result.is_remote:
            say(
                f"error: {partition.key} failed a check. `nameframe status` says which.", error=True
            )
        elif not result.exit_code:
            _print_grade(partition.folder)
    raise typer.Exit(max(codes))


def _resplit(workspace: "Workspace", workers: int | None) -> None:
    from nameframe_core.pipeline.resplit import resplit

    say(f"warning: {resplit(workspace, workers)}")


def _print_outcome(stage: "Stage", outcome: "Outcome") -> None:
    from nameframe_core.pipeline.registry import STAGES

    prefix, notes = "fresh  " if outcome.fresh else "made   ", outcome.notes
    if stage.name in STAGES.built_in:
        show(outcome.result, outcome.path, prefix=prefix)
    else:
        facts = stage.facts(outcome.result, outcome.path).items()
        plain = (f", {key} {value}" for key, value in facts if not isinstance(value, list | bytes))
        say(f"{prefix}{stage.name}{''.join(plain)} -> {outcome.path}")
        notes += tuple(f"warning: {warning}" for warning in stage.warnings(outcome.result))
        if outcome.verdict and not outcome.verdict.passed:
            notes += (f"{'FAILED' if outcome.is_gate else 'warning'}: {outcome.verdict.message}",)
    for note in notes:
        say(f"         {note}")


def _print_grade(folder: Path) -> None:
    grade = read_json(folder / "validation" / "validation.json")
    say("")
    say(f"{folder.name}: grade {grade['grade']} ({grade['score']:g} of 100)")
    say(f"  dataset  {folder / 'dataset'}")
    say(f"  report   {folder / 'report' / 'index.html'}")


def _existing(workspace: Path | None) -> "Workspace":
    from nameframe_core.pipeline.workspace import Workspace

    home = Workspace.at(workspace)
    if not home.root.is_dir():
        raise core.InputError(
            f"The workspace {home.root} does not exist. `nameframe init` makes one."
        )
    return home


@app.command()
def status(
    workspace: WorkspaceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every stage as JSON.")] = False,
) -> None:
    """Show what is fresh, stale, outdated or failed, and why. New dumps are registered."""
    home = _existing(workspace)

    from nameframe_assets.api import adopt

    with storage_patience(10):
        now = adopt(home)
    if as_json:
        typer.echo(now.model_dump_json(indent=2))
    else:
        show_status(now)
    raise typer.Exit(int(any(dump.state == "unreachable" for dump in now.dumps)))


@app.command()
def backfill(
    workspace: WorkspaceOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would run.")] = False,
    resplit: Resplit = False,
    workers: Workers = None,
) -> None:
    """Rebuild every stale output, then refresh the collection. Nothing is ever rendered."""
    home = _existing(workspace)
    if dry_run and resplit:
        raise core.InputError(
            "--resplit makes every export stale, so --dry-run has nothing to add."
        )
    if resplit:
        home.settings()  # a mistake in them must stop the command before anything is forgotten
        _resplit(home, workers)
    if dry_run:
        show_plan(core.status(home.root))
        return

    from nameframe_assets import api

    done = api.backfill(home, workers)
    for spec, result in done.ran:
        stages = ", ".join(key.to_user_string() for key in spec.assets if key.path != ["raw_dump"])
        word = "FAILED" if result.exit_code else "made  "
        say(f"{word} {spec.key or 'collection'}: {result.problem or stages}")
    show_warnings(_warnings(done.ran))
    for version in [result.version for _, result in done.ran if result.version][-1:]:
        say(f"Published version {version} -> {home.root / 'published'}")
    if not done.ran:
        say_nothing_to_derive(done.after)
    show_status(done.after, brief=True)
    states = {d.state for d in done.after.dumps} | {s.state for s in done.after.collection.values()}
    if states & {"failed", "unreachable"} or any(result.exit_code for _, result in done.ran):
        raise typer.Exit(1)


def _warnings(ran: Sequence[tuple["RunSpec", "RunResult"]]) -> Iterator[tuple[str, list[str]]]:
    """What a dump's later run does not repeat may no longer hold, and is marked so."""
    last = {spec.key: result for spec, result in ran}
    for spec, result in ran:
        name, final = spec.key or "collection", last[spec.key]
        if result is final:
            yield name, [*result.warnings]
        else:
            yield (
                f"{name}, in its first pass",
                [w for w in result.warnings if w not in final.warnings],
            )


@app.command()
def versions(
    workspace: WorkspaceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print them as JSON.")] = False,
) -> None:
    """List the published versions of the collection, with their grades, counts and dates."""
    found = core.versions(_existing(workspace).root)
    if as_json:
        typer.echo(to_json([each.model_dump(mode="json") for each in found], indent=True), nl=False)
    for line in () if as_json else version_lines(found):
        say(line)


Compared = Annotated[str, typer.Argument(help="A dataset, or a version of the workspace.")]


@app.command()
def diff(
    first: Compared,
    second: Compared,
    workspace: WorkspaceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every frame as JSON.")] = False,
    workers: Workers = None,
) -> None:
    """Compare two versions or datasets: frames, splits, classes, labels and settings."""
    found = core.diff(first, second, workspace=workspace, workers=workers)
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    for line in () if as_json else diff_lines(found):
        say(line)


@app.command()
def prune(
    workspace: WorkspaceOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
    keep_versions: Annotated[
        int,
        typer.Option(min=0, help="Keep this many of the latest versions before the published one."),
    ] = 0,
) -> None:
    """List superseded dumps and old versions, and delete them when confirmed."""
    listed: list[Superseded] = []

    def confirm(dumps: Sequence["Superseded"]) -> bool:
        listed.extend(dumps)
        for dump in dumps:
            kept = f"; it stays, as it holds {dump.foreign_file}" if dump.foreign_file else ""
            say(f"{dump.path}: {dump.frames:,} frames, {dump.size_bytes / 1e6:,.1f} MB{kept}")
        try:
            return yes or typer.confirm("Delete them for good?")
        except typer.Abort:
            say("")
            return False

    left = core.prune(_existing(workspace).root, confirm=confirm, keep_versions=keep_versions)
    say(
        f"Deleted {len(listed) - len(left)} of {len(listed)} superseded dump(s) and old version(s)."
    )


@app.command()
def ui(
    workspace: WorkspaceOption = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 3000,
) -> None:
    """Serve Dagster's UI and the workspace's pages, until Ctrl-C."""
    from nameframe_assets.ui import serve
    from nameframe_core.pipeline.workspace import Workspace

    serve(Workspace.at(workspace), port)


def main() -> None:
    run_app(app)
