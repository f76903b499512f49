"""Turn a source's frame into a dump's files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.documents import as_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.dump import records
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.modalities import DEPTH, encode_modalities
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.records import Color, FrameRecord, ObjectClass
from nameframe_core.dump.runs import find_runs
from nameframe_core.importers.contract import Extent, ForeignFrame, Layer, Owner, Shot
from nameframe_core.importers.files import is_sky
from nameframe_core.importers.geometry import ray_lengths
from nameframe_core.importers.layers import assign_owners
from nameframe_core.importers.rasters import check_same_size, read_image
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.importers.stats import ImportStats, compare_with_source

_LAST_COLOR = (1 << 24) - 1
# In a sequence an id is a track, so those that we give out lie above any source's: first one for
# each class, then a block for each frame's inferred regions.
_OWN_IDS, _ID_BLOCK = 1 << 32, 1 << 17


@dataclass(frozen=True)
class FrameConverter:
    classes: Sequence[ObjectClass]
    inferred: frozenset[str]  # the classes whose connected regions become instances
    settings: ImportSettings

    def files(
        self, frame: ForeignFrame, shot: Shot, number: int
    ) -> tuple[dict[str, bytes], ImportStats]:
        mask = frame.layers[0]
        height, width = mask.codes.shape
        files = _image(frame, shot, mask)
        changed = Counter(overlap=frame.overlap_px)
        owner_map, owners = self._merge_layers(frame.layers, changed)
        owners = self._assign_ids(
            self._split_components(owner_map, owners, mask.file), shot, number
        )
        colors = _colors(owners)
        identity = np.array([*colors, (0, 0, 0)], np.uint8).take(owner_map, axis=0)

        K, fov_deg = frame.K, self.settings.fov_deg
        if K is None and fov_deg:
            K = Pinhole.from_fov(width, height, fov_deg).K
        if frame.depth and (K is not None or not frame.depth.radial):
            check_same_size(frame.depth.file, frame.depth.metres.shape, mask.file, mask.codes.shape)
            metres = frame.depth.metres
            if frame.depth.radial and K is not None:
                metres = metres / ray_lengths(K, metres.shape)
            # A sky dome, a far plane and a failed stereo match all stand for infinity.
            stuff = {c.name for c in self.classes if c.kind == "stuff" and is_sky(c.name)}
            if sky := [index for index, owner in enumerate(owners) if owner.class_name in stuff]:
                metres = np.where(np.isin(owner_map, sky), np.inf, metres)
            files[DEPTH.file] = DEPTH.encode(metres, (width, height))
        stats = compare_with_source(owners, _extents(identity, colors, owners)).model_copy(
            update={
                "changed_pixels": dict(sorted((+changed).items())),
                "inferred": sum("inferred" in owner.fields for owner in owners),
                "without_instance": tuple(
                    sorted({o.class_name for o in owners if self._lacks_instance(o)})
                ),
                "depth_left_out": frame.depth is not None and DEPTH.file not in files,
            }
        )
        camera = {"K": _to_json_value(K), "world_to_camera": _to_json_value(frame.world_to_camera)}
        actors = [self._actor(owner, color) for owner, color in zip(owners, colors, strict=True)]
        record = {
            "width": width,
            "height": height,
            "time_s": frame.time_s,
            "camera": camera if any(camera.values()) else None,
            "actors": sorted(actors, key=lambda actor: actor["id"]),
            "environment": frame.environment,
            "validation": stats.model_dump(exclude_defaults=True) or None,
        }
        files[records.FRAME] = to_json(as_record(record, FrameRecord, f"The labels of {mask.file}"))
        amodal = frame.amodal and dict(sorted(frame.amodal.items()))
        files |= encode_modalities({"identity": identity, "amodal": amodal}, (width, height))
        return files, stats

    def _merge_layers(
        self, layers: Sequence[Layer], changed: Counter[str]
    ) -> tuple[np.ndarray, list[Owner]]:
        """Each pixel's index in a list of owners, or -1."""
        first = layers[0]
        owner_map, owners = assign_owners(first, None, self.settings, changed)
        owner_map = owner_map.reshape(first.codes.shape)
        for layer in layers[1:]:
            check_same_size(layer.file, layer.codes.shape, first.file, first.codes.shape)
            empty = owner_map < 0
            more, others = assign_owners(layer, empty, self.settings, changed)
            owner_map[empty] = np.where(more < 0, -1, more + len(owners))
            owners += others
        shown = set(owners)
        # An object with no pixels is kept for its pose, or so that its stated box is compared.
        hidden = (o for o in first.owners.values() if o and (o.fields or o.stated))
        return owner_map, owners + [owner for owner in dict.fromkeys(hidden) if owner not in shown]

    def _split_components(
        self, owner_map: np.ndarray, owners: list[Owner], file: Path
    ) -> list[Owner]:
        """Make an owner of each connected region of the inferred classes, in `owner_map` too."""
        result = list(owners)
        for index, owner in enumerate(owners):
            if owner.semantic and owner.class_name in self.inferred:
                pixels = owner_map == index
                regions, labels = cv2.connectedComponents(pixels.view(np.uint8), connectivity=8)
                if regions == 1:
                    continue
                _check_count(len(result) + regions - 2, file)
                # Numbered by first pixel, since OpenCV's own order depends on its algorithm.
                _, first, region = np.unique(labels[pixels], return_index=True, return_inverse=True)
                indices = np.append(index, len(result) + np.arange(regions - 2))
                owner_map[pixels] = indices[first.argsort().argsort()][region]
                result[index] = part = Owner(owner.class_name, fields={"inferred": True})
                result += [part] * (regions - 2)
        _check_count(len(result), file)
        return result

    def _assign_ids(self, owners: list[Owner], shot: Shot, number: int) -> list[Owner]:
        """Give an id to each owner that the source gave none."""
        if shot.sequence is None:
            fresh, fixed = count(max((o.id or 0 for o in owners), default=0) + 1), {}
        else:
            fresh = count(_OWN_IDS + (number + 1) * _ID_BLOCK)
            fixed = {c.name: _OWN_IDS + n for n, c in enumerate(self.classes)}

        def id_of(owner: Owner) -> int:
            return (owner.semantic and fixed.pop(owner.class_name, 0)) or next(fresh)

        return [replace(o, id=id_of(o)) if o.id is None else o for o in owners]

    def _lacks_instance(self, owner: Owner) -> bool:
        """Whether it is pixels of a thing's class that are part of no instance."""
        named = (c for c in self.classes if c.name == owner.class_name)
        return owner.semantic and next(named).kind == "thing"

    def _actor(self, owner: Owner, color: Color) -> dict[str, Any]:
        actor = {"id": owner.id, "class": owner.class_name, "color": color}
        actor |= {name: _to_json_value(value) for name, value in owner.fields.items()}
        return actor | {"ignore": True} if self._lacks_instance(owner) else actor


def _to_json_value(value: Any) -> Any:
    # Adding 0 turns the -0.0 of a rounded matrix into 0.0.
    return (value.round(9) + 0.0).tolist() if isinstance(value, np.ndarray) else value


def _check_count(actors: int, file: Path) -> None:
    if actors > limits.ACTORS_PER_FRAME:
        raise InputError(
            f"{file} holds {actors:,} objects, over the limit of {limits.ACTORS_PER_FRAME:,} a "
            "frame. Check that it is a mask, and not a photograph."
        )


def _image(frame: ForeignFrame, shot: Shot, mask: Layer) -> dict[str, bytes]:
    if frame.rgb is not None:
        check_same_size(f"The image in {mask.file}", frame.rgb.shape, "its mask", mask.codes.shape)
        return {records.IMAGES[0]: encode_png(frame.rgb)}
    if "image" not in shot.files:
        return {}
    name, data, size = read_image(shot.files["image"])
    check_same_size(shot.files["image"], size[::-1], mask.file, mask.codes.shape)
    return {name: data}


def _colors(owners: Sequence[Owner]) -> list[Color]:
    """An id's colour is the same in every frame, unless the id is too large to have its own."""
    ids = [owner.id or 0 for owner in owners]
    taken = set(ids)
    spare: Iterator[int] = (n for n in range(_LAST_COLOR, 0, -1) if n not in taken)
    return [identity_color(n if 0 < n <= _LAST_COLOR else next(spare)) for n in ids]


def _extents(identity: np.ndarray, colors: list[Color], owners: list[Owner]) -> dict[int, Extent]:
    """By index, the box and area of the owners whose source states them."""
    wanted = np.array([bool(owner.stated and not owner.measured) for owner in owners], bool)
    if not wanted.any():
        return {}
    runs = find_runs(identity, np.array(colors, np.uint8), wanted)
    if not len(runs.owner):
        return {}
    extents = map(Extent, runs.boxes_xywh().tolist(), runs.areas().tolist())
    return dict(zip(runs.owners.tolist(), extents, strict=True))
