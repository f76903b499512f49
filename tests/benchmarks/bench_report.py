"""The report of 10,000 frames: its size, its time, and the colour images that it decodes."""

import os
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import nameframe_core as nf
from nameframe_core.derive.analytics.stage import analytics
from nameframe_core.derive.metadata.stage import metadata
from nameframe_core.derive.report.sample import MOST_DECODED
from nameframe_core.dump.reader import Dump, Frame
from tests.benchmarks.timing import CACHE, copy_header, crowded_dump
from tests.support import scenes
from tests.support.foreign import edit_json, read_index, write_index

FRAMES = 10_000
DUMPS = 200


def repeated(source, to):
    """The source's frames, hard-linked over and over."""
    originals, lines = read_index(source), []
    for number in range(FRAMES):
        line, folder = originals[number % len(originals)], to / f"frames/f{number:05}"
        folder.mkdir(parents=True)
        for name in line["files"]:
            os.link(source / "frames" / line["frame"] / name, folder / name)
        lines.append({"frame": folder.name, "files": line["files"]})
    write_index(to, lines)
    copy_header(source, to)
    edit_json(to / "dump.json", lambda header: header.update(frames=FRAMES))
    return to


def timed(title, work):
    began = time.process_time()
    result = work()
    print(f"  {title}: {time.process_time() - began:.1f} CPU s")
    return result


def measure_report(dump, labels, out, settings):
    with (
        patch.object(Frame, "rgb", autospec=True, side_effect=Frame.rgb) as whole,
        patch.object(Frame, "rough_rgb", autospec=True, side_effect=Frame.rough_rgb) as rough,
    ):
        found = timed("report", lambda: nf.report(dump, out, settings, labels=labels, workers=1))
    decoded = {call.args[0].name for call in whole.call_args_list + rough.call_args_list}
    size = sum(file.stat().st_size for file in out.iterdir())
    print(f"  {size / 1e6:.1f} MB (target 30), showing {len(found.previews)} frames")
    print(f"  decoded {len(decoded)} colour images; at most {MOST_DECODED} are for the sample")


def main():
    source = scenes.captured(CACHE, scenes.yard(40, (640, 360)), "yard")
    with TemporaryDirectory(dir=CACHE) as scratch:
        root = Path(scratch)
        dump, labels = repeated(source, root / "dump"), root / "labels"
        print(f"{FRAMES:,} frames of 640 x 360")
        print(f"  {timed('label', lambda: nf.label(dump, labels, workers=1)).kept:,} labels")
        measure_report(dump, labels, root / "report", nf.ReportSettings())
        timed("metadata", lambda: metadata(dump, root / "tables", labels=labels, workers=1))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"  peak memory {peak:.0f} MB, with the tracer's if this run filled the cache")

        print(f"{DUMPS} dumps of 40 frames, with their metadata made")
        metadata(source, root / "small")
        dumps = [Dump.open(source, f"yard-{number}") for number in range(DUMPS)]
        made = [root / "small"] * DUMPS
        timed("analytics", lambda: analytics(dumps, root / "analytics", metadata=made))

        print("A full gallery of 1920 x 1080 frames, with about 150 things in each")
        crowded = crowded_dump(root / "crowded", 200)
        measure_report(crowded, None, root / "full", nf.ReportSettings(previews=200))


if __name__ == "__main__":
    main()
