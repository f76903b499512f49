"""A backfill beside the same core calls in a plain loop, and `status` over a large archive."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nameframe_core as nf
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from tests.benchmarks.timing import CACHE
from tests.support import scenes
from tests.support.archive import add_dump

DUMPS = 4
ARCHIVED = 1000


def plain_loop(root):
    workspace = Workspace(Path(root))
    for dump in nf.status(root).dumps:
        for stage in dump.to_derive(retry=False):
            materialize(workspace, stage, dump.name)
    for stage in nf.status(root).to_collect():
        materialize(workspace, stage)


def wall_seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def backfill(scratch):
    dump = scenes.captured(CACHE, scenes.yard(100, (1280, 720)), "hundred")
    size_mb = sum(file.stat().st_size for file in dump.rglob("*")) / 1e6
    for side in ("plain", "dagster"):
        for number in range(DUMPS):
            (scratch / side / f"d{number}").mkdir(parents=True)
            (scratch / side / f"d{number}/dump").symlink_to(dump)
    loop = f"from {__spec__.name} import plain_loop; plain_loop({str(scratch / 'plain')!r})"
    plain = wall_seconds(sys.executable, "-c", loop)
    ours = wall_seconds(
        Path(sys.executable).with_name("nameframe"), "backfill", "--workspace", scratch / "dagster"
    )
    print(f"{DUMPS} dumps of 100 frames at 720p ({size_mb:.0f} MB each), on all cores")
    print(f"  backfill {ours:.1f} s; plain loop {plain:.1f} s")
    print(f"  {ours / plain:.2f} x the loop (target: at most 1.5)")


def status(root):
    add_dump(root, 0)
    plain_loop(root)
    # Under their new names the copies' exports are stale, so each needs a reason worked out.
    for number in range(1, ARCHIVED):
        shutil.copytree(
            root / "d00", root / f"copy{number}", ignore=shutil.ignore_patterns("*.html")
        )
    opened = []
    sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
    began = time.perf_counter()
    count = len(nf.status(root).dumps)
    seconds, frames = time.perf_counter() - began, sum("/frames/" in path for path in opened)
    print(f"status of {count:,} dumps: {seconds:.1f} s, {frames} frame files opened")


def main():
    with TemporaryDirectory() as scratch:
        backfill(Path(scratch))
        status(Path(scratch, "archive"))


if __name__ == "__main__":
    main()
