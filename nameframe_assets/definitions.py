"""The code location that workspace.yaml and `nameframe ui` load."""

import dagster as dg

from nameframe_assets.assets import DERIVED, DUMPS, SOURCES
from nameframe_assets.resources import Site
from nameframe_core.pipeline.workspace import Workspace

GENERATE = "generate"


@dg.sensor(
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
    required_resource_keys={"site"},
)
def discover_partitions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Adds a partition for each scenario and dump in the workspace. It launches nothing."""
    partitions, problems = context.resources.site.workspace.survey()
    for problem in problems:
        context.log.warning(problem)
    known = set(context.instance.get_dynamic_partitions(str(DUMPS.name)))
    new = [partition.key for partition in partitions if partition.key not in known]
    return dg.SensorResult(
        dynamic_partitions_requests=[DUMPS.build_add_request(new)] if new else []
    )


def build_definitions(site: Site) -> dg.Definitions:
    generate = dg.define_asset_job(
        GENERATE, [*SOURCES, *DERIVED], description="From a scenario or a capture to a grade."
    )
    return dg.Definitions(
        assets=[*SOURCES, *DERIVED],
        jobs=[generate],
        sensors=[discover_partitions],
        resources={"site": dg.ResourceDefinition.hardcoded_resource(site)},
        # Steps use every core themselves, and a process for each would cost seconds to start.
        executor=dg.in_process_executor,
    )


defs = build_definitions(Site(Workspace.at()))
