"""`metadata` as a stage."""

from pathlib import Path
from typing import Any

from nameframe_core.derive.contract import Context, Stage
from nameframe_core.derive.label.declaration import rules_of
from nameframe_core.derive.metadata.stage import VERSION, MetadataSummary, metadata, metadata_stamp


class MetadataStage(Stage):
    """Parquet tables to query, and a dataset card."""

    inputs = ("labels",)
    version = VERSION
    summary = MetadataSummary

    def stamp(self, context: Context) -> str:
        return metadata_stamp(context.dump.name, context.input_stamp("labels"))

    def build(self, context: Context) -> MetadataSummary:
        dump, labels, workers = context.dump, context.input("labels"), context.workers
        return metadata(dump, context.out, rules=rules_of(labels), labels=labels, workers=workers)

    def facts(self, summary: MetadataSummary, out: Path) -> dict[str, Any]:
        return {f"{name}_rows": count for name, count in summary.rows.items()}
