"""NanoSim's segmentation collector: one drive, with semantic masks only."""

from pathlib import Path
from typing import Any

import orjson
from pydantic import RootModel, field_validator

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import Color, ObjectClass
from nameframe_core.importers.contract import ForeignFrame, Importer, Owner, Shot, Survey
from nameframe_core.importers.files import IMAGE_SUFFIXES, by_stem, find_shallow, resolve_inside
from nameframe_core.importers.layers import color_layer
from nameframe_core.importers.parsing import Name, SourceRecord, read_lines
from nameframe_core.importers.rasters import read_raster
from nameframe_core.importers.settings import ImportSettings

_MANIFEST, _CLASSES = "manifest.jsonl", "classes.json"


class _Class(SourceRecord):
    name: Name
    rgb: Color


class _Line(SourceRecord):
    rgb: str = ""
    mask: str = ""
    observation: dict[str, Any] | None = None

    @field_validator("observation")
    @classmethod
    def _can_be_stored(cls, value: dict[str, Any]) -> dict[str, Any]:
        try:
            return orjson.loads(orjson.dumps(value))
        except TypeError as error:
            raise ValueError(str(error)) from None


def _roots(source: Path) -> list[Path]:
    folders = (file.parent for file in find_shallow(source, r"manifest\.jsonl"))
    return [f for f in folders if (f / _CLASSES).is_file() and (f / "mask").is_dir()]


class NanoSim(Importer):
    @staticmethod
    def recognises(source: Path) -> bool:
        return bool(_roots(source))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        roots = _roots(source)
        if len(roots) != 1:
            raise InputError(
                f"{source} holds {len(roots)} NanoSim captures. Name one folder with {_MANIFEST}, "
                f"{_CLASSES} and mask/."
            )
        root = roots[0]
        legend = read_record(root / _CLASSES, RootModel[list[_Class]]).root
        if len({entry.name for entry in legend}) < len(legend):
            raise InputError(f"{root / _CLASSES} lists a class twice. List each once.")
        self._table = [(entry.rgb, Owner(entry.name, semantic=True)) for entry in legend]
        classes = [ObjectClass(name=entry.name, kind="stuff", color=entry.rgb) for entry in legend]
        shots: dict[Path, Shot] = {}
        for step, (where, line) in enumerate(read_lines(root / _MANIFEST, _Line)):
            named = {"mask": line.mask, "image": line.rgb}
            files = {
                role: resolve_inside(root, name, where) for role, name in named.items() if name
            }
            files = {role: file for role, file in files.items() if file.is_file()}
            if mask := files.get("mask"):
                if mask in shots:
                    raise InputError(f"{where}: {line.mask} is listed twice. Remove one line.")
                seen = orjson.dumps(line.observation, option=orjson.OPT_SORT_KEYS).decode()
                shots[mask] = Shot(mask.stem, files, sequence="s0", step=step, detail=seen)
        images = set(by_stem(root / "rgb", IMAGE_SUFFIXES).values())
        unmasked = images - {shot.files.get("image") for shot in shots.values()}
        self.survey = Survey(classes, list(shots.values()), len(unmasked))

    def load(self, shot: Shot) -> ForeignFrame:
        layer = color_layer(read_raster(shot.files["mask"]), self._table)
        return ForeignFrame([layer], environment=orjson.loads(str(shot.detail)))
