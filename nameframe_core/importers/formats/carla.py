"""CARLA's instance camera, with its colour and depth cameras."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.importers.contract import (
    Depth,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.layers import object_class, unique_codes
from nameframe_core.importers.pairing import paired_shots
from nameframe_core.importers.rasters import read_raster
from nameframe_core.importers.settings import ImportSettings

# From tag 1 on. Tag 0 is unlabelled.
_OLD_TAGS = (
    "building fence other pedestrian pole road_line road sidewalk vegetation vehicle wall "
    "traffic_sign sky ground bridge rail_track guard_rail traffic_light static dynamic water "
    "terrain"
)
_TAGS = (
    "road sidewalk building wall fence pole traffic_light traffic_sign vegetation terrain sky "
    "pedestrian rider car truck bus train motorcycle bicycle static dynamic other water road_line "
    "ground bridge rail_track guard_rail rock"
)
_THINGS = "pedestrian rider vehicle car truck bus train motorcycle bicycle"
_TAGS_CHANGED = (0, 9, 14)
_SAMPLED_FRAMES = 8
_FAR_M, _FAR_CODE = 1000, 2**24 - 1
_SKY_CODE = 0xFFFF00  # the far plane, less rounding: from 999.985 m


class Carla(Importer):
    options = frozenset({"images", "depth", "sequence", "carla_version"})
    loose = True

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        sensors = {"image": ("--images", settings.images), "depth": ("--depth", settings.depth)}
        shots, unmasked = paired_shots(source, sensors, settings.sequence)
        version = settings.carla_version
        is_old = _has_old_tags(source, shots, version)
        self._names = dict(enumerate((_OLD_TAGS if is_old else _TAGS).split(), 1))
        classes = [object_class(name, _THINGS.split()) for name in self._names.values()]
        notes = []
        if not version:
            era = "0.9.13 and earlier" if is_old else "0.9.14 and later"
            notes.append(f"The tags fit CARLA {era}, and were read so. --carla-version sets that.")
        if settings.depth and (missing := sum("depth" not in shot.files for shot in shots)):
            notes.append(f"{missing:,} masks have no depth image.")
        self.survey = Survey(classes, shots, unmasked, notes, version=2 if settings.depth else 1)

    def load(self, shot: Shot) -> ForeignFrame:
        file = shot.files["mask"]
        rgb = _raw(file)
        # A rider shares an id with the bicycle, and a sign with its pole: the tag is part of it.
        codes = np.where(rgb[..., 0], rgb[..., 0] << 16 | rgb[..., 2] << 8 | rgb[..., 1], 0)
        owners = {
            code: Owner(self._names[code >> 16], code, semantic=not code & 0xFFFF)
            for code in unique_codes(codes).tolist()
            if code >> 16 in self._names
        }
        cause = (
            f"a red channel past the last tag, {len(self._names)}, which comes of the wrong "
            "--carla-version, of BGR order, or of files that are not the instance camera's"
        )
        depth = _depth(shot.files["depth"]) if "depth" in shot.files else None
        return ForeignFrame([Layer(file, codes, owners, cause=cause)], depth=depth)


def _has_old_tags(source: Path, shots: Sequence[Shot], version: str | None) -> bool:
    """Files carry no version, but the sky is above and the road below.

    The old table's sky, road and sidewalk are the new one's rider, traffic light and sign.
    """
    sampled = shots[:: -(-len(shots) // _SAMPLED_FRAMES)]
    whole, top, bottom = np.zeros((3, 256))  # each tag's share of that part of the image
    for shot in sampled:
        tags = _raw(shot.files["mask"])[..., 0]
        rows = -(-len(tags) // 4)
        for shares, part in ((whole, tags), (top, tags[:rows]), (bottom, tags[-rows:])):
            shares += np.bincount(part.ravel(), minlength=256) / part.size / len(sampled)
    if version:
        is_old = tuple(map(int, version.split("."))) < _TAGS_CHANGED
        sky, road = (11, 1) if is_old else (13, 7)  # of the other table
        if min(top[sky], bottom[road]) > 0.25:
            raise CheckFailed(
                f"{source}: tag {sky} lies where the sky is, and tag {road} where the road is, "
                f"which does not fit CARLA {version}. That is the wrong --carla-version."
            )
        return is_old
    old, new = whole[7] + (top[13] + bottom[8]) / 4, (top[11] + bottom[1] + bottom[2]) / 4
    if whole[len(_OLD_TAGS.split()) + 1 :].any() or old < max(0.02, new / 4):
        return False
    if old < 2 * new:
        raise InputError(
            f"The tags in {source} fit both CARLA 0.9.13 and 0.9.14, whose tables differ. Give "
            "--carla-version."
        )
    return True


def _raw(file: Path) -> np.ndarray:
    raster = read_raster(file)
    if raster.lossy:
        raise InputError(f"{file} is a JPEG, which spoils CARLA's encoding. Save it as PNG.")
    return raster.colors()[..., :3].astype(np.int32)


def _depth(file: Path) -> Depth:
    rgb = _raw(file)
    code = rgb[..., 0] | rgb[..., 1] << 8 | rgb[..., 2] << 16
    if (rgb[..., :2] == rgb[..., 1:]).all() and (code < _SKY_CODE).any():
        raise InputError(
            f"{file} is grey, so its depth has been converted for display. Save it with "
            "ColorConverter.Raw, or leave out --depth."
        )
    return Depth(file, np.where(code >= _SKY_CODE, np.inf, code * (_FAR_M / _FAR_CODE)))
