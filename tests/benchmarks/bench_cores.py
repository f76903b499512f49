"""The stages from dump to grade, on one core and on two. It needs a machine that is otherwise idle.

Given dumps as `FOLDER:FRAMES`, it repeats their frames. Otherwise it renders its own.
"""

import hashlib
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nameframe_core.dump import images, png
from tests.benchmarks.stages import TO_GRADE, measure
from tests.benchmarks.timing import CACHE, copy_header, crowded_source
from tests.support import scenes
from tests.support.foreign import edit_json, read_index, write_index

TARGET = 1.7
ROUNDS = 3  # of which each stage's best time counts


def lengthened(source, to, frames):
    """Each image has bytes of its own, so that no stage can skip it."""
    originals, lines = read_index(source), []
    for number in range(frames):
        line, folder = originals[number % len(originals)], to / f"frames/f{number:05}"
        folder.mkdir(parents=True)
        files = dict(line["files"])
        for name in files.keys() - {"rgb.png"}:
            os.link(source / "frames" / line["frame"] / name, folder / name)
        rgb = images.decode_image((source / "frames" / line["frame"] / "rgb.png").read_bytes())
        rgb[0, :4] = np.frombuffer(number.to_bytes(4), np.uint8)[:, None]
        (folder / "rgb.png").write_bytes(data := png.encode_png(rgb))
        files["rgb.png"] = hashlib.sha256(data).hexdigest()
        lines.append({"frame": folder.name, "sequence": line.get("sequence"), "files": files})
    write_index(to, lines)
    copy_header(source, to)
    edit_json(to / "dump.json", lambda h: h.update(frames=frames, source={"kind": "import"}))
    return to


def compare(source, frames):
    with TemporaryDirectory(dir=source.parent) as scratch:
        dump = lengthened(source, Path(scratch, "dump"), frames)
        best = np.full((len(TO_GRADE), 2), np.inf)
        for _ in range(ROUNDS):
            with TemporaryDirectory(dir=scratch) as out:
                for row, stage in zip(best, TO_GRADE, strict=True):
                    os.sync()  # or writing out the last stage's files would take a core
                    walls = [measure(stage, dump, Path(out, str(n)), n).wall_s for n in (1, 2)]
                    np.minimum(row, walls, out=row)
    print(f"{frames:,} frames of {source.name}: wall seconds on one core, and on two")
    for stage, (one, two) in zip((*TO_GRADE, "all"), (*best, best.sum(axis=0)), strict=True):
        target = f" (target: at least {TARGET})" * (stage == "all")
        print(f"  {stage:<10}{one:6.1f}{two:6.1f}{one / two:6.2f} x{target}", flush=True)


def main(given):
    dumps = [(Path(folder), int(n)) for folder, _, n in (each.rpartition(":") for each in given)]
    if not dumps:
        yard, crowded = (
            scenes.captured(CACHE, scenes.yard(40, (640, 360)), "yard"),
            crowded_source(),
        )
        dumps = [(yard, 2000), (crowded, 300)]
    for source, frames in dumps:
        compare(source, frames)


if __name__ == "__main__":
    main(sys.argv[1:])
