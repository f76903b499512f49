"""`evaluate`, which also reaches above the dump: it writes the scenario to render next."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nameframe_core.base.documents import YamlFile
from nameframe_core.base.errors import InputError
from nameframe_core.derive.contract import Context, Stage, Verdict
from nameframe_core.derive.evaluate.detector import read_model
from nameframe_core.derive.evaluate.records import Evaluation
from nameframe_core.derive.evaluate.settings import EvaluateSettings, EvaluationSection
from nameframe_core.derive.evaluate.stage import COMMAND, VERSION, Detections, score_into
from nameframe_core.formats.provenance import Export
from nameframe_core.pipeline.next_scenario import next_scenario
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.scenario.schema import Scenario


def evaluate(
    dataset: Path | str,
    out: Path | str | None = None,
    settings: EvaluateSettings = EvaluateSettings(),
    *,
    model: Path | str | None = None,
    predictions: Path | str | None = None,
    classes: Sequence[str] = (),
    trained_on: Path | str | None = None,
    scenario: Path | str | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Score a detector on a dataset's val split, find where it is weak, and say what to render.

    Parameters
    ----------
    dataset : path
        An export, or a dataset of boxes in any format that `validate` reads.
    out : path, optional
        A new or empty folder, or an earlier evaluation. It gets `evaluation.json`, `index.html`
        and, if a scenario is known and something is weak, `next.yaml`.
    settings : EvaluateSettings, optional
        The split, and the gate.
    model : path, optional
        A folder that `train` wrote.
    predictions : path, optional
        In place of `model`: COCO results, or Ultralytics' `predictions.json` or folder of labels.
    classes : list of str, optional
        The classes of `predictions` in the order of their ids, if those are not the dataset's.
    trained_on : path, optional
        The dataset whose train split taught the detector. By default the one that `model` names,
        or else `dataset` if that is an export.
    scenario : path, optional
        The scenario to write `next.yaml` from. By default that of `trained_on`, in its workspace.
    workers : int, optional
        The number of cores to use. By default, all.

    Returns
    -------
    Evaluation
        `ap` and `ap50`, those of its `classes` and `slices`, the `weak` slices, and whether it
        `passed` the gate.

    Raises
    ------
    InputError
        If the split has no boxes, or the detections do not fit the dataset.

    Examples
    --------
    >>> evaluate("photos", "scores", model="model").ap50 > 0.8
    True
    """
    if bool(model) == bool(predictions):
        raise InputError("Give --model or --predictions, and not both.")
    if model and classes:
        raise InputError("--classes is for --predictions. A model names its own.")
    trainer, results, training, file, folder = (
        Path(each) if each else None for each in (model, predictions, trained_on, scenario, out)
    )
    source = Detections(trainer, results, classes)
    return _evaluate(Path(dataset), folder, settings, source, training, file, workers)


def _evaluate(
    dataset: Path,
    out: Path | None,
    settings: EvaluateSettings,
    source: Detections,
    trained_on: Path | None,
    scenario: Path | None,
    workers: int | None,
    stamp: str | None = None,
) -> Evaluation:
    trained_on = trained_on or _training_set(dataset, source.model)
    if scenario:
        YamlFile.read(scenario).parse(Scenario)
    scenario = scenario or (trained_on and _scenario_of(trained_on))

    def advise(result: Evaluation) -> tuple[bytes, list[str]] | None:
        return next_scenario(result, scenario, out) if scenario and out else None

    result = score_into(dataset, out, source, settings, trained_on, advise, workers, stamp)
    if out and result.weak and not scenario:
        note = "Give --scenario, to have one written that concentrates on the weak slices."
        return result.model_copy(update={"notes": (*result.notes, note)})
    return result


def _training_set(dataset: Path, model: Path | None) -> Path | None:
    """Only if it is still as it was."""
    trained = read_model(model) if model else None
    place = (model.resolve() / trained.dataset).resolve() if model and trained else dataset
    export = _export_of(place)
    has_train = (
        export and "train" in export.counts and any(export.counts["train"].instances.values())
    )
    return (
        place
        if export and has_train and (not trained or trained.version == export.version)
        else None
    )


def _export_of(place: Path) -> Export | None:
    folders = (place.absolute(), *place.absolute().parents[:2])
    return next(filter(None, (Export.at(folder) for folder in folders if folder.is_dir())), None)


def _scenario_of(dataset: Path) -> Path | None:
    """That of the first of its dumps that has one, in the workspace round it."""
    export = _export_of(dataset)
    names = [str(each.get("name")) for each in (export.sources if export else ())]
    for root in export.root.resolve().parents[:3] if export else ():
        for name in sorted(names, key=lambda name: "-next-" in name):
            with suppress(InputError):
                partition = Workspace(root).partition(name)
                if partition.dump_path.exists() and (file := partition.origin().scenario):
                    YamlFile.read(file).parse(Scenario)
                    return file
    return None


class EvaluateStage(Stage):
    """The reference detector's score, its weak slices, and the scenario to render next."""

    scope = "collection"
    inputs = ("model",)
    command = COMMAND
    version = VERSION
    settings = EvaluationSection
    summary = Evaluation
    check_name = "score"
    in_launchpad = False

    def stamp(self, context: Context) -> str:
        """The gate is no part of it, so moving that scores nothing again."""
        ungated = context.settings.model_copy(update={"fail_under": 0, "metric": "ap50"})
        return super().stamp(replace(context, settings=ungated))

    def build(self, context: Context) -> Evaluation:
        settings, source = context.settings, Detections(model=context.input("model"))
        dataset = settings.dataset or context.input("published")
        stamp = self.stamp(context)
        return _evaluate(dataset, context.out, settings, source, None, None, context.workers, stamp)

    def load(self, context: Context) -> Evaluation:
        made: Evaluation = super().load(context)
        return made.gated(context.settings)

    def check(self, summary: Evaluation, settings: EvaluateSettings) -> Verdict:
        """Fails under evaluate.fail_under."""
        message = f"AP50 {summary.ap50:.3f} and AP {summary.ap:.3f}"
        passed = summary.gated(settings).passed
        below = f", and the gate on {settings.metric} is {settings.fail_under:g}"
        return Verdict(passed, message + below * (not passed))

    def warnings(self, summary: Evaluation) -> tuple[str, ...]:
        return summary.notes

    def facts(self, summary: Evaluation, out: Path) -> dict[str, Any]:
        """Dagster plots each number over the versions."""
        by_class = {f"ap50/{n}": c.ap50 for n, c in summary.classes.items() if c.ap50 is not None}
        weak = [{"slice": s.title, "ap": s.ap, "elsewhere": s.rest_ap} for s in summary.weak]
        version = read_model(out.with_name("model")).version or ""
        return {"version": version, "ap": summary.ap, "ap50": summary.ap50, "weak": weak} | by_class
