"""Versions, and the differences between two datasets, as lines of text."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nameframe_core.derive.diff.compare import Diff
    from nameframe_core.pipeline.versions import Version

_NAMED = 5


def version_lines(versions: Sequence["Version"]) -> Iterator[str]:
    if not versions:
        yield "Nothing is published yet. `nameframe backfill` publishes the collection."
        return
    row = "{:<12}  {:<20}  {:<6}  {:>9}  {:>7}  {:>7}  {:>10}  {}"
    yield row.format("version", "date", "grade", "train", "val", "test", "labels", "").rstrip()
    for each in versions:
        counts = [each.counts.get(split) for split in ("train", "val", "test")]
        images = (f"{count.images if count else 0:,}" for count in counts)
        labels = sum(sum(count.instances.values()) for count in counts if count)
        grade = f"{each.grade} {each.score:g}" if each.grade else "?"
        remarks = ["published"] * each.is_published + [f"EDITED: {each.edit}"] * bool(each.edit)
        facts = f"{each.date:%Y-%m-%d %H:%M} UTC", grade, *images, f"{labels:,}", "; ".join(remarks)
        yield row.format(each.version, *facts).rstrip()
    yield f"Each is a folder in {versions[0].path.parent}."


def diff_lines(diff: "Diff") -> Iterator[str]:
    frames = {"added": diff.added, "removed": diff.removed, "with other pixels": diff.new_pixels}
    yield from (f"frames    {_some(stems, what)}" for what, stems in frames.items() if stems)
    yield from (f"splits    {_some(stems, f'from {move}')}" for move, stems in diff.moved.items())
    for name, (old, new) in diff.classes.items():
        change = f"moved from id {old} to {new}"
        change = f"added as id {new}" if old is None else change
        yield f"classes   {name}: {f'removed from id {old}' if new is None else change}"
    if diff.relabelled:
        yield f"labels    {_some(diff.relabelled, 'frame(s) differ')}"
    for name, counts in diff.labels.items():
        said = ", ".join(f"{n:,} {how}" for how, n in sorted(counts.items()))
        yield f"            {name}: {said}"
    for name, values in diff.settings.items():
        old, new = (json.dumps(v, ensure_ascii=False).replace('"', "") for v in values)  # type: ignore[assignment]
        yield f"settings  {name}: {old} -> {new}"
    if diff.is_same:
        yield "They have the same frames, splits, classes and labels."
    if diff.not_compared:
        yield f"not compared: {', '.join(diff.not_compared)}"
    others = {*diff.new_pixels} & {*diff.relabelled}  # new frames under old names
    left = (stems for move, stems in diff.moved.items() if move.startswith("train to"))
    if spoiled := sum(stem not in others for stems in left for stem in stems):
        yield f"warning: {spoiled:,} frame(s) that the first trains on are held out in the second."


def _some(stems: Sequence[str], what: str) -> str:
    return f"{len(stems):,} {what}: {', '.join(stems[:_NAMED])}{', ...' * (len(stems) > _NAMED)}"
