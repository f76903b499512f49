"""Assets, jobs and automation, put together for one workspace."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from nameframe_assets import automation
from nameframe_assets.assets import build_asset
from nameframe_assets.freshness import freshness_checks
from nameframe_assets.names import COLLECT, DERIVE, GENERATE, Names
from nameframe_assets.pieces import render_job
from nameframe_assets.resources import (
    VERSIONS,
    WORKSPACE,
    WORKSPACE_TAG,
    VersionLoader,
    WorkspaceResource,
)
from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.sources import Source
from nameframe_core.pipeline.workspace import SETTINGS, Workspace


def build_definitions(
    workspace: Workspace | Path | str | None = None,
    *,
    key_prefix: str | Sequence[str] | None = None,
    workers: int | None = None,
) -> dg.Definitions:
    """Return a workspace's assets, jobs, schedule and sensors, to merge into a Dagster project.

    Parameters
    ----------
    workspace : path, optional
        By default `$NAMEFRAME_WORKSPACE`, or else `_out`.
    key_prefix : str or list of str, optional
        Goes before each asset's key, and before the name of everything else. Each workspace of a
        Dagster instance needs its own.
    workers : int, optional
        How many cores a run may use; all by default.

    Raises
    ------
    InputError
        If nameframe.yaml or the prefix is not valid.
    """
    home = workspace if isinstance(workspace, Workspace) else Workspace.at(workspace)
    names, when = Names.of(key_prefix), home.settings().schedule
    try:
        schedule = automation.derive_schedule(home, names, when)
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f'{home.root / SETTINGS}: schedule has the cron "{when.cron}" and the timezone '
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
    checks, tags = [freshness_checks(names)], {WORKSPACE_TAG: str(home.root.resolve())}
    return dg.Definitions(
        assets=[build_asset(stage, names) for stage in stages().values()],
        asset_checks=checks,
        jobs=[
            render_job(names, tags),
            *(
                dg.define_asset_job(
                    names(name),
                    dg.AssetSelection.assets(*(names.key(stage.name) for stage in members))
                    - dg.AssetSelection.checks(*checks),
                    description=description,
                    run_tags=tags,
                    # Stages use every core themselves, and a process for each would cost seconds.
                    executor_def=dg.in_process_executor,
                )
                for name, (description, members) in jobs.items()
            ),
        ],
        schedules=[schedule],
        sensors=[
            automation.discovery_sensor(home, names),
            automation.collection_sensor(home, names, when),
        ],
        resources={
            names(WORKSPACE): WorkspaceResource(root=str(home.root), workers=workers),
            names(VERSIONS): VersionLoader(root=str(home.root)),
        },
    )
