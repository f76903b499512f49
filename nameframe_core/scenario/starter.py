"""The scenario that `init --model` writes: a table, a bin or a conveyor, scaled to the objects."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from nameframe_core.base.errors import InputError
from nameframe_core.base.work import track
from nameframe_core.scenario.catalogues import find_models, is_catalogue
from nameframe_core.scenario.files import CAD, GLTF
from nameframe_core.scenario.inspection import Part, inspect, word
from nameframe_core.scenario.photos import read_photos
from nameframe_core.world.models.meshes import Mesh

TAKEN_NAMES = (
    "bin",
    "clutter",
    "conveyor",
    "ground",
    "room",
    "sky",
)  # the scenarios' other classes
_TEMPLATES = {"table": "model", "bin": "bin", "conveyor": "conveyor"}
_TOTE = np.array([3, 2.2, 1.3])  # its proportions
_HULLS_IN_TOTE = 130  # volumes of a part's convex hull, so that thirty lie in a heap below the rim
_ALIKE = 3  # the ratio of sizes, up to which objects share a place on the table
_MOST_COLORS = 12

ScenarioPath = Callable[[Path], str]  # gives a path as the scenario must name it


@dataclass(frozen=True)
class _Group:
    """Parts that one entry of `actors` can draw."""

    model: str | list[str]
    class_name: str | None
    units: str | None
    up: str
    has_colors: bool
    has_finish: bool
    share: float  # of the parts among which it is placed

    def count(self, least: float, most: float) -> str:
        """Its fields, so that it has its share of a number of actors."""
        low, high = least * self.share, most * self.share
        if low + high < 2:
            return f"    absent: {1 - (low + high) / 2:.3g}  # the share of frames without it"
        total = round(low + high)
        low = min(round(low), total // 2)
        return f"    count: {low if 2 * low == total else f'{{uniform: [{low}, {total - low}]}}'}"


@dataclass(frozen=True)
class _Tier:
    """Parts of about one size."""

    size: float
    groups: list[_Group]
    colors: list[list[int]]
    usual_count: tuple[int, int]


def starter_scenario(
    name: str,
    models: Sequence[Path],
    clutter: Sequence[Path],
    units: str | None,
    up: str | None,
    backgrounds: Path | None,
    scenario_path: ScenarioPath,
    scene: str | None = None,
) -> str:
    scene = word("scene", scene or "table", _TEMPLATES)
    if clutter and scene != "table":
        raise InputError(
            f"--clutter is for the table. Add unlabelled actors to the {scene} by hand."
        )
    is_one = len(models) == 1 and not is_catalogue(models[0])
    files = {name: models[0]} if is_one else find_models(models)
    own = {file.resolve() for file in files.values()}
    around = find_models(clutter) if clutter else {}
    others = {key: file for key, file in around.items() if file.resolve() not in own}
    kinds = {file.suffix.lower() for file in (*files.values(), *others.values())}
    if units and kinds <= set(CAD):
        raise InputError(f"{models[0]} states its own units. Leave out --units.")
    if backgrounds:
        if not backgrounds.is_dir():
            raise InputError(f"The backgrounds {backgrounds} do not exist, or are no folder.")
        read_photos(backgrounds)

    def read(found: dict[str, Path]) -> list[Part]:
        """Beside files that state no unit, --units is for those: glTF is in metres."""
        is_mixed = not kinds <= set(GLTF + CAD)
        return [
            inspect(key, file, None if is_mixed and file.suffix.lower() in GLTF else units, up)
            for key, file in track(found.items(), "Reading models", len(found))
        ]

    parts, props = read(files), read(others)
    whole = models[0] if len(models) == 1 and not is_one else None
    bands = list(_by_size(parts)) if scene == "table" else [parts]
    tiers = [_tier(band, whole if len(bands) == 1 else None, scenario_path) for band in bands]
    largest = max(parts, key=lambda part: part.size)
    size = tiers[-1].size if scene == "table" else largest.size
    taken = {part.name.lower() for part in parts}

    jinja = Environment(
        loader=PackageLoader("nameframe_core.scenario"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    return jinja.get_template(f"{_TEMPLATES[scene]}.yaml").render(
        name=name,
        summary=_summary(parts),
        tiers=tiers,
        clutter=list(_groups(props, None, scenario_path)),
        unused=lambda word: f"{word}-other" if word in taken else word,
        photos=backgrounds and scenario_path(backgrounds),
        image="photo" if backgrounds else "pattern",
        tote=_tote(largest.mesh) if scene == "bin" else None,
        size=size,
        m=lambda lengths: _rounded(lengths * size),
    )


def _summary(parts: list[Part]) -> str:
    if len(parts) == 1:
        return f"one object, of {' x '.join(map(_rounded, parts[0].extent))} m"
    sizes = [part.size for part in parts]
    return f"{len(parts):,} objects, from {_rounded(min(sizes))} to {_rounded(max(sizes))} m long"


def _by_size(parts: list[Part]) -> Iterator[list[Part]]:
    """The smallest first, as those are placed first, in the middle of the table."""
    while parts:
        limit = _ALIKE * min(part.size for part in parts)
        yield [part for part in parts if part.size <= limit]
        parts = [part for part in parts if part.size > limit]


def _tier(parts: list[Part], whole: Path | None, scenario_path: ScenarioPath) -> _Tier:
    sizes, most = [part.size for part in parts], min(4 + 2 * len(parts), 13)
    colors = [part.color for part in parts if part.color]
    return _Tier(
        size=math.sqrt(min(sizes) * max(sizes)),
        groups=list(_groups(parts, whole, scenario_path)),
        colors=colors[:: len(colors) // _MOST_COLORS + 1],
        usual_count=(most // 3 if len(parts) > 1 else 0, most),
    )


def _groups(parts: list[Part], whole: Path | None, scenario_path: ScenarioPath) -> Iterator[_Group]:
    """`whole` is a folder or a pattern that names just these parts."""
    alike: dict[tuple[str | None, str, bool, bool], list[Part]] = {}
    for part in parts:
        alike.setdefault((part.units, part.up, bool(part.color), part.has_finish), []).append(part)
    for fields, members in alike.items():
        paths, share = [part.path for part in members], len(members) / len(parts)
        if whole and len(alike) == 1:
            yield _Group(scenario_path(whole), None, *fields, share)
        elif len(members) > 1 and find_models(paths).keys() == {part.name for part in members}:
            yield _Group(list(map(scenario_path, paths)), None, *fields, share)
        else:
            for part in members:
                yield _Group(scenario_path(part.path), part.name, *fields, 1 / len(parts))


def _tote(mesh: Mesh) -> np.ndarray:
    """The size of a bin, over the part's longest side. Flat and thin parts pack loosely."""
    from nameframe_core.world.physics.geometry import solid_hull  # scipy is slow to load

    extent = np.ptp(mesh.bounds, axis=0)
    volume = solid_hull(mesh.vertices[np.unique(mesh.faces)] / extent.max(), 0.05).volume
    by_volume = (_HULLS_IN_TOTE * volume / _TOTE.prod()) ** (1 / 3)
    return _TOTE * max(by_volume, 1.7 * np.linalg.norm(extent / extent.max()) / _TOTE[1])


def _rounded(metres: float) -> str:
    return np.format_float_positional(metres, 3, fractional=False, trim="-")
