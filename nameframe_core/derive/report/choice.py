"""Which frames the gallery shows: typical ones, the worst, and stretches of sequences."""

from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from nameframe_core.derive.metadata.columns import INSTANCES, SPAWNS
from nameframe_core.derive.metadata.tables import IS_KEPT, MetadataSummary, scan
from nameframe_core.derive.report.gates import BY_DESIGN
from nameframe_core.derive.report.sample import ImageSurvey
from nameframe_core.derive.verify.findings import Verification

T = TypeVar("T")

MAX_FINDINGS = 20  # that the page lists
_MAX_CLIPS = 3
_MIN_CLIP = 6  # frames; fewer sequences are shown before they get shorter than this
_MOSTLY_HIDDEN = 0.8
_TYPICAL_BESIDE_CLIPS = 6


@dataclass(frozen=True)
class Strip:
    title: str
    frames: dict[str, str]  # each with a note on why it is here
    is_sequence: bool = False


def choose(
    tables: Path,
    frames: pl.DataFrame,
    counts: MetadataSummary,
    sample: ImageSurvey,
    verification: Verification | None,
    most: int,
) -> list[Strip]:
    """At most `most` different frames. A dump with no more than that is shown in full."""
    frames = frames.filter(~pl.col("frame").is_in(list(sample.skipped)))
    names, whole = frames["frame"].to_list(), len(frames) <= most
    flaws = _flaws(tables, frames, counts, sample, verification)
    found = (f.frame for f in (verification.findings if verification else ())[:MAX_FINDINGS])
    usual = list(flaws)[: min(most // 4, len(names) // 3 + 1)]
    wanted = list(dict.fromkeys([*(frame for frame in found if frame in flaws), *usual]))
    worst = {frame: note for frame, note in flaws.items() if frame in wanted[: most // 2]}
    clips = _clips(frames, None if whole else most // 2)
    taken = {*worst, *chain.from_iterable(clip.frames for clip in clips)}

    typical: dict[str, str] = {}
    room = most - len(taken)
    shown = _classes_in(tables, taken)
    for name, frame in _best_by_class(tables, names):
        if name not in shown and len(typical) < room // 2:
            typical[frame] = ""
            shown |= _classes_in(tables, {frame})
    rest = [name for name in names if name not in taken and name not in typical]
    typical |= dict.fromkeys(_spaced(rest, room - len(typical)), "")
    if not typical:  # every frame is in another strip, so these cost nothing
        unflagged = [name for name in names if name in taken and name not in worst]
        typical = dict.fromkeys(_spaced(unflagged, _TYPICAL_BESIDE_CLIPS), "")
    strips = [
        Strip("Typical", {name: "" for name in names if name in typical}),
        Strip("Worst", worst),
        *clips,
    ]
    return [strip for strip in strips if strip.frames]


def _spaced(items: list[T], count: int) -> list[T]:
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in places]


def _classes_in(tables: Path, frames: set[str]) -> set[str]:
    rows = scan(tables, INSTANCES).filter(IS_KEPT, pl.col("frame").is_in(list(frames)))
    return set(rows.select("class").unique().collect()["class"])


def _best_by_class(tables: Path, names: list[str]) -> list[tuple[str, str]]:
    """For each class, rarest first, the frame that shows it largest."""
    return (
        scan(tables, INSTANCES)
        .filter(IS_KEPT, pl.col("frame").is_in(names))
        .group_by("class")
        .agg(pl.col("frame").filter(pl.col("area") == pl.col("area").max()).min(), pl.len())
        .sort("len", "class")
        .select("class", "frame")
        .collect()
        .rows()
    )


def _flaws(
    tables: Path,
    frames: pl.DataFrame,
    counts: MetadataSummary,
    sample: ImageSurvey,
    verification: Verification | None,
) -> dict[str, str]:
    """Flawed frames with all that is wrong with each. The kinds of flaw take turns, worst first."""

    def most(rows: pl.LazyFrame, what: str) -> dict[str, str]:
        ranked = rows.group_by("frame").len().sort("len", "frame", descending=[True, False])
        return {frame: f"{count:,} {what}" for frame, count in ranked.collect().rows()}

    instances = scan(tables, INSTANCES)
    findings = verification.findings if verification else ()
    faults: dict[str, str] = {}
    for finding in findings:  # errors come first, and a frame's warning must not hide its error
        if finding.frame:
            faults.setdefault(finding.frame, f"{finding.check} {finding.severity}")
    empty = frames.filter(kept=0)["frame"].to_list() if counts.classes else []
    kinds = [
        faults,
        dict.fromkeys(empty, "no label"),
        dict.fromkeys(sorted(sample.dark, key=sample.dark.__getitem__), "too dark"),
        dict.fromkeys(sorted(sample.bright, key=lambda f: -sample.bright[f]), "too bright"),
        most(instances.filter(~pl.col("rejected").is_in(BY_DESIGN)), "rejected"),
        most(scan(tables, SPAWNS).filter(outcome="refused"), "refused"),
        most(instances.filter(IS_KEPT, pl.col("occlusion") >= _MOSTLY_HIDDEN), "mostly hidden"),
        {frame: f"like {earlier}" for frame, earlier in sample.repeats.items()},
    ]
    usable = set(frames["frame"])
    in_turn = dict.fromkeys(f for f in chain.from_iterable(zip_longest(*kinds)) if f in usable)
    return {frame: ", ".join(kind[frame] for kind in kinds if frame in kind) for frame in in_turn}


def _clips(frames: pl.DataFrame, room: int | None) -> list[Strip]:
    """From a few sequences, each as one camera saw it, the stretch that has the most labels."""
    streams = (
        frames.drop_nulls("sequence")
        .group_by("sequence", "camera", maintain_order=True)
        .agg(pl.col("frame", "kept").sort_by("step", "number"))
        .filter(pl.col("frame").list.len() > 1)
        .rows()
    )
    if room is not None:
        count = min(_MAX_CLIPS, max(1, room // _MIN_CLIP)) if room > 1 else 0
        streams = _spaced(streams, count)
    clips = []
    for sequence, camera, names, kept in streams:
        length = len(names) if room is None else min(len(names), room // len(streams))
        start = int(np.convolve(kept, np.ones(length, int), "valid").argmax())
        title = f"Sequence {sequence}" + (f", camera {camera}" if camera else "")
        notes = {
            name: f"{place:,} of {len(names):,}"
            for place, name in enumerate(names[start : start + length], start + 1)
        }
        clips.append(Strip(title, notes, is_sequence=True))
    return clips
