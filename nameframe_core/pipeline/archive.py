"""Dumps that lie in a bucket. A workspace keeps a copy of each one's dump.json and index alone."""

import io
import os
import shutil
from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.names import to_name
from nameframe_core.base.storage import Bucket, Folder, Unreachable
from nameframe_core.base.work import ordered_map
from nameframe_core.dump import records
from nameframe_core.dump.reader import ELSEWHERE, Dump
from nameframe_core.pipeline.intake import first_lacking
from nameframe_core.pipeline.workspace import Archived, Partition, Workspace

_AT_ONCE = 8


def adopt_archive(workspace: Workspace) -> list[str]:
    """Follow the prefix that nameframe.yaml names. Returns why any of its dumps is left out.

    Raises Unreachable if the bucket is, and then nothing is retired.
    """
    if not (url := workspace.settings().archive.dumps):
        return []
    bucket, held = Bucket(url), sorted(workspace.root.glob(f"[!.]*/dump/{ELSEWHERE}"))
    folders = [name for name in bucket.folders() if not name.startswith(".")]
    if held and not folders:
        raise Unreachable(
            f"{url} is empty, and this workspace has dumps from it. Correct `archive.dumps`, or "
            "remove those dumps' folders."
        )
    by_key: dict[str, list[str]] = {}
    for name in folders:
        by_key.setdefault(to_name(name).casefold(), []).append(name)

    def adopt(names: list[str]) -> str | None:
        try:
            if len(names) > 1:
                raise InputError(f"it would have the name of {names[1]}. Rename one.")
            _adopt(workspace.partition(to_name(names[0])), bucket, names[0])
        except Unreachable:
            raise
        except (NameFrameError, FileNotFoundError) as error:
            return f"{url}/{names[0]} is not adopted: {error}"
        return None

    problems = list(filter(None, ordered_map(adopt, by_key.values(), _AT_ONCE)))
    for mark in (mark for mark in held if mark.parents[1].name.casefold() not in by_key):
        with Partition(workspace, mark.parents[1].name).locked():
            _remove(mark.parent)
    return problems


def _adopt(partition: Partition, bucket: Bucket, name: str) -> None:
    place, known = partition.dump_path, partition.archived()
    found = (
        Archived(name=name, is_nested=is_nested, state=stat.state)
        for is_nested in (False, True)
        if (stat := bucket.below(name + "/dump" * is_nested).stat(records.HEADER))
    )
    if (now := next(found, None)) is None or now == known:
        return  # with no dump.json, it is still being uploaded, or is something else
    dump = Dump.open(str(source := bucket.below(now.key)))
    if not known and os.path.lexists(place):
        if partition.dump().fingerprint != dump.fingerprint:
            raise InputError(f"the workspace has another dump named {partition.key}. Rename one.")
        return
    if not dump.header.complete:
        raise InputError("its capture is not finished.")
    if lack := first_lacking(dump):
        raise InputError(f"it is still being uploaded. {lack} is not there yet.")
    with partition.locked():
        new = Folder(place.with_name(".dump.nameframe-new"))
        shutil.rmtree(new.root, ignore_errors=True)
        with dump.layout.index.open("rb") as index:
            new.put(records.INDEX, index)
        new.put(records.HEADER, io.BytesIO(source.read(records.HEADER)))
        new.put(ELSEWHERE, io.BytesIO(to_json(now)))
        if Dump.open(new.root).fingerprint != dump.fingerprint:
            raise InputError("it changed while it was read.")
        if known:
            _remove(place)
        new.root.rename(place)


def _remove(copy: Path) -> None:
    ours = records.HEADER, records.INDEX, ELSEWHERE
    if foreign := [file.name for file in copy.iterdir() if file.name not in ours]:
        raise InputError(f"{copy} holds {foreign[0]}, which NameFrame did not write. Move it away.")
    shutil.rmtree(copy.rename(copy.with_name(".dump.nameframe-old")))
