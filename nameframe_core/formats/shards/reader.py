"""Read an export's shards back, for `validate` and `diff`."""

from collections.abc import Iterator
from pathlib import Path

from nameframe_core.dump.rle import Masks
from nameframe_core.formats.records import UNKNOWN_CLASS, Dataset, Fault, Label, LabelledImage
from nameframe_core.formats.shards.members import DAMAGE, HUB_SPLITS, Json, records


def read_shards(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    assert dataset.export
    dataset.class_names = list(dataset.export.classes)
    for split, hub_name in HUB_SPLITS.items():
        patterns = f"{split}-*.tar", f"data/{hub_name}-*.parquet"
        for shard in sorted(file for each in patterns for file in dataset.folder.glob(each)):
            try:
                found = [_image(dataset, shard, split, record) for record, _ in records(shard)]
            except DAMAGE as error:
                dataset.report("unreadable_file", shard, f"is damaged ({error})", blocking=True)
            else:
                yield from found


def _image(dataset: Dataset, shard: Path, split: str, record: Json) -> LabelledImage:
    names, labels, faults = dict(enumerate(dataset.class_names)), [], []
    for key in ("objects", "ignore_regions"):
        rows = zip(
            *(record[key][column] for column in ("id", "category", "bbox", "rle")), strict=True
        )
        for number, category, (x, y, w, h), rle in rows:
            if category not in names:
                text = f"has the category {category!r:.20} in {record['file_name']}"
                faults.append(Fault("unknown_class", shard, text, blocking=True))
            name, box = names.get(category, UNKNOWN_CLASS), (float(x), float(y), float(w), float(h))
            labels.append(Label(name, box, number, key != "objects", rle=rle))
    size = int(record["width"]), int(record["height"])
    Masks.decode([label.rle for label in labels if label.rle is not None], *size)  # or it raises
    return LabelledImage(shard / Path(record["file_name"]).name, split, shard, labels, faults, size)
