"""The commands that need no Dagster."""

from pathlib import Path
from typing import Annotated

import typer

import nameframe_core as core
from nameframe_core.base.documents import to_json
from nameframe_core.base.outputs import refuse_inside_dump, write_atomically
from nameframe_core.cli.flags import StrictGroup, Workers, with_flags
from nameframe_core.cli.summaries import failed, show
from nameframe_core.cli.terminal import say
from nameframe_core.cli.unreal import check_unreal, for_unreal, list_unreal
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.evaluate.settings import EvaluateSettings
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.train.settings import TrainSettings
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.pipeline.settings import CaptureSettings, settings_model
from nameframe_core.runtimes.settings import DeviceSettings
from nameframe_core.runtimes.unreal.settings import UnrealSettings

app = typer.Typer(
    cls=StrictGroup,
    help="Training data with exact labels, splits that do not leak, and a grade.",
    epilog="Exit codes: 0 done, 1 a check or gate failed, 2 bad input or usage.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Scenario = Annotated[Path, typer.Argument(help="A scenario's YAML file.")]
Dump = Annotated[Path, typer.Argument(help="A dump's folder.")]
Stored = Annotated[Path, typer.Argument(help="A dump's folder, or its URL in a bucket.")]
Copy = Annotated[Path, typer.Argument(help="A new or empty folder, or a URL in a bucket.")]
Dumps = Annotated[list[Path], typer.Argument(help="One or more dumps.")]
Dataset = Annotated[Path, typer.Argument(help="An export, or a dataset in a common format.")]
Out = Annotated[Path, typer.Argument(help="A new or empty folder, or this command's last output.")]
Resplit = Annotated[
    bool,
    typer.Option(
        "--resplit",
        help="Forget earlier splits and class ids. Earlier models then cannot be scored.",
    ),
]


def finish(result: object, place: Path | None = None) -> None:
    show(result, place)
    if failed(result):
        raise typer.Exit(1)


@app.command("compile")
@with_flags
def compile_(
    scenario: Scenario,
    settings: CaptureSettings,
    out: Annotated[Path | None, typer.Option(help="Write the job to this JSON file.")] = None,
) -> None:
    """Check a scenario, and resolve it into a job. Nothing is rendered."""
    job = core.compile_scenario(scenario, runtime=settings.runtime)
    if out:
        refuse_inside_dump(out)
        if out.is_dir() or (out.exists() and b'"job_hash"' not in out.read_bytes()):
            raise core.InputError(f"{out} exists, and is not a job. Name another file.")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, to_json(job, indent=True))
    finish(job, out)


@app.command()
@with_flags
def capture(
    scenario: Scenario,
    dump: Dump,
    *,
    settings: CaptureSettings,
    on: DeviceSettings,
    unreal: UnrealSettings,
    verify: Annotated[bool, typer.Option("--verify", help="Then verify the dump.")] = False,
    label_out: Annotated[Path | None, typer.Option(help="Then write labels here.")] = None,
    report_out: Annotated[Path | None, typer.Option(help="Then write the report here.")] = None,
    dataset_out: Annotated[Path | None, typer.Option(help="Then export a dataset here.")] = None,
    validate_out: Annotated[Path | None, typer.Option(help="Then write its grade here.")] = None,
    rules: LabelRules,
    export: DatasetSettings,
    gate: ValidateSettings,
    workers: Workers = None,
) -> None:
    """Render a scenario into a dump. The same command resumes a capture that was interrupted."""
    from nameframe_core.pipeline.chain import capture_chain

    if settings.runtime != "unreal" and unreal != UnrealSettings():
        raise core.InputError("--host, --port and --timeout-s need --runtime unreal.")
    if validate_out and not dataset_out:
        raise core.InputError("--validate-out needs --dataset-out: there is nothing else to grade.")
    outs = {
        "labels": label_out,
        "report": report_out,
        "dataset": dataset_out,
        "validation": validate_out,
    }
    asked = {name: out for name, out in outs.items() if out} | dict.fromkeys(
        ["verification"] * verify
    )
    rendering = dict(settings) | dict(on) | dict(unreal)
    sections = {"capture": rendering, "label": rules, "dataset": export, "validate": gate}
    given = settings_model().model_validate(sections)
    for result, place in capture_chain(scenario, dump, asked, given, workers):
        finish(result, place)


app.command()(for_unreal(capture))
app.command()(check_unreal)
app.command()(list_unreal)


@app.command()
@with_flags
def preview(
    scenario: Scenario,
    out: Annotated[Path, typer.Argument(help="A PNG file: new, or an earlier preview.")],
    *,
    runtime: Annotated[str, typer.Option(help="builtin, blender or a plug-in.")] = "builtin",
    on: DeviceSettings,
    watch: Annotated[
        bool, typer.Option("--watch", help="Draw it again at each save, until Ctrl-C.")
    ] = False,
    workers: Workers = None,
) -> None:
    """Render a few small frames of a scenario, with their boxes, into one PNG. No dump is made."""
    if not watch:
        made = core.preview(scenario, out, runtime=runtime, workers=workers, device=on.device)
        return finish(made, out)
    from nameframe_core.pipeline.watch import watch as previews

    say(f"Watching {scenario}. Ctrl-C stops.")
    for result in previews(scenario, out, runtime, workers, on.device):
        say(f"error: {result}", error=True) if isinstance(result, Exception) else show(result, out)
    return None


@app.command()
def schema(
    kind: Annotated[
        str, typer.Argument(help="scenario, or workspace for nameframe.yaml.")
    ] = "scenario",
) -> None:
    """Print the JSON Schema of a scenario or of nameframe.yaml, for an editor."""
    typer.echo(to_json(core.schema(kind), indent=True), nl=False)


@app.command("import")
@with_flags
def import_(
    source: Annotated[Path, typer.Argument(help="A dataset, or another simulator's output.")],
    dump: Dump,
    settings: ImportSettings,
    workers: Workers = None,
) -> None:
    """Turn a dataset or another simulator's output into a dump. The source is only read."""
    finish(core.import_capture(source, dump, settings, workers=workers), dump)


@app.command()
def pack(dump: Stored, out: Copy, workers: Workers = None) -> None:
    """Write a dump as a few large, compressed files. Every command reads those in place."""
    finish(core.pack(dump, out, workers=workers))


@app.command()
def unpack(dump: Stored, out: Copy, workers: Workers = None) -> None:
    """Restore a packed dump's files, byte for byte."""
    finish(core.unpack(dump, out, workers=workers))


@app.command()
def verify(
    dump: Stored,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    workers: Workers = None,
) -> None:
    """Check that a dump's images, masks, depth and 3D boxes are consistent."""
    result = core.verify(dump, workers=workers)
    if as_json:
        typer.echo(result.model_dump_json(indent=2))
        raise typer.Exit(int(not result.ok))
    finish(result)


@app.command()
@with_flags
def label(dump: Stored, out: Out, rules: LabelRules, workers: Workers = None) -> None:
    """Derive boxes, areas and masks, and record which instances were rejected."""
    finish(core.label(dump, out, rules, workers=workers), out)


@app.command()
@with_flags
def report(
    dump: Stored, out: Out, settings: ReportSettings, rules: LabelRules, workers: Workers = None
) -> None:
    """Write a page that shows a dump with its labels, and says what to change."""
    result = core.report(dump, out, settings, rules=rules, workers=workers)
    finish(result, out)
    raise typer.Exit(int(settings.strict and bool(result.failed_gates)))


@app.command()
@with_flags
def metadata(dump: Stored, out: Out, rules: LabelRules, workers: Workers = None) -> None:
    """Write Parquet tables of frames, actors, instances, tracks and spawns, and a dataset card."""
    finish(core.metadata(dump, out, rules=rules, workers=workers), out)


@app.command()
@with_flags
def analytics(dumps: Dumps, out: Out, rules: LabelRules, workers: Workers = None) -> None:
    """Compare dumps: coverage, gaps, drift and cost."""
    finish(core.analytics(dumps, out, rules=rules, workers=workers), out)


@app.command()
@with_flags
def augment(
    dump: Stored,
    new_dump: Annotated[Path, typer.Argument(help="A new folder, or this command's last output.")],
    settings: AugmentSettings,
    workers: Workers = None,
) -> None:
    """Write an augmented dump with a moving video overlay, and labels that account for it."""
    finish(core.augment(dump, new_dump, settings, workers=workers), new_dump)


@app.command()
@with_flags
def dataset(
    dumps: Dumps,
    out: Out,
    settings: DatasetSettings,
    rules: LabelRules,
    resplit: Resplit = False,
    workers: Workers = None,
) -> None:
    """Split dumps into train, val and test, and export them."""
    finish(core.dataset(dumps, out, settings, rules=rules, resplit=resplit, workers=workers), out)


@app.command()
@with_flags
def validate(
    dataset: Dataset,
    settings: ValidateSettings,
    out: Annotated[Path | None, typer.Option(help="Write validation.json and a page here.")] = None,
    workers: Workers = None,
) -> None:
    """Grade a dataset from 0 to 100."""
    result = core.validate(dataset, out, settings, workers=workers)
    show(result, out)
    if result.repair:
        typer.echo("\n  ".join(["These commands write a repaired copy:", *result.repair]))
    raise typer.Exit(int(failed(result)))


@app.command()
@with_flags
def train(dataset: Dataset, out: Out, settings: TrainSettings, workers: Workers = None) -> None:
    """Train a small reference detector, and write it as ONNX. The same command resumes it."""
    finish(core.train(dataset, out, settings, workers=workers), out)


@app.command()
@with_flags
def evaluate(
    dataset: Dataset,
    *,
    model: Annotated[Path | None, typer.Option(help="A folder that `train` wrote.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(help="COCO results, or Ultralytics' predictions.json or folder of labels."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write evaluation.json, a page and next.yaml here.")
    ] = None,
    settings: EvaluateSettings,
    classes: Annotated[
        list[str] | None,
        typer.Option(help="The predictions' classes in the order of their ids, such as a,b,c."),
    ] = None,
    trained_on: Annotated[
        Path | None, typer.Option(help="The training dataset, to compare these images with.")
    ] = None,
    scenario: Annotated[
        Path | None, typer.Option(help="The training scenario, to write next.yaml from.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Score a detector, find where it is weak, and write the scenario to render next."""
    result = core.evaluate(
        dataset,
        out,
        settings,
        model=model,
        predictions=predictions,
        classes=[name.strip() for name in ",".join(classes or ()).split(",") if name.strip()],
        trained_on=trained_on,
        scenario=scenario,
        workers=workers,
    )
    finish(result, out)
