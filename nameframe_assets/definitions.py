"""The code location that `dg dev`, workspace.yaml and `nameframe ui` load."""

import dagster as dg

from nameframe_assets.graph import build_definitions

# The location is all ours, so a choice of assets outside any job runs in one process too.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
