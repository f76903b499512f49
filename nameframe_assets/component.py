"""A workspace's definitions from a defs.yaml."""

from pathlib import Path

import dagster as dg

from nameframe_assets.graph import build_definitions


class NameFrameComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, jobs, schedule and sensors of a NameFrame workspace.

    A relative `workspace` starts from the folder of the defs.yaml.
    """

    workspace: str
    key_prefix: str | list[str] | None = None
    workers: int | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folder = (context.path / Path(self.workspace).expanduser()).resolve()
        return build_definitions(folder, key_prefix=self.key_prefix, workers=self.workers)
