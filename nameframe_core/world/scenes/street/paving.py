"""What lies flat in the town: the road with its markings, and the raised pavements."""

import numpy as np

from nameframe_core.world.models.catalog.builder import METAL, MeshBuilder, grid
from nameframe_core.world.models.catalog.textures import pattern_material
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.scenes.street import layout
from nameframe_core.world.scenes.street.layout import KERB_M, STOP_LINE_M, Town, bay_centres

_UNIT = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
_PAINT = (222, 220, 210)


def _raised(places: np.ndarray, z: float | list[float]) -> np.ndarray:
    return grid(places.real, places.imag, z)


def rectangle(centre: complex, size: complex) -> np.ndarray:
    """Corners, from the extents in x and in y."""
    return centre + _UNIT.real * size.real + 1j * _UNIT.imag * size.imag


def road(town: Town, random: np.random.Generator) -> Mesh:
    builder, grey = MeshBuilder(), random.uniform(92, 108)
    low, high = town.junctions[0].centre, town.junctions[-1].centre
    whole = rectangle((low + high) / 2, high - low + 2 * KERB_M * (1 + 1j))
    builder.quads(_raised(whole, 0), (grey, grey, grey + 2), pattern_material("asphalt"))
    for a, b, way in town.streets:
        length, bays = abs(b.centre - a.centre), bay_centres(a, b)
        line, half_bay = length - STOP_LINE_M, layout.BAY_LENGTH_M / 2
        # The right half of the street, as places and sizes along it and to its left.
        marks = [(complex(line + 0.25, -2.9), 0.45 + 5.6j), (complex(line - 4, 0), 8 + 0.14j)]
        marks += [(complex(x, 0), 3 + 0.14j) for x in np.arange(line - 12, length / 2 + 1.5, -6)]
        marks += [
            (complex(x, -y), 3 + 0.5j)
            for x in (layout.FOOTWAY_M, length - layout.FOOTWAY_M)
            for y in np.arange(0.5, KERB_M - 0.2, 1)
        ]
        edge = complex(length / 2, -layout.LANE_EDGE_M)
        marks.append((edge, complex(len(bays) * layout.BAY_LENGTH_M, 0.11)))
        ends = [bays[0] - half_bay, *(x + half_bay for x in bays)]
        marks += [(complex(x, -4.6), 0.1 + 2.1j) for x in ends]
        corners = [rectangle(*mark) for mark in marks]
        arrow = complex(line - 6, -layout.LANE_M)
        if town.neighbour(b, way):
            corners += [
                rectangle(arrow, 2.4 + 0.16j),
                arrow + 1.2 + np.array([-0.35j, 1.5, 0.35j, 0]),
            ]
        builder.quads(
            _raised(a.centre + way * np.array(corners), 0.004), _PAINT, pattern_material("marking")
        )

        # Tyres polish two bands of a lane, and oil darkens the strip between them.
        across = np.array([0, 0.55, 1.0, 1.75, 2.5, 3.0, 4.7, 5.3, KERB_M])
        along = np.array([KERB_M + 1, 13, length / 2, length - 22, length - KERB_M - 1])
        wear = np.array([0, 0.01, 0.08, -0.11, 0.08, 0, -0.09, -0.02, -0.2])
        shade = grey * (1 + wear * np.array([0, 1, 0.8, 1.3, 0])[:, None])[..., None] + (0, 0, 2)
        sheet = _raised(a.centre + way * (along[:, None] - 1j * across), 0.001)
        builder.loft(sheet, shade, pattern_material("asphalt"), closed=False)
        for layer in range(3):
            at = complex(random.uniform(14, line - 3), -random.uniform(1, 4.5))
            patch = rectangle(at, complex(random.uniform(1, 5), random.uniform(0.7, 1.8)))
            tone = [grey * random.uniform(0.78, 1.1)] * 3
            z = 0.002 + 0.0005 * layer
            builder.quads(_raised(a.centre + way * patch, z), tone, pattern_material("asphalt"))
        cover = a.centre + way * complex(random.uniform(13, line - 9), -random.uniform(1, 2.6))
        path = grid(cover.real, cover.imag, np.array([0.004, 0.008, 0.009]))
        builder.tube(path, [0.36, 0.3, 0], (64, 60, 58), METAL, 12)
    return builder.mesh()


def pavement(low: complex, high: complex, radius: float, random: np.random.Generator) -> Mesh:
    """A slab between two corners, edged with kerb stones."""
    builder, top = MeshBuilder(), layout.KERB_HEIGHT_M
    centres = rectangle((low + high) / 2, high - low - 2 * radius * (1 + 1j))[:, None]
    outwards = np.exp(0.5j * np.pi * (np.arange(2, 6)[:, None] + np.linspace(0, 1, 7)))
    outer, inner = ((centres + outwards * r).ravel() for r in (radius, radius - 0.2))
    middle = np.full(len(inner), (low + high) / 2)

    def band(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.stack([a, np.roll(a, -1), np.roll(b, -1), b], axis=1)

    tone = np.array([166, 161, 152]) * random.uniform(0.92, 1.05)
    builder.quads(_raised(band(inner, middle), top), tone, pattern_material("paving"))
    builder.quads(_raised(band(outer, inner), top), (184, 182, 176), pattern_material("stone"))
    builder.quads(
        _raised(band(outer, outer), [0, 0, top, top]), (160, 158, 152), pattern_material("plaster")
    )
    return builder.mesh()
