"""What the speed benchmarks share: a crowded 1080p dump, and a fair way to time rivals."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import gettempdir

import psutil

from tests.support import scenes
from tests.support.foreign import edit_json, read_index, write_index

CACHE = Path(os.environ.get("NAMEFRAME_BENCH_CACHE") or Path(gettempdir(), "nameframe-bench"))
_RENDERED = 4


def crowded_source():
    """A few frames with about 150 things in view, rendered once."""
    region = [[-8, -11], [14, 11]]
    actors = [group | {"count": 41, "region": region} for group in scenes.yard()["actors"]]
    camera = {"resolution": [1920, 1080], "position": [-17, 0, 9], "look_at": [0, 0, 0]}
    return scenes.captured(CACHE, scenes.yard(_RENDERED, actors=actors, camera=camera), "crowded")


def copy_header(source, to):
    """dump.json, and the models that it lists."""
    shutil.copy(source / "dump.json", to)
    shutil.copytree(source / "models", to / "models")


def crowded_dump(to, frames, leave_out=()):
    """Those frames, repeated."""
    source, lines = crowded_source(), []
    for number in range(frames):
        line = read_index(source)[number % _RENDERED]
        skipped = shutil.ignore_patterns("depth.npy", "spawn_manifest.json", *leave_out)
        folder = shutil.copytree(
            source / "frames" / line["frame"], to / f"frames/f{number:05}", ignore=skipped
        )
        files = {file.name: line["files"][file.name] for file in folder.iterdir()}
        lines.append({"frame": folder.name, "files": files})
    write_index(to, lines)
    copy_header(source, to)
    edit_json(to / "dump.json", lambda header: header.update(frames=frames))
    return to


def cpu_seconds(rivals, rounds=5):
    """The least CPU time of each, over rounds in which they take turns."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, work in rivals.items():
            began = time.process_time()
            work()
            best[name] = min(best[name], time.process_time() - began)
    return best


def cpu_s():
    """Of this process, and of the Blender that it has running."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children(recursive=True)))


def cpu_minutes(home, *words):
    """Of a `nameframe` command that is run in `home`."""
    before = os.times()
    subprocess.run(
        [Path(sys.executable).with_name("nameframe"), *map(str, words)], cwd=home, check=True
    )
    return (sum(os.times()[2:4]) - sum(before[2:4])) / 60
