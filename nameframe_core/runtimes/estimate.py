"""What a capture will cost, from a few of its frames."""

import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.work import track, worker_count
from nameframe_core.dump import records
from nameframe_core.runtimes.capture import encoded_files, new_runtime
from nameframe_core.runtimes.contract import RUNTIMES
from nameframe_core.scenario.job import CaptureJob
from nameframe_core.world.scenes.registry import play

_EPISODES = 5


@dataclass(frozen=True)
class Estimate:
    """Each is for one frame."""

    seconds: float
    size_bytes: float
    image_bytes: float


def estimate(job: CaptureJob, workers: int | None, device: str | None = None) -> Estimate:
    """From the start of a few episodes, after a frame that takes what is loaded only once."""
    if RUNTIMES.load(job.runtime).capabilities.features & {"level"}:
        raise InputError(f"The {job.runtime} runtime has no dry run. Capture a few frames instead.")
    episodes = np.unique(np.linspace(0, job.takes - 1, _EPISODES).round().astype(int)).tolist()
    seconds, sizes, images, cores = [], [], [], worker_count(workers)
    with closing(new_runtime(job, cores, device)[0]) as runtime:
        runtime.render(next(play(job.plan, job.models)))
        for episode in track(episodes, f"Sampling {job.name}", len(episodes)):
            snapshots, steps = play(job.plan, job.models, episode * job.steps), []
            for _ in range(min(job.steps, 2)):
                began, snapshot = time.perf_counter(), next(snapshots)
                steps.append(time.perf_counter() - began)
            posed = time.perf_counter()
            pixels = runtime.render(snapshot)
            rendered = time.perf_counter()
            files = encoded_files(job, snapshot, pixels)
            # An episode's first step builds its world. Encoding shares the cores with rendering.
            world_s = (steps[0] + steps[-1] * (job.steps - 1)) / job.steps
            seconds.append(world_s + rendered - posed + (time.perf_counter() - rendered) / cores)
            sizes.append(sum(map(len, files.values())))
            images.append(sum(len(files.get(name, b"")) for name in records.IMAGES))
    return Estimate(float(np.mean(seconds)), float(np.mean(sizes)), float(np.mean(images)))
