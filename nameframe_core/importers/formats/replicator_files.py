"""The files that Replicator's BasicWriter puts beside its masks, each in our conventions."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, RootModel

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.dump.camera import rigid, transform
from nameframe_core.dump.records import Keypoints
from nameframe_core.importers.contract import Extent
from nameframe_core.importers.files import clean_name, name_key
from nameframe_core.importers.geometry import FROM_OPENGL, centred_box, from_projection
from nameframe_core.importers.parsing import Matrix4, SourceRecord, Vector3
from nameframe_core.importers.rasters import read_array

Key = tuple[int, ...]  # one number, or the channels of a colour

_NOTHING = ("", "background", "unlabelled", "unlabeled")
_Table = RootModel[dict[str, Any]]


def read_table(file: Path) -> dict[Key, str | None]:
    """A mask's classes or prim paths, by colour or by id. None is the background."""
    table: dict[Key, str | None] = {}
    for text, value in read_record(file, _Table).root.items():
        numbers = re.findall(r"[0-9]{1,10}", re.sub(r"np\.\w+", "", text))
        key = tuple(map(int, numbers))
        if len(key) != 1 and (len(key) not in (3, 4) or max(key) > 255):
            raise InputError(f'{file}: the key "{text}" is neither an id nor "(r, g, b, a)".')
        if isinstance(value, dict):  # by semantic type, of which "class" is the usual one
            value = value.get("class", [value[kind] for kind in sorted(value)])
        if isinstance(value, list):
            value = ",".join(
                ",".join(map(str, v)) if isinstance(v, list) else str(v) for v in value
            )
        if not isinstance(value, str):
            raise InputError(
                f'{file}: "{text}" should have a class or a path; found {value!r:.60}.'
            )
        table[key] = None if name_key(value) in _NOTHING else clean_name(value)
    return table


def split_labels(text: str) -> tuple[str, ...]:
    """Replicator joins a prim's own labels, and those that it inherits, with commas."""
    labels = (clean_name(part) for part in text.split(",") if name_key(part) not in _NOTHING)
    return tuple(dict.fromkeys(labels)) or (text,)


def inherited_labels(prims: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each list of labels, with those of them that a prim above it has. `prims` is by path."""
    for path, text in prims.items():
        while path := path.rpartition("/")[0]:
            yield from ((text, label) for label in split_labels(prims.get(path, "")))


def choose_classes(
    texts: Iterable[str], wanted: Iterable[str], inherited: Container[tuple[str, str]]
) -> dict[str, str]:
    """One class for each list of labels.

    A `wanted` label comes first. Then a prim's own, so that a wheel is no car. Then one that is
    some prim's only label, so that no member of that class goes by another name. Then the one in
    the fewest lists, as the most specific. Raises where an object would be of two classes.
    """
    lists = {text: split_labels(text) for text in sorted(texts)}
    asked = set(map(name_key, wanted))
    own = {t: [n for n in ns if (t, n) not in inherited] or list(ns) for t, ns in lists.items()}
    sets = set(map(frozenset, own.values()))
    uses = Counter(label for labels in sets for label in labels)

    def rank(label: str) -> tuple[bool, int, str]:
        return frozenset([label]) not in sets, uses[label], label

    preferred = {t: [n for n in ns if name_key(n) in asked] for t, ns in lists.items()}
    classes = {
        text: min([n for n in own[text] if n in named] or named or own[text], key=rank)
        for text, named in preferred.items()
    }
    in_use = set(classes.values())
    for text, labels in own.items():
        if not preferred[text] and len(rivals := [n for n in labels if n in in_use]) > 1:
            raise InputError(
                f'A prim has the labels "{text}", of which {" and ".join(rivals)} are also the '
                "classes of other prims. Name the label to prefer with --things."
            )
    return classes


class Camera(SourceRecord):
    """Matrices are for row vectors, so each is the transpose of ours."""

    cameraModel: str = "pinhole"
    cameraProjection: Matrix4 | None = None
    cameraViewTransform: Matrix4 | None = None
    metersPerSceneUnit: float = Field(default=1, gt=0)

    def intrinsics(self, width: int, height: int) -> np.ndarray | None:
        if self.cameraModel.lower() != "pinhole" or not self.cameraProjection:
            return None
        rows = np.reshape(self.cameraProjection, (4, 4)).T
        is_perspective = rows[0, 0] and rows[3, 2]
        return from_projection(rows, width, height) if is_perspective else None

    def world_to_camera(self) -> np.ndarray | None:
        if not self.cameraViewTransform:
            return None
        view = np.reshape(self.cameraViewTransform, (4, 4)).T
        scale = np.linalg.norm(view[:3, :3], axis=1, keepdims=True)  # under a scaled prim
        if not scale.all():
            return None
        rows = view[:3] / scale
        return FROM_OPENGL @ rigid(rows[:, :3], rows[:, 3] * self.metersPerSceneUnit)


def _by_prim(boxes: Path, prims: Path, fields: str) -> dict[str, Any]:
    rows, paths = read_array(boxes), read_record(prims, RootModel[list[str]]).root
    if rows.size and not set(fields.split()) <= set(rows.dtype.names or ()):
        raise InputError(f"{boxes} is not as BasicWriter saves it: it should have {fields}.")
    if rows.size != len(paths):
        raise InputError(f"{boxes} has {rows.size} boxes, and {prims.name} {len(paths)} prims.")
    return dict(zip(paths, rows.ravel(), strict=True))


def read_tight_boxes(boxes: Path, prims: Path) -> dict[str, Extent]:
    """The maxima are taken to be the last pixel's."""
    extents = {}
    for prim, row in _by_prim(boxes, prims, "x_min y_min x_max y_max").items():
        x, y, right, bottom = (int(row[name]) for name in ("x_min", "y_min", "x_max", "y_max"))
        extents[prim] = Extent((x, y, right - x + 1, bottom - y + 1))
    return extents


def read_cuboids(
    boxes: Path, prims: Path, unit_m: float, turn: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Extents are in the prim's own axes, and its transform may scale or mirror them.

    `turn` takes the stage's axes, and so a prim's, to ours.
    """
    cuboids, fields = {}, "x_min y_min z_min x_max y_max z_max transform"
    for prim, row in _by_prim(boxes, prims, fields).items():
        if row["transform"].size != 16:
            raise InputError(f"{boxes} is not as BasicWriter saves it: a transform is not 4 x 4.")
        low, high = (np.array([row[f"{a}_{end}"] for a in "xyz"], float) for end in ("min", "max"))
        matrix = row["transform"].astype(float).reshape(4, 4).T
        scale = np.linalg.norm(matrix[:3, :3], axis=0)
        if (
            np.isfinite([*matrix.ravel(), *low, *high]).all()
            and scale.all()
            and (low <= high).all()
        ):
            rotation = matrix[:3, :3] / scale * (1, np.sign(np.linalg.det(matrix[:3, :3])) or 1, 1)
            centre = transform(matrix, (low + high) / 2) * unit_m
            size = abs(turn) @ ((high - low) * scale * unit_m)
            cuboids[prim] = centred_box(rigid(turn @ rotation @ turn.T, turn @ centre), size)
    return cuboids


class Skeleton(SourceRecord):
    skel_path: str
    skeleton_joints: tuple[str, ...] = ()
    skeleton_parents: tuple[int, ...] = ()
    global_translations: tuple[Vector3, ...] = ()

    def keypoints(self) -> Keypoints:
        """A joint's name is a path from the root. Its last part will do, if that is unique."""
        names = [joint.rpartition("/")[2] for joint in self.skeleton_joints]
        names = names if len(set(names)) == len(names) else list(self.skeleton_joints)
        parents = enumerate(self.skeleton_parents[: len(names)])
        return Keypoints.named(names, [(up, n) for n, up in parents if 0 <= up < len(names)])

    def bones(self, unit_m: float, turn: np.ndarray) -> dict[str, list[float]]:
        positions = (np.array(self.global_translations) @ turn.T * unit_m).round(9).tolist()
        return dict(zip(self.keypoints().names, positions, strict=True))


def read_skeletons(file: Path, prims: set[str]) -> dict[str, Skeleton]:
    """Each skeleton, by the nearest of `prims` that it lies under."""
    skeletons = {}
    for skeleton in read_record(file, RootModel[dict[str, Skeleton]]).root.values():
        above = [prim for prim in prims if f"{skeleton.skel_path}/".startswith(f"{prim}/")]
        if above and 0 < len(skeleton.skeleton_joints) == len(skeleton.global_translations):
            skeletons[max(above, key=len)] = skeleton
    return skeletons
