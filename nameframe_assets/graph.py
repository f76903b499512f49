"""Assets, jobs and automation, put together for one workspace."""

import dagster as dg

from nameframe_assets import automation
from nameframe_assets.assets import COLLECT, DERIVE, GENERATE, build_asset
from nameframe_assets.freshness import freshness_checks
from nameframe_assets.resources import WorkspaceResource
from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.sources import Source
from nameframe_core.pipeline.workspace import SETTINGS, Workspace


def build_definitions(workspace: Workspace, workers: int | None = None) -> dg.Definitions:
    when = workspace.settings().schedule
    try:
        schedule = automation.derive_schedule(workspace, when)
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f'{workspace.root / SETTINGS}: schedule has the cron "{when.cron}" and the timezone '
            f'"{when.timezone}", and one is not valid. Examples are "0 2 * * *" and "Europe/Oslo".'
        ) from None
    of_dump = [stage for stage in stages().values() if stage.scope == "dump"]
    jobs = {
        GENERATE: ("From a scenario or another simulator's capture to a graded dataset.", of_dump),
        DERIVE: (
            "Everything below the dump. It never renders.",
            [stage for stage in of_dump if not isinstance(stage, Source) or stage.unattended],
        ),
        COLLECT: (
            "All the good dumps together: dataset, grade, publication and analytics.",
            [stage for stage in stages().values() if stage.scope == "collection"],
        ),
    }
    checks = [freshness_checks("dump"), freshness_checks("collection")]
    return dg.Definitions(
        assets=[build_asset(stage) for stage in stages().values()],
        asset_checks=checks,
        jobs=[
            dg.define_asset_job(
                name,
                dg.AssetSelection.assets(*map(build_asset, members))
                - dg.AssetSelection.checks(*checks),
                description=description,
            )
            for name, (description, members) in jobs.items()
        ],
        schedules=[schedule],
        sensors=[
            automation.discovery_sensor(workspace),
            automation.collection_sensor(workspace, when),
        ],
        resources={"workspace": WorkspaceResource(root=str(workspace.root), workers=workers)},
        # Stages use every core themselves, and a process for each would cost seconds to start.
        executor=dg.in_process_executor,
    )
