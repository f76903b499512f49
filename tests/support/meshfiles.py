"""One brick, written as PLY, OBJ and STL."""

import struct
from itertools import product

import numpy as np

CORNERS = list(product((0, 40), (0, 20), (0, 10)))
QUADS = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
TRIANGLES = [t for a, b, c, d in QUADS for t in ((a, b, c), (a, c, d))]


def rows(items, start=""):
    return "".join(f"{start}{' '.join(map(str, item))}\n" for item in items)


def ply(faces=TRIANGLES):
    return (
        "ply\nformat ascii 1.0\nelement vertex 8\n"
        + rows("xyz", "property float ")
        + rows([["red"], ["green"], ["blue"]], "property uchar ")
        + f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
        + rows((*corner, 255, 128, 0) for corner in CORNERS)
        + rows((len(face), *face) for face in faces)
    ).encode()


def obj(head="", between=""):
    faces = (np.array(QUADS) + 1).tolist()
    return (
        head + rows(CORNERS, "v ") + rows(faces[:3], "f ") + between + rows(faces[3:], "f ")
    ).encode()


def text_stl():
    facets = (
        f"facet normal 0 0 0\nouter loop\n{rows((CORNERS[n] for n in t), 'vertex ')}"
        "endloop\nendfacet\n"
        for t in TRIANGLES
    )
    return f"solid brick\n{''.join(facets)}endsolid brick\n".encode()


def binary_stl():
    facets = (struct.pack("<12fH", 0, 0, 0, *np.take(CORNERS, t, 0).ravel(), 0) for t in TRIANGLES)
    return (
        b"solid, as some programs begin a binary file".ljust(80)
        + struct.pack("<I", 12)
        + b"".join(facets)
    )


def volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.faces].astype(float)).sum() / 6
