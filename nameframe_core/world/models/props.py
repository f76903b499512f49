"""`builtin:prop`: generated things such as lie on desks. Vessels, figurines, gadgets and cables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nameframe_core.dump.camera import quaternion_rotation
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.models.catalog.builder import grid
from nameframe_core.world.models.meshes import Material, Mesh, join_meshes, simple_mesh
from nameframe_core.world.models.shapes import coarse_shape, in_unit_box, lathe, sheet

PROP = "builtin:prop"
FORMS = 600  # few enough that each is built once in a capture, and kept
_VOXELS, _AROUND = 26, 20
_MAIN, _TRIM = Material(), Material(tinted=False)

Random = np.random.Generator


def prop_mesh(form: int, material: Material) -> Mesh:
    """`material` is that of its main parts. The trim has colours of its own."""
    mesh = _form(form)
    materials = tuple(material if each.tinted else each for each in mesh.materials)
    return replace(mesh, materials=materials, like=mesh)


@lru_cache(maxsize=FORMS)
def _form(form: int) -> Mesh:
    random = np.random.default_rng(form)
    kinds = (_vessel, _vessel, _figurine, _figurine, _figurine, _gadget, _gadget, _gadget, _cable)
    return in_unit_box(join_meshes(list(kinds[form % len(kinds)](random))))


def _trimmed(part: Mesh, random: Random) -> Mesh:
    color = random.choice([random.random(3), np.full(3, 0.12), np.full(3, random.uniform(0.5, 1))])
    materials = (_TRIM,) * len(part.materials)
    return replace(part, colors=part.colors * srgb_to_linear(color), materials=materials)


def _placed(part: Mesh, size: np.ndarray, turn: np.ndarray, centre: np.ndarray) -> Mesh:
    vertices = (part.vertices - (0, 0, 0.5)) * size @ turn.T + centre
    return replace(part, vertices=vertices, normals=part.normals / size @ turn.T)


def _turned(radius: np.ndarray, z: np.ndarray) -> Mesh:
    return lathe(np.stack([radius, z, np.gradient(z), -np.gradient(radius)], 1), _MAIN, _AROUND)


def _tube(path: np.ndarray, radius: float) -> Mesh:
    ahead = np.gradient(path, axis=0)
    ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
    side = np.cross(ahead, (0.02, 0.1, 1))
    side /= np.linalg.norm(side, axis=1, keepdims=True)
    angle = np.linspace(0, 2 * np.pi, 9)[:, None]
    normals = np.cos(angle) * side[:, None] + np.sin(angle) * np.cross(ahead, side)[:, None]
    uv = grid(angle.T / 6, np.linspace(0, 1, len(path))[:, None])
    return sheet(path[:, None] + radius * normals, normals, uv, _MAIN)


def _vessel(random: Random) -> Iterator[Mesh]:
    """A bottle, or a cup or bowl with an inside."""
    z, is_open = np.linspace(0, 1, 12), random.random() < 0.5
    knots = random.uniform(0.3, 0.5, 5)
    knots[3:] *= 1 if is_open else random.uniform(0.25, 0.8)
    radius = np.convolve(
        np.interp(np.linspace(-0.4, 4.4, 14), range(5), knots), [1 / 3] * 3, "valid"
    )
    yield _turned(radius, z)
    if is_open:
        inside = _turned(np.r_[radius[-1], 0.92 * radius[:0:-1], 0], np.r_[1, z[:0:-1], z[1]])
        yield _trimmed(inside, random) if random.random() < 0.3 else inside
    else:
        size = np.array([2.1 * radius[-1], 2.1 * radius[-1], random.uniform(0.05, 0.2)])
        cap = _placed(coarse_shape("builtin:cylinder"), size, np.eye(3), np.array([0, 0, 1]))
        yield _trimmed(cap, random)
    if random.random() < 0.4:
        angle = np.linspace(-2, 2, 12)
        loop = np.stack([radius[6] + 0.25 * np.cos(angle), 0 * angle, 0.5 + 0.3 * np.sin(angle)], 1)
        yield _tube(loop, 0.045)
    elif random.random() < 0.5:
        yield _trimmed(_turned(1.02 * radius[3:7], z[3:7]), random)


def _figurine(random: Random) -> Iterator[Mesh]:
    """Limbs that melt into a body, as those of a toy or a casting do."""
    from skimage.measure import marching_cubes  # slow to load

    points = np.stack(np.meshgrid(*[np.linspace(-1, 1, _VOXELS)] * 3, indexing="ij"), axis=-1)
    field, centres, power = np.zeros(points.shape[:3]), [np.zeros(3)], random.choice((2, 2, 4))
    for number in range(random.integers(3, 9)):
        reach = random.uniform(0.1, 0.36, 3) if number else random.uniform(0.28, 0.5, 3)
        turn = quaternion_rotation(random.normal(size=4)) if number else np.eye(3)
        way = random.normal(size=3)
        centre = random.choice(centres) + 0.38 * bool(number) * way / np.linalg.norm(way)
        centres.append(centre.clip(-0.55, 0.55))
        apart = (abs((points - centres[-1]) @ turn / reach) ** power).sum(axis=-1) ** (1 / power)
        field += np.exp(5 * (1 - apart))
    vertices, faces, normals, _ = marching_cubes(
        np.pad(np.log(field).clip(-3), 1, constant_values=-3), 0
    )
    vertices /= _VOXELS
    body = simple_mesh(vertices, normals, vertices[:, :2] + vertices[:, 2:], faces, _MAIN)
    # Uneven paint, as a scan or a worn toy has.
    waves = np.sin(vertices @ random.normal(0, 14, (3, 5)) + random.uniform(0, 6, 5)).mean(axis=1)
    yield replace(
        body, colors=body.colors * (0.85 + random.uniform(0, 0.3) * waves[:, None]).clip(0, 1)
    )


def _gadget(random: Random) -> Iterator[Mesh]:
    """A housing with knobs, rods and panels, mostly square to it."""
    shapes = (
        "builtin:box",
        "builtin:box",
        "builtin:cylinder",
        "builtin:cylinder",
        "builtin:sphere",
    )
    housing = random.uniform(0.35, 1, 3)
    for number in range(random.integers(4, 15)):
        size = housing if not number else random.uniform(0.06, 0.45, 3)
        size = size * np.array([1, 1, random.choice((1, 1, 3)) if number else 1])
        is_askew = number and random.random() < 0.2
        turn = np.roll(np.eye(3), random.integers(3) * bool(number), axis=0)
        turn = quaternion_rotation(random.normal(size=4)) if is_askew else turn
        centre = random.uniform(-0.6, 0.6, 3) * housing * bool(number)
        part = _placed(coarse_shape(random.choice(shapes)), size, turn, centre)
        yield _trimmed(part, random) if number and random.random() < 0.45 else part


def _cable(random: Random) -> Iterator[Mesh]:
    along = np.linspace(0, random.uniform(6, 16), 70)[:, None]
    rates, phases = random.uniform(0.3, 1.6, (2, 3)), random.uniform(0, 6, (2, 3))
    path = np.sin(along * rates[0] + phases[0]) + 0.5 * np.sin(along * rates[1] + phases[1])
    yield _tube(path * (1, 1, 0.5), random.uniform(0.04, 0.12))
