"""Send each published version to a bucket, and then point to it."""

import io
from pathlib import Path
from typing import Annotated

from pydantic import Field

from nameframe_core.base.documents import read_json, to_json
from nameframe_core.base.extras import require_extra
from nameframe_core.base.outputs import written_files
from nameframe_core.base.settings import Settings
from nameframe_core.base.storage import Bucket
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.contract import Context, Stage
from nameframe_core.dump.records import Record
from nameframe_core.pipeline.settings import URL
from nameframe_core.pipeline.versions import publication_file, version_of

POINTER = "published.json"
_AT_ONCE = 16


class UploadSettings(Settings):
    to: Annotated[str, URL] = Field(description="Send each version here, such as s3://bucket/data.")


class Uploaded(Record):
    version: str
    url: str
    files: int


class UploadStage(Stage):
    """The published version, in a bucket."""

    scope = "collection"
    inputs = ("published",)
    settings = UploadSettings
    summary = Uploaded
    optional = True
    in_launchpad = False

    def check_settings(self, settings: UploadSettings) -> None:
        require_extra(["obstore"], "storage", "`upload`")

    def run(self, context: Context) -> Uploaded:
        folder = context.input("published").resolve()
        version, bucket = str(version_of(folder)), Bucket(context.settings.to)
        target, names = bucket.below(version), written_files(folder)
        sent = dict(target.files())  # a version's files never change, and each arrives whole

        def send(name: str) -> None:
            with (folder / name).open("rb") as file:
                target.put(name, file)

        left = [name for name in names if sent.get(name) != (folder / name).stat().st_size]
        for _ in track(ordered_map(send, left, _AT_ONCE), f"Uploading {version}", len(left)):
            pass
        done = Uploaded(version=version, url=target.url, files=len(names))
        pointer = to_json(done.model_dump() | _publication(folder), indent=True)
        bucket.put(f"{version}.json", io.BytesIO(pointer))
        bucket.put(POINTER, io.BytesIO(pointer))
        return done


def _publication(folder: Path) -> dict[str, object]:
    return dict(read_json(file)) if (file := publication_file(folder)).is_file() else {}
