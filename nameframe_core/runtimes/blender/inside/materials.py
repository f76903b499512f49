"""glTF materials as Cycles shaders, with the world's switches, wetness and haze."""

from typing import Any

import bpy
import numpy as np

from . import protocol
from .nodes import Nodes, Socket

_HAZE_M, _RAIN_HAZE_M, _CLEAR_M = 900.0, 220.0, 80.0  # as in the tracer
_MIRROR_ROUGHNESS = 0.3  # rain does not change what is smoother
_LEAST_OPACITY = 0.01  # of any surface that is there, or identity and depth would pass through it


class Weather:
    """The values that all materials share. Cycles drops the nodes that a 0 makes idle."""

    def __init__(self) -> None:
        self.group = bpy.data.node_groups.new("weather", "ShaderNodeTree")
        nodes = Nodes(self.group)
        self._values: dict[str, Any] = {}
        for name in ("rain", "darkness", "haze_per_m", "haze_color"):
            kind = "NodeSocketVector" if name == "haze_color" else "NodeSocketFloat"
            self.group.interface.new_socket(name, in_out="OUTPUT", socket_type=kind)
        self._output = nodes.add("NodeGroupOutput")

    def set(self, light: dict[str, Any], hazy: bool) -> None:
        values = {
            "rain": light["rain"],
            "darkness": light["darkness"],
            "haze_per_m": hazy * (1 / _HAZE_M + light["rain"] / _RAIN_HAZE_M),
            "haze_color": light["horizon"],
        }
        if values != self._values:  # any change compiles every shader again
            for name, value in values.items():
                self._output.inputs[name].default_value = value
            self._values = values


def make_image(name: str, rgba: np.ndarray, srgb: bool) -> Any:
    """Blender's first row is at v = 0, as ours is."""
    image = bpy.data.images.new(name, rgba.shape[1], rgba.shape[0], alpha=True, is_data=not srgb)
    image.alpha_mode = "CHANNEL_PACKED"
    image.pixels.foreach_set(rgba.ravel() / np.float32(255))
    return image


def _uv_name(values: dict[str, Any], slot: str) -> str:
    return f"{slot}_uv" if values["separate_uv"] and slot != "color_texture" else "vertex_uv"


def _sample(
    nodes: Nodes, values: dict[str, Any], slot: str, datablocks: dict[str, Any], linear: bool = True
) -> Any:
    """Blender has one way of wrapping for both axes, and glTF one for each."""
    texture = values[slot]
    image, axes = datablocks[texture["image"]], {}
    how = "Linear" if linear and not texture["nearest"] else "Closest"
    uv = nodes.parts(nodes.attribute(_uv_name(values, slot)))
    for axis, (wrap, texels) in enumerate(zip(texture["wrap"], image.size, strict=True)):
        at = nodes.math("PINGPONG", uv[axis], 1) if wrap == "mirror" else uv[axis]
        inside = {"Value": at, "Min": 0.5 / texels, "Max": 1 - 0.5 / texels}
        axes[axis] = at if wrap == "repeat" else nodes.out("Clamp", inside)
    place = nodes.out("CombineXYZ", axes)
    return nodes.add("TexImage", {"Vector": place}, image=image, interpolation=how).outputs


def _mapped_normal(nodes: Nodes, values: dict[str, Any], datablocks: dict[str, Any]) -> Socket:
    """From behind, a bump is a dent."""
    texel = _sample(nodes, values, "normal_texture", datablocks)[0]
    x, y, z = nodes.parts(nodes.vector("MULTIPLY_ADD", texel, (2, 2, 2), (-1, -1, -1)))
    geometry, scale = nodes.add("NewGeometry").outputs, values["normal_scale"]
    normal, name = geometry["Normal"], _uv_name(values, "normal_texture")
    gain = nodes.math("MULTIPLY_ADD", geometry["Backfacing"], -2 * scale, scale)
    mapped = nodes.product(normal, nodes.math("MAXIMUM", z, 1e-3))
    for axis, share in (("u", x), ("v", nodes.math("MULTIPLY", y, -1))):
        own = {0: nodes.attribute(f"{name}_{axis}")}
        way = nodes.out("VectorTransform", own, convert_from="OBJECT", convert_to="WORLD")
        level = nodes.vector("SUBTRACT", way, nodes.vector("PROJECT", way, normal))
        leaning = nodes.product(nodes.vector("NORMALIZE", level), share, gain)
        mapped = nodes.vector("ADD", mapped, leaning)
    return nodes.vector("NORMALIZE", mapped)


def _gathers(nodes: Nodes) -> Socket:
    """Whether the ray looks for light, and not for an image."""
    path = nodes.add("LightPath").outputs
    return nodes.math("MAXIMUM", path["Is Shadow Ray"], path["Is Diffuse Ray"])


def _transmitting(nodes: Nodes, values: dict[str, Any], inputs: dict[str, Any]) -> Socket:
    """Light that is gathered passes straight through, since caustics are off."""
    color, geometry = inputs["Base Color"], nodes.add("NewGeometry").outputs
    share = nodes.line(inputs["Metallic"], -values["transmission"], values["transmission"])
    # Cycles inverts an index behind a face, and a thin wall is alike from both sides.
    ior = nodes.math(
        "MULTIPLY_ADD", geometry["Backfacing"], 1 / values["ior"] - values["ior"], values["ior"]
    )
    passing = nodes.line(nodes.out("Fresnel", {"IOR": ior}), -1, 1)
    # The square root at each face of a solid, as the Principled BSDF has it.
    tint = nodes.out("Gamma", {0: color, 1: 0.5}) if values["solid"] else color
    tint = nodes.vector("MINIMUM", nodes.product(tint, share, passing), (1 - _LEAST_OPACITY,) * 3)
    through = nodes.out("BsdfTransparent", {"Color": tint})
    if values["roughness"] and not values["solid"]:
        # A refraction about the ray itself blurs, and does not bend.
        rough = {"Color": tint, "Roughness": inputs["Roughness"], "IOR": ior}
        blurred = nodes.out(
            "BsdfRefraction", rough | {"Normal": geometry["Incoming"]}, distribution="GGX"
        )
        through = nodes.mix_shaders(_gathers(nodes), blurred, through)
    kept = {"Base Color": nodes.product(color, nodes.line(share, -1, 1))}
    wall = nodes.out("AddShader", {0: nodes.out("BsdfPrincipled", inputs | kept), 1: through})
    if not values["solid"]:
        return wall
    solid = nodes.out("BsdfPrincipled", inputs | {"Transmission Weight": values["transmission"]})
    return nodes.mix_shaders(_gathers(nodes), solid, wall)


def _wet(
    nodes: Nodes, rain: Socket, color: Socket, roughness: Socket, porous: bool
) -> tuple[Socket, Socket]:
    """Rain darkens what is rough, and stands in puddles on what is level."""
    rough = nodes.math("GREATER_THAN", roughness, _MIRROR_ROUGHNESS)
    wet = nodes.math("MULTIPLY", nodes.line(rain, 3, 0), rough)
    geometry = nodes.add("NewGeometry").outputs
    up = nodes.parts(geometry["True Normal"])[2]
    soaked = nodes.product(color, nodes.line(nodes.line(up, 1, 0), -0.3, 0.85))
    if not porous:
        level = nodes.noise(nodes.product(geometry["Position"], (0.4, 0.4, 0)))
        puddle = nodes.line(nodes.line(rain, 0.2, level), 14, -14 * 0.66)
        stands = nodes.math("MULTIPLY", wet, nodes.math("GREATER_THAN", up, 0.98))
        roughness = nodes.mix(stands, roughness, nodes.line(puddle, -0.17, 0.24))
    return nodes.mix(wet, color, soaked), roughness


def _power(nodes: Nodes, switches: list[str], darkness: Socket) -> Socket:
    """How brightly a switched material shines. An object has a property for each that is on."""
    power = darkness if "dark" in switches else 0
    for name in switches:
        power = nodes.math("MAXIMUM", power, nodes.attribute(f"switch_{name}", "OBJECT"))
    return power


def _in_haze(nodes: Nodes, weather: Any, surface: Socket) -> Socket:
    distance = nodes.add("CameraData").outputs["View Distance"]
    depth = nodes.math("MULTIPLY", distance, weather["haze_per_m"])
    share = nodes.add("LightPath").outputs["Is Camera Ray"]
    for length, half in ((depth, 1), (distance, _CLEAR_M)):
        rising = nodes.math("DIVIDE", length, nodes.math("ADD", length, half))
        share = nodes.math("MULTIPLY", share, rising)
    haze = nodes.out("Emission", {"Color": weather["haze_color"]})
    return nodes.mix_shaders(share, surface, haze)


def _single_sided(nodes: Nodes, surface: Socket, solid: bool) -> tuple[Socket, Socket]:
    """The surface, and where it is culled. Light from behind passes through it, as sight does."""
    backfacing = nodes.add("NewGeometry").outputs["Backfacing"]
    front = nodes.math("COMPARE", backfacing, nodes.attribute("face_reversed"), 0.5)
    if solid:  # a ray that has entered it must find the way out
        direct = nodes.add("LightPath").outputs["Is Camera Ray"]
        return surface, nodes.math("MULTIPLY", nodes.line(front, -1, 1), direct)
    gathers = _gathers(nodes)
    through = nodes.out("BsdfTransparent", {"Color": nodes.math("MULTIPLY", front, gathers)})
    culled = nodes.line(nodes.math("MAXIMUM", front, gathers), -1, 1)
    return nodes.out("AddShader", {0: surface, 1: through}), culled


def _alpha(
    nodes: Nodes, values: dict[str, Any], datablocks: dict[str, Any], linear: bool
) -> Socket:
    alpha = nodes.attribute("vertex_alpha") if values["vertex_alpha"] else 1
    if values["color_texture"]:
        texel = _sample(nodes, values, "color_texture", datablocks, linear)[1]
        alpha = nodes.math("MULTIPLY", alpha, texel)
    return alpha


def make_material(values: dict[str, Any], datablocks: dict[str, Any], weather: Weather) -> Any:
    material = bpy.data.materials.new(values["name"])
    nodes = Nodes.of(material)
    shared = nodes.add("Group", node_tree=weather.group).outputs

    def textured(factor: Any, slot: str) -> Socket:
        texel = _sample(nodes, values, slot, datablocks)[0] if values[slot] else (1, 1, 1)
        return nodes.product(factor, texel)

    color = nodes.product(
        textured(values["color"], "color_texture"), nodes.attribute("vertex_tint")
    )
    if values["tinted"]:
        color = nodes.product(color, nodes.add("ObjectInfo").outputs["Color"])
    unlit = nodes.out("Emission", {"Color": color}) if values["unlit"] else None
    finish = textured((1, values["roughness"], values["metallic"]), "roughness_metallic_texture")
    _, roughness, metallic = nodes.parts(finish)
    color, roughness = _wet(nodes, shared["rain"], color, roughness, values["porous"])
    inputs = {
        "Base Color": color,
        "Roughness": roughness,
        "Metallic": metallic,
        "IOR": values["ior"],
    }
    if values["normal_texture"]:
        inputs["Normal"] = _mapped_normal(nodes, values, datablocks)
        material["normal_uv"] = _uv_name(values, "normal_texture")
    emits, switches = any(values["emission"]), values["switches"]
    if emits:
        inputs["Emission Color"] = textured(values["emission"], "emission_texture")
        inputs["Emission Strength"] = _power(nodes, switches, shared["darkness"]) if switches else 1
    # Thousands of windows and signals, most of them off, would take the samples of the real lamps.
    material.cycles.emission_sampling = "FRONT_BACK" if emits and not switches else "NONE"

    lit = _transmitting(nodes, values, inputs) if values["transmission"] else None
    surface, gap = _in_haze(nodes, shared, unlit or lit or nodes.out("BsdfPrincipled", inputs)), 0
    if not values["double_sided"]:
        surface, gap = _single_sided(nodes, surface, values["solid"])
    if values["alpha_cutoff"]:
        alpha = _alpha(nodes, values, datablocks, values["linear_alpha"])
        cut = nodes.math("LESS_THAN", alpha, values["alpha_cutoff"] - 1e-6)
        gap = nodes.math("MAXIMUM", gap, cut)
    if values["blends"]:
        clear = nodes.line(_alpha(nodes, values, datablocks, True), -values["opacity"], 1)
        gap = nodes.math("MAXIMUM", gap, nodes.math("MINIMUM", clear, 1 - _LEAST_OPACITY))
    if gap:
        surface = nodes.mix_shaders(gap, surface, nodes.out("BsdfTransparent"))
    if unlit:
        nodes.add("OutputAOV", {"Value": nodes.line(gap, -1, 1)}, aov_name=protocol.UNLIT)
    nodes.add("OutputMaterial", {"Surface": surface})
    return material
