"""Parquet files with the images inside, and the card by which `datasets` loads them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nameframe_core.formats.shards.members import HUB_SPLITS
from nameframe_core.formats.shards.writer import Example, Sharded
from nameframe_core.formats.writer import REAL_LABELS

_GROUP_ROWS, _GROUP_BYTES = 100, 32 << 20  # a reader holds one group at a time
_PLAIN = {"file_name": "string", "width": "int32", "height": "int32"}
_PLAIN |= {"dump": "string", "frame": "string", "sequence": "string", "step": "int64"}
_OBJECT = {"id": "int64", "category": "int64", "bbox": ["float64"], "area": "float64"}
_OBJECT |= {"rle": "string", "occlusion": "float64", "truncated": "bool", "keypoints": ["float64"]}
_CARD = """\
---
task_categories:
- object-detection
configs:
- config_name: default
  data_files:
{files}
---

# Dataset card

Exported by NameFrame, with {counts} images.{real}

`objects` has a list for each of `id`, `category`, `bbox` (left, top, width and height in pixels),
`area`, `rle` (COCO's compressed counts), `occlusion`, `truncated` and `keypoints`.
`ignore_regions` has the same for crowds and for objects that are too small or too hidden to label.
These are the classes, from 0:

    {classes}
"""


def _arrow(kind: Any) -> pa.DataType:
    return pa.list_(_arrow(kind[0])) if isinstance(kind, list) else pa.type_for_alias(kind)


def _feature(kind: Any) -> dict[str, Any]:
    if isinstance(kind, list):
        return {"feature": _feature(kind[0]), "_type": "Sequence"}
    return kind if isinstance(kind, dict) else {"dtype": kind, "_type": "Value"}


class Parquet(Sharded):
    def _schema(self) -> pa.Schema:
        label = {"names": [thing.name for thing in self.classes.things], "_type": "ClassLabel"}
        described = {
            name: _feature([kind]) for name, kind in (_OBJECT | {"category": label}).items()
        }
        features = {"image": {"_type": "Image"}} | {n: _feature(kind) for n, kind in _PLAIN.items()}
        columns = {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()})}
        columns |= {name: _arrow(kind) for name, kind in _PLAIN.items()}
        for name in ("objects", "ignore_regions"):
            features[name] = described
            columns[name] = pa.struct({key: _arrow([kind]) for key, kind in _OBJECT.items()})
        return pa.schema(columns, {"huggingface": json.dumps({"info": {"features": features}})})

    def write_shard(self, split: str, number: int, examples: Iterator[Example]) -> Path:
        path, schema = self.path("data", f"{HUB_SPLITS[split]}-{number:05}.parquet"), self._schema()
        with pq.ParquetWriter(path, schema, write_statistics=False, use_dictionary=False) as file:
            for rows in _groups(examples):
                file.write_table(pa.Table.from_pylist(rows, schema))
        return path

    def describe(self, shards: Mapping[str, Sequence[Path]], counts: Mapping[str, int]) -> None:
        names = [HUB_SPLITS[split] for split in shards]
        card = _CARD.format(
            files="\n".join(f"  - split: {name}\n    path: data/{name}-*" for name in names),
            counts=" and ".join(f"{n:,} {HUB_SPLITS[split]}" for split, n in counts.items()),
            real=f" The validation split is photographs. {REAL_LABELS}" * bool(self.settings.real),
            classes=json.dumps([thing.name for thing in self.classes.things], ensure_ascii=False),
        )
        self.path("README.md").write_bytes(card.encode())


def _groups(examples: Iterator[Example]) -> Iterator[list[dict[str, Any]]]:
    rows, size = [], 0
    for record, image in examples:
        rows.append(record | {"image": {"bytes": image, "path": record["file_name"]}})
        if len(rows) == _GROUP_ROWS or (size := size + len(image)) > _GROUP_BYTES:
            yield rows
            rows, size = [], 0
    yield from [rows] * bool(rows)
