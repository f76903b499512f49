"""Assets, jobs and automation, put together for one workspace."""

import dagster as dg

from nameframe_assets import automation
from nameframe_assets.assets import COLLECT, DERIVE, GENERATE, JOBS
from nameframe_assets.resources import Site, site_resource
from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.workspace import SETTINGS

_DESCRIPTIONS = {
    GENERATE: "From a scenario or another simulator's capture to a graded dataset.",
    DERIVE: "Everything below the dump. It never renders.",
    COLLECT: "All the good dumps together: dataset, grade, publication and analytics.",
}


def build_definitions(site: Site) -> dg.Definitions:
    workspace = site.workspace
    when = workspace.settings().schedule
    try:
        schedule = automation.rederivation(workspace, when)
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f'{workspace.root / SETTINGS}: schedule has the cron "{when.cron}" and the timezone '
            f'"{when.timezone}", and one is not valid. Examples are "0 2 * * *" and "Europe/Oslo".'
        ) from None
    return dg.Definitions(
        assets=[*JOBS[GENERATE], *JOBS[COLLECT]],
        jobs=[dg.define_asset_job(n, JOBS[n], description=d) for n, d in _DESCRIPTIONS.items()],
        schedules=[schedule],
        sensors=[automation.discovery(workspace), automation.collecting(workspace, when)],
        resources={"site": site_resource(site)},
        # Steps use every core themselves, and a process for each would cost seconds to start.
        executor=dg.in_process_executor,
    )
