"""What decides where a glTF model is, and what shows of it, is honoured or refused."""

import numpy as np
import polars as pl
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.base import limits
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.models.gltf.model import read_gltf
from tests.support import scenes
from tests.support.gltf import SQUARE, SQUARE_UV, Gltf, cuboid
from tests.support.meshfiles import volume

CUBE = cuboid((0, 0, 0), 0.5)
HIDDEN = {"extensions": {"KHR_node_visibility": {"visible": False}}}
SMALL = {"resolution": [64, 40]}
GLOSS = "KHR_materials_pbrSpecularGlossiness"


def size(pose):
    """In glTF's axes."""
    return pytest.approx(np.ptp(pose.mesh.bounds, axis=0)[[1, 2, 0]].tolist(), abs=1e-4)


def instanced(mesh, **attributes):
    return {"mesh": mesh, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}


def compiled(folder, **fields):
    actor = {"class": "a", "model": "m.gltf", "position": [0, 0, 0]} | fields
    return nf.compile_scenario(scenes.write(folder / "s.yaml", scenes.staged(actor)))


def test_instances_are_placed_within_their_node(tmp_path):
    model = Gltf()
    turn = [[0, 0, 0, 32767]] * 2 + [[0, 0, 23170, 23170]]
    node = instanced(
        model.mesh(*CUBE, targets=[{"POSITION": model.accessor([[0, 0, 1]] * 8)}]),
        TRANSLATION=model.accessor([[-2, 0, 0], [0, 0, 0], [2, 0, 0]]),
        ROTATION=model.accessor(turn, "<i2", normalized=True),
        SCALE=model.accessor([[1, 1, 1], [1, 1, -1], [3, 1, 1]]),
    )
    node |= {"scale": [2, 1, 1], "weights": [1]}
    rest = read_gltf(model.save(tmp_path / "m.glb", node)).rest
    assert size(rest) == [10, 3, 3]
    assert volume(rest.mesh) == pytest.approx(2 * (1 + 1 + 3))  # the mirrored one faces outwards


def test_instances_count_towards_the_limit(tmp_path, monkeypatch):
    model = Gltf()
    node = instanced(model.mesh(*CUBE), TRANSLATION=model.accessor([[0, 0, 0]] * 3))
    monkeypatch.setattr(limits, "TRIANGLES_PER_MODEL", 35)
    with pytest.raises(nf.InputError, match="limit of 35 triangles"):
        read_gltf(model.save(tmp_path / "m.glb", node))


@pytest.mark.parametrize(
    ("mode", "alpha", "texel", "side"),
    [
        ("MASK", 0, 255, 1),
        ("MASK", 0.4, 255, 1),
        ("MASK", 0.5, 255, 3),
        ("MASK", 1, 0, 1),
        ("BLEND", 0, 255, 1),
        ("BLEND", 1, 0, 1),
        ("BLEND", 1, 115, 3),
        ("BLEND", 0.05, 255, 3),
        ("OPAQUE", 0, 0, 3),
    ],
)
def test_a_shell_counts_unless_nothing_shows_of_it(tmp_path, mode, alpha, texel, side):
    model = Gltf()
    texture = model.texture([[(9, 9, 9, texel), (9, 9, 9, 255)]])
    material = model.material((1, 1, 1, alpha), texture, alphaMode=mode)
    left = {"TEXCOORD_0": model.accessor([[0.25, 0.5]] * 8)}
    shell = {"mesh": model.mesh(*CUBE, left, material=material), "scale": [3] * 3}
    path = model.save(tmp_path / "m.glb", {"mesh": model.mesh(*CUBE), "children": [1]}, shell)
    assert size(read_gltf(path).rest) == [side] * 3


@pytest.mark.parametrize(
    ("on_mesh", "on_node", "top"), [([1], None, 3), ([1], [0.5], 2), ([], [1], 3)]
)
def test_a_nodes_morph_weights_replace_its_meshs(tmp_path, on_mesh, on_node, top):
    model = Gltf()
    raised = model.accessor([[0, 2 * (y > 0), 0] for _, y, _ in CUBE[0]])
    mesh = model.mesh(*CUBE, targets=[{"POSITION": raised}])
    model.document["meshes"][mesh]["weights"] = on_mesh
    path = model.save(tmp_path / "m.glb", {"mesh": mesh, "weights": on_node})
    assert size(read_gltf(path).rest) == [1, top, 1]


def test_quantised_positions_and_the_default_scene(tmp_path):
    model = Gltf()
    mesh = model.mesh()
    model.document["accessors"][0] = model.document["accessors"][
        model.accessor(np.multiply(SQUARE, 16383), "<i2", normalized=True)
    ]
    model.document |= {"scene": 1, "scenes": [{"nodes": [0]}, {"nodes": [1]}]}
    model.document["extensionsRequired"] = ["KHR_mesh_quantization"]
    nodes = {"mesh": model.mesh(*CUBE)}, {"mesh": mesh, "scale": [4, 4, 4]}
    assert np.ptp(read_gltf(model.save(tmp_path / "m.glb", *nodes)).rest.mesh.bounds, axis=0) == (
        pytest.approx([0, 4, 4], abs=1e-3)
    )


@pytest.fixture
def blinking():
    """A cube, and 3 m from it another whose parent is hidden."""
    model = Gltf()
    cube = model.mesh(
        *CUBE, targets=[{"POSITION": model.accessor([[0, n, 0]] * 8)} for n in (1, 5)]
    )
    far = {"mesh": cube, "translation": [3, 0, 0], "weights": [1, 0]}
    return model, [{"mesh": cube, "children": [1]}, {"children": [2], **HIDDEN}, far]


def test_a_hidden_node_hides_all_below_it_until_a_clip_shows_it(tmp_path, blinking):
    model, nodes = blinking
    for node, shown in ((1, [0, 1, 0, 0]), (0, [1, 0, 1, 1])):
        pointer = f"/nodes/{node}/extensions/KHR_node_visibility/visible"
        model.pointer_clip("blink", pointer, [0, 1, 1.001, 2], shown, "STEP")
    loaded = read_gltf(model.save(tmp_path / "m.glb", *nodes))
    assert size(loaded.rest) == size(loaded.pose(0, 0.5)).expected == [1, 1, 1]
    shown = loaded.pose(0, 1)
    assert size(shown) == [4, 2, 1]
    assert shown.mesh.faces is shown.mesh.rest.faces  # as runtimes expect of a pose
    assert np.ptp(loaded.clip_bounds(0), axis=0).max() == 4  # however short the moment
    assert size(loaded.pose(1, 1)) == [0, 0, 0]


def test_pointers_move_nodes_and_single_weights(tmp_path, blinking):
    model, nodes = blinking
    model.pointer_clip("slide", "/nodes/2/translation", [0, 1], [[3, 0, 0], [5, 0, 0]])
    model.pointer_clip("lift", "/nodes/2/weights/1", [0, 1], [0, 1])
    model.pointer_clip("mirror", "/nodes/0/scale", [0, 1], [[1, 1, 1], [-3, 1, 1]])
    loaded = read_gltf(model.save(tmp_path / "m.glb", nodes[0], {"children": [2]}, nodes[2]))
    assert size(loaded.pose(0, 0.5)) == [5, 2, 1]
    assert size(loaded.pose(1, 0.2)) == [4, 3, 1]
    assert volume(loaded.pose(2, 0.5).mesh) == pytest.approx(2)  # its faces still look outwards


@pytest.mark.parametrize("hiding", [HIDDEN, {"scale": [0, 0, 0]}])
def test_a_hidden_node_has_no_keypoint(tmp_path, hiding):
    model = Gltf()
    trunk = {"name": "a", "mesh": model.mesh(*CUBE), "children": [1, 2]}
    marks = [{"name": name, "translation": [0, 0.5, 0]} for name in "bc"]
    model.save(tmp_path / "m.glb", trunk, marks[0], marks[1] | hiding)
    actor = {"class": "a", "model": "m.glb", "position": [-4, 0, 0]}
    scenario = scenes.staged(actor | {"keypoints": {"b": "b", "c": "c"}}, camera=SMALL)
    nf.label(scenes.captured(tmp_path, scenario), tmp_path / "labels")
    [points] = pl.read_parquet(tmp_path / "labels/instances/*.parquet")["keypoints"].to_list()
    assert points[2] > 0 and points[3:] == [0, 0, 0]


SOFT = [[(0, 0, 0, alpha) for alpha in (0, 60, 160, 60)]] * 4


@pytest.mark.parametrize(
    ("fields", "height", "half", "is_shadow"),
    [
        ({"color": (0, 0, 0, 0.4)}, -0.5, 2, True),
        ({"texels": SOFT}, -0.499, 2, True),
        ({"texels": SOFT}, -0.52, 2, True),
        ({"color": (0.9, 0.9, 1, 0.4)}, -0.5, 2, False),  # a clear sheet
        ({"color": (0, 0, 0, 1)}, -0.5, 2, False),  # a black mat
        ({"color": (0, 0, 0, 0.4)}, 0.6, 2, False),  # a table top of smoked glass
        ({"color": (0, 0, 0, 0.4)}, -0.5, 0.5, False),  # the base of a dark bottle
    ],
)
def test_a_painted_shadow_is_no_part_of_its_model(tmp_path, fields, height, half, is_shadow):
    model = Gltf()
    texture = model.texture(fields["texels"]) if "texels" in fields else None
    material = model.material(fields.get("color", (1,) * 4), texture, alphaMode="BLEND")
    corners = [[x * half, height, (1 - y) * half] for x, y, _ in SQUARE]
    uv = {"TEXCOORD_0": model.accessor(SQUARE_UV)}
    sheet = model.mesh(corners, attributes=uv, material=material)
    model.save(tmp_path / "m.gltf", {"mesh": model.mesh(*CUBE), "children": [1]}, {"mesh": sheet})
    job = compiled(tmp_path)
    [read] = job.models.values()
    assert len(read.rest.mesh.faces) == 14 - 2 * is_shadow
    assert (size(read.rest) == [1, 1, 1]) == (is_shadow or half < 1)
    assert any("shadows that are painted" in each.message for each in job.diagnostics) == is_shadow


def test_an_actor_that_a_clip_hides_has_no_label_and_passes_verify(tmp_path):
    model = Gltf()
    node = {"mesh": model.mesh(*CUBE), "extensions": {"KHR_node_visibility": {}}}
    pointer = "/nodes/0/extensions/KHR_node_visibility/visible"
    model.pointer_clip("gone", pointer, [0, 1, 9], [1, 0, 0], "STEP")
    model.save(tmp_path / "m.glb", node)
    actor = {"class": "a", "model": "m.glb", "position": [-4, 0, 0], "animation": "gone"}
    scenario = scenes.staged(actor | {"animation_time_s": 0}, camera={"resolution": [64, 40]})
    dump = scenes.captured(tmp_path, scenario | {"frames": 2, "sequence": {"step_s": 1}})
    seen = [len(Image.open(file).getcolors()) for file in sorted(dump.glob("frames/*/seg.png"))]
    assert seen == [3, 2]
    assert not nf.verify(dump).findings


@pytest.mark.parametrize(
    ("mode", "field", "values", "refused"),
    [
        ("BLEND", "pbrMetallicRoughness/baseColorFactor", [[1, 1, 1, 1], [1, 1, 1, 0]], True),
        ("MASK", "alphaCutoff", [0, 1], True),
        ("BLEND", "pbrMetallicRoughness/baseColorFactor", [[1, 1, 1, 1], [1, 0, 0, 1]], False),
        ("OPAQUE", "pbrMetallicRoughness/baseColorFactor", [[1, 1, 1, 1], [1, 1, 1, 0]], False),
    ],
)
def test_a_clip_that_animates_a_cut_out_is_refused_when_used(
    tmp_path, mode, field, values, refused
):
    model = Gltf()
    node = {"mesh": model.mesh(material=model.material(alphaMode=mode))}
    model.pointer_clip("fade", f"/materials/0/{field}", [0, 1], values)
    model.save(tmp_path / "m.gltf", node)
    compiled(tmp_path)
    if refused:
        with pytest.raises(
            nf.InputError, match=f'clip "fade", which animates /materials/0/{field}'
        ):
            compiled(tmp_path, animation="fade")
    else:
        assert "animated materials" in str(compiled(tmp_path, animation="fade").diagnostics)


def test_a_variant_replaces_the_materials_that_it_maps(tmp_path):
    model, name = Gltf(), "KHR_materials_variants"
    red, blue = model.material((1, 0, 0, 1)), model.material((0, 0, 1, 1))
    mapped = {name: {"mappings": [{"material": blue, "variants": [1]}]}}
    model.document["extensions"] = {name: {"variants": [{"name": "Day"}, {"name": "Night"}]}}
    model.save(tmp_path / "m.gltf", {"mesh": model.mesh(material=red, extensions=mapped)})
    jobs = [compiled(tmp_path, **v) for v in ({}, {"variant": "Day"}, {"variant": "Night"})]
    colors = [m.rest.mesh.materials[0].color for job in jobs for m in job.models.values()]
    assert colors == [(1, 0, 0), (1, 0, 0), (0, 0, 1)]
    assert jobs[0].job_hash != jobs[2].job_hash
    with pytest.raises(nf.InputError, match=r'no material variant "Nigt".*Night'):
        compiled(tmp_path, variant="Nigt")


@pytest.mark.parametrize("textured", [False, True])
@pytest.mark.parametrize(
    ("diffuse", "specular", "color", "metallic"),
    [
        ((0, 0, 0), (1, 0.77, 0.34), (1, 0.77, 0.34), 1),
        ((0.5, 0.1, 0.1), (0.04,) * 3, (0.5, 0.1, 0.1), 0),
        ((0.5, 0.1, 0.1), (0,) * 3, (0.5, 0.1, 0.1), 0),
    ],
)
def test_specular_glossiness(tmp_path, textured, diffuse, specular, color, metallic):
    model = Gltf()
    gloss = {"diffuseFactor": [*diffuse, 1], "specularFactor": specular, "glossinessFactor": 0.8}
    gloss |= {"specularGlossinessTexture": model.texture([[(255,) * 4]])} if textured else {}
    node = {"mesh": model.mesh(material=model.add("materials", {"extensions": {GLOSS: gloss}}))}
    [found] = read_gltf(model.save(tmp_path / "m.glb", node)).rest.mesh.materials
    values = [*found.color, found.roughness, found.metallic]
    if textured:
        values = [*srgb_to_linear(found.color_texture.rgba[0, 0, :3] / 255)]
        values += [*found.roughness_metallic_texture.rgba[0, 0, 1:3] / 255]
    assert values == pytest.approx([*color, 0.2, metallic], abs=0.01)


def test_a_specular_texture_stays_out_of_the_job_hash_and_yet_counts(tmp_path):
    """Stored jobs do not count it, and their dumps must stay good."""
    model = Gltf()
    texture = {"index": model.add("textures", {"source": model.add("images", {"uri": "s.png"})})}
    material = model.material(extensions={GLOSS: {"specularGlossinessTexture": texture}})
    model.save(tmp_path / "m.gltf", {"mesh": model.mesh(material=material)})
    jobs = []
    for color in ("red", "blue"):
        Image.new("RGB", (1, 1), color).save(tmp_path / "s.png")
        jobs.append(compiled(tmp_path, position=[-99, 0, 0]))
    assert jobs[0].job_hash == jobs[1].job_hash
    small = jobs[0].plan.camera.model_copy(update={"width": 8, "height": 8})
    jobs = [
        job.model_copy(update={"plan": job.plan.model_copy(update={"camera": small})})
        for job in jobs
    ]
    nf.capture(jobs[0], tmp_path / "dump")
    assert nf.capture(jobs[0], tmp_path / "dump").written == 0
    with pytest.raises(nf.InputError, match="another job"):
        nf.capture(jobs[1], tmp_path / "dump")
    nf.capture(jobs[0].model_copy(update={"runtime_version": "4"}), tmp_path / "old")
    assert nf.capture(jobs[1], tmp_path / "old").written == 0


def test_what_changes_only_the_look_and_is_not_drawn_gets_one_warning(tmp_path):
    model = Gltf()
    coat = {"KHR_materials_clearcoat": {}, "KHR_materials_unlit": {}}
    fields = {"occlusionTexture": {"index": 0}, "alphaMode": "BLEND", "extensions": coat}
    glass = model.mesh(material=model.material((1, 1, 1, 0.4), **fields))
    model.document["extensionsUsed"] = ["KHR_xmp_json_ld", "KHR_texture_basisu", "ACME_sparkle"]
    model.document["extensionsRequired"] = list(coat)
    model.save(tmp_path / "m.gltf", {"mesh": glass, "children": [1]}, {"mesh": model.mesh(mode=1)})
    [warning] = compiled(tmp_path).diagnostics
    assert str(warning).startswith(
        "actors[0].model names m.gltf, of which these are not drawn: ACME_sparkle; "
        "KHR_materials_clearcoat; occlusion maps; points and lines."
    )


def primitive(document):
    return document["meshes"][0]["primitives"][0]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda d: d.update(extensionsRequired=["KHR_interactivity"]), "KHR_interactivity"),
        (lambda d: d.update(extensionsRequired=["EXT_meshopt_compression"]), "without compression"),
        (lambda d: d["asset"].update(minVersion="2.1"), "needs glTF 2.1"),
        (lambda d: primitive(d).update(extensions={"KHR_gaussian_splatting": {}}), "splatting"),
        (
            lambda d: (
                primitive(d).update(extensions={"KHR_draco_mesh_compression": {}}),
                d["accessors"][0].pop("bufferView"),
            ),
            "not valid glTF",
        ),
        (lambda d: d["materials"][0].update(alphaMode="MASK", alphaCutoff=2), "transparent"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, spoil, words):
    model = Gltf()
    node = {"mesh": model.mesh(material=model.material())}
    spoil(model.document)
    with pytest.raises(nf.InputError, match=words):
        read_gltf(model.save(tmp_path / "m.glb", node))


def test_a_model_too_far_out_to_keep_its_shape_is_refused(tmp_path):
    model = Gltf()
    node = {"mesh": model.mesh(), "translation": [6.4e6, 0, 0]}
    with pytest.raises(nf.InputError, match=r"lies 6\.4e\+06 m from its origin"):
        read_gltf(model.save(tmp_path / "m.glb", node))
