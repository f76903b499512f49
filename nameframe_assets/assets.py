"""The asset graph. Each asset finds its partition, calls one core step, and shows the outcome.

Freshness lives on disk, so an asset that is up to date does nothing but report its stamp.
"""

import dagster as dg

from nameframe_assets.wrapping import (
    GRADE_CHECK,
    Context,
    asset,
    configured,
    graded,
    result,
    verdict,
    working,
    working_on_dump,
)
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.pipeline import collection, sources, steps

GENERATE, DERIVE, COLLECT = "generate", "derive", "collect"
_UNATTENDED_TAGS = {
    "dagster/backfill",
    "dagster/schedule_name",
    "dagster/sensor_name",
    "dagster/auto_materialize",
}


@asset("sources")
def capture_job(context: Context) -> dg.MaterializeResult:
    """The partition's scenario, compiled."""
    with working_on_dump(context) as (partition, _):
        return result(context, sources.capture_job(partition))


@asset("sources")
def source_import(context: Context) -> dg.MaterializeResult:
    """The partition's capture from another simulator, imported."""
    with working_on_dump(context) as (partition, workers):
        return result(context, sources.source_import(partition, workers))


@asset("boundary", "capture_job", "source_import")
def raw_dump(context: Context) -> dg.MaterializeResult:
    """The durable record: pixels, made once. No schedule, sensor or backfill ever renders it."""
    asked = context.job_name != DERIVE and not _UNATTENDED_TAGS & context.run.tags.keys()
    with working_on_dump(context) as (partition, workers):
        return result(context, sources.raw_dump(partition, workers, render=asked))


@asset("derived", "raw_dump", check=("agrees_with_itself", "Verification found no error."))
def verification(context: Context) -> dg.MaterializeResult:
    """Whether the dump agrees with itself. Nothing is labelled until it does."""
    with working_on_dump(context) as (partition, workers):
        outcome = steps.verification(partition, workers)
        first = next(map(str, outcome.result.findings), "No findings.")
        return result(context, outcome, verdict(outcome.result.ok, stops=True, description=first))


@asset("derived", "verification", config=LabelRules)
def labels(context: Context) -> dg.MaterializeResult:
    """Boxes, areas and masks, with the ledger of what was rejected."""
    with working_on_dump(context) as (partition, workers):
        rules = configured(context, partition.workspace.settings().label)
        return result(context, steps.labels(partition, rules, workers))


@asset(
    "derived",
    "labels",
    config=ReportSettings,
    check=("quality_gates", "Warns of a failed gate, or fails with report.strict."),
)
def report(context: Context) -> dg.MaterializeResult:
    """A page that shows the dump with its labels, and says what to change."""
    with working_on_dump(context) as (partition, workers):
        settings = configured(context, partition.workspace.settings().report)
        outcome = steps.report(partition, settings, workers)
        gates = outcome.result.failed_gates
        words = " ".join(gates) or "No gate failed."
        return result(
            context, outcome, verdict(not gates, stops=settings.strict, description=words)
        )


@asset("derived", "labels")
def metadata(context: Context) -> dg.MaterializeResult:
    """Parquet tables to query, and a dataset card."""
    with working_on_dump(context) as (partition, workers):
        return result(context, steps.metadata(partition, workers))


@asset("derived", "labels", config=DatasetSettings)
def dataset(context: Context) -> dg.MaterializeResult:
    """The split training set, in each format."""
    with working_on_dump(context) as (partition, workers):
        settings = configured(context, partition.workspace.settings().dataset)
        return result(context, steps.dataset(partition, settings, workers))


@asset("derived", "dataset", config=ValidateSettings, check=GRADE_CHECK)
def validation(context: Context) -> dg.MaterializeResult:
    """The dataset's grade."""
    with working_on_dump(context) as (partition, workers):
        settings = configured(context, partition.workspace.settings().validation)
        return graded(context, steps.validation(partition, settings, workers), settings.fail_under)


@asset("derived", "labels")
def overlay_dump(context: Context) -> dg.MaterializeResult:
    """A twin with a moving video overlay, for the share of dumps that `augment` asks for."""
    with working_on_dump(context) as (partition, workers):
        return result(context, steps.overlay_dump(partition, workers))


@asset("collection", "labels")
def collection_dataset(context: Context) -> dg.MaterializeResult:
    """All the good dumps as one dataset, with splits that do not leak between them."""
    with working(context) as site:
        return result(context, collection.collection_dataset(site.workspace, site.workers))


@asset("collection", "collection_dataset", check=GRADE_CHECK)
def collection_validation(context: Context) -> dg.MaterializeResult:
    """The collection's grade."""
    with working(context) as site:
        outcome = collection.collection_validation(site.workspace, site.workers)
        return graded(context, outcome, site.workspace.settings().validation.fail_under)


@asset("collection", "collection_validation")
def published(context: Context) -> dg.MaterializeResult:
    """The last collection dataset that passed the gate."""
    with working(context) as site:
        return result(context, collection.published(site.workspace))


@asset("collection", "metadata")
def analytics(context: Context) -> dg.MaterializeResult:
    """Coverage, gaps, drift and cost, across the good dumps."""
    with working(context) as site:
        return result(context, collection.analytics(site.workspace, site.workers))


DERIVED = [verification, labels, report, metadata, dataset, validation, overlay_dump]
JOBS = {
    GENERATE: [capture_job, source_import, raw_dump, *DERIVED],
    DERIVE: [source_import, raw_dump, *DERIVED],
    COLLECT: [collection_dataset, collection_validation, published, analytics],
}
