"""The stamp that each of a partition's outputs should have, worked out with no frame opened."""

from functools import cache

from nameframe_core.base.hashing import hash_value
from nameframe_core.derive.analytics import stage as analytics
from nameframe_core.derive.augment import stage as augment
from nameframe_core.derive.export import stage as export
from nameframe_core.derive.export.classes import for_one_of_many
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.label import stage as label
from nameframe_core.derive.metadata import stage as metadata
from nameframe_core.derive.report import stage as report
from nameframe_core.derive.validate import stage as validate
from nameframe_core.derive.verify import stage as verify
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.settings import WorkspaceSettings

# Each derived stage, named as its folder and its asset are, with the stage that it follows.
FOLLOWS: dict[str, str | None] = {
    "verification": None,
    "labels": "verification",
    "report": "labels",
    "metadata": "labels",
    "dataset": "labels",
    "validation": "dataset",
}


def expected_stamps(dump: Dump, settings: WorkspaceSettings) -> dict[str, str]:
    labels = label.label_stamp(dump, settings.label)
    dataset = export.dataset_stamp({dump.name: labels}, for_one_of_many(dump, settings.dataset))
    return {
        "verification": verify.verification_stamp(dump),
        "labels": labels,
        "report": report.report_stamp(dump.name, labels, settings.report),
        "metadata": metadata.metadata_stamp(dump.name, labels),
        "dataset": dataset,
        "validation": validate.validation_stamp(dataset),
    }


@cache
def code_version() -> str:
    """Differs between two installations that would derive different files."""
    stages = (verify, label, report, metadata, export, validate, analytics, augment)
    formats = {name: FORMATS.load(name).version for name in FORMATS.names()}
    return hash_value([[stage.VERSION for stage in stages], formats])[:12]
