"""The sun, the sky or an HDRI, and lamps. Light is in units where lit white shows as its value."""

import math
from typing import Any

import bpy
from mathutils import Matrix, Vector

from .nodes import Nodes, Socket
from .serve import Refused

_WATTS = 4 * math.pi**2  # of a point light that shows white as 1 at a metre


def _aimed(position: Any, direction: Any) -> Any:
    """A light shines along its own -z."""
    return Matrix.Translation(position) @ Vector(direction).to_track_quat("-Z").to_matrix().to_4x4()


def _sky(nodes: Nodes, light: dict[str, Any]) -> Socket:
    """The tracer's sky: a gradient, a glow round the sun, and a flat layer of cloud."""
    way, to_sun = nodes.add("TexCoord").outputs["Generated"], light["to_sun"]
    up = nodes.line(nodes.parts(way)[2], 1, 0)
    low = nodes.math("POWER", nodes.line(up, -1, 1), 6)
    glow = nodes.math("POWER", nodes.line(nodes.dot(way, to_sun), 1, 0), 8)
    gradient = nodes.mix(low, light["zenith"], light["horizon"])
    sun = Vector(light["sun"])
    clear = nodes.out("VectorMath", {0: glow, 1: 0.12 * sun, 2: gradient}, operation="MULTIPLY_ADD")
    if not light["clouds"]:
        return clear
    reach = nodes.math("DIVIDE", 1.6, nodes.math("ADD", up, 0.12))
    drift = 40 * Vector(to_sun)
    place = nodes.out("VectorMath", {0: way, 1: reach, 2: drift}, operation="MULTIPLY_ADD")
    thickness = nodes.line(nodes.noise(place), 1.3, 0.5 * light["clouds"] - 0.87)
    cloud = nodes.product(Vector(light["horizon"]) + 0.28 * sun, nodes.line(thickness, -0.9, 1))
    cover = nodes.math("MULTIPLY", nodes.line(thickness, 5, 0), nodes.line(up, 14, 0))
    return nodes.mix(cover, clear, cloud)


def _lamp_light(color: Any, cone_deg: float, reach_m: float, radius_m: float) -> Any:
    """Blender's spots stop at a half space and have no reach, so a shader shapes the beam."""
    light = bpy.data.lights.new("lamp", "SPOT" if cone_deg <= 90 else "POINT")
    if cone_deg <= 90:
        light.spot_size, light.spot_blend = 2 * math.radians(cone_deg), 0
    strongest = max(*color, 1e-9)
    light.color, light.energy = Vector(color) / strongest, _WATTS * strongest
    light.shadow_soft_size = radius_m
    nodes = Nodes.of(light)
    squared = nodes.math("POWER", nodes.add("LightPath").outputs["Ray Length"], 2)
    strength = nodes.line(squared, -1 / reach_m**2, 1)
    # As in the tracer, a lamp is too large to burn a spot into the wall beside it.
    near = nodes.math("DIVIDE", squared, nodes.math("ADD", squared, 3))
    strength = nodes.math("MULTIPLY", strength, near)
    if cone_deg < 180:
        cone = math.cos(math.radians(cone_deg))
        outwards = nodes.add("NewGeometry").outputs["Incoming"]
        own = nodes.out("VectorTransform", {0: outwards}, convert_from="WORLD", convert_to="OBJECT")
        beam = nodes.line(nodes.parts(own)[2], -1.5 / (1 - cone), -1.5 * cone / (1 - cone))
        strength = nodes.math("MULTIPLY", strength, nodes.math("POWER", beam, 2))
    nodes.add("OutputLight", {0: nodes.out("Emission", {"Color": (1, 1, 1), "Strength": strength})})
    return light


class Lighting:
    def __init__(self, scene: Any) -> None:
        self._scene = scene
        scene.world = bpy.data.worlds.new("sky")
        self._sun = self._add(bpy.data.lights.new("sun", "SUN"))
        self._lamps: list[Any] = []
        self._shown_sky: Any = None
        self._shown_lamps: list[dict[str, Any]] = []
        self._hdri: Any = None

    def _add(self, light: Any) -> Any:
        holder = bpy.data.objects.new("light", light)
        holder.visible_camera = False  # it has no identity
        self._scene.collection.objects.link(holder)
        return holder

    def set(self, light: dict[str, Any], hdri: str | None) -> None:
        if (sky := (light | {"lamps": None}, hdri)) != self._shown_sky:
            self._set_sky(light, hdri)
            self._shown_sky = sky
        if light["lamps"] != self._shown_lamps:
            self._set_lamps(light["lamps"])
            self._shown_lamps = light["lamps"]

    def _set_sky(self, light: dict[str, Any], hdri: str | None) -> None:
        sun, world = self._sun, self._scene.world
        strongest = max(*light["sun"], 1e-9)
        sun.hide_render = bool(hdri) or not any(light["sun"])  # a photograph has its own
        sun.matrix_world = _aimed((0, 0, 0), -Vector(light["to_sun"]))
        sun.data.color, sun.data.energy = Vector(light["sun"]) / strongest, math.pi * strongest
        sun.data.angle = 2 * light["sun_radius_rad"]
        nodes = Nodes.of(world)
        color = self._environment_map(nodes, hdri, light["to_sun"]) if hdri else _sky(nodes, light)
        nodes.add("OutputWorld", {"Surface": nodes.out("Background", {"Color": color})})
        # A smooth sky has no bright spot that is worth a map to aim rays by.
        world.cycles.sampling_method = "AUTOMATIC" if hdri else "NONE"

    def _environment_map(self, nodes: Nodes, file: str, to_sun: Any) -> Socket:
        """The middle of the image lies towards the sun's azimuth."""
        if self._hdri is None or self._hdri.filepath != file:
            if self._hdri:
                bpy.data.images.remove(self._hdri)
            self._hdri = bpy.data.images.load(file)
            if not all(self._hdri.size):  # Cycles would light the scene pink, and say nothing
                raise Refused(f"Blender cannot read {file}. Give a valid .hdr or .exr image.")
        turn = {0: nodes.add("TexCoord").outputs["Generated"], "Angle": -math.atan2(*to_sun[1::-1])}
        way = nodes.out("VectorRotate", turn, rotation_type="Z_AXIS")
        return nodes.out("TexEnvironment", {"Vector": way}, image=self._hdri)

    def _set_lamps(self, lamps: list[dict[str, Any]]) -> None:
        bpy.data.batch_remove([*self._lamps, *{lamp.data for lamp in self._lamps}])
        self._lamps, lights = [], {}
        for lamp in lamps:
            kind = tuple(lamp["color"]), lamp["cone_deg"], lamp["reach_m"], lamp["radius_m"]
            if kind[2] > 0:
                if kind not in lights:
                    lights[kind] = _lamp_light(*kind)
                self._lamps.append(self._add(lights[kind]))
                self._lamps[-1].matrix_world = _aimed(lamp["position"], lamp["direction"])
