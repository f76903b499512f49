"""Run one stage in a process of its own, and tell what it cost."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

TO_GRADE = ("verify", "label", "report", "dataset", "validate")


def measure(stage, dump, out, cores=1):
    """CPU and wall seconds of the call, after its imports, and the process's peak memory in MB.

    Each stage reads what the earlier ones left in `out`. The process is held to `cores` cores.
    """
    command = [sys.executable, "-m", __spec__.name, stage, str(dump), str(out), str(cores)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return SimpleNamespace(**json.loads(done.stdout))


def _run(stage, dump, out, cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    import nameframe_core as nf  # only now, as its libraries count the cores when they load
    from nameframe_core.base.allocator import keep_freed_memory

    keep_freed_memory()  # as the command does
    work, out = getattr(nf, stage), Path(out)
    labels, to = out / "label", out / stage
    call = {
        "verify": lambda: work(dump).ok or sys.exit(f"{dump} does not verify"),
        "label": lambda: work(dump, to),
        "metadata": lambda: work(dump, to, labels=labels),
        "analytics": lambda: work([dump], to, metadata=[out / "metadata"]),
        "report": lambda: work(dump, to, labels=labels),
        "dataset": lambda: work(dump, to, labels=[labels]),
        "validate": lambda: work(out / "dataset", to),
        "augment": lambda: work(dump, to, nf.AugmentSettings(overlay_video_path=out / "video.mp4")),
    }[stage]
    before, began = sum(os.times()[:4]), time.perf_counter()
    call()
    cost = {"cpu_s": sum(os.times()[:4]) - before, "wall_s": time.perf_counter() - began}
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sys.stdout.write(json.dumps(cost | {"peak_mb": peak_mb}))


if __name__ == "__main__":
    _run(*sys.argv[1:])
