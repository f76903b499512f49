"""The code location that workspace.yaml and `nameframe ui` load."""

from nameframe_assets.graph import build_definitions
from nameframe_assets.resources import Site
from nameframe_core.pipeline.workspace import Workspace

defs = build_definitions(Site(Workspace.at()))
