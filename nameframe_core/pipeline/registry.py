"""The stages that exist, and the graph that their inputs make."""

from functools import cache

from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.plugins import Registry
from nameframe_core.base.settings import Settings
from nameframe_core.derive.contract import Stage

_DERIVE, _HERE = "nameframe_core.derive", "nameframe_core.pipeline"
STAGES: Registry[type[Stage]] = Registry(
    "a stage",
    "nameframe.stages",
    {
        "capture_job": f"{_HERE}.sources:CompileStage",
        "source_import": f"{_HERE}.sources:ImportStage",
        "raw_dump": f"{_HERE}.sources:DumpStage",
        "verification": f"{_DERIVE}.verify.declaration:VerifyStage",
        "labels": f"{_DERIVE}.label.declaration:LabelStage",
        "report": f"{_DERIVE}.report.declaration:ReportStage",
        "metadata": f"{_DERIVE}.metadata.declaration:MetadataStage",
        "dataset": f"{_DERIVE}.export.declaration:DatasetStage",
        "validation": f"{_DERIVE}.validate.declaration:ValidateStage",
        "overlay_dump": f"{_HERE}.overlays:OverlayStage",
        "collection_dataset": f"{_DERIVE}.export.declaration:CollectionDatasetStage",
        "collection_validation": f"{_DERIVE}.validate.declaration:CollectionValidateStage",
        "published": f"{_HERE}.publish:PublishStage",
        "upload": f"{_HERE}.upload:UploadStage",
        "model": f"{_DERIVE}.train.declaration:TrainStage",
        "evaluation": f"{_HERE}.evaluation:EvaluateStage",
        "analytics": f"{_DERIVE}.analytics.declaration:AnalyticsStage",
    },
)
# Folders of a partition, sections of nameframe.yaml and Dagster jobs that are no stage's.
_RESERVED = {
    "dump",
    "superseded",
    "capture",
    "schedule",
    "archive",
    "render",
    "sources",
    "generate",
    "derive",
    "collect",
}


@cache
def stages() -> dict[str, Stage]:
    """By name, each after its inputs."""
    found: dict[str, Stage] = {}

    def add(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            raise InputError(f"The stage {name} depends on itself: {' <- '.join(waiting)}.")
        if name not in found:
            stage = _load(name)
            for needed in stage.inputs:
                add(needed, (*waiting, name))
            if name not in STAGES.built_in and (problem := _problem(stage, found)):
                raise InputError(f"The stage {name} {problem} Fix or uninstall its package.")
            found[name] = stage

    for name in STAGES.names():
        add(name, ())
    return found


def _load(name: str) -> Stage:
    try:
        kind = STAGES.load(name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The stage {name} cannot be loaded ({error}). Fix or uninstall its package."
        ) from None
    if not (isinstance(kind, type) and issubclass(kind, Stage)):
        raise InputError(f"The entry point of the stage {name} must name a subclass of Stage.")
    if isinstance(kind.inputs, str):
        raise InputError(f'The `inputs` of the stage {name} must be a tuple, such as ("labels",).')
    for unknown in (needed for needed in kind.inputs if needed not in STAGES.names()):
        hint = suggest(unknown, STAGES.names())
        raise InputError(f'The stage {name} has the input "{unknown}", which is no stage. {hint}')
    return kind(name)


def _problem(stage: Stage, earlier: dict[str, Stage]) -> str | None:
    """What is wrong with another package's declaration."""
    own = {stage.name, stage.folder, stage.command}
    taken = _RESERVED | {word for s in earlier.values() for word in (s.folder, s.command)}
    if not all(word.isascii() and word.isidentifier() and word.islower() for word in own):
        return "needs a name of lower-case letters, digits and underscores."
    if clash := own & taken:
        return f'uses the name "{min(clash)}", which is taken.'
    if stage.scope not in ("dump", "collection") or not stage.inputs:
        return 'needs `inputs`, and "dump" or "collection" as its `scope`.'
    if stage.scope == "dump" and any(earlier[name].scope != "dump" for name in stage.inputs):
        return "is for one dump, so it cannot read a stage of the collection."
    for name in (name for name in stage.inputs if not hasattr(earlier[name], "summary")):
        return f'cannot read {name}, which makes no stamped folder. Try "verification".'
    if stage.settings and not issubclass(stage.settings, Settings):
        return "needs a subclass of Settings as its `settings`."
    if not hasattr(stage, "summary"):
        return "needs a `summary`: the type that its `run` returns."
    if (stage.check_name is None) != (type(stage).check is Stage.check):
        return "needs both `check_name` and `check`, or neither."
    return None


@cache
def upstream(*names: str) -> tuple[Stage, ...]:
    """The stages, and all that they depend on, in order."""
    needed = set(names)
    for stage in reversed(stages().values()):
        if stage.name in needed:
            needed.update(stage.inputs)
    return tuple(stage for stage in stages().values() if stage.name in needed)
