"""The `report` stage: a dump and its labels to a page."""

from pathlib import Path

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import check_output, read_stamp, staged
from nameframe_core.base.work import track
from nameframe_core.derive.label.ledger import LabelSummary
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import labels_of
from nameframe_core.derive.pages import data_uri, render_page
from nameframe_core.derive.report.previews import COLUMNS, preview, thing_colors
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.dump.faults import BadFrame, map_frames
from nameframe_core.dump.images import encode_jpeg
from nameframe_core.dump.reader import Dump

VERSION = 1
SUMMARY = "report.json"
PAGE = "index.html"
PREVIEW = "preview.jpg"


class ReportSummary(LabelSummary):
    """report.json"""

    previews: tuple[str, ...]  # the frames that the page shows


def report_stamp(name: str, label_stamp: str | None, settings: ReportSettings) -> str:
    changed = settings.model_dump(exclude_defaults=True)
    return hash_value(["report", VERSION, changed, name, label_stamp])


def report(
    dump: Path | str | Dump,
    out: Path | str,
    settings: ReportSettings = ReportSettings(),
    *,
    rules: LabelRules = LabelRules(),
    labels: Path | str | None = None,
    workers: int | None = None,
) -> ReportSummary:
    """Write a page of annotated frames and counts, which opens from disk with no server."""
    source = Dump.open(dump).whole()
    check_output(Path(out), "report")
    with (
        labels_of(source, labels, rules, workers) as made,
        staged(
            Path(out), "report", report_stamp(source.name, read_stamp(made.path), settings)
        ) as to,
    ):
        shown = set(np.linspace(0, made.summary.frames - 1, settings.previews).round().tolist())
        drawn = map_frames(
            lambda pair: (pair[0].name, preview(*pair)),
            (pair for number, pair in enumerate(made.by_frame(COLUMNS)) if number in shown),
            workers,
            skip_bad=rules.skip_bad_frames,
        )
        pictures: dict[str, str] = {}
        skipped = dict(made.summary.skipped)
        for result in track(drawn, f"Drawing {source.name}", len(shown)):
            if isinstance(result, BadFrame):
                skipped[result.frame] = result.problem
                continue
            if not pictures:
                (to / PREVIEW).write_bytes(encode_jpeg(result[1]))
            pictures[result[0]] = data_uri(result[1])
        found = {"dump": source.name, "skipped": skipped, "previews": tuple(pictures)}
        summary = ReportSummary.model_validate(dict(made.summary) | found)
        colors = thing_colors(source.header)
        page = render_page("report.html", summary=summary, pictures=pictures, colors=colors)
        (to / PAGE).write_bytes(page)
        (to / SUMMARY).write_bytes(to_json(summary, indent=True))
    return summary
