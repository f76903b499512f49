"""Show in Dagster what the stamps say: a check on each asset, which fails where that is stale.

Dagster's own staleness follows only its events and code versions, so it cannot see an edited
setting, scenario or export.
"""

import warnings
from collections.abc import Iterator, Mapping
from functools import cache

import dagster as dg

from nameframe_assets.names import PLAIN, Names
from nameframe_assets.resources import WORKSPACE
from nameframe_core.base.hashing import hash_value
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.sources import DumpStage, Source
from nameframe_core.pipeline.status import (
    DumpStatus,
    StageStatus,
    WorkspaceStatus,
    dump_status,
    status,
)

CHECK = "up_to_date"
_WARN = dg.AssetCheckSeverity.WARN
_PARTITIONS_IN_A_TICK = 50


def _checked(scope: str) -> list[str]:
    own = (stage for stage in stages().values() if stage.scope == scope)
    return [s.name for s in own if isinstance(s, DumpStage) or not isinstance(s, Source)]


def _of_dump(dump: DumpStatus) -> dict[str, StageStatus]:
    own = StageStatus(state="fresh" if dump.stages else dump.state, reason=dump.reason)
    own = StageStatus(state="outdated", reason=dump.outdated) if dump.outdated else own
    return {"raw_dump": own, **dump.stages}


def _states(now: WorkspaceStatus) -> dict[str | None, Mapping[str, StageStatus]]:
    """By partition, or None for the collection."""
    return {None: now.collection, **{dump.name: _of_dump(dump) for dump in now.dumps}}


def _facts(own: StageStatus) -> dict[str, str]:
    """In metadata, as a description is read as Markdown, and a reason can hold users' text."""
    return {"state": own.state} | ({} if own.state == "fresh" else {"reason": own.reason or ""})


@cache
def freshness_checks(scope: str, names: Names) -> dg.AssetChecksDefinition:
    """The sensor reports them. They also run after a schedule's run, or when a person asks."""

    def up_to_date(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        key = context.partition_key if scope == "dump" else None
        home = getattr(context.resources, names(WORKSPACE)).workspace
        states = _of_dump(dump_status(home.partition(key))) if key else status(home.root).collection
        for asset in (check.asset_key for check in context.selected_asset_check_keys):
            own = states.get(asset.path[-1], StageStatus(state="fresh"))
            result = {"passed": own.state == "fresh", "severity": _WARN, "metadata": _facts(own)}
            yield dg.AssetCheckResult(asset_key=asset, check_name=CHECK, **result)  # type: ignore[arg-type]

    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        specs = [
            dg.AssetCheckSpec(
                CHECK,
                asset=names.key(name),
                description="Whether `nameframe status` finds it fresh, and if not, why.",
                partitions_def=names.dumps if scope == "dump" else None,
            )
            for name in _checked(scope)
        ]
        return dg.multi_asset_check(
            name=names(f"{scope}_{CHECK}"),
            specs=specs,
            can_subset=True,
            required_resource_keys={names(WORKSPACE)},
        )(up_to_date)


def freshness_events(
    now: WorkspaceStatus, keys: set[str], reported: dict[str, str], names: Names = PLAIN
) -> Iterator[dg.AssetCheckEvaluation | dg.AssetObservation]:
    """For each partition whose states differ from those `reported`, which is brought up to date."""
    states = {key: own for key, own in _states(now).items() if key is None or key in keys}
    for gone in reported.keys() - {key or "" for key in states}:
        del reported[gone]
    digests = {
        k: hash_value({n: _facts(s) for n, s in own.items()})[:8] for k, own in states.items()
    }
    changed = [key for key, digest in digests.items() if reported.get(key or "") != digest]
    for key in changed[:_PARTITIONS_IN_A_TICK]:
        reported[key or ""] = digests[key]
        for name in (n for n in _checked("dump" if key else "collection") if n in states[key]):
            own, asset = states[key][name], names.key(name)
            metadata = {label: dg.MetadataValue.text(text) for label, text in _facts(own).items()}
            yield dg.AssetCheckEvaluation(
                asset, CHECK, own.state == "fresh", metadata, severity=_WARN, partition=key
            )
            if own.state != "fresh":  # shown on the partition's own page
                yield dg.AssetObservation(asset, f"It is {own.state}.", metadata, key)
