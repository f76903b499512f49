"""The job that renders one piece of a long capture. `run --pieces` launches it."""

from typing import Any

import dagster as dg
from pydantic import Field

from nameframe_assets.assets import CODE_TAG, code_version, is_attended, working
from nameframe_assets.names import RENDER, Names
from nameframe_assets.resources import WORKSPACE, WorkspaceResource
from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.sources import render_piece

OP = "render_piece"


class Piece(dg.Config):
    partition: str
    number: int = Field(description="Which piece, from 0.")
    count: int = Field(description="How many pieces the capture is cut into.")


def render_job(names: Names, tags: dict[str, Any]) -> dg.JobDefinition:
    @dg.op(
        name=names(OP),
        required_resource_keys={names(WORKSPACE)},
        tags={CODE_TAG: code_version()},
        out=dg.Out(dg.Nothing),
    )
    def piece(context: dg.OpExecutionContext, config: Piece) -> None:
        resource: WorkspaceResource = getattr(context.resources, names(WORKSPACE))
        with working(context):
            if not is_attended(context.run, names):
                raise InputError("A schedule or a sensor never renders.")
            partition = resource.workspace.partition(config.partition)
            frames = render_piece(
                partition, config.number, config.count, resource.workers, resource.device
            )
        context.log.info(f"Rendered {frames:,} frames.")

    @dg.job(name=names(RENDER), run_tags=tags, executor_def=dg.in_process_executor)
    def render() -> None:
        """One piece of a long capture. The partition's next run of `generate` joins the pieces."""
        piece()

    return render
