"""Pass every sample through the formats, on all the workers."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from typing import Any

from nameframe_core.base.processes import process_map
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.export.summary import SplitCount
from nameframe_core.derive.label.ledger import Labels
from nameframe_core.derive.split.items import DROPPED, SPLITS
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.stereo import with_stereo
from nameframe_core.formats.writer import Format, Sample

_COLUMNS = ("actor_id", "class", "x", "y", "w", "h", "area", "crowd")


def write_samples(
    sources: Sequence[Labels],
    assignments: Mapping[str, str],
    abridged: Mapping[str, bytes],
    classes: ClassTable,
    writers: Sequence[Format],
    drop_rejected: bool,
    workers: int | None,
) -> tuple[dict[str, SplitCount], dict[str, dict[str, int]]]:
    """Returns the counts by split, and the rejections by class and rule."""
    columns = list(dict.fromkeys([*_COLUMNS, *(c for writer in writers for c in writer.columns)]))
    images = Counter(split for split in assignments.values() if split != DROPPED)
    instances: Counter[tuple[str, int]] = Counter()
    rejected: dict[str, Counter[str]] = defaultdict(Counter)
    waiting: deque[Sample] = deque()
    numbers = count()

    def samples() -> Iterator[Sample]:
        right_views = 0
        for labels in sources:
            for frame, rows, stereo in with_stereo(labels.by_frame(columns)):
                item = f"{labels.dump.name}/{frame.name}"
                split = assignments.get(item, DROPPED)
                if split == DROPPED:
                    continue
                visible = [r for r in rows if r["area"] and r["class"] in classes.thing_index]
                kept, lost = ([r for r in visible if bool(r["rejected"]) == b] for b in (0, 1))
                for row in lost:
                    name = classes.things[classes.thing_index[row["class"]]].name
                    rejected[name][row["rejected"]] += 1
                # The camera's own carrier is background: no detector should report it.
                ignored = [r for r in lost if r["rejected"] != "ego" and not drop_rejected]
                if labels.dump.header.has_given_labels and not drop_rejected:
                    one_name_each = {n: name for name, n in classes.thing_index.items()}
                    ignored += labels.classless_regions(frame, one_name_each.values())
                number, record = next(numbers), abridged.get(item)
                waiting.append(
                    Sample(frame, split, kept, ignored, number, stereo, right_views, record)
                )
                right_views += bool(stereo and not stereo.is_left)
                yield waiting[-1]

    for writer in writers:
        tables = (labels.by_frame([*_COLUMNS, "truncated"]) for labels in sources)
        writer.prepare(row for table in tables for _, rows in table for row in rows)
    write = partial(_write, writers)
    # Another package's format is promised threads, so it need not pickle.
    if all(type(writer).__module__.startswith("nameframe_core.") for writer in writers):
        done = process_map(write, samples(), workers, images.total())
    else:
        done = ordered_map(write, samples(), workers)
    with closing(done):
        for results in track(done, "Exporting", images.total()):
            sample = waiting.popleft()
            for writer, written in zip(writers, results, strict=True):
                writer.collect(sample, written)
            instances.update(
                (sample.split, classes.thing_index[r["class"]]) for r in sample.instances
            )
    for writer in writers:
        writer.finish()
    counts = {
        split: SplitCount(
            images=images[split],
            instances={c.name: instances[split, n] for n, c in enumerate(classes.things)},
        )
        for split in SPLITS
    }
    return counts, {name: dict(sorted(rejected[name].items())) for name in sorted(rejected)}


def _write(writers: Sequence[Format], sample: Sample) -> list[Any]:
    return [writer.write(sample) for writer in writers]
