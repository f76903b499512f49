"""CARLA's instance camera, with its colour and depth cameras."""

from pathlib import Path

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import ObjectClass
from nameframe_core.importers.contract import (
    Depth,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.layers import distinct
from nameframe_core.importers.pairing import frame_number, loose_shots, stem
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
_FAR_M, _FAR_CODE = 1000, 2**24 - 1


class Carla(Importer):
    options = frozenset({"images", "depth", "sequence", "carla_version"})
    loose = True

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        version = settings.carla_version
        is_old = version and tuple(map(int, version.split("."))) < _TAGS_CHANGED
        self._names = dict(enumerate((_OLD_TAGS if is_old else _TAGS).split(), 1))
        things = _THINGS.split()
        classes = [
            ObjectClass(name=name, kind="thing" if name in things else "stuff")
            for name in self._names.values()
        ]
        sensors = {"image": ("--images", settings.images), "depth": ("--depth", settings.depth)}
        shots, unmasked = loose_shots(source, sensors, _frame, settings.sequence)
        notes = []
        if not version:
            notes.append("Tags were read as in CARLA 0.9.14 and later. --carla-version sets that.")
        if settings.depth and (lacking := sum("depth" not in shot.files for shot in shots)):
            notes.append(f"{lacking:,} masks have no depth image.")
        self.survey = Survey(classes, shots, unmasked, notes)

    def load(self, shot: Shot) -> ForeignFrame:
        file = shot.files["mask"]
        rgb = _raw(file)
        # A rider shares an id with the bicycle, and a sign with its pole: the tag is part of it.
        codes = np.where(rgb[..., 0], rgb[..., 0] << 16 | rgb[..., 2] << 8 | rgb[..., 1], 0)
        owners = {
            code: Owner(self._names[code >> 16], code, semantic=not code & 0xFFFF)
            for code in distinct(codes).tolist()
            if code >> 16 in self._names
        }
        cause = (
            f"a red channel past the last tag, {len(self._names)}, which comes of the wrong "
            "--carla-version, of BGR order, or of files that are not the instance camera's"
        )
        depth = _depth(shot.files["depth"]) if "depth" in shot.files else None
        return ForeignFrame([Layer(file, codes, owners, cause=cause)], depth=depth)


def _frame(file: Path) -> int | str:
    number = frame_number(file)
    return stem(file) if number is None else number


def _raw(file: Path) -> np.ndarray:
    raster = read_raster(file)
    if raster.lossy:
        raise InputError(f"{file} is a JPEG, which spoils CARLA's encoding. Save it as PNG.")
    return raster.colors()[..., :3].astype(np.int32)


def _depth(file: Path) -> Depth:
    rgb = _raw(file)
    code = rgb[..., 0] | rgb[..., 1] << 8 | rgb[..., 2] << 16
    if (rgb[..., :2] == rgb[..., 1:]).all() and (code != _FAR_CODE).any():
        raise InputError(
            f"{file} is grey, so its depth has been converted for display. Save it with "
            "ColorConverter.Raw, or leave out --depth."
        )
    return Depth(file, np.where(code == _FAR_CODE, np.inf, code * (_FAR_M / _FAR_CODE)))
