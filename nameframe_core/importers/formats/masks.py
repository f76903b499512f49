"""Any folder of masks: colour, palette, 8-bit or 16-bit."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.dump.colors import pack
from nameframe_core.dump.records import ObjectClass
from nameframe_core.importers.color_table import ColorTable, read_color_table
from nameframe_core.importers.contract import ForeignFrame, Importer, Layer, Owner, Shot, Survey
from nameframe_core.importers.files import fold_name
from nameframe_core.importers.layers import assign_owners, channels, unique_codes
from nameframe_core.importers.pairing import paired_shots
from nameframe_core.importers.rasters import Raster, read_raster
from nameframe_core.importers.settings import ImportSettings

_VOID = 255  # in a palette, as DAVIS and VOC use it
_STUFF_NAMES = ("background", "sky", "void", "unlabeled", "unlabelled")
_SEMANTIC_NAMES = {"road", "sidewalk", "ground", "terrain", "vegetation", "grass", "water"}
_SEMANTIC_NAMES |= {"floor", "ceiling", "wall"}
_MIN_BLENDS = 4
_SAMPLED, _SPECK_PX = 8, 16
_NOISE = 3  # how far UnrealCV's own client lets a colour stray


class Masks(Importer):
    options = frozenset({"images", "colors", "class_name", "sequence"})
    loose = True

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        self._class, self._settings = settings.class_name or "", settings
        self._table = read_color_table(settings.colors, self._class) if settings.colors else None
        self._semantic = bool(settings.things)
        if self._table:
            classes, self._owners = _classes_and_owners(self._table, self._semantic)
        elif self._class:
            classes = [ObjectClass(name=self._class, kind="thing")]
        else:
            raise InputError(
                "Masks do not say what they show. Give --class NAME to make every id an instance "
                "of one class, or --colors with a table of r, g, b and class."
            )
        sensors = {"image": ("--images", settings.images)}
        shots, unmasked = paired_shots(source, sensors, settings.sequence)
        self._doubtful = set() if self._semantic else self._doubtful_classes(shots)
        facts = [self._table.by_id, sorted(self._table.classes.items())] if self._table else None
        self.survey = Survey(classes, shots, unmasked, (), facts)

    def load(self, shot: Shot) -> ForeignFrame:
        layer = self._layer(shot)
        for name, is_divided in self._divisions(layer, self._doubtful):
            if is_divided:
                raise self._ambiguity(f'{layer.file} has separate regions of "{name}"', name)
        return ForeignFrame([layer])

    def _layer(self, shot: Shot) -> Layer:
        raster = read_raster(shot.files["mask"])
        table = self._table
        return self._table_layer(raster, table) if table else self._instance_layer(raster)

    def _doubtful_classes(self, shots: Sequence[Shot]) -> set[str]:
        """The classes in which one value may stand for several objects."""
        sampled = shots[:: max(len(shots) // _SAMPLED, 1)][:_SAMPLED]
        if not self._table:
            return {self._class} if _are_binary(sampled) else set()
        kinds = self._table.kinds
        rows = Counter(o.class_name for o in self._owners.values() if o and not o.semantic)
        names = [name for name in rows if kinds.get(name) != "instance"]
        if len(rows) == rows.total():
            for name in names:
                if name not in kinds and fold_name(name) in _SEMANTIC_NAMES:
                    evidence = f'{self._settings.colors} has one row a class, such as "{name}"'
                    raise self._ambiguity(evidence, "A,B")
            return set(names)
        # Several rows of a class are its objects, or else classes that the table merges.
        found = []
        for shot in sampled:
            with suppress(CheckFailed, InputError):  # a bad frame stops the import in its turn
                found += [divided for _, divided in self._divisions(self._layer(shot), set(names))]
        return set(names) if 2 * sum(found) > len(found) else set()

    def _divisions(self, layer: Layer, names: Set[str]) -> Iterator[tuple[str, bool]]:
        """For each object of these classes: its class, and whether it has separate regions."""
        if names:
            places, owners = assign_owners(layer, None, self._settings, Counter())
            for place, owner in enumerate(owners):
                if owner.class_name in names:
                    yield owner.class_name, _is_divided(places.reshape(layer.codes.shape) == place)

    def _ambiguity(self, evidence: str, things: str) -> InputError:
        where = "the table" if self._table else "a --colors table"
        return InputError(
            f"{evidence}, so the masks may be semantic. If they are, name the classes that need "
            f'boxes, as in --things "{things}". If each value is one object, give its row in '
            f"{where} the `kind` instance."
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
        if coding == "rgb" and self._settings.snap:
            ids = _without_near_duplicates(codes, ids, self._settings.snap)
        owners = {
            n: Owner(self._class, None if self._semantic else n, self._semantic)
            for n in ids[ids > 0].tolist()
        }
        cause = "anti-aliasing, resizing or noise, which makes values that are no object's"
        return Layer(raster.file, codes, owners, coding, cause=cause)


def _are_binary(shots: Sequence[Shot]) -> bool:
    values: set[int] = set()
    for shot in shots:
        raster = read_raster(shot.files["mask"])
        codes = _color_codes(raster) if raster.values.ndim == 3 else raster.values
        found = set(unique_codes(codes).tolist()) - {0}
        values |= found if raster.palette is None else found - {_VOID}
        if len(values) > 1:
            return False
    return True


def _is_divided(pixels: np.ndarray) -> bool:
    """Whether it has a second region that is neither a speck nor a chip beside the largest."""
    stats = cv2.connectedComponentsWithStats(pixels.view(np.uint8))[2][1:]
    largest, *others = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA])]
    reach = 0.1 * largest[2:4].max()
    low, high = largest[:2] - reach, largest[:2] + largest[2:4] + reach
    for region in others:
        is_beside = (region[:2] >= low).all() and (region[:2] + region[2:4] <= high).all()
        share = region[cv2.CC_STAT_AREA] / largest[cv2.CC_STAT_AREA]
        if share >= 0.1 or (region[cv2.CC_STAT_AREA] >= _SPECK_PX and not is_beside):
            return True
    return False


def _classes_and_owners(
    table: ColorTable, semantic: bool
) -> tuple[list[ObjectClass], dict[int, Owner | None]]:
    """A row is one object, unless its class is stuff or the masks are said to be semantic."""
    rows = Counter(table.classes.values())
    kinds = {}
    for name in rows:
        is_empty = rows[name] == 1 and table.classes.get(0) == name
        is_stuff = semantic or is_empty or fold_name(name) in _STUFF_NAMES
        stated = table.kinds.get(name)
        kinds[name] = "stuff" if (stated == "stuff" if stated else is_stuff) else "thing"
    owners: dict[int, Owner | None] = {}
    for code, name in table.classes.items():
        is_class = rows[name] == 1 and (semantic or kinds[name] == "stuff")
        is_class &= table.kinds.get(name) != "instance"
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
