"""What all assets share: how they are declared, how they fail, and how they report."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import dagster as dg

from nameframe_assets.metadata import describe
from nameframe_assets.resources import Site
from nameframe_core.base.documents import override
from nameframe_core.base.errors import NameFrameError, plain_errors
from nameframe_core.base.settings import Settings
from nameframe_core.base.work import logged_progress, showing_progress
from nameframe_core.derive.validate.stage import Validation
from nameframe_core.pipeline.outcome import NotReady, Outcome
from nameframe_core.pipeline.stamps import code_version
from nameframe_core.pipeline.status import note_failure
from nameframe_core.pipeline.workspace import Partition

Context = dg.AssetExecutionContext
S = TypeVar("S", bound=Settings)

DUMPS = dg.DynamicPartitionsDefinition(name="dump")
EXIT_CODE = "exit_code"
_CODE_TAG = "nameframe/code"
_SOUND_SCORE = 80  # under this, a trainer would lose files or be scored on a leak


def asset(
    group: str,
    *deps: str,
    config: type[Settings] | None = None,
    check: tuple[str, str] | None = None,
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """`config` puts settings in the launchpad, where they override nameframe.yaml for one run."""
    partitions = None if group == "collection" else DUMPS
    schema = (
        {
            name: dg.Field(config.flag_type(name), is_required=False, description=field.description)
            for name, field in config.model_fields.items()
        }
        if config
        else None
    )

    def declare(function: Callable[..., Any]) -> dg.AssetsDefinition:
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            spec = check and dg.AssetCheckSpec(
                check[0],
                asset=function.__name__,
                description=check[1],
                blocking=True,
                partitions_def=partitions,
            )
        return dg.asset(
            partitions_def=partitions,
            group_name=group,
            deps=deps,
            config_schema=schema,
            required_resource_keys={"site"},
            check_specs=[spec] if spec else None,
            op_tags={_CODE_TAG: code_version()},
        )(function)

    return declare


@contextmanager
def working(context: Context) -> Iterator[Site]:
    """Errors for people end the step with their own words, and no traceback."""
    site: Site = context.resources.site
    _refuse_other_code(context)
    logged = showing_progress(logged_progress(context.log.info))
    try:
        with plain_errors(), nullcontext() if site.listener else logged:
            yield site
    except NameFrameError as error:
        raise dg.Failure(str(error), {EXIT_CODE: error.exit_code}) from None


@contextmanager
def working_on_dump(context: Context) -> Iterator[tuple[Partition, int | None]]:
    """The run's partition and cores."""
    with working(context) as site:
        partition = site.workspace.partition(context.partition_key)
        try:
            yield partition, site.workers
        except NameFrameError as error:
            if not isinstance(error, NotReady) and not context.op_execution_context.op_config:
                note_failure(partition, context.asset_key.to_user_string(), str(error))
            raise


def _refuse_other_code(context: Context) -> None:
    """A worker keeps the code that it imported. The run's snapshot has that of its launcher."""
    if not context.run.job_code_origin or not context.run.job_snapshot_id:
        return
    snapshot = context.instance.get_job_snapshot(context.run.job_snapshot_id)
    asked = {op.tags.get(_CODE_TAG) for op in snapshot.node_defs_snapshot.op_def_snaps}
    if asked != {code_version()}:
        raise dg.Failure(
            "This worker runs another version of NameFrame than the one that launched the run. "
            "Install the same one everywhere, and restart the workers and the UI.",
            {EXIT_CODE: 1},
        )


def configured(context: Context, settings: S) -> S:
    return override(settings, context.op_execution_context.op_config)


def result(
    context: Context, outcome: Outcome[object] | None, *checks: dg.AssetCheckResult
) -> dg.MaterializeResult:
    if outcome is None:
        note = {"note": "This does not apply to this partition."}
        return dg.MaterializeResult(metadata=note, data_version=dg.DataVersion("none"))
    if context.resources.site.listener:
        context.resources.site.listener(outcome)
    version = dg.DataVersion(outcome.stamp)
    return dg.MaterializeResult(
        metadata=describe(outcome), data_version=version, check_results=checks
    )


def verdict(passed: bool, *, stops: bool, description: str) -> dg.AssetCheckResult:
    """A check that did not pass is a warning, unless it `stops` the run."""
    severity = dg.AssetCheckSeverity.ERROR if stops else dg.AssetCheckSeverity.WARN
    # The UI reads a check's description as Markdown, and this one can hold users' text.
    return dg.AssetCheckResult(passed=passed, severity=severity, metadata={"verdict": description})


GRADE_CHECK = "grade", "Fails under validate.fail_under. With no gate, it warns under 80."


def graded(context: Context, outcome: Outcome[Validation], gate: float) -> dg.MaterializeResult:
    grade = outcome.result
    words = f"Grade {grade.grade}: {grade.score:g} of 100."
    check = verdict(grade.score >= (gate or _SOUND_SCORE), stops=bool(gate), description=words)
    return result(context, outcome, check)
