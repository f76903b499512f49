"""The `report` stage: a dump and its labels to a verdict and a page."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from nameframe_core.base.documents import to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import check_output, read_stamp, staged
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import labels_of
from nameframe_core.derive.metadata.columns import FRAMES
from nameframe_core.derive.metadata.tables import scan, write_tables
from nameframe_core.derive.report import figures, gates
from nameframe_core.derive.report.choice import choose
from nameframe_core.derive.report.gallery import draw_gallery
from nameframe_core.derive.report.page import report_page
from nameframe_core.derive.report.records import Gate, ReportSummary, State
from nameframe_core.derive.report.sample import sample_images
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.verify.findings import Verification
from nameframe_core.dump.reader import Dump

VERSION = 6
SUMMARY = "report.json"
PAGE = "index.html"
PREVIEW = "preview.jpg"


def report_stamp(name: str, label_stamp: str | None, settings: ReportSettings) -> str:
    """Of a report that was given its dump's verification."""
    changed = settings.model_dump(exclude_defaults=True, exclude={"strict"})
    return hash_value(["report", VERSION, changed, name, label_stamp])


def report(
    dump: Path | str | Dump,
    out: Path | str,
    settings: ReportSettings = ReportSettings(),
    *,
    rules: LabelRules = LabelRules(),
    labels: Path | str | None = None,
    verification: Verification | None = None,
    workers: int | None = None,
) -> ReportSummary:
    """Judge a dump by the gates, and write a page on it that opens from disk with no server.

    Verifying decodes every image, so it is not done here: the page shows the one that is given.

    Parameters
    ----------
    dump
        A complete dump, or its folder.
    out
        A new or empty folder, or this function's last output.
    settings
        The gates' thresholds, and how many frames to show.
    rules
        Which visible things become labels.
    labels
        A folder that `label` wrote, to use in place of `rules`.
    verification
        What `verify` returned, to show on the page.
    workers
        How many cores to use; all by default.

    Returns
    -------
    ReportSummary
        What report.json holds. A failed gate raises nothing, and is listed in `failed_gates`.

    Raises
    ------
    InputError
        The dump is unreadable or lacks what a rule needs, or `out` holds other files.
    CheckFailed
        A frame is damaged, unless `rules.skip_bad_frames` is set.

    Examples
    --------
    >>> nf.report("dump", "report").failed_gates
    """
    source, skip_bad = Dump.open(dump).require_complete(), rules.skip_bad_frames
    check_output(Path(out), "report")
    with (
        labels_of(source, labels, rules, workers) as made,
        TemporaryDirectory(prefix="nameframe-") as scratch,
    ):
        stamp = report_stamp(source.name, read_stamp(made.path), settings)
        if verification is None:  # so that a workspace never takes this page for its own
            stamp = hash_value([stamp, "unverified"])
        with staged(Path(out), "report", stamp) as folder:
            tables = Path(scratch)
            counts = write_tables(made, tables, skip_bad, workers)
            frames = scan(tables, FRAMES).drop("environment").collect()
            sample = sample_images(source, frames, skip_bad, workers)
            strips = choose(tables, frames, counts, sample, verification, settings.previews)
            shown = (name for strip in strips for name in strip.frames)
            gallery = draw_gallery(made, shown, skip_bad, workers)
            results = gates.evaluate_gates(source.header.source, tables, counts, sample, settings)
            ledger = figures.spawn_outcomes(tables, counts)
            summary = ReportSummary(
                **counts.model_dump(exclude={"skipped", "rows"}),
                skipped=counts.skipped | sample.skipped | gallery.skipped,
                verification=_state(verification),
                gates=results,
                failed_gates=tuple(_failures(verification, results)),
                spawns=ledger.total if ledger else None,
                sampled=sample.sampled,
                previews=tuple(gallery.views),
            )
            charts = figures.charts(tables, counts)
            page = report_page(source, summary, verification, strips, gallery.views, charts, ledger)
            (folder / PAGE).write_bytes(page)
            (folder / SUMMARY).write_bytes(to_json(summary, indent=True))
            if gallery.preview:
                (folder / PREVIEW).write_bytes(gallery.preview)
    return summary


def _state(verification: Verification | None) -> State:
    return "skipped" if verification is None else "passed" if verification.ok else "failed"


def _failures(verification: Verification | None, results: dict[str, Gate]) -> Iterator[str]:
    if verification and not verification.ok:
        failed = ", ".join(name for name, state in verification.checks.items() if state == "failed")
        yield f"Verification failed ({failed}). `nameframe verify` says what to fix."
    yield from (gates.failure(name, gate) for name, gate in results.items() if gate.advice)
