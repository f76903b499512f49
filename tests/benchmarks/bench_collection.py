"""The memory that `backfill` takes to publish 100,000 small frames in 100 dumps.

It takes 100 CPU minutes, and needs 10 GB of disk.

python -m tests.benchmarks.bench_collection [DUMPS] [WORKERS]
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import nameframe_core as nf
from tests.support.plates import write_plates

FRAMES = 1000
MOST_MB = 2000


def resident_mb(process):
    """Of it and its children together."""
    with suppress(psutil.Error):
        return sum(p.memory_info().rss for p in (process, *process.children(True))) / 1e6
    return 0


def main(root, dumps=100, workers=2):
    for number in range(dumps):
        write_plates(root / f"d{number:03}/dump", FRAMES, (48, 32), 2, number * FRAMES)
    command = Path(sys.executable).with_name("nameframe"), "backfill", "--workers", str(workers)
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([*command, "--workspace", root], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_mb(process))
        time.sleep(0.2)
    minutes, published = (time.perf_counter() - began) / 60, nf.versions(root)[-1].counts
    print(f"{dumps} dumps in {minutes:.1f} minutes: {published}")
    print(f"peak memory {peak:,.0f} MB (target: under {MOST_MB:,})")
    return peak < MOST_MB and not process.returncode


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(int(not main(Path(scratch), *map(int, sys.argv[1:]))))
