"""PLY, OBJ and STL files, written here by hand, against the solid that they describe."""

import logging

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.scenario.files import read_model
from nameframe_core.world.scenes.registry import play
from tests.support.meshfiles import (
    QUADS,
    binary_stl,
    obj,
    ply,
    text_stl,
    volume,
)
from tests.support.scenes import staged, write

TEXTS = {"a.ply": ply(), "quads.ply": ply(QUADS), "a.obj": obj(), "a.stl": text_stl()}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("saved", [bytes, lambda t: b"\xef\xbb\xbf" + t.replace(b"\n", b"\r\n")])
def test_each_format_gives_the_solid_however_it_was_saved(read, name, saved):
    mesh = read(f"pièce 1 {name.upper()}", saved(TEXTS[name]))
    assert volume(mesh) == pytest.approx(8000)
    assert np.ptp(mesh.bounds, axis=0).tolist() == ([10, 40, 20] if "obj" in name else [40, 20, 10])
    assert (np.sort(abs(mesh.normals)) == (0, 0, 1)).all()  # its edges stay sharp


def test_binary_stl(read):
    assert volume(read("a.stl", binary_stl())) == pytest.approx(8000)


def test_an_stl_whose_normals_are_no_numbers_is_read_in_silence(read, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])  # as outside pytest
    mesh = read("a.stl", text_stl().replace(b"normal 0 0 0", b"normal 1.#QNAN -1.#IND 0"))
    assert (volume(mesh), capsys.readouterr().err) == (pytest.approx(8000), "")


def test_vertex_colours_are_srgb(read):
    assert read("a.ply", ply()).colors == pytest.approx(np.tile([1, 0.2159, 0], (36, 1)), abs=1e-3)


def test_an_assembly_is_one_mesh_with_its_materials(read, tmp_path):
    mtl = "\ufeffnewmtl steel\r\nKd 0.5 0.5 0.5\r\nPm 1\r\nPr 0.2\r\n"
    mtl += "newmtl red\r\nKd 1 0 0\r\nNs 30\r\n"
    (tmp_path / "My Parts.mtl").write_bytes(mtl.encode())
    mesh = read("a.obj", obj("mtllib my parts.mtl\no one\nusemtl steel\n", "o two\nusemtl red\n"))
    assert volume(mesh) == pytest.approx(8000)
    found = {(m.color, m.roughness, m.metallic) for m in mesh.materials}
    assert found == {((0.5, 0.5, 0.5), 0.2, 1), ((1, 0, 0), 0.5, 0)}


def test_a_texture_is_read_the_right_way_up_and_counts_in_the_hash(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd C:\\Users\\me\\skin.png\n")
    (tmp_path / "a.obj").write_text(
        "mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
    )
    with pytest.raises(nf.InputError, match=r"needs C:/Users/me/skin.png, which is not beside it"):
        read_model(tmp_path / "a.obj")
    models = []
    for color in ("red", "blue"):
        Image.new("RGB", (2, 2), color).save(tmp_path / "skin.png")
        models.append(read_model(tmp_path / "a.obj"))
    mesh = models[1].rest.mesh
    assert mesh.materials[0].color_texture.rgba[0, 0].tolist() == [0, 0, 255, 255]
    assert mesh.uv[mesh.vertices[:, 2].argmax()].tolist() == [0, 0]  # the top takes the top row
    assert models[0].content_hash != models[1].content_hash


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", ply()[:-16]),
        ("a.ply", ply()[:-3]),
        ("a.ply", ply().replace(b"3 1 7 3", b"3 1 7 9")),
        ("a.ply", ply().replace(b"40 20 10", b"40 nan 10")),
        ("a.ply", ply([])),
        ("a.ply", ply().replace(b"face 12", b"face 11")),
        ("a.ply", ply().replace(b"face 12", b"face 99999999999")),
        ("a.stl", text_stl() + text_stl()[:-200]),
        ("a.stl", binary_stl() + binary_stl()),
        ("a.obj", obj() + b"f 1 2 -9\n"),
        ("a.obj", obj() + b"f 1 2"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n"),
        ("a.stl", binary_stl()[:-60]),
        ("a.stl", text_stl()[:-200]),
        ("a.obj", obj() + b"f 1 2 99\n"),
        ("a.obj", obj("mtllib gone.mtl\n")),
        *((name, junk) for name in ("a.ply", "a.obj", "a.stl") for junk in (b"", b"\xff\x00" * 99)),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_damaged_file_is_refused_by_name(read, name, content):
    with pytest.raises(nf.InputError, match=name):
        read(name, content)


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({"units": "mm"}, [0.04, 0.02, 0.01]),
        ({"units": "In", "up": "X"}, [0.508, 0.254, 1.016]),
        ({"units": "cm", "up": "-y"}, [0.1, 0.4, 0.2]),
    ],
)
def test_units_and_up_give_the_size_and_never_mirror(tmp_path, fields, size):
    (tmp_path / "a.ply").write_bytes(ply())
    job = nf.compile_scenario(
        write(tmp_path / "s.yaml", staged({"class": "a", "model": "a.ply"} | fields))
    )
    body = next(play(job.plan, job.models)).bodies[1]
    assert (body.actor.size, job.diagnostics) == (pytest.approx(size), ())
    assert volume(body.mesh) == pytest.approx(np.prod(size))
    assert (body.mesh.bounds[:, 2].sum() < 0) == (fields.get("up") == "-y")


def test_an_implausible_size_is_a_warning_and_a_native_cad_file_says_how_to_convert(tmp_path):
    for name in ("a.ply", "a.sldprt"):
        (tmp_path / name).write_bytes(ply())
    job = nf.compile_scenario(write(tmp_path / "s.yaml", staged({"class": "a", "model": "a.ply"})))
    assert "is 40 m long as it stands. Give its `units`" in str(job.diagnostics[0])
    with pytest.raises(nf.InputError, match="FreeCAD"):
        nf.compile_scenario(write(tmp_path / "s.yaml", staged({"class": "a", "model": "a.sldprt"})))


def test_the_scanned_drill_is_as_its_source_says(shared):
    mesh = read_model(shared / "samples/real_photos/driller.ply").rest.mesh
    assert len(mesh.faces) == 25_306
    assert np.ptp(mesh.bounds, axis=0) == pytest.approx([229.5, 75.5, 208.0], abs=0.06)
