"""The share of a capture's CPU time that physics takes, at ten views of a pile of 30."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nameframe_core as nf
from nameframe_core.world.physics import drop
from nameframe_core.world.scenes.registry import play
from tests.support.outside import SHARED
from tests.support.parts import gaps_and_depths

PARTS = {"samples/real_photos/driller.ply": "mm", "models/cad/featuretype.STEP": None}
PILES = 2
MOST = 1 / 3


def measured(folder, model, units):
    *_, scenario = nf.init(folder, model=model, units=units, scene="bin")
    text, spent, piles, real = scenario.read_text(), [], [], drop.drop
    scenario.write_text(
        re.sub(r"(?m)^(frames|views): \d+", r"\1: 1", text).replace("seed: 1", "seed: 0")
    )
    nf.capture(scenario, folder / "warm", workers=1)  # the convex parts, and the tracer's kernels
    scenario.write_text(re.sub(r"(?m)^frames: \d+", f"frames: {PILES}", text))

    def timed(*arguments):
        began = time.process_time()
        placed = real(*arguments)
        spent.append(time.process_time() - began)
        return placed

    job, began, drop.drop = nf.compile_scenario(scenario), time.process_time(), timed
    nf.capture(job, folder / "dump", workers=1)
    whole, drop.drop = time.process_time() - began, real
    for snapshot in play(job.plan, job.models):
        if snapshot.step == 0:
            piles.append(gaps_and_depths(snapshot.bodies[2:], snapshot.bodies[1:2]))
    gap, depth = (max(pile[row].max() for pile in piles) for row in (0, 1))
    print(
        f"{model.name}: physics {sum(spent) / PILES:.2f} s of {whole / PILES:.1f} s a pile "
        f"({sum(spent) / whole:.0%}); {sum(pile.shape[1] for pile in piles)} parts placed; "
        f"widest gap {gap:.2%} and deepest overlap {depth:.2%} of a part's length"
    )
    return sum(spent) / whole


def main():
    for part, units in PARTS.items():
        with TemporaryDirectory() as folder:
            if measured(Path(folder), SHARED / part, units) >= MOST:
                raise SystemExit("Physics took a third of the capture, or more.")


if __name__ == "__main__":
    main()
