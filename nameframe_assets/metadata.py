"""What the UI shows of each materialisation."""

import base64
from functools import singledispatch
from pathlib import Path
from typing import Any

import dagster as dg

from nameframe_core.derive.analytics.stage import AnalyticsSummary
from nameframe_core.derive.export.summary import DatasetSummary
from nameframe_core.derive.label.ledger import LabelSummary
from nameframe_core.derive.metadata.stage import MetadataSummary
from nameframe_core.derive.report.stage import PREVIEW, ReportSummary
from nameframe_core.derive.validate.stage import Validation
from nameframe_core.derive.verify.findings import Verification
from nameframe_core.dump.writer import DumpResult
from nameframe_core.pipeline.collection import Published
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.scenario.job import CaptureJob

Metadata = dict[str, Any]
_MOST_ROWS = 100


def _table(rows: list[dict[str, Any]]) -> dg.MetadataValue:
    """Users' text goes in tables and plain text, never in Markdown."""
    if not rows:
        return dg.MetadataValue.text("none")
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows[:_MOST_ROWS]])


def describe(outcome: Outcome[object]) -> Metadata:
    notes = {"notes": dg.MetadataValue.text(" ".join(outcome.notes))} if outcome.notes else {}
    path = dg.MetadataValue.path(outcome.path.absolute())
    return _facts(outcome.result, outcome.path) | notes | {"path": path, "was_fresh": outcome.fresh}


@singledispatch
def _facts(result: object, path: Path) -> Metadata:
    raise TypeError(f"no metadata for {type(result)}")


@_facts.register
def _(job: CaptureJob, path: Path) -> Metadata:
    warnings = _table([{"field": d.field, "warning": d.message} for d in job.diagnostics])
    return {"job_hash": job.job_hash, "frames": job.frames, "warnings": warnings}


@_facts.register
def _(dump: DumpResult, path: Path) -> Metadata:
    notes = {"remarks": " ".join(dump.notes)} if dump.notes else {}
    return {"frames": dump.frames, "new_frames": dump.written, **notes}


@_facts.register
def _(result: Verification, path: Path) -> Metadata:
    return {
        "ok": result.ok,
        "errors": sum(finding.severity == "error" for finding in result.findings),
        "warnings": sum(finding.severity == "warning" for finding in result.findings),
        "findings": _table([finding.model_dump() for finding in result.findings]),
        "checks": _table(
            [{"check": name, "result": state} for name, state in result.checks.items()]
        ),
    }


@_facts.register
def _(labels: LabelSummary, path: Path) -> Metadata:
    return {
        "frames": labels.frames,
        "kept": labels.kept,
        "rejected": labels.visible - labels.kept,
        "empty_frames": labels.empty_frames,
        "classes": _table([{"class": name, **dict(n)} for name, n in labels.classes.items()]),
        "rejections": _table([{"rule": rule, "count": n} for rule, n in labels.rejected.items()]),
    }


@_facts.register
def _(report: ReportSummary, path: Path) -> Metadata:
    if not report.previews:
        return {}
    picture = base64.b64encode((path / PREVIEW).read_bytes()).decode()
    return {"preview": dg.MetadataValue.md(f"![preview](data:image/jpeg;base64,{picture})")}


@_facts.register
def _(dataset: DatasetSummary, path: Path) -> Metadata:
    sides = dataset.counts.items()
    classes = [{"class": c, **{s: n.instances[c] for s, n in sides}} for c in dataset.classes]
    return {
        "formats": ", ".join(dataset.formats),
        **{f"{side}_images": count.images for side, count in sides},
        "classes": _table(classes),
        "remarks": _table([{"note": note} for note in dataset.notes]),
    }


@_facts.register
def _(tables: MetadataSummary, path: Path) -> Metadata:
    return {f"{name}_rows": count for name, count in tables.rows.items()}


@_facts.register
def _(summary: AnalyticsSummary, path: Path) -> Metadata:
    return {"dumps": len(summary.dumps), "gaps": summary.gaps}


@_facts.register
def _(published: Published, path: Path) -> Metadata:
    return {"grade": published.grade, "score": float(published.score)}


@_facts.register
def _(result: Validation, path: Path) -> Metadata:
    findings = [{"cost": f.cost, "check": f.check, "message": f.message} for f in result.findings]
    gap = [
        {"measure": m.title, "covered": m.covered, "advice": m.advice}
        for m in (result.gap.measures if result.gap else ())
    ]
    return {
        "grade": result.grade,
        "score": float(result.score),
        "leaks": len(result.leaks),
        "findings": _table(findings),
        **({"gap": _table(gap)} if result.gap else {}),
    }
