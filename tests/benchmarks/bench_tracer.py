"""The tracer against Embree, and against itself. Needs `pip install embreex`.

python -m tests.benchmarks.bench_tracer
"""

import os
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from embreex import mesh_construction, rtcore_scene

import nameframe_core as nf
from nameframe_core.dump.camera import transform
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.scenes.registry import play
from tests.benchmarks.timing import cpu_seconds
from tests.support import scenes

LABELS = ("identity", "depth", "amodal")
EVERYTHING = ("rgb", *LABELS)
HD = (1280, 720)


def compiled(scenario):
    with TemporaryDirectory() as folder:
        return nf.compile_scenario(scenes.write(Path(folder, "s.yaml"), scenario))


def snapshots(scenario, count=6):
    job = compiled(scenario | {"frames": count, "sequence": {"stride": 2}})
    return list(play(job.plan, job.models))


def yard(actors, resolution):
    groups = [
        g | {"count": actors // 4, "region": [[-8, -11], [14, 11]]} for g in scenes.yard()["actors"]
    ]
    camera = {"resolution": resolution, "position": [-17, 0, 9], "look_at": [0, 0, 0]}
    return scenes.yard(actors=groups, camera=camera)


def street(actors, resolution):
    ambient = {"vehicles": actors // 2, "people": actors // 2}
    return scenes.junction(resolution, actors=[], ambient=ambient)


def rendering(frames, modalities, workers=1):
    """Each call renders the next frame, so moving things are laid out anew, as in a capture."""
    tracer, upcoming = Tracer(modalities, 16, workers), cycle(frames)
    tracer.render(frames[-1])
    return lambda: tracer.render(next(upcoming))


def embree(snapshot):
    """Casts the rays through the pixels' centres at all the triangles, and gives the depths."""
    view, scene = snapshot.view, rtcore_scene.EmbreeScene()
    for body in snapshot.bodies:
        vertices = transform(body.mesh_to_world, body.mesh.vertices).astype(np.float32)
        mesh_construction.TriangleMesh(scene, vertices, body.mesh.faces.astype(np.int32))
    to_world = np.linalg.inv(view.world_to_camera)
    y, x = np.mgrid[: view.height, : view.width].reshape(2, -1) + 0.5
    rays = np.c_[x, y, np.ones(len(x))] @ (to_world[:3, :3] @ np.linalg.inv(view.K)).T
    rays, origins = (
        rays.astype(np.float32),
        np.tile(to_world[:3, 3], (len(x), 1)).astype(np.float32),
    )
    return lambda: scene.run(origins, rays, query="DISTANCE")


def against_embree(name, frames):
    tracer, view = Tracer(EVERYTHING, 16, 1), frames[0].view  # with RGB, no body is left out
    *_, setting = tracer.prepare(frames[0])
    rivals = {"ours": lambda: tracer.primary(view, setting), "embree": embree(frames[0])}
    depth, theirs = rivals["ours"]()[1].ravel(), rivals["embree"]()
    alike = np.where(np.isinf(depth), theirs > 1e30, abs(depth - theirs) < 1e-3 * depth).mean()
    took = cpu_seconds(rivals | {"labels": rendering(frames, LABELS)})
    triangles = sum(len(body.mesh.faces) for body in frames[0].bodies)
    print(
        f"{name}, {view.width} x {view.height}, {triangles:,} triangles; "
        f"{alike:.2%} of depths agree\n"
        f"  primary rays: {len(depth) / took['ours'] / 1e6:.1f} M/s, Embree "
        f"{len(depth) / took['embree'] / 1e6:.1f}: {took['embree'] / took['ours']:.2f} of its rate"
        " (target: at least 0.35)\n"
        f"  identity, depth and amodal masks: {took['labels'] / took['ours']:.2f} times the primary"
        " pass (target: at most 2)"
    )


def more_actors(name, scene, modalities):
    """Each frame includes the world's step."""

    def frames(actors):
        job = compiled(scene(actors, (640, 360)) | {"frames": 9, "sequence": {"stride": 2}})
        tracer, upcoming = Tracer(modalities, 16, 1), play(job.plan, job.models)
        tracer.render(next(upcoming))
        return lambda: tracer.render(next(upcoming))

    took = cpu_seconds({actors: frames(actors) for actors in (20, 200)}, rounds=3)
    print(
        f"{name}, {' '.join(modalities)}: {took[20]:.3f} s with 20 actors, "
        f"{took[200]:.3f} s with 200: {took[200] / took[20]:.2f} times (target: at most 2)"
    )


def noise(name, snapshot):
    """Against 256 samples, on every 24th row. Each is rendered alone, so no other smooths it."""
    view, rows = snapshot.view, range(12, snapshot.view.height, 24)
    tracer = Tracer(["rgb"], 256, 1)

    def alone(row):
        K = view.K - [[0, 0, 0], [0, 0, row], [0, 0, 0]]
        return tracer.render(replace(snapshot, view=replace(view, height=1, camera=Pinhole(K)))).rgb

    many = np.vstack([alone(row) for row in rows]).astype(float)
    for samples in (4, 8, 16):
        error = Tracer(["rgb"], samples, 1).render(snapshot).rgb[rows] - many
        print(f"{name}, {samples} samples: {np.sqrt(np.mean(error**2)):.1f} levels of 255, RMS")


def two_cores(frames, rounds=4):
    """Wall time, so it holds only on an idle machine."""
    rivals = {workers: rendering(frames[:1], EVERYTHING, workers) for workers in (1, 2)}
    best, load = dict.fromkeys(rivals, float("inf")), os.getloadavg()[0]
    for _ in range(rounds):
        for workers, work in rivals.items():
            began = time.perf_counter()
            work()
            best[workers] = min(best[workers], time.perf_counter() - began)
    print(
        f"street, a whole frame: {best[1]:.2f} s on one core, {best[2]:.2f} s on two: "
        f"{best[1] / best[2]:.2f} times (target: at least 1.8; the load was {load:.1f})"
    )


def main():
    for resolution in (HD, (640, 360)):
        against_embree("yard", snapshots(yard(200, resolution)))
        against_embree("street", snapshots(scenes.junction(resolution)))
    for modalities in (EVERYTHING, LABELS):
        more_actors("yard", yard, modalities)
        more_actors("street", street, modalities)
    noise("yard", snapshots(yard(200, (640, 360)), 1)[0])
    noise("street", snapshots(scenes.junction((640, 360)), 1)[0])
    two_cores(snapshots(scenes.junction((640, 360)), 1))


if __name__ == "__main__":
    main()
