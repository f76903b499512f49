"""An archive of dumps that no Dagster instance has seen, and the life that it must survive."""

import json
import shutil

from tests.support import scenes
from tests.support.foreign import rectangles, write_dump


def add_dump(root, number, frames=5, seeds=None):
    id_maps = [rectangles(seed) for seed in seeds or range(100 * number, 100 * number + frames)]
    return write_dump(root / f"d{number:02}/dump", id_maps, ("cat", "dog"))


def configure(root, **sections):
    scenes.write(root / "nameframe.yaml", sections)


def identities(root, pattern="*"):
    """Each file's inode and time, which a rewrite of the same bytes would change too."""
    files = (f for folder in root.glob(pattern) for f in folder.rglob("[!.]*") if f.is_file())
    visible = (f for f in files if not f.relative_to(root).parts[0].startswith("."))
    return {
        f.relative_to(root).as_posix(): (f.stat().st_ino, f.stat().st_mtime_ns) for f in visible
    }


def touched(before, after):
    """The stages, and the formats, that hold a new or a rewritten file."""
    paths = [name.split("/") for name in after if before.get(name) != after[name]]
    paths = [parts for parts in paths if parts[0] != "collection" and len(parts) > 2]
    return {
        "/".join(parts[1:3]) if parts[1] == "dataset" and len(parts) > 3 else parts[1]
        for parts in paths
        if parts[0] != "published"
    }


def splits_of(export):
    """By each image's stem, the folder that a trainer finds it in."""
    return {image.stem: image.parent.name for image in sorted(export.glob("yolo/images/*/*"))}


def states(nameframe):
    return {d["name"]: d for d in json.loads(nameframe("status", "--json").out)["dumps"]}


def live_through(nameframe, root, count):
    """`nameframe` runs a command line whose workspace is `root`."""
    for number in range(count):
        add_dump(root, number)
    (root / "d01/dump/frames/f0002/seg.png").write_bytes(b"corrupt")
    archived = identities(root, "*/dump")
    assert {dump["state"] for dump in states(nameframe).values()} == {"stale"}

    def backfill():
        before, done = identities(root), nameframe("backfill")
        assert done.code == 1  # for the corrupt dump
        assert "frame f0002: seg.png does not match its hash" in done.out
        return touched(before, identities(root))

    assert "validation" in backfill()
    assert [name for name, dump in states(nameframe).items() if dump["state"] != "fresh"] == ["d01"]
    assert not (root / "d01/labels").exists()
    members = json.loads((root / "collection/members.json").read_text())
    assert (len(members["members"]), list(members["excluded"])) == (count - 1, ["d01"])
    assert len(list(root.glob("published/yolo/images/*/*"))) == 5 * (count - 1)

    configure(root, dataset={"format": ["yolo", "coco", "yolo-seg"]})
    assert "format changed" in states(nameframe)["d00"]["reason"]
    assert backfill() == {"dataset", "dataset/yolo-seg", "validation"}

    configure(root, dataset={"format": ["yolo", "coco", "yolo-seg"]}, label={"min_size": 14})
    assert states(nameframe)["d00"]["reason"] == "labels: min_size changed from 3 to 14"
    stages = {stage.split("/")[0] for stage in backfill()}
    assert stages == {"labels", "report", "metadata", "dataset", "validation"}

    settled = identities(root)
    assert backfill() == set()
    shutil.rmtree(root / ".dagster")
    assert "Nothing is stale." in nameframe("backfill").out
    assert identities(root) == settled
    assert identities(root, "*/dump") == archived
