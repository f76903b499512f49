"""`train` as a stage of the collection."""

from pathlib import Path
from typing import Any

from nameframe_core.derive.contract import Context, Stage
from nameframe_core.derive.train.records import TrainedModel
from nameframe_core.derive.train.settings import TrainSettings
from nameframe_core.derive.train.stage import COMMAND, VERSION, require_libraries, train_into


class TrainStage(Stage):
    """The reference detector, trained on the published version."""

    scope = "collection"
    inputs = ("published",)
    command = COMMAND
    version = VERSION
    settings = TrainSettings
    summary = TrainedModel
    optional = True
    in_launchpad = False

    def check_settings(self, settings: TrainSettings) -> None:
        require_libraries()

    def build(self, context: Context) -> TrainedModel:
        settings, version = context.settings, context.input("published").resolve()
        if context.workspace and (folder := context.workspace / settings.backbone).is_dir():
            settings = settings.model_copy(update={"backbone": str(folder.absolute())})
        return train_into(version, context.out, settings, context.workers, self.stamp(context))

    def warnings(self, summary: TrainedModel) -> tuple[str, ...]:
        return summary.notes

    def facts(self, summary: TrainedModel, out: Path) -> dict[str, Any]:
        held_out = {"held_out_ap": summary.ap, "held_out_ap50": summary.ap50}
        return {"version": summary.version or "", "images": summary.images} | held_out
