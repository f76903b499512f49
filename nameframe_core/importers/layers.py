"""Assign each pixel of a mask to its owner, and handle the codes that the source does not list."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from nameframe_core.base.errors import CheckFailed
from nameframe_core.dump.colors import explain_unlisted, pack, unpack
from nameframe_core.dump.records import ObjectClass
from nameframe_core.dump.runs import differs
from nameframe_core.importers.contract import Layer, Owner
from nameframe_core.importers.files import is_sky
from nameframe_core.importers.rasters import Raster
from nameframe_core.importers.settings import ImportSettings

_OPAQUE = 255 << 24
_NOTHING, _UNLISTED = -1, -2
_PAIRS_AT_ONCE = 1 << 20


def color_layer(
    raster: Raster, table: Iterable[tuple[Sequence[int], Owner | None]], *, partial: bool = False
) -> Layer:
    """A mask with a table of RGB or RGBA colours. Alpha counts only where it tells rows apart."""
    rows, pixels = list(table), raster.colors()
    codes = pack(pixels)
    coding: Literal["rgb", "rgba"] = "rgb"
    keys = [color[0] << 16 | color[1] << 8 | color[2] for color, _ in rows]
    alphas = [color[3] if len(color) > 3 else 255 for color, _ in rows]
    # Two shades of black that both mean nothing are no reason to look at alpha.
    significant = {
        key << 8 | a for key, a, (_, o) in zip(keys, alphas, rows, strict=True) if key or o
    }
    if pixels.shape[2] == 4 and any(key & 255 != 255 for key in significant):
        coding = "rgba"
        codes = codes | pixels[..., 3].astype(np.int64) << 24
        keys = [key | alpha << 24 for key, alpha in zip(keys, alphas, strict=True)]
    owners: dict[int, Owner | None] = {}
    for key, (color, owner) in zip(keys, rows, strict=True):
        other = owners.setdefault(key, owner)
        if _describe(other) != _describe(owner):
            raise CheckFailed(
                f"{raster.file}: {_describe(other)} and {_describe(owner)} are both listed with "
                f"the colour {tuple(color)}, so their pixels cannot be told apart. Give each its "
                "own."
            )
    if coding == "rgba":
        owners.setdefault(_OPAQUE, None)
    return Layer(raster.file, codes, owners, coding, partial)


def object_class(name: str, things: Container[str], **fields: Any) -> ObjectClass:
    """A class is a thing if the source has instances of it. A sky dome is no object."""
    is_thing = name in things and not is_sky(name)
    return ObjectClass(name=name, kind="thing" if is_thing else "stuff", **fields)


def _describe(owner: Owner | None) -> str:
    if owner is None:
        return "the background"
    return owner.class_name if owner.id is None else f"{owner.class_name} {owner.id}"


def unique_codes(codes: np.ndarray) -> np.ndarray:
    """The codes that occur, in order. Masks are flat, so only the starts of runs are sorted."""
    flat = codes.ravel()
    return np.unique(flat[differs(flat)])


def assign_owners(
    layer: Layer, wanted: np.ndarray | None, settings: ImportSettings, changed: Counter[str]
) -> tuple[np.ndarray, list[Owner]]:
    """Each pixel's index in a list of the owners that show, or -1.

    Only the `wanted` pixels are looked at. Those that had to be changed are added to `changed`.
    """
    flat = layer.codes.ravel() if wanted is None else layer.codes[wanted]
    starts = np.flatnonzero(differs(flat))
    lengths = np.diff(starts, append=len(flat))
    found, which = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(which, lengths, len(found)).astype(np.int64)
    indices: dict[Owner, int] = {}

    def index_of(code: int) -> int:
        if code not in layer.owners:
            return _UNLISTED if code else _NOTHING
        owner = layer.owners[code]
        return _NOTHING if owner is None else indices.setdefault(owner, len(indices))

    owner_map = np.array([index_of(code) for code in found.tolist()], np.int32)
    unlisted = np.flatnonzero(owner_map == _UNLISTED)
    if len(unlisted) and settings.snap and layer.coding != "id" and not layer.partial:
        nearest = _nearest(found[unlisted], np.array(sorted({0, *layer.owners})), settings.snap)
        snapped, unlisted = unlisted[nearest >= 0], unlisted[nearest < 0]
        owner_map[snapped] = [index_of(code) for code in nearest[nearest >= 0].tolist()]
        changed["snapped"] += int(counts[snapped].sum())
    if len(unlisted):
        if not layer.partial and settings.unlisted == "error":
            raise CheckFailed(
                _unlisted_message(layer, found[unlisted], counts[unlisted], settings.snap)
            )
        owner_map[unlisted] = _NOTHING
        changed["omitted" if layer.partial else "ignored"] += int(counts[unlisted].sum())
    return np.repeat(owner_map[which], lengths), list(indices)


def channels(codes: np.ndarray) -> np.ndarray:
    """The four bytes of each code, alpha first."""
    return (codes.astype(np.int64)[..., None] >> (24, 16, 8, 0) & 255).astype(np.int32)


def _nearest(codes: np.ndarray, listed: np.ndarray, within: int) -> np.ndarray:
    """For each code, the nearest listed one with no channel over `within` off, or -1."""
    ours, theirs = channels(codes), channels(listed)
    step, nearest = max(1, _PAIRS_AT_ONCE // len(listed)), []
    for start in range(0, len(ours), step):
        gaps = abs(ours[start : start + step, None] - theirs)
        distance = np.where(gaps.max(axis=2) <= within, (gaps**2).sum(axis=2), np.inf)
        nearest.append(np.where(distance.min(axis=1) < np.inf, listed[distance.argmin(axis=1)], -1))
    return np.concatenate(nearest)


def _unlisted_message(layer: Layer, unlisted: np.ndarray, counts: np.ndarray, snap: int) -> str:
    ignore = "`--unlisted ignore` makes them nothing"
    commonest = unlisted[counts.argmax()]
    listed = np.array([0, *layer.owners]) & 0xFFFFFF
    if layer.coding in ("rgb", "rgba") and not layer.cause:
        if not np.isin(unlisted & 0xFFFFFF, listed).any():
            shown = np.where(np.isin(layer.codes, unlisted), layer.codes, 0)
            explanation = explain_unlisted(unpack(shown), list(map(tuple, unpack(listed).tolist())))
        else:
            explanation = (
                f"{counts.sum():,} pixels have {len(unlisted):,} unlisted colour(s). Likely cause: "
                "their alpha is not the listed one. Save the mask with its alpha unchanged."
            )
    else:
        example = tuple(unpack(commonest).tolist()) if layer.coding == "rgb" else commonest
        cause = layer.cause or "an object that is drawn but not listed, or a resampled mask"
        explanation = (
            f"{counts.sum():,} pixels have {len(unlisted):,} unlisted value(s), such as {example}. "
            f"Likely cause: {cause}."
        )
    if layer.coding == "id":
        return f"{layer.file}: {explanation} {ignore}."
    wider = f"a `--snap` above {snap}" if snap else "`--snap N`"
    return f"{layer.file}: {explanation} {ignore}, and {wider} takes the nearest listed colour."
