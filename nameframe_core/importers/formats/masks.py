"""Any folder of masks: colour, palette, 8-bit or 16-bit."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError
from nameframe_core.dump.colors import pack
from nameframe_core.dump.records import ObjectClass
from nameframe_core.importers.color_table import ColorTable, read_color_table
from nameframe_core.importers.contract import ForeignFrame, Importer, Layer, Owner, Shot, Survey
from nameframe_core.importers.files import fold_name
from nameframe_core.importers.layers import channels, unique_codes
from nameframe_core.importers.pairing import paired_shots
from nameframe_core.importers.rasters import Raster, read_raster
from nameframe_core.importers.settings import ImportSettings

_VOID = 255  # in a palette, as DAVIS and VOC use it
_STUFF_NAMES = ("background", "sky", "void", "unlabeled", "unlabelled")
_MIN_BLENDS = 4
_SAMPLED, _SPECK_PX = 8, 16
_NOISE = 3  # how far UnrealCV's own client lets a colour stray


class Masks(Importer):
    options = frozenset({"images", "colors", "class_name", "sequence"})
    loose = True

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        self._class, self._snap = settings.class_name or "", settings.snap
        self._table = read_color_table(settings.colors, self._class) if settings.colors else None
        self._semantic = bool(settings.things)
        notes = []
        if self._table:
            classes, self._owners = _classes_and_owners(self._table, self._semantic)
            objects = [o.class_name for o in self._owners.values() if o and not o.semantic]
            if objects and len(set(objects)) == len(objects) and not self._table.kinds:
                notes.append(
                    "Each row of the colour table was taken as one object. If the masks are "
                    "semantic, name the classes that need boxes with --things."
                )
        elif self._class:
            classes = [ObjectClass(name=self._class, kind="thing")]
        else:
            raise InputError(
                "Masks do not say what they show. Give --class NAME to make every id an instance "
                "of one class, or --colors with a table of r, g, b and class."
            )
        sensors = {"image": ("--images", settings.images)}
        shots, unmasked = paired_shots(source, sensors, settings.sequence)
        if not (self._table or self._semantic):
            _refuse_binary_with_several_objects(shots, self._class)
        facts = [self._table.by_id, sorted(self._table.classes.items())] if self._table else None
        self.survey = Survey(classes, shots, unmasked, notes, facts)

    def load(self, shot: Shot) -> ForeignFrame:
        raster = read_raster(shot.files["mask"])
        return ForeignFrame(
            [
                self._table_layer(raster, self._table)
                if self._table
                else self._instance_layer(raster)
            ]
        )

    def _table_layer(self, raster: Raster, table: ColorTable) -> Layer:
        if not table.by_id and raster.values.dtype != np.uint8:
            raise InputError(
                f"{raster.file} holds 16-bit ids, and the table lists colours. Give the table the "
                "columns id and class."
            )
        codes = raster.ids() if table.by_id else _color_codes(raster)
        owners = self._owners
        if raster.palette is not None:
            void = _VOID if table.by_id else int(pack(raster.palette[_VOID]))
            owners = {void: None} | owners if (raster.values == _VOID).any() else owners
        return Layer(raster.file, codes, owners, "id" if table.by_id else "rgb")

    def _instance_layer(self, raster: Raster) -> Layer:
        """Every code is an object, but for those that are only blends of others."""
        if raster.lossy:
            raise InputError(
                f"{raster.file} is a JPEG, whose blurred colours cannot be told from ids. Save "
                "masks as PNG, or list the true colours with --colors and use --snap."
            )
        coding: Literal["id", "grey", "rgb"] = "id"
        codes = raster.values
        if codes.ndim == 3:
            coding, codes = "rgb", _color_codes(raster)
        elif raster.palette is not None:
            codes = np.where(codes == _VOID, 0, codes)
        elif codes.dtype == np.uint8:
            coding = "grey"
        ids = unique_codes(codes)
        if len(ids) > limits.ACTORS_PER_FRAME + 1:
            raise InputError(
                f"{raster.file} has {len(ids):,} colours, over the limit of "
                f"{limits.ACTORS_PER_FRAME:,} objects a frame. Check that it is a mask."
            )
        if coding != "id":
            ids = _without_blends(codes, ids, _NOISE if coding == "rgb" else 0)
        if coding == "rgb" and self._snap:
            ids = _without_near_duplicates(codes, ids, self._snap)
        owners = {
            n: Owner(self._class, None if self._semantic else n, self._semantic)
            for n in ids[ids > 0].tolist()
        }
        cause = "anti-aliasing, resizing or noise, which makes values that are no object's"
        return Layer(raster.file, codes, owners, coding, cause=cause)


def _refuse_binary_with_several_objects(shots: Sequence[Shot], class_name: str) -> None:
    """Separate regions of one value may be several objects, or one that is partly hidden."""
    sampled, values, divided = shots[:: max(len(shots) // _SAMPLED, 1)][:_SAMPLED], set(), []
    for shot in sampled:
        raster = read_raster(shot.files["mask"])
        codes = _color_codes(raster) if raster.values.ndim == 3 else raster.values
        values |= set(unique_codes(codes).tolist()) - {0}
        if len(values) > 1 or raster.palette is not None:
            return
        stats = cv2.connectedComponentsWithStats((codes > 0).view(np.uint8))[2]
        areas = stats[1:, cv2.CC_STAT_AREA]
        if (areas >= max(_SPECK_PX, 0.1 * areas.max(initial=0))).sum() > 1:
            divided.append(raster.file)
    if 4 * len(divided) > len(sampled):
        raise InputError(
            f"{divided[0]} is a binary mask with separate regions. If each is an object, add "
            f'--things "{class_name}". If they are parts of one, give --colors a table of one row.'
        )


def _classes_and_owners(
    table: ColorTable, semantic: bool
) -> tuple[list[ObjectClass], dict[int, Owner | None]]:
    """A row is one object, unless its class is stuff or the masks are said to be semantic."""
    rows = Counter(table.classes.values())
    kinds = {}
    for name in rows:
        is_empty = rows[name] == 1 and table.classes.get(0) == name
        is_stuff = semantic or is_empty or fold_name(name) in _STUFF_NAMES
        kinds[name] = table.kinds.get(name, "stuff" if is_stuff else "thing")
    owners: dict[int, Owner | None] = {}
    for code, name in table.classes.items():
        is_class = rows[name] == 1 and (semantic or kinds[name] == "stuff")
        owners[code] = Owner(name, semantic=True) if is_class else Owner(name, code)
    colors = {
        name: (code >> 16, code >> 8 & 255, code & 255)
        for code, name in table.classes.items()
        if rows[name] == 1 and not table.by_id
    }
    classes = [
        ObjectClass.model_validate({"name": name, "kind": kind, "color": colors.get(name)})
        for name, kind in kinds.items()
    ]
    return classes, owners


def _color_codes(raster: Raster) -> np.ndarray:
    colors = raster.colors()
    codes = pack(colors)
    # Some engines leave alpha at 0 throughout, and mean nothing by it.
    if colors.shape[2] == 4 and colors[..., 3].any():
        codes[colors[..., 3] == 0] = 0
    return codes


def _without_blends(codes: np.ndarray, ids: np.ndarray, noise: int) -> np.ndarray:
    """The ids that are objects.

    The others fill no 2 x 2 patch, and most of their pixels either lie between their neighbours
    in every channel, or are within `noise` of the object around them.
    """
    corner = codes[:-1, :-1]
    flat = (corner == codes[1:, :-1]) & (corner == codes[:-1, 1:]) & (corner == codes[1:, 1:])
    thin = np.setdiff1d(ids, unique_codes(corner[flat]))
    if len(thin) < _MIN_BLENDS:
        return ids
    y, x = np.nonzero(np.isin(codes, thin))
    padded, own = np.pad(codes, 1, mode="edge"), channels(codes[y, x])
    between = np.zeros(len(y), bool)
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        a, b = (channels(padded[y + 1 + s * down, x + 1 + s * right]) - own for s in (1, -1))
        between |= (a * b <= 0).all(axis=1) & a.any(axis=1) & b.any(axis=1)
        within = (a == b).all(axis=1) & a.any(axis=1) & (a + own).any(axis=1)
        between |= within & (abs(a).max(axis=1) <= noise)
    which = np.searchsorted(thin, codes[y, x])
    blends = thin[2 * np.bincount(which, between) > np.bincount(which)]
    return np.setdiff1d(ids, blends) if len(blends) >= _MIN_BLENDS else ids


def _without_near_duplicates(codes: np.ndarray, ids: np.ndarray, within: int) -> np.ndarray:
    """With no table, a colour counts as listed unless black or a more common one is near it."""
    found, counts = np.unique(codes, return_counts=True)
    queue = ids[np.argsort(-counts[np.searchsorted(found, ids)], kind="stable")]
    kept = [0]
    while True:
        gaps = abs(channels(queue) - channels(np.array(kept[-1]))).max(axis=1)
        queue = queue[gaps > within]
        if not len(queue):
            return np.array(kept)
        kept.append(int(queue[0]))
