"""The report's page: all that its template and its script are given."""

from collections.abc import Sequence

from nameframe_core.derive.report import gates
from nameframe_core.derive.report.charting import Chart, charted_page
from nameframe_core.derive.report.choice import MAX_FINDINGS, Strip
from nameframe_core.derive.report.figures import SpawnOutcomes
from nameframe_core.derive.report.previews import thing_colors
from nameframe_core.derive.report.records import ReportSummary
from nameframe_core.derive.report.views import View
from nameframe_core.derive.verify.findings import Verification
from nameframe_core.dump.reader import Dump

_RULES = {
    "ego": "carries the camera",
    "ignore": "marked to be ignored",
    "overlay": "covered by the overlay",
    "min_size": "a side under {min_size} px",
    "min_area": "under {min_area} px of area",
    "max_aspect": "over {max_aspect:g} times as long as wide",
    "min_visibility": "under {min_visibility:.0%} visible",
}


def report_page(
    dump: Dump,
    summary: ReportSummary,
    verification: Verification | None,
    strips: Sequence[Strip],
    views: dict[str, View],
    charts: Sequence[Chart],
    ledger: SpawnOutcomes | None,
) -> bytes:
    colors = thing_colors(dump.header)
    place = {name: number for number, name in enumerate(views)}
    gallery = {
        "classes": [
            {
                "name": each.name,
                "color": colors[each.name],
                "skeleton": each.keypoints.skeleton if each.keypoints else (),
            }
            for each in dump.header.classes
            if each.kind == "thing"
        ],
        "views": list(views.values()),
        "strips": [
            {
                "title": strip.title,
                "isSequence": strip.is_sequence,
                "slides": [[place[f], note] for f, note in strip.frames.items() if f in place],
            }
            for strip in strips
        ],
    }
    findings = verification.findings if verification else ()
    limits, texts = dict(summary.rules), _RULES
    if summary.rules.max_aspect is None:
        texts = _RULES | {"max_aspect": "a sliver, cut thin by occlusion or the image's edge"}
    rules = {rule: text.format(**limits) for rule, text in texts.items()}
    return charted_page(
        "report.html",
        charts,
        summary=summary,
        source=dump.header.source,
        verification=verification,
        findings=[
            (finding, str(finding).replace(f"{dump.place}/", ""))
            for finding in findings[:MAX_FINDINGS]
        ],
        titles=gates.TITLES,
        percent=gates.percent,
        colors=colors,
        gallery=gallery | {"rules": rules},
        ledger=ledger,
        rules=rules,
    )
