"""Squares that each use one feature of glTF, with what the specification says that they show.

A square fills 32 x 32 pixels of the view.
"""

from dataclasses import replace

import numpy as np

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support import scenes
from tests.support.gltf import SQUARE_FACES, SQUARE_UV, Gltf, cuboid

RED, GREEN, BLUE, WHITE = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (255,) * 4
BLACK, CLEAR = (0, 0, 0, 255), (9, 9, 9, 0)
NEAREST, LINEAR = 9728, 9729
UNLIT = {"KHR_materials_unlit": {}}
Y, X = (np.mgrid[:32, :32] + 0.5) / 32
ALL, NONE = X > 0, X < 0


def _square(model, material=None, faces=SQUARE_FACES, **attributes):
    attributes = {"TEXCOORD_0": SQUARE_UV} | attributes
    accessors = {name: model.accessor(values) for name, values in attributes.items()}
    return {"mesh": model.mesh(faces=faces, attributes=accessors, material=material)}


def _fading(model, **material):
    """Its vertex alpha falls from 1 on the left to 0 on the right."""
    colors = [[1, 1, 1, alpha] for alpha in (1, 0, 0, 1)]
    return _square(model, model.material(**material), COLOR_0=colors)


def _textured(model, texels, sampler=None, moved=None, **material):
    texture = model.texture(texels, **sampler or {})
    texture["extensions"] = {"KHR_texture_transform": moved or {}}
    return _square(model, model.material(texture=texture, **material))


def _mirrored_instance(model):
    instances = {"attributes": {"SCALE": model.accessor([[-1, 1, 1]])}}
    return _square(model) | {"extensions": {"EXT_mesh_gpu_instancing": instances}}


def _second_uv(model):
    """The emission texture is white on its left, where only the first set looks."""
    glow = model.texture([[WHITE, BLACK]], magFilter=NEAREST) | {"texCoord": 1}
    material = model.material((0, 0, 0, 1), model.texture([[WHITE]]), emissiveTexture=glow)
    strength = {"KHR_materials_emissive_strength": {"emissiveStrength": 4}}
    model.document["materials"][material] |= {"emissiveFactor": [0, 0.125, 0]}
    model.document["materials"][material] |= {"extensions": strength}
    return _square(model, material, TEXCOORD_1=np.fliplr(SQUARE_UV))


BACKWARDS, HALF = SQUARE_FACES[::-1], [[WHITE, CLEAR]]
# name: how to make its node, and its mask
PANELS = {
    "front": (_square, ALL),
    "back": (lambda m: _square(m, m.material(), BACKWARDS), NONE),
    "double-sided": (lambda m: _square(m, m.material(doubleSided=True), BACKWARDS), ALL),
    "normals against the winding": (lambda m: _square(m, NORMAL=[[0, 0, -1]] * 4), ALL),
    "mirrored": (lambda m: _square(m) | {"scale": [-1, 1, 1]}, ALL),
    "mirrored to face away": (lambda m: _square(m) | {"scale": [1, 1, -1]}, NONE),
    "mirrored instance": (_mirrored_instance, ALL),
    "opaque ignores alpha": (lambda m: _textured(m, HALF, color=(1, 1, 1, 0)), ALL),
    "vertex alpha": (lambda m: _fading(m, alphaMode="MASK", alphaCutoff=0.25), X < 0.75),
    "factor": (lambda m: _fading(m, alphaMode="MASK", color=(1, 1, 1, 2 / 3)), X < 0.25),
    "at the cutoff": (lambda m: _textured(m, HALF, alphaMode="MASK", alphaCutoff=1), X < 0.5),
    "no cutoff": (lambda m: _textured(m, HALF, alphaMode="MASK", alphaCutoff=0), ALL),
    "blend": (lambda m: _textured(m, [[(9, 9, 9, 20), CLEAR]], alphaMode="BLEND"), X < 0.5),
    "linear alpha": (
        lambda m: _textured(
            m, HALF, {"magFilter": LINEAR, "wrapS": 33071}, alphaMode="MASK", alphaCutoff=0.25
        ),
        X < 0.625,
    ),
    "moved and mirrored texture": (
        lambda m: _textured(m, HALF, {"wrapS": 33648}, {"scale": [2, 1]}, alphaMode="MASK"),
        abs(X - 0.5) > 0.25,
    ),
    "turned texture": (
        lambda m: _textured(m, HALF, moved={"rotation": np.pi / 2}, alphaMode="MASK"),
        Y < 0.5,
    ),
    "unlit": (
        lambda m: _textured(
            m, [[RED, GREEN], [BLUE, (230, 128, 40, 255)]], {"magFilter": NEAREST}, extensions=UNLIT
        ),
        ALL,
    ),
    "second uv": (_second_uv, ALL),
}
MASK = np.hstack([mask for _, mask in PANELS.values()])


def panel(image, name):
    return np.hsplit(image, len(PANELS))[list(PANELS).index(name)]


def save_panels(path):
    model = Gltf()
    nodes = [make(model) for make, _ in PANELS.values()]
    nodes = [node | {"translation": [2 * n, 0, 0]} for n, node in enumerate(nodes)]
    model.document["scenes"] = [{"nodes": list(range(len(nodes)))}]
    return model.save(path, *nodes)


def panels_snapshot(folder):
    """The row of them, 8 m away, with no ground and a sun behind them."""
    save_panels(folder / "panels.glb")
    width = 32 * len(PANELS)
    camera = {"resolution": [width, 32], "K": [[128, 0, width / 2], [0, 128, 16], [0, 0, 1]]}
    camera |= {"position": [-8, 0, 1], "look_at": [0, 0, 1]}
    row = {"class": "row", "model": "panels.glb", "position": [0, 0, 0], "yaw_deg": 180}
    scenario = scenes.staged(row, environment={"sun_azimuth_deg": 0}) | {"camera": camera}
    job = nf.compile_scenario(scenes.write(folder / "s.yaml", scenario))
    snapshot = next(play(job.plan, job.models))
    return replace(snapshot, bodies=snapshot.bodies[1:])


def check_panels(pixels):
    seen = pixels.identity.any(axis=2)
    wrong = [name for name, (_, mask) in PANELS.items() if (panel(seen, name) != mask).any()]
    assert not wrong
    assert np.array_equal(np.isfinite(pixels.depth), MASK)
    # Within two pixels of where the texels meet, and of the square's edge, they are still pure.
    inner = panel(pixels.rgb, "unlit")[np.ix_([3, 13, 18, 28], [3, 13, 18, 28])]
    texels = np.repeat([[RED, GREEN], [BLUE, (230, 128, 40, 255)]], 2, 0).repeat(2, 1)
    np.testing.assert_allclose(inner, texels[..., :3], atol=12)
    green = panel(pixels.rgb, "second uv")[np.ix_([8, 24], [8, 24])][..., 1]
    np.testing.assert_allclose(green[0], 188, atol=8)
    assert green[1].max() < 70


def outlined_cube(path):
    """A red cube in a larger black one that is turned inside out."""
    model = Gltf()
    hull, faces = cuboid((0, 0, 0), 1.2)
    red = model.mesh(*cuboid((0, 0, 0), 1), material=model.material((0.8, 0.1, 0.1, 1)))
    black = model.mesh(hull, faces[::-1], material=model.material((0, 0, 0, 1)))
    return model.save(path, {"mesh": red, "children": [1]}, {"mesh": black})


def check_outlined_cube(render, folder):
    """As it is and under a mirroring pose, with the sun behind the camera."""
    outlined_cube(folder / "cube.glb")
    cube = {"class": "cube", "model": "cube.glb", "position": [0, 0, -0.2]}
    light = {"sun_azimuth_deg": 180, "sun_elevation_deg": 30}
    camera = {"resolution": [64, 48], "fov_deg": 30}
    scenario = scenes.staged(cube, camera=camera, environment=light)
    job = nf.compile_scenario(scenes.write(folder / "cube.yaml", scenario))
    snapshot = next(play(job.plan, job.models))
    for mirror in (1, -1):
        body = snapshot.bodies[1]
        body = replace(body, mesh_to_world=body.mesh_to_world * (1, mirror, 1, 1))
        pixels = render(replace(snapshot, bodies=(body,)))
        assert abs(pixels.depth[24, 32] - 7) < 1e-3
        red, green, _ = pixels.rgb[24, 32]
        assert red > 190 and green < 120
        rim = np.flatnonzero(pixels.identity[24].any(axis=1))[1]
        assert pixels.depth[24, rim] > 7 and pixels.rgb[24, rim, 0] < 130
