"""What every export format is given and must do, and the list of those that exist."""

import errno
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from nameframe_core.base.errors import InputError
from nameframe_core.base.plugins import Registry
from nameframe_core.derive.export.classes import ClassTable
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.reader import Frame

_FICLONE = 0x40049409  # Linux: share the blocks until either file is written to


@dataclass(frozen=True)
class Sample:
    """One frame on its way into a format."""

    frame: Frame
    split: str
    instances: Sequence[Row]  # its kept rows of the ledger, of the classes that are exported

    @property
    def stem(self) -> str:
        return f"{self.frame.dump.name}_{self.frame.name}"

    @property
    def image_name(self) -> str:
        return self.stem + Path(self.frame.entry.image or "").suffix


class Format:
    """Fills one folder. `write` sees samples on several threads; `collect`, one by one in order."""

    version: ClassVar[int] = 1  # raised whenever the same input would give other files
    needs: ClassVar[tuple[str, ...]] = ("rgb", "things")  # keys of `needs.NEEDS`
    columns: tuple[str, ...] = ()  # of the ledger, besides the box, class, area, id and `crowd`

    def __init__(self, folder: Path, classes: ClassTable, settings: DatasetSettings) -> None:
        self.folder, self.classes, self.settings = folder, classes, settings
        self.open_files = ExitStack()  # closed however the export ends

    def write(self, sample: Sample) -> Any:
        raise NotImplementedError

    def collect(self, sample: Sample, written: Any) -> None:
        """Take what `write` returned for the sample."""

    def finish(self) -> None:
        """Write what depends on all the samples."""

    def path(self, *parts: str) -> Path:
        """A place in the format's folder, whose parent exists."""
        path = self.folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def copy_image(self, sample: Sample, *parts: str) -> None:
        source, target = sample.frame.path / str(sample.frame.entry.image), self.path(*parts)
        if self.settings.link:
            try:
                target.hardlink_to(source.resolve())
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                raise InputError("--link needs the dump and OUT on one file system.") from None
        elif not _reflink(source, target):
            shutil.copyfile(source, target)


def _reflink(source: Path, target: Path) -> bool:
    if sys.platform == "linux":
        import fcntl

        with source.open("rb") as old, target.open("wb") as new, suppress(OSError):
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return True
    return False


_HERE = "nameframe_core.derive.export.formats"
FORMATS: Registry[type[Format]] = Registry(
    "an export format",
    "nameframe.formats",
    {
        "yolo": f"{_HERE}.yolo:Yolo",
        "coco": f"{_HERE}.coco:Coco",
    },
)
