"""How often verify catches each planted fault, and how often it doubts a valid frame.

    python -m tests.benchmarks.bench_verify [SEED [SHARED]]

With the folder of shared samples, it also renders streets, the track and `init --model` scenes.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import nameframe_core as nf
from tests.support import faults, scenes, valid_scenes
from tests.support.foreign import read_index, rehash

FRAMES = 40
ANY_LIGHT = {
    "time_of_day": {"choice": ["day", "golden", "dusk", "night"]},
    "clouds": {"uniform": [0, 1]},
}


def flagged(dump, check=None):
    """How many frames have an error, and how many have only a warning."""
    found = [f for f in nf.verify(dump).findings if f.frame and check in (None, f.check)]
    errors = {f.frame for f in found if f.severity == "error"}
    return len(errors), len({f.frame for f in found} - errors)


def main(seed=1000, shared=None):
    fields = {"seed": int(seed), "environment": ANY_LIGHT}
    shapes = [{"class": name, "model": f"builtin:{name}"} for name in ("box", "sphere")]
    pair = {"frames": FRAMES, "camera": {"resolution": [240, 135]}, "actors": shapes, **fields}
    with TemporaryDirectory() as name:
        scratch = Path(name)
        print("A yard of about 12 things, from a moving camera, at 480 x 270")
        measure(scenes.captured(scratch, scenes.yard(FRAMES, (480, 270), **fields), "yard"))
        print("Two things of any colour, from a fixed camera, at 240 x 135")
        measure(scenes.captured(scratch, pair, "pair"))
        if shared:
            corpus = valid_scenes.corpus(scratch / "models", Path(shared), int(seed))
            false_alarms(scenes.captured(scratch, scenario, name) for name, scenario in corpus)


def false_alarms(dumps):
    print("Valid frames, and those with (an error, only a warning)")
    frames = alarms = 0
    for dump in dumps:
        count, found = len(read_index(dump)), flagged(dump)
        frames, alarms = frames + count, alarms + sum(found)
        print(f"  {dump.name:<30}{count:<6}{found}")
    print(f"{alarms} of {frames} have a finding: {alarms / frames:.2%}")


def measure(clean):
    with TemporaryDirectory() as scratch:
        copy, names = Path(scratch, "copy"), [line["frame"] for line in read_index(clean)]

        def fresh():
            shutil.rmtree(copy, ignore_errors=True)
            return shutil.copytree(clean, copy)

        print(f"Valid frames of {FRAMES} with (an error, only a warning)")
        print(f"  {'as rendered':<30}{flagged(clean)}")
        for name in faults.WEATHER:
            faults.weather(name, fresh())
            print(f"  {name:<30}{flagged(copy)}")
        print(
            f"Faulty frames of {FRAMES // 2} with (an error, only a warning) from the right check"
        )
        total = Counter()
        for fault, (_, check, _) in faults.FAULTS.items():
            if check in ("projection", "presence", "rgb", "depth", "amodal"):
                fresh()
                for name, other in zip(names[: FRAMES // 2], names[FRAMES // 2 :], strict=True):
                    faults.FAULTS[fault][0](faults.FaultTarget(copy, name, other))
                rehash(copy)
                errors, warnings = flagged(copy, check)
                total.update(errors=errors, warnings=warnings, planted=FRAMES // 2)
                print(f"  {fault:<30}{errors, warnings}")
        print(dict(total))


if __name__ == "__main__":
    main(*sys.argv[1:])
