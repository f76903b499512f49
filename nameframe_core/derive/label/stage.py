"""The `label` stage: a dump to a labels folder."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from nameframe_core.base.documents import to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import staged
from nameframe_core.base.work import track
from nameframe_core.derive.label.instances import label_frame
from nameframe_core.derive.label.ledger import (
    SUMMARY,
    ClassCount,
    Labels,
    LabelSummary,
    write_ledger,
)
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.dump.faults import good_results, map_frames
from nameframe_core.dump.reader import Dump

VERSION = 2


def label_stamp(dump: Dump, rules: LabelRules) -> str:
    changed = rules.applied_to(dump.header).model_dump(exclude_defaults=True)
    return hash_value(["label", VERSION, changed, dump.fingerprint])


def label(
    dump: Path | str | Dump,
    out: Path | str,
    rules: LabelRules = LabelRules(),
    *,
    workers: int | None = None,
) -> LabelSummary:
    """Derive boxes, areas and masks for every visible thing, and write the ledger to `out`.

    Parameters
    ----------
    dump
        A complete dump, or its folder.
    out
        A new or empty folder, or this function's last output.
    rules
        Which visible things become labels.
    workers
        How many cores to use; all by default.

    Returns
    -------
    LabelSummary
        What labels.json holds: how many things were kept and rejected, by class and by rule.

    Raises
    ------
    InputError
        The dump is unreadable or lacks what a rule needs, or `out` holds other files.
    CheckFailed
        A frame is damaged, unless `rules.skip_bad_frames` is set.

    Examples
    --------
    >>> nf.label("dump", "labels", nf.LabelRules(min_size=8)).rejected
    """
    source = Dump.open(dump).require_complete()
    rules = rules.applied_to(source.header)
    counts: Counter[tuple[str, str | None]] = Counter()
    skipped: dict[str, str] = {}
    empty = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal empty
        results = map_frames(
            partial(label_frame, rules=rules),
            source.frames(),
            workers,
            skip_bad=rules.skip_bad_frames,
            length=source.header.frames,
        )
        results = track(results, f"Labelling {source.name}", source.header.frames)
        for result in good_results(results, skipped):
            verdicts = result["rejected"].to_pylist()
            counts.update(zip(result["class"].to_pylist(), verdicts, strict=True))
            empty += None not in verdicts
            yield result

    with staged(Path(out), "label", label_stamp(source, rules)) as folder:
        write_ledger(folder, batches())
        by_rule: Counter[str] = Counter()
        by_class: Counter[str] = Counter()
        for (name, rule), count in counts.items():
            if rule:
                by_rule[rule] += count
                by_class[name] += count
        summary = LabelSummary(
            dump=source.header.name,
            fingerprint=source.fingerprint,
            rules=rules,
            frames=source.header.frames - len(skipped),
            empty_frames=empty,
            visible=counts.total(),
            kept=counts.total() - by_rule.total(),
            rejected=dict(sorted(by_rule.items())),
            classes={
                name: ClassCount(kept=counts[name, None], rejected=by_class[name])
                for name in source.header.things
            },
            skipped=skipped,
        )
        (folder / SUMMARY).write_bytes(to_json(summary, indent=True))
    return summary


@contextmanager
def labels_of(
    dump: Dump, made: Path | str | None, rules: LabelRules, workers: int | None
) -> Iterator[Labels]:
    """The labels in the folder `made`, or else new ones that last as long as the block."""
    if made is not None:
        yield Labels.open(dump.require_complete(), Path(made))
        return
    with TemporaryDirectory(prefix="nameframe-") as scratch:
        folder = Path(scratch, "labels")
        yield Labels(dump, folder, label(dump, folder, rules, workers=workers))
