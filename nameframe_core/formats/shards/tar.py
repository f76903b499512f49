"""WebDataset: tar files in which each image lies beside its record."""

import io
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.formats.shards.members import INDEX
from nameframe_core.formats.shards.writer import Example, Sharded


class WebDataset(Sharded):
    def write_shard(self, split: str, number: int, examples: Iterator[Example]) -> Path:
        path = self.path(f"{split}-{number:05}.tar")
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as tar:
            for place, (record, image) in enumerate(examples):
                # Not by the image's name, as a reader takes all after a first dot for the type.
                key, suffix = f"{number:05}_{place:06}", Path(record["file_name"]).suffix
                for name, data in ((key + suffix, image), (f"{key}.json", to_json(record))):
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
        return path

    def describe(self, shards: Mapping[str, Sequence[Path]], counts: Mapping[str, int]) -> None:
        splits = {s: {"images": counts[s], "shards": [f.name for f in shards[s]]} for s in shards}
        classes = [thing.name for thing in self.classes.things]
        self.path(INDEX).write_bytes(to_json({"classes": classes, "splits": splits}, indent=True))
