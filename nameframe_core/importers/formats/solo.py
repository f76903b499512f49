"""Unity Perception's SOLO: masks, cameras, depth, 3D boxes and keypoints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import as_record, read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.work import track
from nameframe_core.dump.camera import quaternion_rotation, rigid, transform
from nameframe_core.dump.records import Keypoints
from nameframe_core.importers.contract import (
    Depth,
    Extent,
    ForeignFrame,
    Importer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.files import find, find_shallow, is_sky, join_name, resolve_inside
from nameframe_core.importers.formats import solo_files as solo
from nameframe_core.importers.formats.solo_files import of_type
from nameframe_core.importers.geometry import centred_box, from_projection
from nameframe_core.importers.layers import color_layer, object_class
from nameframe_core.importers.rasters import import_reader, read_floats, read_raster
from nameframe_core.importers.settings import ImportSettings

_STEP = r"step\.?(\d{1,18})\.frame(?:_data)?\.json"
_IMAGE = r"step\.?(\d{1,18})\..*\.(png|jpe?g)"
# Unity is left-handed: x right, y up, z forward. Each of these takes a vector of ours to Unity's.
_FROM_WORLD = np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]])
_FROM_CAMERA = np.diag([1, -1, 1])
_FROM_ACTOR = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])


class Solo(Importer):
    @staticmethod
    def recognises(source: Path) -> bool:
        return any(find_shallow(source, _STEP))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        steps = _step_files(source)
        self._things: dict[str, int] = {}  # their label ids, by name
        self._colors: dict[str, tuple[int, ...]] = {}  # of the semantic masks' classes
        self._defined_colors: tuple[solo.ClassColor, ...] = ()
        self._templates: dict[str | None, solo.Template] = {}
        self._class_templates: dict[str, solo.Template] = {}  # by class
        self._notes: dict[str, None] = {}
        self._read_definitions(steps[0][2].parent.parent / "annotation_definitions.json")
        shots, unmasked = [], 0
        for sequence, step, file in track(steps, "Surveying the source", len(steps)):
            for index, capture in _captures(read_record(file, solo.Step), file):
                files = self._survey(capture, file)
                if files.keys() & {"instance", "semantic"}:
                    instant = f"s{sequence:06}_{step:06}"
                    shots.append(
                        Shot(instant, files, f"s{sequence}", step, capture.id, None, index)
                    )
                else:
                    unmasked += bool(capture.filename)
        if not shots:
            raise InputError(
                f"{source} has no masks. Add an InstanceSegmentationLabeler to the Perception "
                "camera, and capture again."
            )
        if depth := next((shot.files["depth"] for shot in shots if "depth" in shot.files), None):
            import_reader("OpenEXR", depth)
        names = sorted(self._things, key=self._things.__getitem__)
        colors = {name: color[:3] for name, color in self._colors.items()}
        joints = {name: _keypoints(template) for name, template in self._class_templates.items()}
        classes = [
            object_class(name, self._things, color=colors.get(name), keypoints=joints.get(name))
            for name in dict.fromkeys([*names, *colors])
        ]
        facts = [self._defined_colors, list(self._class_templates.values())]
        described = {(file.parent, step) for _, step, file in steps}
        with_images = {(file.parent, int(found[1])) for file, found in find(source, _IMAGE)}
        if absent := len(with_images - described):
            self._notes[f"{absent:,} steps have images but no frame data, and were left out."] = (
                None
            )
        has_sky = depth and any(is_sky(c.name) for c in classes)
        self.survey = Survey(
            classes,
            list(_simplified(shots)),
            unmasked,
            list(self._notes),
            facts,
            2 if has_sky else 1,
        )

    def _read_definitions(self, file: Path) -> None:
        items = read_record(file, solo.Definitions).annotationDefinitions if file.is_file() else ()
        for labels in of_type(items, "InstanceSegmentation", solo.Labels, file):
            for label in labels.spec:
                self._things.setdefault(label.label_name, label.label_id)
        for mask in of_type(items, "SemanticSegmentation", solo.SemanticMask, file)[:1]:
            self._defined_colors = mask.instances
            self._colors = {entry.name: entry.color for entry in mask.instances}
        for definition in of_type(items, "Keypoint", solo.KeypointDefinition, file):
            if definition.template:
                self._templates[definition.template.templateId] = definition.template

    def _template(self, poses: solo.Poses) -> solo.Template | None:
        if len(self._templates) == 1:
            return next(iter(self._templates.values()))
        return self._templates.get(poses.templateId)

    def _survey(self, capture: solo.Capture, file: Path) -> dict[str, Path]:
        """Note the capture's classes, and give those of its files that exist."""
        items, names, classes = capture.annotations, {"image": capture.filename}, {}
        masks = of_type(items, "InstanceSegmentation", solo.InstanceMask, file)
        listed = [{instance.instanceId for instance in mask.instances} for mask in masks]
        if any(ids - listed[0] for ids in listed):
            raise InputError(
                f"{file}: a second InstanceSegmentationLabeler has objects that the first lacks, "
                "and they would become background. Capture with one that has all the labels."
            )
        for mask in masks[:1]:
            names["instance"] = mask.filename
            for instance in mask.instances:
                self._things.setdefault(instance.labelName, instance.labelId)
                classes[instance.instanceId] = instance.labelName
        for semantic in of_type(items, "SemanticSegmentation", solo.SemanticMask, file)[:1]:
            names["semantic"] = semantic.filename
            for entry in semantic.instances:
                self._colors.setdefault(entry.name, entry.color)
        for depth in of_type(items, "Depth", solo.DepthImage, file)[:1]:
            names["depth"] = depth.filename
        for poses in of_type(items, "Keypoint", solo.Poses, file):
            template = self._template(poses)
            for name in {classes[p.instanceId] for p in poses.values if p.instanceId in classes}:
                if not template or self._class_templates.setdefault(name, template) is not template:
                    why = "a second template" if template else "no template in the definitions"
                    self._notes[f"Keypoints of {name} with {why} were left out."] = None
        files = {
            role: resolve_inside(file.parent, name, file) for role, name in names.items() if name
        }
        absent = {role for role, path in files.items() if not path.is_file()}
        if "instance" in names and ("instance" in absent or "instance" not in files):
            return {}  # the semantic mask alone would leave its objects without boxes
        for role in sorted(absent - {"image"}):
            self._notes[f"Some {role} files that the frames name are missing."] = None
        return {"step": file} | {role: path for role, path in files.items() if role not in absent}

    def load(self, shot: Shot) -> ForeignFrame:
        file = shot.files["step"]
        step = read_record(file, solo.Step)
        capture = dict(_captures(step, file))[int(shot.detail or 0)]
        items, to_world = capture.annotations, _camera_to_world(capture)
        layers = []
        if "instance" in shot.files:
            table = self._instances(step, capture, to_world, file)
            layers.append(color_layer(read_raster(shot.files["instance"]), table))
        if "semantic" in shot.files:
            listed = of_type(items, "SemanticSegmentation", solo.SemanticMask, file)[0].instances
            entries = {(entry.color, entry.name) for entry in (*self._defined_colors, *listed)}
            owners = {name: Owner(name, semantic=True) for _, name in entries}
            uses = Counter(color for color, _ in entries)
            # Beside an instance mask, a colour that two classes share is not worth stopping for.
            colors = [
                (c, owners[name]) for c, name in sorted(entries) if uses[c] == 1 or not layers
            ]
            raster = read_raster(shot.files["semantic"])
            layers.append(color_layer(raster, colors, partial=bool(layers)))
        depth = None
        if "depth" in shot.files:
            metres = read_floats(shot.files["depth"])
            strategy = of_type(items, "Depth", solo.DepthImage, file)[0].measurementStrategy
            sky = metres == 0  # nothing was drawn
            depth = Depth(
                shot.files["depth"], np.where(sky, np.inf, metres), strategy.lower() == "range"
            )
        return ForeignFrame(
            layers,
            depth=depth,
            K=_intrinsics(capture, *layers[0].codes.shape[::-1]),
            world_to_camera=None if to_world is None else np.linalg.inv(to_world),
            time_s=step.timestamp,
        )

    def _instances(
        self, step: solo.Step, capture: solo.Capture, to_world: np.ndarray | None, file: Path
    ) -> list[tuple[tuple[int, ...], Owner]]:
        items = capture.annotations
        instances = of_type(items, "InstanceSegmentation", solo.InstanceMask, file)[0].instances
        classes = {instance.instanceId: instance.labelName for instance in instances}
        fields: dict[int, dict[str, Any]] = defaultdict(dict)
        if to_world is not None:
            for cuboids in of_type(items, "BoundingBox3D", solo.Cuboids, file):
                for cuboid in cuboids.values:
                    fields[cuboid.instanceId] |= _box(cuboid, to_world)
        for poses in of_type(items, "Keypoint", solo.Poses, file):
            template = self._template(poses)
            for pose in poses.values:
                if (
                    template
                    and self._class_templates.get(classes.get(pose.instanceId, "")) is template
                ):
                    fields[pose.instanceId] |= _joints(pose, template, to_world, file)
        boxes = {
            box.instanceId: (*box.origin, *box.dimension)
            for kind in ("BoundingBox2D", "BoundingBoxAnnotation")
            for annotation in of_type(items, kind, solo.Boxes, file)
            for box in annotation.values
        }
        areas = {
            count.instanceId: count.visiblePixels
            for metric in of_type(step.metrics, "RenderedObjectInfo", solo.PixelCounts, file)
            if metric.sensorId == capture.id or (not metric.sensorId and len(step.captures) == 1)
            for count in metric.values
        }
        owners = {
            n: Owner(name, n, fields=fields[n], stated=Extent(boxes.get(n), areas.get(n)))
            for n, name in classes.items()
        }
        return [(instance.color, owners[instance.instanceId]) for instance in instances]


def _step_files(source: Path) -> list[tuple[int, int, Path]]:
    """Sequence, step and file, in order. The numbers are not padded, so names do not sort."""
    steps = []
    for file, found in find(source, _STEP):
        sequence = re.search(r"(\d{1,18})$", file.parent.name)
        steps.append((int(sequence[1]) if sequence else 0, int(found[1]), file))
    if not steps:
        raise InputError(f"{source} is not SOLO: it has no sequence.N/stepM.frame_data.json.")
    roots = sorted({file.parent.parent for _, _, file in steps})
    if len(roots) > 1:
        raise InputError(
            f"{source} holds {len(roots)} SOLO captures, such as {roots[0]} and {roots[1]}. Import "
            "each into its own dump: `dataset` takes several."
        )
    return sorted(steps)


def _captures(step: solo.Step, file: Path) -> Iterator[tuple[int, solo.Capture]]:
    """A step's cameras. Other sensors have no annotations that we read."""
    for index, item in enumerate(step.captures):
        if item.get("annotations") or "camera" in str(item.get("@type")).lower():
            yield index, as_record(item, solo.Capture, f"{file}: captures[{index}]")


def _simplified(shots: list[Shot]) -> Iterator[Shot]:
    """Perception calls even a single still a sequence, and names even a single camera."""
    steps = Counter(sequence for sequence, _ in {(shot.sequence, shot.step) for shot in shots})
    several = len({shot.camera for shot in shots}) > 1
    for shot in shots:
        if steps[shot.sequence] == 1:
            shot = replace(shot, sequence=None, step=None)
        if several:
            yield replace(shot, name=join_name(shot.name, shot.camera), group=shot.name)
        else:
            yield replace(shot, camera=None)


def _joint_names(template: solo.Template) -> dict[int, str]:
    repeats = Counter(joint.label for joint in template.keypoints)
    return {
        joint.index: joint.label if repeats[joint.label] == 1 else f"{joint.label}_{joint.index}"
        for joint in sorted(template.keypoints, key=lambda joint: joint.index)
    }


def _keypoints(template: solo.Template) -> Keypoints:
    names = _joint_names(template)
    order = {index: n for n, index in enumerate(names)}
    limbs = [limb for limb in template.skeleton if {limb.joint1, limb.joint2} <= order.keys()]
    return Keypoints.named(
        list(names.values()), [(order[b.joint1], order[b.joint2]) for b in limbs]
    )


def _joints(
    pose: solo.Pose, template: solo.Template, to_world: np.ndarray | None, file: Path
) -> dict[str, Any]:
    names, flat, bones = _joint_names(template), {}, {}
    for point in pose.keypoints:
        if point.index not in names:
            raise InputError(
                f"{file}: keypoint {point.index} is not in the template. Use the "
                "annotation_definitions.json of this capture."
            )
        flat[names[point.index]] = (*point.location, point.state)
        if point.state and point.cameraCartesianLocation and to_world is not None:
            seen = _FROM_CAMERA @ point.cameraCartesianLocation
            bones[names[point.index]] = transform(to_world, seen).round(9).tolist()
    return {"keypoints_2d": flat, "bones": bones or None}


def _camera_to_world(capture: solo.Capture) -> np.ndarray | None:
    if capture.rotation is None or capture.position is None:
        return None
    rotation = _FROM_WORLD.T @ quaternion_rotation(np.array(capture.rotation)) @ _FROM_CAMERA
    return rigid(rotation, _FROM_WORLD.T @ capture.position)


def _intrinsics(capture: solo.Capture, width: int, height: int) -> np.ndarray | None:
    if capture.projection.lower() != "perspective" or not capture.matrix or not capture.matrix[0]:
        return None
    # A lens shift is on one side of the diagonal, and the other is 0: rows or columns will do.
    matrix = np.reshape(capture.matrix, (3, 3))
    return from_projection(matrix + np.tril(matrix, -1).T, width, height)


def _box(cuboid: solo.Cuboid, camera_to_world: np.ndarray) -> dict[str, np.ndarray]:
    """SOLO gives a box's centre and rotation in the camera's axes."""
    rotation = _FROM_CAMERA @ quaternion_rotation(np.array(cuboid.rotation)) @ _FROM_ACTOR
    to_world = camera_to_world @ rigid(rotation, _FROM_CAMERA @ cuboid.translation)
    return centred_box(to_world, abs(_FROM_ACTOR.T @ cuboid.size))
