"""Overlay twins in a workspace: which dumps get one, and where it goes."""

from nameframe_core.base.hashing import hash_fraction
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.settings import TwinSettings
from nameframe_core.pipeline.workspace import Partition, Workspace

SUFFIX = "_overlay"


def is_drawn(name: str, settings: TwinSettings) -> bool:
    """By the name alone, so that no other dump can change the choice."""
    return hash_fraction(["overlay", name]) < settings.probability


def is_chosen(dump: Dump, settings: TwinSettings) -> bool:
    """A twin gets no twin."""
    return dump.header.source.kind != "derived" and is_drawn(dump.name, settings)


def twin_of(partition: Partition) -> Partition:
    return partition.workspace.partition(partition.key + SUFFIX)


def options(workspace: Workspace, settings: TwinSettings) -> AugmentSettings:
    """The settings of `augment` itself, with the videos' path starting from the workspace."""
    values = settings.model_dump(exclude={"probability"}, exclude_unset=True)
    return workspace.anchored(AugmentSettings.model_validate(values))
