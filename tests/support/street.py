"""A scenario's snapshots, and what each one shows."""

import numpy as np

import nameframe_core as nf
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.scenes.registry import play
from tests.support.scenes import write


def snapshots(tmp_path, scenario):
    job = nf.compile_scenario(write(tmp_path / "s.yaml", scenario))
    return list(play(job.plan, job.models))


def traced(frame):
    """The class and the depth at each pixel."""
    tracer = Tracer(["identity"], 4, 1)
    bodies, _, inputs = tracer.prepare(frame)
    owners, depth = tracer.primary(frame.view, inputs)
    tracer.close()
    return np.array([*(body.actor.class_name for body in bodies), "sky"])[owners], depth
