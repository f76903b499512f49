"""What every writer is given and must do."""

import errno
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from nameframe_core.base.documents import parse_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_file
from nameframe_core.base.names import to_name
from nameframe_core.base.outputs import share_file
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import IMAGES, FrameRecord
from nameframe_core.dump.rle import Masks
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.depth_sensor import depth_sensor
from nameframe_core.formats.images import ImageInfo
from nameframe_core.formats.records import Label
from nameframe_core.formats.stereo import Stereo

SENSOR_OPTIONS = ("depth_sensor", "depth_sensor_options")  # of formats that call `depth`
FORMAT_OPTIONS: tuple[str, ...] = (
    "masks",
    "kitti_types",
    "amodal_boxes",
    "drop_rejected",
    *SENSOR_OPTIONS,
)
FORMAT_OPTIONS += ("shard_mb", "shuffle_seed", "semantic_ids")
REAL_LABELS = "Their labels came with them, and were not made by NameFrame."
_FICLONE = 0x40049409  # Linux: share the blocks until either file is written to
_COPIED_BYTES = 1 << 18


Row = dict[str, Any]  # of the ledger of labels


class WriterSettings(Protocol):
    """What writers read of `DatasetSettings`."""

    @property
    def splits(self) -> tuple[str, ...]: ...
    @property
    def masks(self) -> str: ...
    @property
    def kitti_types(self) -> dict[str, str]: ...
    @property
    def amodal_boxes(self) -> bool: ...
    @property
    def depth_sensor(self) -> str: ...
    @property
    def depth_sensor_options(self) -> dict[str, float]: ...
    @property
    def drop_rejected(self) -> bool: ...
    @property
    def shard_mb(self) -> float: ...
    @property
    def shuffle_seed(self) -> int: ...
    @property
    def semantic_ids(self) -> str: ...
    @property
    def link(self) -> bool: ...
    @property
    def real(self) -> Path | None: ...


@dataclass(frozen=True)
class Sample:
    """One frame on its way into a format."""

    frame: Frame
    split: str
    instances: Sequence[Row]  # its kept rows of the ledger, of the classes that are exported
    ignored: Sequence[Row] = ()  # the rejected rows that a format should mark, if it can
    number: int = 0  # its place in the export
    stereo: Stereo | None = None  # if its camera is one of a stereo pair
    right_views: int = 0  # how many samples before it are only the right image of a pair
    abridged: bytes | None = None  # `record` as JSON

    @property
    def record(self) -> FrameRecord:
        """Quicker than `frame.record`. It may lack bones, and the actors that have no row."""
        if self.abridged and "_record" not in self.__dict__:  # kept as `Frame.record` is
            self.__dict__["_record"] = parse_record(self.abridged, FrameRecord)
        return self.__dict__.get("_record") or self.frame.record

    @property
    def stem(self) -> str:
        return f"{self.frame.dump.name}_{self.frame.name}"

    @property
    def image_name(self) -> str:
        return self.stem + Path(self.frame.entry.image or IMAGES[0]).suffix

    def ignore_regions(self) -> Iterator[Row]:
        """`ignored`, but with a row for each fragment of an `ignore` actor. Needs `rle`.

        Such an actor holds all the stray pixels of a class, so one box could span the image.
        """
        if self.frame.dump.header.has_given_labels:
            yield from self.ignored
            return
        stray = [row for row in self.ignored if row["rejected"] == "ignore"]
        masks = Masks.decode([row["rle"] for row in stray], *self.record.size)
        pieces = iter(masks.fragments([[row[key] for key in "xywh"] for row in stray]))
        for row in self.ignored:
            if row["rejected"] != "ignore":
                yield row
                continue
            for (x, y, w, h), area, rle in next(pieces):
                yield row | {"x": x, "y": y, "w": w, "h": h, "area": area, "rle": rle}

    def keypoints(self, row: Row, names: Sequence[str]) -> list[list[float]]:
        """x, y and visibility for each of `names`. Those that the instance lacks are zeros."""
        own = next(c.keypoints for c in self.frame.dump.header.classes if c.name == row["class"])
        values = row["keypoints"] or []
        points = {
            name: values[3 * n : 3 * n + 3] for n, name in enumerate(own.names if own else ())
        }
        return [points.get(name) or [0, 0, 0] for name in names]


@dataclass(frozen=True)
class Photograph:
    """A user's photograph on its way into val."""

    path: Path
    name: str  # its path within its own set
    stem: str
    info: ImageInfo
    labels: Sequence[Label]  # with the export's class names, in pixels of the upright image
    license: Any  # COCO's id of it

    @property
    def image_name(self) -> str:
        return self.stem + self.path.suffix.lower()

    @property
    def size_wh(self) -> tuple[int, int]:
        assert self.info.upright_wh
        return self.info.upright_wh


class Format:
    """Fills one folder. `write` sees samples on several threads; `collect`, one by one in order."""

    version: ClassVar[int] = 1  # raised whenever the same input would give other files
    needs: ClassVar[tuple[str, ...]] = ("rgb", "things")  # of `needs.NEEDS`, or "rgb_or_none"
    options: ClassVar[tuple[str, ...]] = ()  # those of FORMAT_OPTIONS that it reads
    takes_photographs: ClassVar[bool] = False  # whether it has `add_photographs`
    per_pixel: ClassVar[bool] = False  # whether every pixel gets its class, box or no box
    columns: tuple[str, ...] = ()  # of the ledger, besides the box, class, area, id and `crowd`
    _collecting: ClassVar[tuple[str, ...]] = ()  # the attributes that hold open files

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        self.folder, self.classes, self.settings = folder, classes, settings
        self.open_files = ExitStack()  # closed however the export ends
        self.earlier: Path | None = None  # this format's last output, whose images can stay
        self._sequence_names: dict[str, tuple[str | None, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy for `write` in a child process, without the open files that `collect` fills."""
        left_out = ("open_files", *self._collecting)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    @classmethod
    def check(cls, classes: ClassTable, settings: WriterSettings) -> None:
        """Raise InputError for classes that it cannot write. This may come before rendering."""

    def prepare(self, rows: Iterable[Row]) -> None:
        """Read what depends on all the boxes, before any sample comes."""

    def write(self, sample: Sample) -> Any:
        raise NotImplementedError

    def collect(self, sample: Sample, written: Any) -> None:
        """Take what `write` returned for the sample."""

    def add_photographs(self, photographs: Sequence[Photograph], credit: Mapping[str, Any]) -> None:
        """Fill val, before any sample comes. `credit` is their COCO `info` and `licenses`."""
        raise NotImplementedError

    def finish(self) -> None:
        """Write what depends on all the samples."""

    def thing_number(self, label: Label) -> int:
        """The place of a photograph's class among the things, from 0."""
        return [thing.name for thing in self.classes.things].index(label.class_name)

    def path(self, *parts: str) -> Path:
        """A place in the format's folder, whose parent exists."""
        path = self.folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def sequence_name(self, sample: Sample) -> str:
        """A folder's name for the frames that follow one another from the sample's camera."""
        dump, entry = sample.frame.dump.name, sample.frame.entry
        parts = dump, entry.sequence, entry.camera
        name = "_".join([dump, *(to_name(part) for part in parts[1:] if part is not None)])
        if (other := self._sequence_names.setdefault(name.casefold(), parts)) != parts:
            first, second = ("/".join(filter(None, each)) for each in (other, parts))
            raise InputError(
                f"The sequences {first} and {second} would share a folder. Rename one."
            )
        return name

    def append(self, path: Path, lines: Iterable[str]) -> None:
        with path.open("ab") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())

    def benchmark_box(self, row: Row) -> list[int]:
        """The box for formats whose benchmarks also enclose what is hidden. Needs `amodal_bbox`."""
        return row["amodal_bbox"] if self.settings.amodal_boxes else [row[key] for key in "xywh"]

    def depth(self, frame: Frame) -> np.ndarray:
        """In metres, as the settings' sensor measures it. NaN is no reading."""
        sensor = depth_sensor(self.settings.depth_sensor, self.settings.depth_sensor_options)
        return sensor.measure(frame) if sensor else frame.depth()

    def copy_image(self, sample: Sample, *parts: str) -> None:
        """Copy the sample's colour image, if it has one."""
        if sample.frame.entry.image is None:
            return
        name, target = sample.frame.entry.image, self.path(*parts)
        source = sample.frame.on_disk(name)
        kept = self.earlier and self.earlier.joinpath(*parts)
        if self.settings.link and source:
            try:
                target.hardlink_to(source.resolve())
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                raise InputError("--link needs the dump and OUT on one file system.") from None
        elif kept and _is_copy(kept, source, sample.frame.entry.files[name]):
            share_file(kept, target)
        elif not source:
            target.write_bytes(sample.frame.read(name))
        else:
            _copy(source, target)

    def copy_as_png(self, sample: Sample, *parts: str) -> None:
        if sample.image_name.endswith(".png"):
            self.copy_image(sample, *parts)
        else:
            self.path(*parts).write_bytes(encode_png(sample.frame.rgb()))

    def copy_photograph(self, photograph: Photograph, *parts: str) -> None:
        """Never by a hard link: Ultralytics rewrites, in place, a JPEG that has trailing bytes."""
        _copy(photograph.path, self.path(*parts))


def _is_copy(file: Path, source: Path | None, digest: str) -> bool:
    return file.is_file() and not (source and file.samefile(source)) and hash_file(file) == digest


def _copy(source: Path, target: Path) -> None:
    """The target is opened once: ext4 writes a file out at once if it was truncated on opening."""
    with source.open("rb") as old, target.open("wb") as new:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.ioctl(new, _FICLONE, old.fileno())
                return
        shutil.copyfileobj(old, new, _COPIED_BYTES)
