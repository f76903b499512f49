"""published/: the last collection dataset that passed the gate."""

from pathlib import Path

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import check_output, is_complete, share_tree, staged
from nameframe_core.derive.contract import Context, NotReady, Stage
from nameframe_core.derive.validate.records import VALIDATION
from nameframe_core.dump.records import Record

_SNAPSHOTS = ".published"


class Published(Record):
    grade: str
    score: float


class PublishStage(Stage):
    """The last collection dataset that passed the gate."""

    scope = "collection"
    inputs = ("collection_validation",)
    summary = Published

    def place(self, home: Path) -> Path:
        return home.with_name(self.folder)

    def stamp(self, context: Context) -> str:
        return context.input_stamp("collection_dataset") or ""

    def load(self, context: Context) -> Published:
        return read_record(context.input("collection_validation") / VALIDATION, Published)

    def build(self, context: Context) -> Published:
        """Point published/ at a snapshot: replacing a link is one step, and a folder two."""
        link, dataset = context.out, context.input("collection_dataset")
        snapshots = link.with_name(_SNAPSHOTS)
        if link.exists() and link.resolve().parent != snapshots.resolve():
            raise InputError(f"{link} was not made by NameFrame. Move it away.")
        check_output(link, "dataset")
        if not is_complete(dataset):
            raise NotReady(f"{dataset} has lost some of its files. Materialise collection_dataset.")
        # Two snapshots alternate, so a trainer that is reading the last one can finish.
        name = "b" if link.resolve().name == "a" else "a"
        with staged(snapshots / name, "dataset", self.stamp(context)) as new:
            share_tree(dataset, new, only=(".png", ".jpg", ".jpeg"))
        new_link = snapshots / ".link"
        new_link.unlink(missing_ok=True)
        new_link.symlink_to(Path(_SNAPSHOTS, name), target_is_directory=True)
        new_link.replace(link)
        return self.load(context)
