"""Pass every sample through the formats, on all the workers."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from nameframe_core.base.processes import process_map
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.export.classes import ClassTable
from nameframe_core.derive.export.contract import Format, Sample
from nameframe_core.derive.export.summary import SplitCount
from nameframe_core.derive.label.ledger import Labels
from nameframe_core.derive.split.items import DROPPED, SIDES

_COLUMNS = ("actor_id", "class", "x", "y", "w", "h", "area", "crowd")


def write_samples(
    sources: Sequence[Labels],
    sides: Mapping[str, str],
    classes: ClassTable,
    writers: Sequence[Format],
    workers: int | None,
) -> dict[str, SplitCount]:
    columns = list(dict.fromkeys([*_COLUMNS, *(c for writer in writers for c in writer.columns)]))
    images = Counter(side for side in sides.values() if side != DROPPED)
    instances: Counter[tuple[str, int]] = Counter()
    waiting: deque[Sample] = deque()

    def samples() -> Iterator[Sample]:
        for labels in sources:
            for frame, rows in labels.by_frame(columns):
                side = sides.get(f"{labels.dump.name}/{frame.name}", DROPPED)
                if side != DROPPED:
                    kept = [
                        r for r in rows if not r["rejected"] and r["class"] in classes.thing_index
                    ]
                    waiting.append(Sample(frame, side, kept))
                    yield waiting[-1]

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
    return {
        side: SplitCount(
            images=images[side],
            instances={c.name: instances[side, n] for n, c in enumerate(classes.things)},
        )
        for side in SIDES
    }


def _write(writers: Sequence[Format], sample: Sample) -> list[Any]:
    return [writer.write(sample) for writer in writers]
