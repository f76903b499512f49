"""The asset graph. Each asset finds its partition, calls one core step, and shows the outcome.

Freshness lives on disk, so an asset that is up to date does nothing but report its stamp.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import dagster as dg

from nameframe_assets.metadata import describe
from nameframe_assets.resources import Site
from nameframe_core.base.documents import override
from nameframe_core.base.errors import NameFrameError, describe_os_error
from nameframe_core.base.settings import Settings
from nameframe_core.base.work import logged_progress, showing_progress
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.pipeline import sources, steps
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.workspace import Partition

Context = dg.AssetExecutionContext
S = TypeVar("S", bound=Settings)

DUMPS = dg.DynamicPartitionsDefinition(name="dump")
EXIT_CODE = "exit_code"
_SOUND_SCORE = 80  # under this, a trainer would lose files or be scored on a leak


def _asset(
    group: str, *deps: str, config: type[Settings] | None = None, **more: Any
) -> Callable[..., dg.AssetsDefinition]:
    """`config` puts the settings in the launchpad, where they override nameframe.yaml for a run."""
    schema = config and {
        name: dg.Field(config.flag_type(name), is_required=False, description=field.description)
        for name, field in config.model_fields.items()
    }
    asset: Callable[..., Any] = dg.asset
    return asset(
        partitions_def=DUMPS,
        group_name=group,
        deps=deps,
        config_schema=schema or None,
        required_resource_keys={"site"},
        **more,
    )


def _check(name: str, asset: str, description: str) -> list[dg.AssetCheckSpec]:
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        spec = dg.AssetCheckSpec(
            name, asset=asset, description=description, blocking=True, partitions_def=DUMPS
        )
    return [spec]


@contextmanager
def _working(context: Context) -> Iterator[tuple[Partition, int | None]]:
    """The run's partition and cores. Errors for people end the step with their own words."""
    site: Site = context.resources.site
    try:
        with (
            nullcontext() if site.listener else showing_progress(logged_progress(context.log.info))
        ):
            yield site.workspace.partition(context.partition_key), site.workers
    except NameFrameError as error:
        raise dg.Failure(str(error), {EXIT_CODE: error.exit_code}) from None
    except OSError as error:
        raise dg.Failure(describe_os_error(error), {EXIT_CODE: 2}) from None


def _configured(context: Context, settings: S) -> S:
    return override(settings, context.op_execution_context.op_config)


def _result(
    context: Context, outcome: Outcome[object] | None, *checks: dg.AssetCheckResult
) -> dg.MaterializeResult:
    if outcome is None:
        note = {"note": "This partition's dump comes from elsewhere."}
        return dg.MaterializeResult(metadata=note, data_version=dg.DataVersion("none"))
    if context.resources.site.listener:
        context.resources.site.listener(outcome)
    version = dg.DataVersion(outcome.stamp)
    return dg.MaterializeResult(
        metadata=describe(outcome), data_version=version, check_results=checks
    )


@_asset("sources")
def capture_job(context: Context) -> dg.MaterializeResult:
    """The partition's scenario, compiled."""
    with _working(context) as (partition, _):
        return _result(context, sources.capture_job(partition))


@_asset("sources")
def source_import(context: Context) -> dg.MaterializeResult:
    """The partition's capture from another simulator, imported."""
    with _working(context) as (partition, workers):
        return _result(context, sources.source_import(partition, workers))


@_asset("boundary", "capture_job", "source_import")
def raw_dump(context: Context) -> dg.MaterializeResult:
    """The durable record: pixels, made once. A complete dump of the same job is left alone."""
    with _working(context) as (partition, workers):
        return _result(context, sources.raw_dump(partition, workers))


@_asset(
    "derived",
    "raw_dump",
    check_specs=_check("agrees_with_itself", "verification", "Verification found no error."),
)
def verification(context: Context) -> dg.MaterializeResult:
    """Whether the dump agrees with itself. Nothing is labelled until it does."""
    with _working(context) as (partition, workers):
        outcome = steps.verification(partition, workers)
        first = next(map(str, outcome.result.findings), "No findings.")
        return _result(
            context, outcome, dg.AssetCheckResult(passed=outcome.result.ok, description=first)
        )


@_asset("derived", "verification", config=LabelRules)
def labels(context: Context) -> dg.MaterializeResult:
    """Boxes, areas and masks, with the ledger of what was rejected."""
    with _working(context) as (partition, workers):
        rules = _configured(context, partition.workspace.settings().label)
        return _result(context, steps.labels(partition, rules, workers))


@_asset("derived", "labels", config=ReportSettings)
def report(context: Context) -> dg.MaterializeResult:
    """A page that shows the dump with its labels."""
    with _working(context) as (partition, workers):
        settings = _configured(context, partition.workspace.settings().report)
        return _result(context, steps.report(partition, settings, workers))


@_asset("derived", "labels", config=DatasetSettings)
def dataset(context: Context) -> dg.MaterializeResult:
    """The split training set, in each format."""
    with _working(context) as (partition, workers):
        settings = _configured(context, partition.workspace.settings().dataset)
        return _result(context, steps.dataset(partition, settings, workers))


@_asset(
    "derived",
    "dataset",
    config=ValidateSettings,
    check_specs=_check("grade", "validation", "Fails under validate.fail_under; warns under 80."),
)
def validation(context: Context) -> dg.MaterializeResult:
    """The dataset's grade."""
    with _working(context) as (partition, workers):
        settings = _configured(context, partition.workspace.settings().validation)
        outcome = steps.validation(partition, settings, workers)
        grade = outcome.result
        check = dg.AssetCheckResult(
            passed=grade.score >= (settings.fail_under or _SOUND_SCORE),
            severity=dg.AssetCheckSeverity.WARN if grade.passed else dg.AssetCheckSeverity.ERROR,
            description=f"Grade {grade.grade}: {grade.score:g} of 100.",
        )
        return _result(context, outcome, check)


SOURCES = [capture_job, source_import, raw_dump]
DERIVED = [verification, labels, report, dataset, validation]
