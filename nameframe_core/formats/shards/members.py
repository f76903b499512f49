"""The records and images inside shards. An image goes by the path `<shard>/<its file_name>`."""

import errno
import tarfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import orjson

INDEX = "shards.json"
HUB_SPLITS = {"train": "train", "val": "validation", "test": "test"}
DAMAGE = (OSError, tarfile.TarError, ValueError, KeyError, TypeError)  # Arrow's errors among them
_one_reader = Lock()

Json = dict[str, Any]
_Place = tuple[int, int]  # in a tar file, an offset and a size; in Parquet, a row group and a row


def is_member(path: Path) -> bool:
    return path.parent.suffix in (".tar", ".parquet") and path.parent.is_file()


def records(shard: Path) -> Iterator[tuple[Json, _Place]]:
    """Each with the place of its image. Raises one of DAMAGE."""
    if shard.suffix == ".parquet":
        import pyarrow.parquet as pq

        with pq.ParquetFile(shard) as file:
            columns = [name for name in file.schema_arrow.names if name != "image"]
            for group in range(file.num_row_groups):
                rows = file.read_row_group(group, columns).to_pylist()
                yield from ((record, (group, row)) for row, record in enumerate(rows))
        return
    with tarfile.open(shard, "r:") as tar:
        members = iter(tar)
        for image, record in zip(members, members, strict=True):
            if not (opened := tar.extractfile(record)):
                raise ValueError(f"{record.name} is no file")
            yield orjson.loads(opened.read()), (image.offset_data, image.size)


def read_member(path: Path) -> bytes:
    """Raises OSError."""
    shard = path.parent
    try:
        with _one_reader:  # so that threads do not each read the same group
            state = shard.stat().st_mtime_ns, shard.stat().st_ino
            first, second = _places(shard, state)[path.name]
            if shard.suffix == ".parquet":
                return _images(shard, state, first)[second]["bytes"].as_py()
        with shard.open("rb") as file:
            file.seek(first)
            return file.read(second)
    except DAMAGE as error:
        raise OSError(errno.EIO, f"its shard is damaged: {error}", str(path)) from None


@lru_cache(maxsize=4)
def _places(shard: Path, _state: object) -> dict[str, _Place]:
    return {record["file_name"]: place for record, place in records(shard)}


@lru_cache(maxsize=2)
def _images(shard: Path, _state: object, group: int) -> Any:
    import pyarrow.parquet as pq

    with pq.ParquetFile(shard) as file:
        return file.read_row_group(group, ["image"])["image"]
