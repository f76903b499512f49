"""`analytics` as a stage."""

from pathlib import Path
from typing import Any

from nameframe_core.derive.analytics import stage
from nameframe_core.derive.contract import Context, Stage


class AnalyticsStage(Stage):
    """Coverage, gaps, drift and cost, across the good dumps."""

    scope = "collection"
    inputs = ("metadata",)
    version = stage.VERSION
    summary = stage.AnalyticsSummary

    def stamp(self, context: Context) -> str:
        return stage.analytics_stamp(context.upstream.stamps("metadata"))

    def build(self, context: Context) -> stage.AnalyticsSummary:
        tables = list(context.inputs("metadata").values())
        return stage.analytics(context.dumps, context.out, metadata=tables, workers=context.workers)

    def facts(self, summary: stage.AnalyticsSummary, out: Path) -> dict[str, Any]:
        return {"dumps": len(summary.dumps), "gaps": summary.gaps}
