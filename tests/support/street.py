"""Counts of what the example street shows."""

from collections import Counter

import numpy as np

import nameframe_core as nf
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.scenes.registry import play
from tests.support.scenes import example, write


def snapshots(tmp_path, scenario):
    job = nf.compile_scenario(write(tmp_path / "s.yaml", scenario))
    return list(play(job.plan, job.models))


def lasting(frames, tracer):
    """Of things that are labelled in nearly every frame: how many, moving cars, and near people."""
    seen, posed = Counter(), Counter()
    for frame in frames:
        bodies, _, setting = tracer.prepare(frame)
        owners, _ = tracer.primary(frame.view, setting)
        for number in np.flatnonzero(np.bincount(owners.ravel() + 1)[1:] >= 30):
            if bodies[number].is_thing:
                seen[bodies[number].actor.id] += 1
                posed[bodies[number].actor.id] += (owners == number).any(axis=1).sum() > 40
    first, last = ({b.actor.id: b.actor for b in frame.bodies} for frame in (frames[0], frames[-1]))
    tracks = [first[key] for key, count in seen.items() if count >= 0.8 * len(frames)]
    moved = [np.subtract(a.actor_to_world, last[a.id].actor_to_world)[:2, 3] for a in tracks]
    cars = sum(
        a.class_name == "car" and np.hypot(*m) > 1 for a, m in zip(tracks, moved, strict=True)
    )
    people = sum(a.class_name == "person" and posed[a.id] >= 0.8 * len(frames) for a in tracks)
    return len(tracks), cars, people


def example_counts(tmp_path, seed, **sequence):
    """`lasting` of five frames that span each of the example's sequences."""
    scenario = example("street", (640, 360), seed=seed)
    scenario["sequence"] |= sequence
    steps = (scenario["frames"] - 1) * scenario["sequence"]["stride"]
    scenario["sequence"]["stride"], scenario["frames"] = round(steps / 4), 5
    frames, tracer = snapshots(tmp_path, scenario), Tracer(["identity"], 4, 1)
    return [lasting(frames[start : start + 5], tracer) for start in range(0, len(frames), 5)]
