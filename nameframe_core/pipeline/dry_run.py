"""What `run` would render, and the time and the disk that this would take. Nothing is written."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from nameframe_core.base.work import duration, worker_count
from nameframe_core.dump.reader import is_dump
from nameframe_core.pipeline.sources import device_in
from nameframe_core.pipeline.targets import register
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.runtimes.capture import compile_scenario
from nameframe_core.runtimes.estimate import estimate
from nameframe_core.runtimes.pieces import serves, written_frames


def dry_run(
    workspace: Workspace,
    targets: Sequence[Path],
    seeds: Sequence[int],
    workers: int | None,
    device: str | None = None,
) -> Iterator[str]:
    register(workspace, targets, seeds[:1], check_only=True)
    settings, total_s, total_bytes = workspace.settings(), 0.0, 0.0
    export, device = settings.section("dataset"), device_in(workspace, device)
    copies = 0 if export.link else 2 * len(export.format)  # a partition's, and the collection's
    for target in targets:
        if not target.is_file():
            yield f"{target}: nothing to render"
            continue
        runtime, left = settings.capture.runtime, 0
        for seed in [*seeds] or (None,):
            job = compile_scenario(target, runtime=runtime, seed=seed)
            partition = workspace.partition(job.name)
            dump = partition.dump() if is_dump(partition.dump_path) else None
            is_begun = dump and serves(job, device, dump.header)
            left += job.frames - (sum(1 for _ in written_frames(dump)) if dump and is_begun else 0)
        if not left:
            yield f"{target}: rendered already"
            continue
        each = estimate(job, workers, device)
        total_s += left * each.seconds
        total_bytes += left * (each.size_bytes + copies * each.image_bytes)
        yield (
            f"{target}: {left:,} frames to render, at {each.seconds:.2g} s and "
            f"{each.size_bytes / 1e6:.2g} MB each"
        )
    home = next(
        each for each in (workspace.root, *workspace.root.absolute().parents) if each.exists()
    )
    free = shutil.disk_usage(home).free
    card = "the card and " * (device == "cuda")
    yield (
        f"About {duration(total_s)} of rendering on {card}{worker_count(workers)} core(s) of this "
        f"machine, and {_size(total_bytes)} with the exports. {_size(free)} is free."
    )
    if total_bytes > free:
        yield "warning: That does not fit. Make room, or render fewer frames."


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
