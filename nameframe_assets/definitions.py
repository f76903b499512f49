"""The code location that `dg dev`, workspace.yaml and `nameframe ui` load."""

from nameframe_assets.graph import build_definitions
from nameframe_core.pipeline.workspace import Workspace

defs = build_definitions(Workspace.at())
