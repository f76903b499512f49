"""PLY, OBJ and STL as scan collections and CAD programs save them."""

import os
import struct

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.scenario.files import read_model
from tests.support.meshfiles import CORNERS, binary_stl, obj, ply, rows, text_stl, volume

SHEET = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
USED = b"mtllib m.mtl\nusemtl skin\n" + SHEET
SKIN = b"newmtl skin\nmap_Kd t.png\n"


def saved(folder, files):
    """The model in the first of the files. An image is given by its colour."""
    paths = [folder / os.fsdecode(name) for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            Image.new("RGBA", (2, 2), content).save(path, "png")
        else:
            path.write_bytes(content)
    return read_model(paths[0])


LAYOUTS = {
    "no usemtl": {"m.obj": b"mtllib m.mtl\n" + SHEET, "m.mtl": SKIN, "t.png": "red"},
    "another usemtl": {"m.obj": USED.replace(b"skin", b"x"), "m.mtl": SKIN, "t.png": "red"},
    "no mtllib": {"m.obj": b"usemtl skin\n" + SHEET, "m.mtl": SKIN, "t.png": "red"},
    "renamed": {"new.obj": USED, "new.mtl": SKIN, "t.png": "red"},
    "google": {"meshes/m.obj": USED, "meshes/m.mtl": SKIN, "materials/textures/t.png": "red"},
    "sketchfab": {"source/m.obj": USED, "source/m.mtl": SKIN, "Textures/T.PNG": "red"},
    "nearest first": {"a/m.obj": USED, "a/m.mtl": SKIN, "a/t.png": "red", "maps/t.png": "blue"},
    "shapenet": {
        "models/m.obj": USED,
        "models/m.mtl": b"newmtl skin\nd 0\nmap_Kd ../IMAGES/t.png\n",
        "images/t.png": "red",
    },
    "meshlab": {"m.obj": USED, "m.mtl": SKIN + b"Tr 1.000000\n", "t.png": "red"},
    "old mac": {"m.obj": (b"# x\n" + USED).replace(b"\n", b"\r"), "m.mtl": SKIN, "t.png": "red"},
    "code page, unpacked as it was": {
        "m.obj": b"# \xb2\xc4\xd6\xca\x85\n" + USED.replace(b"skin", b"\xb2\xc4"),
        "m.mtl": b"newmtl a\nnewmtl \xb2\xc4\nmap_Kd \xcc\xf9.png\n",
        b"\xcc\xf9.png": "red",
        b"\xcd\xbc.png": "blue",
    },
    "code page, unpacked as UTF-8": {
        "m.obj": USED,
        "m.mtl": "newmtl skin\nmap_Kd C:\\Bilder\\Tür.png\n".encode("cp1252"),
        "Tür.png": "red",
        "Tor.png": "blue",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_texture_of_an_obj_is_found(tmp_path, layout):
    model = saved(tmp_path, LAYOUTS[layout])
    [material] = model.rest.mesh.materials
    assert (material.color_texture.rgba[0, 0].tolist(), model.not_drawn) == ([255, 0, 0, 255], ())


def test_a_name_that_could_be_either_of_two_files_is_not_guessed(tmp_path):
    files = {
        "m.obj": USED,
        "m.mtl": b"newmtl skin\nmap_Kd \xe9.png",
        "é.png": "red",
        "è.png": "red",
    }
    with pytest.raises(nf.InputError, match=r"needs \ufffd\.png, which is not beside it"):
        saved(tmp_path, files)


def test_a_texture_that_no_usemtl_leads_to_counts_beside_the_hash(tmp_path):
    red, blue = (saved(tmp_path, LAYOUTS["no usemtl"] | {"t.png": c}) for c in ("red", "blue"))
    assert red.content_hash == blue.content_hash and red.extra_hash != blue.extra_hash


@pytest.mark.parametrize(
    ("second", "faces", "warning"),
    [
        (b"d 0", 6, ""),
        (b"d 0.3", 12, ""),
        (b"map_Bump n.png\nKe 1 1 1", 12, "emission (Ke) map_bump"),
        (b"map_Kd t.png", 12, "the texture t.png (the faces have no `vt`)"),
        (b"map_Kd .", 12, ""),
    ],
)
def test_a_material_hides_its_faces_or_says_what_is_not_drawn(tmp_path, second, faces, warning):
    content = obj("mtllib m.mtl\nusemtl a\n", "usemtl b\n")
    model = saved(tmp_path, {"m.obj": content, "m.mtl": b"newmtl a\nnewmtl b\n" + second})
    assert len(model.rest.mesh.faces) == faces
    assert " ".join(model.not_drawn).startswith(warning) and bool(model.not_drawn) == bool(warning)


@pytest.mark.parametrize("mask", [[[255, 0]], [[(9, 0, 200, 255), (9, 0, 200, 0)]]])
def test_map_d_cuts_out_by_its_grey_or_its_alpha(tmp_path, mask):
    Image.fromarray(np.uint8(mask)).save(tmp_path / "d.png")
    model = saved(tmp_path, {"m.obj": USED, "m.mtl": SKIN + b"map_d d.png", "t.png": "red"})
    [material] = model.rest.mesh.materials
    assert material.color_texture.rgba[0].tolist() == [[255, 0, 0, 255], [255, 0, 0, 0]]
    assert material.alpha_cutoff > 0


def test_each_side_of_a_doubled_face_shows_only_its_own_material(tmp_path):
    content = USED + b"usemtl back\nf 3 2 1\nv 0 0 1\nf 1 2 4\n"
    mesh = saved(tmp_path, {"m.obj": content, "m.mtl": b"newmtl skin\nnewmtl back"}).rest.mesh
    assert [mesh.materials[n].double_sided for n in mesh.face_materials] == [False, True, False]


def test_nurbs_are_refused(read):
    with pytest.raises(nf.InputError, match="NURBS"):
        read("a.obj", obj() + b"cstype bspline\ndeg 1 1\nsurf 0 1 0 1 1 2 3 4\nend\n")


def counted(count):
    return binary_stl()[:80] + struct.pack("<I", count) + binary_stl()[84:]


def as_strips():
    """The four long sides of the brick as one strip, and its ends as two more."""
    strips = [0, 4, 2, 6, 3, 7, 1, 5, 0, 4, -1, 0, 2, 1, 3, -1, 4, 5, 6, 7]
    head = ply([]).replace(b"face 0\nproperty list uchar", b"tristrips 1\nproperty list int")
    return head + rows([[len(strips), *strips]]).encode()


BRICKS = {
    "count of 0.stl": counted(0),
    "count of -1.stl": counted(2**32 - 1),
    "count too low.stl": counted(5),
    "padded to a block.stl": binary_stl().ljust(1084, b"\0"),
    "padded name.stl": text_stl().replace(b"brick\nfacet", b"brick\0\0\0\nfacet"),
    "one line.stl": text_stl().replace(b"\n", b" "),
    "commas.stl": text_stl().replace(b" 40", b" 4,0e+01"),
    "commas.obj": obj().replace(b" 40", b" 40,0"),
    "commas.ply": ply().replace(b"40 ", b"40,0 "),
    "windows nan.ply": ply().replace(b"uchar red", b"float q").replace(b" 255 ", b" -1.#IND "),
    "old mac.ply": ply().replace(b"\n", b"\r"),
    "strips.ply": as_strips(),
    "georeferenced.obj": obj().replace(
        rows(CORNERS, "v ").encode(), rows(np.add(CORNERS, 987654321.1), "v ").encode()
    ),
}


@pytest.mark.parametrize("name", BRICKS)
def test_the_brick_is_complete(read, name):
    mesh = read(name, BRICKS[name])
    assert (len(mesh.faces), abs(volume(mesh))) == (12, pytest.approx(8000))


@pytest.mark.parametrize(
    ("header", "word", "color"),
    [
        (b"COLOR=\0\xff\0\xff", 31, [1, 0, 0]),
        (b"COLOR=\0\xff\0\xff", 1 << 15, [0, 1, 0]),
        (b"VisCAM", 1 << 15 | 31, [0, 0, 1]),
        (b"unused", 0x2020, [1, 1, 1]),
    ],
)
def test_the_colours_of_a_binary_stl(read, header, word, color):
    data = bytearray(header.ljust(80) + binary_stl()[80:])
    for place in range(84 + 48, len(data), 50):
        struct.pack_into("<H", data, place, word)
    assert read("a.stl", bytes(data)).colors[0].tolist() == color
