"""Augmented dumps in a workspace: which dumps get one, and where it goes."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field

from nameframe_core.base.hashing import hash_fraction, hash_value
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.augment.stage import VERSION, augment, is_current
from nameframe_core.derive.contract import Context, Outcome, Stage
from nameframe_core.pipeline.sources import dump_facts
from nameframe_core.pipeline.workspace import Workspace

_SUFFIX = "_overlay"


class OverlaySettings(AugmentSettings):
    probability: float = Field(
        default=0.5, ge=0, le=1, description="The share of dumps that get an augmented dump."
    )

    def selects(self, name: str) -> bool:
        """By the name alone, so that no other dump can change the choice."""
        return hash_fraction(["overlay", name]) < self.probability


class OverlayStage(Stage):
    """A new dump with a moving video overlay, for the share of dumps that `augment` asks for."""

    inputs = ("labels",)
    command = "augment"
    version = VERSION
    settings = OverlaySettings
    optional = True
    in_launchpad = False

    def applies(self, context: Context) -> bool:
        dump = context.dump
        return dump.header.source.kind != "derived" and context.settings.selects(dump.name)

    def excludes(self, context: Context) -> str | None:
        dump, parent = context.dump, context.dump.name.removesuffix(_SUFFIX)
        has_parent = parent != dump.name and os.path.lexists(dump.path.parents[1] / parent / "dump")
        if (
            has_parent
            and dump.header.source.kind == "derived"
            and not context.settings.selects(parent)
        ):
            return "the `augment` settings no longer select its parent"
        return None

    def place(self, home: Path) -> Path:
        return home.with_name(home.name + _SUFFIX) / "dump"

    def stamp(self, context: Context) -> str:
        return hash_value([context.input_stamp("labels"), context.settings.model_dump_json()])

    def why_stale(self, context: Context, stamp: str) -> str | None:
        if is_current(context.dump, context.out, context.settings):
            return None
        return "its augmented dump is missing or out of date"

    def update(self, context: Context) -> Outcome:
        assert context.workspace
        new = Workspace(context.workspace).partition(context.out.parent.name)
        with new.locked():
            result = augment(context.dump, context.out, context.settings, workers=context.workers)
            return Outcome(result, result.path, new.dump().fingerprint, not result.written)

    def facts(self, summary: Any, out: Path) -> dict[str, Any]:
        return dump_facts(summary)

    def warnings(self, summary: Any) -> tuple[str, ...]:
        return summary.notes[1:]  # the first only names the video
