"""A few lines on each stage's result: what came of it, and where it is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nameframe_core.cli.terminal import say

if TYPE_CHECKING:
    from nameframe_core.derive.analytics.stage import AnalyticsSummary
    from nameframe_core.derive.evaluate.records import Evaluation
    from nameframe_core.derive.export.summary import DatasetSummary
    from nameframe_core.derive.gap.records import Gap
    from nameframe_core.derive.label.ledger import LabelSummary
    from nameframe_core.derive.metadata.stage import MetadataSummary
    from nameframe_core.derive.report.stage import ReportSummary
    from nameframe_core.derive.train.records import TrainedModel
    from nameframe_core.derive.validate.stage import Validation
    from nameframe_core.derive.verify.findings import Verification
    from nameframe_core.dump.packing import PackResult
    from nameframe_core.dump.writer import DumpResult
    from nameframe_core.scenario.job import CaptureJob

_MAX_LISTED = 15


def _some(lines: Iterable[str], rest: str, most: int = _MAX_LISTED) -> Iterator[str]:
    listed = list(lines)
    yield from listed[:most]
    if len(listed) > most:
        yield f"... and {len(listed) - most:,} more, {rest}."


def _skipped(frames: Mapping[str, str], file: str) -> Iterator[str]:
    return _some((f"skipped {name}: {why}" for name, why in frames.items()), f"listed in {file}")


def _job(job: "CaptureJob") -> Iterator[str]:
    size = f"{job.plan.camera.width} x {job.plan.camera.height}"
    yield f"Compiled {job.name}: {job.frames:,} frames of {size}, job {job.job_hash[:12]}"
    yield from (f"warning: {diagnostic}" for diagnostic in job.diagnostics)


def _dump(dump: "DumpResult") -> Iterator[str]:
    reused = f", {dump.reused:,} reused" if dump.reused else ""
    yield f"Dump of {dump.frames:,} frames ({dump.written:,} new{reused})"
    yield from dump.notes


def _copy(copy: "PackResult") -> Iterator[str]:
    share = (
        f", {copy.size_bytes / whole:.0%} of its own size"
        if (whole := copy.unpacked_bytes) and whole > copy.size_bytes
        else ""
    )
    there = "" if whole is not None else ", there already"
    size = f"{copy.files:,} files, {copy.size_bytes / 1e6:,.1f} MB"
    yield f"Dump of {copy.frames:,} frames in {size}{share}{there} -> {copy.place}"


def _verification(result: "Verification") -> Iterator[str]:
    by_state = {
        state: [name for name, found in result.checks.items() if found == state]
        for state in ("passed", "failed", "skipped")
    }
    verdict = "passed" if result.ok else f"FAILED ({', '.join(by_state['failed'])})"
    skipped = f"; no input for {', '.join(by_state['skipped'])}" if by_state["skipped"] else ""
    yield f"Verification {verdict}: {len(by_state['passed'])} checks passed{skipped}"
    yield from _some((f"{f.severity}: {f}" for f in result.findings), "shown by `verify --json`")


def _labels(labels: "LabelSummary") -> Iterator[str]:
    rejected = "".join(f", {n:,} rejected by {rule}" for rule, n in labels.rejected.items())
    yield f"Labelled {labels.frames:,} frames: {labels.kept:,} kept{rejected}"
    yield from _skipped(labels.skipped, "labels.json")


def _report(report: "ReportSummary") -> Iterator[str]:
    failed = len(report.failed_gates)
    yield f"Report: {failed or 'no'} quality gate{'s' * (failed > 1)} failed"
    yield from report.failed_gates
    yield from _skipped(report.skipped, "report.json")


def _dataset(dataset: "DatasetSummary") -> Iterator[str]:
    counts = ", ".join(f"{c.images:,} {split}" for split, c in dataset.counts.items() if c.images)
    yield f"Dataset in {', '.join(dataset.formats)}: {counts}"
    if lost := sum(n for by_rule in dataset.rejected.values() for n in by_rule.values()):
        where = f", and are background in {', '.join(dataset.unmarked)}" * bool(dataset.unmarked)
        yield f"{lost:,} rejected thing(s) are counted in dataset.json{where}."
    if dataset.real:
        yield f"Val is your {dataset.real.photographs:,} photograph(s), with their own labels."
    if dataset.labels_only:
        yield "note: It holds labels alone, as the dump has no colour images."
    yield from (f"note: {note}" for note in dataset.notes)
    yield from _skipped(dataset.skipped, "dataset.json")


def _validation(result: "Validation") -> Iterator[str]:
    gate = "" if result.passed else ", BELOW the gate"
    yield f"Grade {result.grade} ({result.score:g} of 100){gate}"
    findings = sorted(result.findings, key=lambda f: f.severity != "error")
    most = max(_MAX_LISTED, sum(f.severity == "error" for f in findings))
    lines = (f"{f.severity} (-{f.cost:g}): {f.message}" for f in findings)
    yield from _some(lines, "listed in validation.json", most)
    if result.not_graded:
        yield f"not graded: {', '.join(result.not_graded)}"
    if result.gap:
        yield from _gap(result.gap)


def _gap(gap: "Gap") -> Iterator[str]:
    yield (
        f"Synthetic ({gap.synthetic_images:,} frames) against real ({gap.real_images:,} "
        "photographs), as median (5% to 95%):"
    )
    lines = []
    for each in sorted(gap.measures, key=lambda each: not each.differs):
        ours, theirs = (
            f"{side.median:.3g} ({side.low:.3g} to {side.high:.3g})"
            for side in (each.synthetic, each.real)
        )
        verdict = {True: "differs", False: "covered", None: "too few"}[each.differs]
        lines += [f"  {verdict}  {each.title}: {ours} against {theirs} {each.unit}"]
        lines += [f"           {each.advice}"] if each.advice else []
    yield from _some(lines, "listed in validation.json", 2 * _MAX_LISTED)


def _model(model: "TrainedModel") -> Iterator[str]:
    yield f"Detector of {len(model.classes):,} class(es), from {model.images:,} images"
    yield f"AP50 {model.ap50:.3f} and AP {model.ap:.3f} on {model.held_out} that were held out."
    yield from (f"note: {note}" for note in model.notes)


def _evaluation(result: "Evaluation") -> Iterator[str]:
    scores = f"AP50 {result.ap50:.3f} and AP {result.ap:.3f}"
    yield f"{scores} on {result.images:,} images{'' if result.passed else ', BELOW the gate'}"
    scored = ((name, each) for name, each in result.classes.items() if each.labels)
    yield from _some((f"{n}: AP50 {c.ap50:.3f}, AP {c.ap:.3f}" for n, c in scored), "in the page")
    yield ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in result.errors.items())
    weak = (f"weak: {s.title} (AP {s.ap:.2f}, and {s.rest_ap:.2f} elsewhere)" for s in result.weak)
    yield from _some(weak, "in the page")
    measures = result.gap.measures if result.gap else ()
    yield from _some(
        (f"gap in {m.title}: {m.advice}" for m in measures if m.differs), "in the page"
    )
    if result.changes:
        yield f"next.yaml changes {', '.join(each.partition(':')[0] for each in result.changes)}."
    yield from (f"note: {note}" for note in result.notes)


def _metadata(tables: "MetadataSummary") -> Iterator[str]:
    yield f"Metadata: {', '.join(f'{count:,} {name}' for name, count in tables.rows.items())}"


def _analytics(summary: "AnalyticsSummary") -> Iterator[str]:
    yield f"Analytics of {len(summary.dumps):,} dump(s): {summary.gaps:,} gap(s) in coverage"


# By the name of the result's type, so that printing one result loads no other stage.
_LINES: dict[str, Callable[[Any], Iterator[str]]] = {
    "CaptureJob": _job,
    "Preview": _job,
    "DumpResult": _dump,
    "PackResult": _copy,
    "Verification": _verification,
    "LabelSummary": _labels,
    "ReportSummary": _report,
    "MetadataSummary": _metadata,
    "AnalyticsSummary": _analytics,
    "DatasetSummary": _dataset,
    "Validation": _validation,
    "TrainedModel": _model,
    "Evaluation": _evaluation,
}


def show(result: object, place: Path | None = None, *, prefix: str = "") -> None:
    headline, *details = _LINES[type(result).__name__](result)
    if place and (place / "index.html").is_file():
        place /= "index.html"
    say(f"{prefix}{headline} -> {place}" if place else prefix + headline)
    for line in details:
        say(f"{' ' * len(prefix)}  {line}")


def failed(result: object) -> bool:
    """Whether the result is a failed check or gate."""
    return not (getattr(result, "ok", True) and getattr(result, "passed", True))
