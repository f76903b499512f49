"""Show in Dagster what the stamps say: a check on each asset, and a note on each partition.

Dagster's own staleness follows only its events and code versions, so it cannot see an edited
setting, scenario or export. The checks have no partitions, since outside a run Dagster can store
only one result for each.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import dagster as dg

from nameframe_assets.names import PLAIN, Names
from nameframe_assets.resources import WORKSPACE
from nameframe_core.base.hashing import hash_value
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.sources import DumpStage, Source
from nameframe_core.pipeline.status import DumpStatus, StageStatus, WorkspaceStatus, status

CHECK = "up_to_date"
_WARN = dg.AssetCheckSeverity.WARN
_PARTITIONS_IN_A_TICK, _LISTED = 50, 100
_FRESH = StageStatus(state="fresh")


def _checked() -> list[str]:
    own = stages().values()
    return [s.name for s in own if isinstance(s, DumpStage) or not isinstance(s, Source)]


def _of_dump(dump: DumpStatus) -> dict[str, StageStatus]:
    own = StageStatus(state="fresh" if dump.stages else dump.state, reason=dump.reason)
    own = StageStatus(state="outdated", reason=dump.outdated) if dump.outdated else own
    return {"raw_dump": own, **dump.stages}


def _behind(now: WorkspaceStatus, stage: str) -> list[dict[str, Any]]:
    """A row for each partition that is not fresh. What was never made is not behind."""
    owners = {"collection": now.collection} | {dump.name: _of_dump(dump) for dump in now.dumps}
    found = ((name, states.get(stage, _FRESH)) for name, states in owners.items())
    behind = [(name, own) for name, own in found if own.state not in ("fresh", "waiting")]
    return [{"of": n, "state": s.state, "reason": s.reason or ""} for n, s in behind[:_LISTED]]


def _metadata(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """In a table, as a description is read as Markdown, and a reason can hold users' text."""
    table = {"behind": dg.MetadataValue.table([*map(dg.TableRecord, rows)])} if rows else {}
    return table | {"digest": dg.MetadataValue.text(hash_value(rows)[:8])}


@cache
def freshness_checks(names: Names) -> dg.AssetChecksDefinition:
    """The sensor reports them, and a person can ask for them."""
    specs = [
        dg.AssetCheckSpec(
            CHECK,
            asset=names.key(name),
            description="Whether `nameframe status` finds it fresh, and if not, why.",
        )
        for name in _checked()
    ]

    @dg.multi_asset_check(
        name=names(CHECK), specs=specs, can_subset=True, required_resource_keys={names(WORKSPACE)}
    )
    def up_to_date(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        if "dagster/partition" in context.run.tags:
            return  # each dump's run would look at all the others
        now = status(getattr(context.resources, names(WORKSPACE)).root)
        for asset in (check.asset_key for check in context.selected_asset_check_keys):
            rows = _behind(now, asset.path[-1])
            yield dg.AssetCheckResult(
                asset_key=asset,
                check_name=CHECK,
                passed=not rows,
                severity=_WARN,
                metadata=_metadata(rows),
            )

    return up_to_date


def check_events(
    instance: dg.DagsterInstance, now: WorkspaceStatus, names: Names = PLAIN
) -> Iterator[dg.AssetCheckEvaluation]:
    """For each check whose last result no longer holds."""
    for name in _checked():
        key, metadata = names.key(name), _metadata(rows := _behind(now, name))
        last = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, CHECK))
        if getattr(last and last.evaluation, "metadata", {}).get("digest") != metadata["digest"]:
            yield dg.AssetCheckEvaluation(key, CHECK, not rows, metadata, severity=_WARN)


def observations(
    now: WorkspaceStatus, reported: dict[str, Mapping[str, str]], names: Names = PLAIN
) -> Iterator[dg.AssetObservation]:
    """For each stage of a partition that has fallen behind, or caught up, since `reported`.

    That holds a hash of the reason for each that is behind, and is brought up to date.
    """
    for gone in reported.keys() - {dump.name for dump in now.dumps}:
        del reported[gone]
    changed = 0
    for dump in (dump for dump in now.dumps if dump.stages):
        states, before = _of_dump(dump), reported.pop(dump.name, {})
        behind = {n: hash_value(s.reason)[:6] for n, s in states.items() if s.state != "fresh"}
        changed += behind != before
        behind = behind if changed <= _PARTITIONS_IN_A_TICK else dict(before)
        for name in (n for n in _checked() if behind.get(n) != before.get(n)):
            own = states.get(name, _FRESH)
            facts = {"state": own.state} | ({"reason": own.reason or ""} if name in behind else {})
            yield dg.AssetObservation(names.key(name), f"It is {own.state}.", facts, dump.name)
        reported |= {dump.name: behind} if behind else {}
