"""published/: a link to the last version of the collection's dataset that passed the gate."""

import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from nameframe_core.base.checksums import IMAGES, Integrity
from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import (
    aside_for,
    first_foreign_file,
    read_stamp,
    share_tree,
    staged,
    tidy,
    write_atomically,
    written_files,
)
from nameframe_core.derive.contract import Context, NotReady, Stage
from nameframe_core.derive.export.history import VERSIONS
from nameframe_core.derive.validate.records import VALIDATION
from nameframe_core.dump.records import Record
from nameframe_core.pipeline.versions import Publication, publication_file, version_of


class Published(Record):
    grade: str
    score: float
    version: str | None = None
    notes: tuple[str, ...] = ()


class PublishStage(Stage):
    """The last version of the collection's dataset that passed the gate."""

    scope = "collection"
    inputs = ("collection_validation",)
    summary = Published

    def place(self, home: Path) -> Path:
        return home.with_name(self.folder)

    def stamp(self, context: Context) -> str:
        """A version keeps the stamp that it was first published with."""
        expected, dataset = (
            context.input_stamp("collection_dataset"),
            context.input("collection_dataset"),
        )
        version = version_of(dataset) if read_stamp(dataset) == expected else None
        is_published = version and version == version_of(context.out)
        return (is_published and read_stamp(context.out)) or hash_value(["unpublished", expected])

    def first_edit(self, context: Context) -> str | None:
        return Integrity(context.out, context.cache).first_edit()

    def load(self, context: Context) -> Published:
        graded = read_record(context.input("collection_validation") / VALIDATION, Published)
        return graded.model_copy(
            update={"version": version_of(context.input("collection_dataset"))}
        )

    def warnings(self, summary: Published) -> tuple[str, ...]:
        return summary.notes

    def build(self, context: Context) -> Published:
        link, dataset, graded = context.out, context.input("collection_dataset"), self.load(context)
        versions = link.with_name(VERSIONS)
        is_ours = (
            link.resolve().parent == versions.resolve() if link.is_symlink() else read_stamp(link)
        )
        if link.exists() and not is_ours:
            raise InputError(f"{link} was not made by NameFrame. Move it away.")
        if not graded.version:
            raise NotReady(f"{dataset} is of an earlier release. Materialise collection_dataset.")
        notes = tuple(_store(dataset, versions / graded.version, graded, context.cache))
        if link.exists() and not link.is_symlink():
            notes += tuple(_take_in(link, versions, context.cache))
        # Replacing a link is one step, and a trainer that is reading the last version can finish.
        new_link = versions / ".link"
        if new_link.is_dir() and not new_link.is_symlink():  # a copy followed it
            shutil.rmtree(new_link)
        new_link.unlink(missing_ok=True)
        new_link.symlink_to(Path(VERSIONS, graded.version), target_is_directory=True)
        new_link.replace(link)
        return graded.model_copy(update={"notes": notes})


def _store(dataset: Path, folder: Path, graded: Published, cache: Path | None) -> Iterator[str]:
    """Make the version's folder, unless it is there as it was written. Images are hard links."""
    tidy(folder)
    integrity = Integrity(folder, cache)
    if edit := integrity.first_edit():
        yield f"Version {folder.name} was edited ({edit}), so that is kept in {aside_for(folder)}."
    elif read_stamp(folder):
        return
    else:
        folder.parent.mkdir(exist_ok=True)
        publication = Publication(date=datetime.now(UTC), grade=graded.grade, score=graded.score)
        write_atomically(publication_file(folder), to_json(publication, indent=True))
    with staged(folder, "dataset", read_stamp(dataset) or "", integrity.first_edit) as new:
        share_tree(dataset, new, written_files(dataset), only=IMAGES)
    integrity.accept()


def _take_in(copy: Path, versions: Path, cache: Path | None) -> Iterator[str]:
    """Clear the place of a published/ that is a folder, because a copy followed the link."""
    stamp, scratch = read_stamp(copy), versions / ".replaced"
    original = next((f for f in versions.glob("[!.]*") if read_stamp(f) == stamp), None)
    name = original or versions / (version_of(copy) or str(stamp)[:12])
    if not os.path.lexists(name):
        copy.rename(name)
    elif any(Integrity(f, cache).first_edit() for f in (copy, name)) or first_foreign_file(copy):
        yield f"{copy} differs from its version, so it is kept in {copy.rename(aside_for(name))}."
    else:
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(copy.rename(scratch))
