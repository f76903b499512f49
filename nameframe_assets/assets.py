"""The one factory of assets. Each runs its stage in the core, and shows the outcome.

Freshness lives on disk, so an asset that is up to date does nothing but report its stamp.
"""

import base64
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from nameframe_assets.names import DERIVE, GENERATE, PLAIN, Names
from nameframe_assets.resources import VERSIONS, WORKSPACE, WorkspaceResource
from nameframe_core.base.errors import NameFrameError, plain_errors
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.work import logged_progress, showing_progress
from nameframe_core.derive.contract import Outcome, Stage
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.pages import page_url
from nameframe_core.pipeline.publish import PublishStage
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.runner import Overrides
from nameframe_core.pipeline.sources import Source
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.scenario.schema import Scenario

EXIT_CODE, WARNINGS, CODE_TAG = "exit_code", "warnings", "nameframe/code"
_UNATTENDED_TAGS = {
    "dagster/schedule_name",
    "dagster/sensor_name",
    "dagster/auto_materialize",
}
_MAX_ROWS, _MAX_WARNINGS = 100, 30

Listener = Callable[[Stage, Outcome], None]
# Called as each stage ends, for a run in this process. Its owner also shows the progress.
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def own_checks(assets: Iterable[dg.AssetKey]) -> list[dg.AssetCheckKey]:
    """Unless a run names them, Dagster adds `up_to_date`, which costs a small run a third more."""
    named = ((key, stages()[key.path[-1]].check_name) for key in assets)
    return [dg.AssetCheckKey(key, name) for key, name in named if name]


@cache
def code_version() -> str:
    """Differs between two installations that would derive different files."""
    return hash_value({name: stage.code_version() for name, stage in stages().items()})[:12]


@cache
def build_asset(stage: Stage, names: Names = PLAIN) -> dg.AssetsDefinition:
    key, partitions = names.key(stage.name), names.dumps if stage.scope == "dump" else None

    def compute(context: dg.AssetExecutionContext, config: Any = None) -> dg.MaterializeResult:
        return _materialize(stage, names, context)

    # Dagster reads the launchpad's form from the signature.
    *parameters, config = inspect.signature(compute).parameters.values()
    if form := _config_of(stage):
        parameters.append(config.replace(default=config.empty, annotation=form))
    compute.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    compute.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}

    checks = []
    if stage.check_name:
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            checks.append(
                dg.AssetCheckSpec(
                    stage.check_name,
                    asset=key,
                    description=stage.check.__doc__,
                    blocking=True,
                    partitions_def=partitions,
                )
            )
    group = "derived" if partitions else "collection"
    return dg.asset(
        key=key,
        description=inspect.cleandoc(stage.__doc__ or ""),
        deps=[names.key(name) for name in stage.inputs],
        partitions_def=partitions,
        group_name=names(stage.group if isinstance(stage, Source) else group),
        required_resource_keys={names(WORKSPACE)},
        io_manager_key=names(VERSIONS) if isinstance(stage, PublishStage) else None,
        code_version=stage.code_version(),
        check_specs=checks,
        config_schema=None if form else dg.Shape({}),  # or else Dagster would take any config
        op_tags={CODE_TAG: code_version()},
    )(compute)


def _config_of(stage: Stage) -> type[dg.Config] | None:
    """The stage's settings as a form. What it leaves empty comes from nameframe.yaml."""
    model = stage.settings if stage.in_launchpad else None
    model = Scenario if isinstance(stage, Source) and stage.takes_scenario else model
    if not (model and model.model_fields):
        return None
    fields: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        kind = model.flag_type(name)
        # Text, lists and sections are typed as in YAML, and checked as they are there.
        if (model, name) != (Scenario, "name"):  # which would make it another partition
            shown = Field(None, description=field.description)
            fields[name] = Any if kind is str else kind | None, shown
    return create_model(f"{stage.name}_config", __base__=dg.Config, **fields)


def _overrides(context: dg.AssetExecutionContext, names: Names) -> Overrides:
    """Every asset's config, since a stage is checked against its inputs' settings too."""
    if not context.run.run_config.get("ops"):
        return {}
    ops = dg.validate_run_config(context.job_def, context.run.run_config)["ops"]
    forms = {n: ops.get(names.key(n).to_python_identifier(), {}).get("config") for n in stages()}
    given = {n: {k: v for k, v in (f or {}).items() if v is not None} for n, f in forms.items()}
    return {name: values for name, values in given.items() if values}


def is_attended(run: dg.DagsterRun, names: Names) -> bool:
    """Whether a person asked for it. A backfill of chosen assets may be of a whole archive."""
    is_aimed = "dagster/backfill" not in run.tags or run.job_name == names(GENERATE)
    return is_aimed and not _UNATTENDED_TAGS & {*run.tags}


@contextmanager
def working(context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Iterator[None]:
    """Progress goes to the run's log, and an expected error ends the run with no traceback."""
    if not isinstance(context.instance.run_launcher, dg.DefaultRunLauncher):
        from nameframe_assets.cluster import refuse_other_code

        refuse_other_code(context)
    logged = showing_progress(logged_progress(context.log.info))
    try:
        with plain_errors(), nullcontext() if listener.get() else logged:
            yield
    except NameFrameError as error:
        raise dg.Failure(str(error), {EXIT_CODE: error.exit_code}) from None


def _materialize(
    stage: Stage, names: Names, context: dg.AssetExecutionContext
) -> dg.MaterializeResult:
    resource: WorkspaceResource = getattr(context.resources, names(WORKSPACE))
    tell, may_render = listener.get(), is_attended(context.run, names)
    with working(context):
        outcome = materialize(
            resource.workspace,
            stage.name,
            context.partition_key if stage.scope == "dump" else None,
            workers=resource.workers,
            device=resource.device,
            overrides=_overrides(context, names),
            render=None if context.job_name == names(DERIVE) else may_render,
        )
    if outcome is None:
        note = {"note": "This is switched off, or does not apply to this partition."}
        passed = [dg.AssetCheckResult(passed=True, metadata=note)] if stage.check_name else []
        return dg.MaterializeResult(
            metadata=note, data_version=dg.DataVersion("none"), check_results=passed
        )
    if tell:
        tell(stage, outcome)
    for warning in _warnings(stage, outcome):
        context.log.warning(warning)
    checks = []
    if verdict := outcome.verdict:
        severity = dg.AssetCheckSeverity.ERROR if outcome.is_gate else dg.AssetCheckSeverity.WARN
        # The UI reads a check's description as Markdown, and this one can hold users' text.
        said = {"verdict": verdict.message}
        checks = [
            dg.AssetCheckResult(passed=bool(verdict.passed), severity=severity, metadata=said)
        ]
    return dg.MaterializeResult(
        metadata=describe(resource.workspace, stage, outcome),
        data_version=dg.DataVersion(outcome.stamp),
        check_results=checks,
    )


def _warnings(stage: Stage, outcome: Outcome) -> list[str]:
    found = [*stage.warnings(outcome.result), *outcome.notes]
    if outcome.verdict and not outcome.verdict.passed and outcome.verdict.message not in found:
        found.insert(0, outcome.verdict.message)
    more = len(found) - _MAX_WARNINGS
    return found[:_MAX_WARNINGS] + [f"And {more:,} more, in {outcome.path}."] * (more > 0)


def describe(workspace: Workspace, stage: Stage, outcome: Outcome) -> dict[str, Any]:
    """What the UI shows of a materialisation."""
    facts = stage.facts(outcome.result, outcome.path)
    facts |= {WARNINGS: [{"warning": warning} for warning in _warnings(stage, outcome)]}
    place: dict[str, Any] = {"path": dg.MetadataValue.path(outcome.path.absolute())}
    if url := page_url(workspace, outcome.path):
        place = {"path": dg.MetadataValue.url(url), "folder": place["path"]}
    return place | {k: _shown(v) for k, v in facts.items()} | {"was_fresh": outcome.fresh}


def _shown(fact: Any) -> Any:
    """Users' text goes in tables and plain text, never in Markdown."""
    if isinstance(fact, bytes):
        image = base64.b64encode(fact).decode()
        return dg.MetadataValue.md(f"![preview](data:image/jpeg;base64,{image})")
    if isinstance(fact, list):
        rows = [dg.TableRecord(row) for row in fact[:_MAX_ROWS]]
        return dg.MetadataValue.table(rows) if rows else "none"
    return fact
