"""The one Blender scene, which each request changes only where it differs from the last."""

from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

from . import protocol
from .lighting import Lighting
from .materials import Weather, make_image, make_material
from .meshes import make_mesh, make_pose, make_variant
from .serve import Refused

_MIN_SIDE_PX = 4
_FRAMES_PER_SESSION = 32
_TO_BLENDER_CAMERA = Matrix.Diagonal((1, -1, -1, 1))  # which looks along -z, with y up


def _use_gpus(kinds: list[str]) -> bool:
    """Turn on all the GPUs of the first kind that has any."""
    preferences = bpy.context.preferences.addons["cycles"].preferences
    built_in = [entry[0] for entry in preferences.get_device_types(bpy.context)]
    for kind in (kind for kind in kinds if kind in built_in):
        devices = preferences.get_devices_for_type(kind)
        if any(device.type == kind for device in devices):
            preferences.compute_device_type = kind
            for device in devices:
                device.use = device.type == kind
            return True
    return False


def _set_up_cycles(scene: Any, settings: dict[str, Any]) -> None:
    render, cycles, layer = scene.render, scene.cycles, scene.view_layers[0]
    render.engine = "CYCLES"
    render.threads_mode, render.threads = "FIXED", settings["threads"]
    render.use_compositing = render.use_sequencer = False
    if settings["gpus"] and _use_gpus(settings["gpus"]):
        cycles.device, cycles.denoising_use_gpu = "GPU", True
    elif settings["needs_gpu"]:
        raise Refused(
            f"Blender finds no {settings['gpus'][0]} device. Unset NAMEFRAME_BLENDER_DEVICE."
        )
    cycles.use_adaptive_sampling, cycles.denoiser = False, "OPENIMAGEDENOISE"
    cycles.caustics_reflective = cycles.caustics_refractive = False
    cycles.transparent_max_bounces = 1024  # the gaps in leaves; a ray that ran out would be sky
    # Both passes are written by a pixel's first sample alone, which goes through its centre.
    layer.use_pass_z = layer.use_pass_object_index = True
    layer.pass_alpha_threshold = 1e-4  # they stop at whatever is not wholly transparent
    cycles.film_transparent_glass = True  # so that a backdrop shows through it
    unlit = layer.aovs.add()
    unlit.name, unlit.type = protocol.UNLIT, "VALUE"
    image = render.image_settings
    if bpy.app.version >= (5, 0):
        image.media_type = "MULTI_LAYER_IMAGE"
        image.use_exr_interleave = True  # in parts, it fails to write pixels that are not square
    image.file_format, image.color_depth, image.exr_codec = "OPEN_EXR_MULTILAYER", "32", "NONE"


class BlenderScene:
    def __init__(self, settings: dict[str, Any]) -> None:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        self._scene, self._samples = bpy.context.scene, settings["samples"]
        _set_up_cycles(self._scene, settings)
        self._scene.camera = self._add("camera", bpy.data.cameras.new("camera"))
        self._origin = self._add("origin", None)
        self._lighting, self._weather = Lighting(self._scene), Weather()
        self._frames = 0
        self._datablocks: dict[str, Any] = {}  # images, materials and meshes, by our names for them
        self._bodies: dict[int, tuple[Any, Any]] = {}  # actor id -> its object, and how it was set

    def _add(self, name: str, data: Any) -> Any:
        added = bpy.data.objects.new(name, data)
        self._scene.collection.objects.link(added)
        return added

    def update(self, request: dict[str, Any], arrays: Any) -> None:
        for new in request["new"]:
            self._datablocks[new["name"]] = self._make(new, arrays)
        self._set_bodies(request["bodies"], arrays["poses"].tolist())
        bpy.data.batch_remove([self._datablocks.pop(name) for name in request["forget"]])
        self._set_camera(request["size"], request["K"], request["camera_to_world"])
        self._lighting.set(request["light"], request["hdri"])
        self._weather.set(request["light"], hazy=not request["hdri"])
        self._scene.render.film_transparent = request["has_backdrop"]

    def _make(self, new: dict[str, Any], arrays: Any) -> Any:
        name, kind, datablocks = new["name"], new["kind"], self._datablocks

        def own(key: str) -> Any:
            return arrays.get(f"{name}.{key}")

        if kind == "image":
            return make_image(name, own("rgba"), new["srgb"])
        if kind == "material":
            return make_material(new, datablocks, self._weather)
        if kind == "pose":
            return make_pose(datablocks[new["rest"]], own)
        materials = [datablocks[material] for material in new["materials"]]
        if kind == "variant":
            return make_variant(datablocks[new["like"]], materials)
        return make_mesh(name, own, materials)

    def _set_bodies(self, bodies: list[Any], poses: list[Any]) -> None:
        earlier, self._bodies = self._bodies, {}
        for index, ((actor, *looks), pose) in enumerate(zip(bodies, poses, strict=True), 1):
            mesh, tint, switches = looks
            shown, state = earlier.pop(actor, (None, None))
            if shown is None:
                shown = self._add(f"actor{actor}_", self._datablocks[mesh])
                shown.parent = self._origin
            if state != (index, looks, pose):
                shown.data, shown.color = self._datablocks[mesh], (*tint, 1)
                shown.pass_index = index % protocol.INDEX_BASE
                # Its own matrix would be split into angles and scales, which loses any shear.
                shown.matrix_parent_inverse = Matrix(pose)
                shown.id_properties_clear()
                for name in switches:
                    shown[f"switch_{name}"] = 1.0
                shown.update_tag()
            self._bodies[actor] = shown, (index, looks, pose)
        bpy.data.batch_remove([shown for shown, _ in earlier.values()])

    def _set_camera(self, size: list[int], K: Any, camera_to_world: Any) -> None:
        (fx, _, cx), (_, fy, cy), _ = K
        width, height = (max(side, _MIN_SIDE_PX) for side in size)
        render, camera = self._scene.render, self._scene.camera.data
        render.resolution_x, render.resolution_y, render.resolution_percentage = width, height, 100
        render.pixel_aspect_x, render.pixel_aspect_y = max(fy / fx, 1), max(fx / fy, 1)
        mm_per_px = max(1 / fx, 1)  # neither the lens nor the sensor can be under 1 mm
        camera.sensor_fit = "HORIZONTAL"
        camera.lens, camera.sensor_width = fx * mm_per_px, width * mm_per_px
        camera.shift_x, camera.shift_y = 0.5 - cx / width, (cy - height / 2) * fx / fy / width
        camera.clip_start, camera.clip_end = 1e-4, 1e6
        self._scene.camera.parent = self._origin
        self._scene.camera.matrix_parent_inverse = Matrix(camera_to_world) @ _TO_BLENDER_CAMERA

    def render(self, folder: Path) -> None:
        if self._frames % _FRAMES_PER_SESSION == 0:
            # Cycles keeps every shader that it has seen, with its textures, until this frees them.
            self._scene.render.use_persistent_data = False
            self._scene.render.use_persistent_data = True
        self._frames += 1
        self._render_to(folder / protocol.FRAME, self._samples)
        if len(self._bodies) >= protocol.INDEX_BASE:
            for shown, (index, *_) in self._bodies.values():
                shown.pass_index = index // protocol.INDEX_BASE
            self._render_to(folder / protocol.HIGH_DIGITS, 1)
            for shown, (index, *_) in self._bodies.values():
                shown.pass_index = index % protocol.INDEX_BASE

    def _render_to(self, file: Path, samples: int) -> None:
        self._scene.cycles.samples, self._scene.cycles.use_denoising = samples, samples > 1
        file.unlink(missing_ok=True)
        if bpy.ops.render.render() != {"FINISHED"}:
            raise RuntimeError("The render was cancelled.")
        bpy.data.images["Render Result"].save_render(str(file))
