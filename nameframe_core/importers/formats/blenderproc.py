"""BlenderProc's HDF5 containers: one file a frame, with whichever outputs were switched on."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, Field

from nameframe_core.base import limits
from nameframe_core.base.documents import as_record, parse_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.work import track
from nameframe_core.importers.contract import (
    Depth,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.files import find, find_shallow, folder_labels, join_name, natural_key
from nameframe_core.importers.formats.blenderproc_depth import with_infinite_sky
from nameframe_core.importers.geometry import FROM_OPENGL, from_opencv
from nameframe_core.importers.layers import object_class, unique_codes
from nameframe_core.importers.parsing import Id, Matrix3, Matrix4, SourceRecord
from nameframe_core.importers.rasters import as_floats, check_size, import_reader
from nameframe_core.importers.settings import ImportSettings

_INSTANCES, _CLASSES = ("instance_segmaps",), ("category_id_segmaps", "class_segmaps")
_EYES = ("left", "right")
_UNNAMED = "unnamed"


class _Object(SourceRecord):
    idx: Id
    category_id: str | None = None
    name: str | None = Field(default=None, validation_alias=AliasChoices("cf_basename", "name"))


class _Camera(SourceRecord):
    cam_K: Matrix3 | None = None
    to_world: Matrix4 | None = Field(
        default=None, validation_alias=AliasChoices("cam2world", "cam2world_matrix")
    )


class _View:
    """The outputs of one camera in a container. A stereo rig has two."""

    def __init__(self, container: Any, file: Path, eye: int | None) -> None:
        self._container, self.file, self.eye = container, file, eye

    def _dataset(self, key: str) -> Any:
        # A link or a virtual dataset would read some other file.
        link = self._container.get(key, getlink=True)
        if type(link).__name__ != "HardLink":
            return None
        found = self._container[key]
        return (
            found if hasattr(found, "shape") and not (found.is_virtual or found.external) else None
        )

    def eyes(self) -> list[int | None]:
        for key in _INSTANCES + _CLASSES:
            if (found := self._dataset(key)) is not None:
                return [0, 1] if found.ndim == 3 and found.shape[0] == 2 else [None]
            if self._dataset(f"{key}_0") is not None:
                return [0, 1]
        return []

    def has(self, *keys: str) -> bool:
        return any(self._dataset(name) is not None for k in keys for name in (k, f"{k}_{self.eye}"))

    def has_separate_keys(self) -> bool:
        return self._dataset("instance_attribute_maps_0") is not None

    def image(self, *keys: str) -> np.ndarray | None:
        for key in keys:
            own, both = self._dataset(f"{key}_{self.eye}"), self._dataset(key)
            if (found := both if own is None else own) is None:
                continue
            stacked = own is None and self.eye is not None
            shape = found.shape[1:] if stacked else found.shape
            if len(shape) not in (2, 3) or math.prod(shape[2:]) > 4 or not all(shape):
                raise InputError(f"{self.file}: {key} has the shape {found.shape}, of no image.")
            check_size(f"{self.file}: {key}", shape[1], shape[0])
            return found[self.eye] if stacked else found[()]
        return None

    def ids(self, keys: tuple[str, ...]) -> np.ndarray:
        if (values := self.image(*keys)) is None:
            raise InputError(f"{self.file} has no {keys[0]} for one eye. Render it again.")
        values = values[..., 0] if values.ndim == 3 else values
        if (
            values.dtype.kind not in "iuf"
            or not ((values >= 0) & (values < 2**32) & (values % 1 == 0)).all()
        ):
            raise InputError(f"{self.file}: {keys[0]} should hold whole numbers from 0.")
        return values.astype(np.int64)

    def value(self, key: str) -> Any:
        """BlenderProc stores lists and dicts as JSON text, and small arrays as they are."""
        if (found := self._dataset(key)) is None:
            return None
        if found.nbytes > limits.IMAGE_PIXELS:
            raise InputError(
                f"{self.file}: {key} is over the limit of {limits.IMAGE_PIXELS:,} bytes."
            )
        value = found[()]
        try:
            return parse_json(value) if isinstance(value, bytes | str) else value.tolist()
        except ValueError as error:
            raise InputError(f"{self.file}: {key} is not valid JSON ({error}).") from None

    def objects(self) -> dict[int, _Object]:
        objects = {}
        for key in (f"instance_attribute_maps{end}" for end in ("", "_0", "_1")):
            value = self.value(key) or []
            for item in value if isinstance(value, list) else [value]:
                found = as_record(item, _Object, f"{self.file}: {key}")
                objects[found.idx] = found
        return objects

    def camera(self) -> _Camera:
        """Scripts add these keys by convention. A stereo rig's belong to neither camera."""
        if self.eye is not None:
            return _Camera()
        state = self.value("cam_states") or self.value("campose")
        if isinstance(state, list):
            state = state[0]
        keys = ("cam_K", "cam2world", "cam2world_matrix")
        return as_record(
            state or {key: self.value(key) for key in keys}, _Camera, f"{self.file}: camera"
        )


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    h5py = import_reader("h5py", file)
    try:
        with h5py.File(file, "r", locking=False) as container:
            yield container
    except (OSError, RuntimeError, KeyError):
        raise InputError(
            f"{file} is not a readable HDF5 file: it is cut short or damaged. Render it again, or "
            "move it away."
        ) from None


class BlenderProc(Importer):
    options = frozenset({"class_name", "sequence"})

    @staticmethod
    def recognises(source: Path) -> bool:
        return any(find_shallow(source, r"\d+\.hdf5"))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        found = [source] if source.is_file() else (f for f, _ in find(source, r".*\.(hdf5|h5)"))
        files = sorted(found, key=natural_key)
        self._class, labels = settings.class_name, folder_labels({file.parent for file in files})
        shots, unmasked, has_depth = [], 0, False
        self._notes: dict[str, None] = {}
        tracks: dict[tuple[str, int | None], str] = {}
        things: set[str] = set()
        stuff: set[str] = set()
        for index, file in enumerate(track(files, "Surveying the source", len(files))):
            label = labels[file.parent]
            step = int(file.stem) if re.fullmatch(r"[0-9]{1,18}", file.stem) else None
            instant = join_name(label, file.stem if step is None else f"{step:06}")
            with _opened(file) as container:
                eyes = _View(container, file, None).eyes()
                unmasked += not eyes
                for eye in eyes:
                    view = _View(container, file, eye)
                    for owner in filter(None, self._owners(view).values()):
                        (stuff if owner.semantic else things).add(owner.class_name)
                        if settings.sequence and owner.id:
                            name = tracks.setdefault((label, owner.id), owner.class_name)
                            if name != owner.class_name:
                                raise InputError(
                                    f"{file}: instance {owner.id} is {owner.class_name}, and was "
                                    f"{name} before, so ids are not tracks. Leave out --sequence."
                                )
                    has_depth |= view.has("depth", "distance")
                    camera = None if eye is None else _EYES[eye]
                    shots.append(
                        Shot(
                            join_name(instant, camera),
                            {"container": file},
                            sequence=(label or "s0") if settings.sequence else None,
                            step=(index if step is None else step) if settings.sequence else None,
                            camera=camera,
                            group=camera and instant,
                            detail=eye,
                        )
                    )
        if not shots:
            raise InputError(
                f"{source} has no .hdf5 file with instance_segmaps or category_id_segmaps. Render "
                'with enable_segmentation_output(map_by=["category_id", "instance"]).'
            )
        classes = [object_class(name, things) for name in sorted(things | stuff, key=natural_key)]
        notes = list(self._notes)
        self.survey = Survey(classes, shots, unmasked, notes, version=2 if has_depth else 1)

    def _owners(self, view: _View) -> dict[int, Owner | None]:
        """What each number of the mask is. Category 0 is the background, as in BlenderProc."""
        if not view.has(*_INSTANCES):
            ids = unique_codes(view.ids(_CLASSES)).tolist()
            return {n: Owner(self._class or f"category_{n}", semantic=True) for n in ids if n}
        objects = view.objects()
        categories = {n: o.category_id for n, o in objects.items() if o.category_id is not None}
        # With separate stereo keys, BlenderProc keeps only the first two entries of that list.
        if (not categories or view.eye is not None) and view.has(*_CLASSES):
            categories = _categories_by_pixels(view) | categories
        if categories:
            names = {n: _category_name(category) for n, category in categories.items()}
        elif self._class:
            names = dict.fromkeys(unique_codes(view.ids(_INSTANCES)).tolist(), self._class)
        elif any(o.name for o in objects.values()):
            # Blender tells copies apart as Cube, Cube.001, Cube.002.
            names = {
                n: re.sub(r"(?<=.)\.\d{3,}$", "", o.name) for n, o in objects.items() if o.name
            }
        else:
            raise InputError(
                f"{view.file} has instances but no classes. Give --class NAME, or add "
                '"category_id" to map_by.'
            )
        if any(n and not name for n, name in names.items()):
            self._notes["Objects of category 0 are background, as in BlenderProc."] = None
        if view.has_separate_keys():
            shown = unique_codes(view.ids(_INSTANCES)).tolist()
            if lost := [n for n in shown if n and n not in names]:
                names |= dict.fromkeys(lost, _UNNAMED)
                self._notes[
                    "With stereo_separate_keys, BlenderProc keeps only two objects' attributes. "
                    f'The others have the class "{self._class or _UNNAMED}". Give --class, or add '
                    'a numeric "category_id" to map_by.'
                ] = None
        return {
            n: Owner(self._class or name, n) if n and name else None for n, name in names.items()
        }

    def load(self, shot: Shot) -> ForeignFrame:
        file = shot.files["container"]
        with _opened(file) as container:
            view = _View(container, file, None if shot.detail is None else int(shot.detail))
            codes = view.ids(_INSTANCES if view.has(*_INSTANCES) else _CLASSES)
            layer, camera = Layer(file, codes, self._owners(view)), view.camera()
            rgb, far = view.image("colors"), view.image("depth", "distance")
            radial = not view.has("depth")
        K, depth = from_opencv(camera.cam_K) if camera.cam_K else None, None
        if far is not None:
            metres = as_floats(far, f"{file}: depth")
            if metres.shape == codes.shape:
                metres = with_infinite_sky(metres, codes == 0, K, radial=radial)
            depth = Depth(file, metres, radial)
        if rgb is not None and (rgb.dtype != np.uint8 or rgb.shape[2:] not in ((3,), (4,))):
            raise InputError(f"{file}: colors is not 8-bit RGB. Render with the PNG output format.")
        to_camera = None
        if camera.to_world:
            to_world = np.reshape(camera.to_world, (4, 4))
            if abs(np.linalg.det(to_world)) < 1e-9:
                raise InputError(f"{file}: cam2world is not a pose. Store get_camera_pose(frame).")
            to_camera = FROM_OPENGL @ np.linalg.inv(to_world)
        return ForeignFrame(
            [layer],
            rgb=None if rgb is None else np.ascontiguousarray(rgb[..., :3]),
            depth=depth,
            K=K,
            world_to_camera=to_camera,
        )


def _category_name(category: str) -> str:
    """Empty for the background."""
    if number := re.fullmatch(r"(-?\d+)(\.0*)?", category):
        return f"category_{number[1]}" if int(number[1]) else ""
    return category


def _categories_by_pixels(view: _View) -> dict[int, str]:
    instances, classes = view.ids(_INSTANCES), view.ids(_CLASSES)
    if instances.shape != classes.shape:
        raise InputError(f"{view.file}: its instance and category maps differ in size.")
    pairs = unique_codes(instances.astype(np.uint64) << 32 | classes.astype(np.uint64)).tolist()
    categories = {pair >> 32: str(pair & 0xFFFFFFFF) for pair in pairs}
    if len(categories) < len(pairs):
        raise InputError(
            f"{view.file}: an instance has pixels of two categories. Take both from one render."
        )
    return categories
