"""The `metadata` stage: a dump and its labels to Parquet tables and a dataset card."""

from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import check_output, read_stamp, staged
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import labels_of
from nameframe_core.derive.metadata.card import dataset_card
from nameframe_core.derive.metadata.tables import MetadataSummary, write_tables
from nameframe_core.dump.reader import Dump

VERSION = 2
SUMMARY = "metadata.json"
CARD = "README.md"


def metadata_stamp(name: str, label_stamp: str | None) -> str:
    return hash_value(["metadata", VERSION, name, label_stamp])


def metadata(
    dump: Path | str | Dump,
    out: Path | str,
    *,
    rules: LabelRules = LabelRules(),
    labels: Path | str | None = None,
    workers: int | None = None,
) -> MetadataSummary:
    """Write tables of frames, actors, instances, tracks, spawns and timings, and a dataset card.

    Parameters
    ----------
    dump
        A complete dump, or its folder.
    out
        A new or empty folder, or this function's last output.
    rules
        Which visible things become labels.
    labels
        A folder that `label` wrote, to use in place of `rules`.
    workers
        How many cores to use; all by default.

    Returns
    -------
    MetadataSummary
        The number of rows in each table, with the label counts.

    Raises
    ------
    InputError
        The dump is unreadable or lacks what a rule needs, or `out` holds other files.
    CheckFailed
        A frame is damaged, unless `rules.skip_bad_frames` is set.

    Examples
    --------
    >>> nf.metadata("dump", "metadata").rows
    """
    source = Dump.open(dump).require_complete()
    check_output(Path(out), "metadata")
    with (
        labels_of(source, labels, rules, workers) as made,
        staged(Path(out), "metadata", metadata_stamp(source.name, read_stamp(made.path))) as folder,
    ):
        summary = write_tables(made, folder, rules.skip_bad_frames, workers)
        (folder / CARD).write_bytes(dataset_card(source, summary))
        (folder / SUMMARY).write_bytes(to_json(summary, indent=True))
    return summary
