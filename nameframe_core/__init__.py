"""NameFrame's public API. Each name loads on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nameframe_core.base.errors import CheckFailed, InputError, NameFrameError
    from nameframe_core.derive.analytics.stage import analytics
    from nameframe_core.derive.augment.settings import AugmentSettings
    from nameframe_core.derive.augment.stage import augment
    from nameframe_core.derive.export.legend import Legend
    from nameframe_core.derive.export.loader import SemanticDataset
    from nameframe_core.derive.export.settings import DatasetSettings
    from nameframe_core.derive.export.stage import dataset
    from nameframe_core.derive.label.settings import LabelRules
    from nameframe_core.derive.label.stage import label
    from nameframe_core.derive.metadata.stage import metadata
    from nameframe_core.derive.report.settings import ReportSettings
    from nameframe_core.derive.report.stage import report
    from nameframe_core.derive.validate.settings import ValidateSettings
    from nameframe_core.derive.validate.stage import validate
    from nameframe_core.derive.verify.stage import verify
    from nameframe_core.importers.settings import ImportSettings
    from nameframe_core.importers.stage import import_capture
    from nameframe_core.pipeline.collection import status
    from nameframe_core.pipeline.preview import preview
    from nameframe_core.pipeline.prune import prune
    from nameframe_core.pipeline.start import init
    from nameframe_core.runtimes.capture import capture, compile_scenario
    from nameframe_core.runtimes.unreal.manifest import list_unreal
    from nameframe_core.runtimes.unreal.selftest import check_unreal
    from nameframe_core.runtimes.unreal.settings import UnrealSettings
    from nameframe_core.script.world import World

_HOMES = {
    "base.errors": ("CheckFailed", "InputError", "NameFrameError"),
    "derive.analytics.stage": ("analytics",),
    "derive.augment.settings": ("AugmentSettings",),
    "derive.augment.stage": ("augment",),
    "derive.export.legend": ("Legend",),
    "derive.export.loader": ("SemanticDataset",),
    "derive.export.settings": ("DatasetSettings",),
    "derive.export.stage": ("dataset",),
    "derive.label.settings": ("LabelRules",),
    "derive.label.stage": ("label",),
    "derive.metadata.stage": ("metadata",),
    "derive.report.settings": ("ReportSettings",),
    "derive.report.stage": ("report",),
    "derive.validate.settings": ("ValidateSettings",),
    "derive.validate.stage": ("validate",),
    "derive.verify.stage": ("verify",),
    "importers.settings": ("ImportSettings",),
    "importers.stage": ("import_capture",),
    "pipeline.collection": ("status",),
    "pipeline.preview": ("preview",),
    "pipeline.prune": ("prune",),
    "pipeline.start": ("init",),
    "runtimes.capture": ("capture", "compile_scenario"),
    "runtimes.unreal.manifest": ("list_unreal",),
    "runtimes.unreal.selftest": ("check_unreal",),
    "runtimes.unreal.settings": ("UnrealSettings",),
    "script.world": ("World",),
}

__all__ = [
    "AugmentSettings",
    "CheckFailed",
    "DatasetSettings",
    "ImportSettings",
    "InputError",
    "LabelRules",
    "Legend",
    "NameFrameError",
    "ReportSettings",
    "SemanticDataset",
    "UnrealSettings",
    "ValidateSettings",
    "World",
    "analytics",
    "augment",
    "capture",
    "check_unreal",
    "compile_scenario",
    "dataset",
    "import_capture",
    "init",
    "label",
    "list_unreal",
    "metadata",
    "preview",
    "prune",
    "report",
    "status",
    "validate",
    "verify",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
