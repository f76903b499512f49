"""PLY, OBJ and STL in the forms that Blender, MeshLab, scanners and CAD programs write."""

import struct

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.base import limits
from nameframe_core.world.models.gltf.file import GltfFile
from nameframe_core.world.models.meshfiles.polygons import triangulate
from tests.support.meshfiles import binary_stl, rows, text_stl, volume

# An L of area 3, which a fan from its first corner would overdraw; a triangle; and a quad.
POLYGONS = [
    [(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0)],
    [(0, 0, 0), (4, 0, 0), (0, 0, 4)],
    [(0, 0, 0), (0, 5, 0), (0, 5, 1), (0, 0, 1)],
]
POINTS = [point for polygon in POLYGONS for point in polygon]
FACES = [list(range(6)), [6, 7, 8], [9, 10, 11, 12]]
AREAS = {(1, 0, 0): 3, (0, 1, 0): 8, (0, 0, 1): 5}  # by the colour that each is given
CORNER_COLORS = [color for color, face in zip(AREAS, FACES, strict=True) for _ in face]
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
CODES = {"float": "f", "double": "d", "uchar": "B", "ushort": "H", "int": "i"}


def ply(encoding, vertex=None, face=None, comments=""):
    """`vertex` and `face` are further properties, as "type name": values."""
    place = {f"float {n}": column for n, column in zip("xyz", np.transpose(POINTS), strict=True)}
    elements = {
        "vertex": place | (vertex or {}),
        "face": {"list uchar int vertex_indices": FACES} | (face or {}),
        "edge": {"int vertex1": [0], "int vertex2": [1]},
    }
    head, body = f"ply\nformat {encoding} 1.0\ncomment modèle\n{comments}", b""
    for name, columns in elements.items():
        table = list(zip(*columns.values(), strict=True))
        head += f"element {name} {len(table)}\n" + rows([[c] for c in columns], "property ")
        for row in table:
            codes, numbers = "", []
            for declared, value in zip(columns, row, strict=True):
                code, is_list = CODES[declared.split()[-2]], declared.startswith("list")
                codes += "B" + code * len(value) if is_list else code
                numbers += [len(value), *value] if is_list else [value]
            packed = struct.pack((">" if "big" in encoding else "<") + codes, *numbers)
            body += rows([numbers]).encode() if encoding == "ascii" else packed
    return f"{head}end_header\n".encode("cp1252") + body


def channels(colors, kind="uchar ", most=255):
    names = (kind + name for name in ("red", "green", "blue"))
    return dict(zip(names, np.transpose(colors) * most, strict=True))


def areas(mesh):
    """By the colour that shows at the middle of each triangle."""
    found = {}
    for face, number in zip(mesh.faces, mesh.face_materials, strict=True):
        material, (a, b, c) = mesh.materials[number], mesh.vertices[face]
        color = mesh.colors[face].mean(axis=0) * material.color
        if texture := material.color_texture:
            down, across = mesh.uv[face].mean(axis=0)[::-1] % 1 * texture.rgba.shape[:2]
            color = color * texture.rgba[int(down), int(across), :3] / 255
        key = tuple(color.round(3).tolist())
        found[key] = found.get(key, 0) + np.linalg.norm(np.cross(b - a, c - a)) / 2
    return found


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("vertex", "face"),
    [
        (channels(CORNER_COLORS), None),
        (channels(CORNER_COLORS, "float ", 1), None),
        (channels(CORNER_COLORS, "double ", 255), None),
        (channels(CORNER_COLORS, "ushort ", 65535), None),
        (channels(CORNER_COLORS, "uchar diffuse_"), None),
        (channels(CORNER_COLORS) | {"float s": range(13), "float t": range(13)}, None),
        (None, channels(list(AREAS))),
        (channels([(1, 1, 1)] * 13, most=192), channels(list(AREAS))),
    ],
)
def test_a_ply_of_mixed_polygons_keeps_its_shape_and_its_colours(read, encoding, vertex, face):
    assert areas(read("a.ply", ply(encoding, vertex, face))) == AREAS


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_face_of_a_ply_shows_its_own_part_of_its_own_texture(read, tmp_path, encoding):
    Image.fromarray(np.uint8([[(255, 0, 0)], [(0, 255, 0)]])).save(tmp_path / "tête 0.png")
    Image.new("RGB", (1, 1), "blue").save(tmp_path / "b.png")
    uv = [[0.5, v] * len(face) for v, face in zip((0.75, 0.25, 0.5), FACES, strict=True)]
    face = {"list uchar float texcoord": uv, "int texnumber": [0, 0, 1]}
    names = "comment TextureFile tête 0.png\ncomment TextureFile b.png\n"
    assert areas(read("a.ply", ply(encoding, None, face, names))) == AREAS


def obj(head="", uv=False):
    """Each face follows its own vertices, and counts back to them."""
    for number, polygon in enumerate(POLYGONS):
        corners = (f"{n}/-1" if uv else f"{n}" for n in range(-len(polygon), 0))
        head += rows(polygon, "  v\t") + f"vt 0.25 0.25\nusemtl my  {number}\n"
        head += f"f {' '.join(corners)}  # a face\n"
    return head.encode()


@pytest.mark.parametrize("libraries", ["mtllib a.mtl\nmtllib b c.mtl\n", "mtllib a.mtl b c.mtl\n"])
def test_an_obj_with_relative_indices_and_several_libraries(read, tmp_path, libraries):
    (tmp_path / "a.mtl").write_text("newmtl my  0\n\tKd 1 0 0 # red\nnewmtl my  1\nKd 0 1 0\n")
    (tmp_path / "b c.mtl").write_text("newmtl my  2\nKd 0 0 1\nnewmtl unused\nmap_Kd gone.png\n")
    assert areas(read("a.obj", obj(f"# the mtllib is in C:\\\n{libraries}"))) == AREAS


def test_a_texture_has_options_and_lies_beside_its_library(read, tmp_path):
    (tmp_path / "sub").mkdir()
    image = np.uint8([[(0, 0, 255), (0, 0, 0)], [(255, 0, 0), (0, 255, 0)]])
    Image.fromarray(image).save(tmp_path / "sub/2 x.png")
    options = enumerate(("-bm 0.2 -clamp on", "-s 3 1 1", "-o 0 0.5"))
    mtl = "".join(f"newmtl my  {n}\nmap_Kd {option} 2 x.png\n" for n, option in options)
    (tmp_path / "sub/a.mtl").write_text(mtl.replace("0.5 2", "0.5 0 2"))
    assert areas(read("a.obj", obj("mtllib sub\\a.mtl\n", uv=True))) == AREAS


@pytest.mark.parametrize("most", [1, 255])
def test_the_vertex_colours_of_an_obj_show_in_spite_of_a_plain_material(read, tmp_path, most):
    (tmp_path / "a.mtl").write_text("newmtl m\nKd 0.8 0.8 0.8\nPm 1\n")
    vertices = rows(np.hstack([POINTS, np.multiply(CORNER_COLORS, most)]), "v ")
    faces = rows((np.add(face, 1) for face in FACES), "f ")
    mesh = read("a.obj", f"mtllib a.mtl\nusemtl m\n{vertices}{faces}".encode())
    assert (areas(mesh), mesh.materials[0].metallic) == (AREAS, 1)


def test_sixteen_bit_textures_are_not_clipped_to_white(read, tmp_path):
    Image.fromarray(np.full((2, 2), 51 * 257, np.uint16)).save(tmp_path / "a.png")
    (tmp_path / "a.mtl").write_text("".join(f"newmtl my  {n}\nmap_Kd a.png\n" for n in range(3)))
    assert areas(read("a.obj", obj("mtllib a.mtl\n", uv=True))) == {(0.2, 0.2, 0.2): 16}
    (tmp_path / "a.gltf").write_text('{"asset": {"version": "2.0"}, "images": [{"uri": "a.png"}]}')
    assert GltfFile(tmp_path / "a.gltf").image(0)[0, 0].tolist() == [51, 51, 51, 255]


def test_the_textures_of_an_obj_are_limited_in_all(read, tmp_path, monkeypatch):
    for n in range(3):
        Image.new("L", (2, 2)).save(tmp_path / f"{n}.png")
    (tmp_path / "a.mtl").write_text("".join(f"newmtl my  {n}\nmap_Kd {n}.png\n" for n in range(3)))
    monkeypatch.setattr(limits, "TEXELS_PER_MODEL", 11)
    with pytest.raises(nf.InputError, match=r"2\.png is over the limit .* 11 with the others"):
        read("a.obj", obj("mtllib a.mtl\n", uv=True))


@pytest.mark.parametrize(
    ("content", "solids"),
    [
        (text_stl().replace(b"brick", "Vertex 1 2 3 solid é".encode("cp1252")) * 2, 2),
        (text_stl().upper().replace(b"\n", b"\r") + b"\x1a", 1),
        (binary_stl() + b"\0\0", 1),
    ],
    ids=["names", "capitals", "padded"],
)
def test_stl(read, content, solids):
    assert volume(read("a.stl", content)) == pytest.approx(8000 * solids)


def test_triangles_cover_any_polygon_and_face_its_way():
    random = np.random.default_rng(0)
    sizes, outlines, expected = random.integers(3, 15, 100), [], []
    for size in sizes:
        angles = (np.arange(size) + random.uniform(0, 0.4, size)) * 2 * np.pi / size
        flat = random.uniform(0.1, 1, size) * np.exp(1j * angles)
        axes = np.linalg.qr(random.normal(size=(3, 3)))[0][:2]
        outlines.append(np.column_stack([flat.real, flat.imag]) @ axes)
        expected.append(np.cross(*axes) * (flat.conj() * np.roll(flat, -1)).imag.sum())
    corners = np.concatenate(outlines)
    triangles, owners = triangulate(corners, sizes)
    a, b, c = corners[triangles.T]
    sides = np.cross(b - a, c - a)
    covered = np.bincount(owners, np.linalg.norm(sides, axis=1))
    assert covered == pytest.approx(np.linalg.norm(expected, axis=1))
    assert ((sides * np.array(expected)[owners]).sum(axis=1) > 0).all()
