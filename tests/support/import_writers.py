"""Write `Scene`s as each simulator does, from its specification."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.import_scenes import FOCAL, FOV, H, K, Scene, W, save

OPENCV_K = K - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
SOLO = "type.unity.com/unity.solo."


def _unity(vector):
    return np.array(vector)[[0, 2, 1]]


def _solo_capture(folder, stem, camera, scene, strategy):
    exr = pytest.importorskip("OpenEXR")
    to_world = np.stack([_unity(v) for v in (scene.right, scene.up, scene.forward)], axis=1)

    def seen(point):
        return to_world.T @ _unity(point - scene.position)

    def turn(box):
        forward, left, up = map(_unity, box.axes.T)
        return Rotation.from_matrix(to_world.T @ np.stack([-left, up, forward], axis=1)).as_quat()

    name = f"{stem}.{camera}"
    # Past 1,024 objects, Perception's colours differ in alpha too.
    colors = [(0, 0, 0, 255), (255, 0, 0, 255), (255, 0, 0, 254), (0, 0, 0, 255)]
    classes = [(0, 0, 0, 255), (0, 9, 0, 255), (0, 0, 9, 255), (7, 7, 7, 255)]
    save(folder / f"{name}.png", scene.rgb)
    save(folder / f"{name}.instance segmentation.png", scene.paint(colors))
    save(folder / f"{name}.semantic segmentation.png", scene.paint(classes))
    far = np.nan_to_num(scene.range if strategy == "Range" else scene.depth, posinf=0)
    pixels = np.stack([far, 0 * far, 0 * far, 0 * far + 1], axis=-1).astype(np.float32)
    exr.File({}, {"RGBA": pixels}).write(str(folder / f"{name}.Depth.exr"))
    names = {1: "car", 2: "person", 3: "ground"}
    top = seen(scene.boxes[2].bottom + np.array([0, 0, 1.7]))
    head = {"index": 0, "location": [9.5, 8], "cameraCartesianLocation": top, "state": 2}
    absent = {"index": 1, "location": [0, 0], "cameraCartesianLocation": [0, 0, 0], "state": 0}
    annotations = {
        "InstanceSegmentation": {
            "filename": f"{name}.instance segmentation.png",
            "instances": [
                {"instanceId": n, "labelId": n, "labelName": names[n], "color": colors[n]}
                for n in scene.boxes
            ],
        },
        "SemanticSegmentation": {
            "filename": f"{name}.semantic segmentation.png",
            "instances": [{"labelName": names[n], "pixelValue": classes[n]} for n in names],
        },
        "Depth": {"filename": f"{name}.Depth.exr", "measurementStrategy": strategy},
        "BoundingBox3D": {
            "values": [
                {
                    "instanceId": n,
                    "translation": seen(box.centre),
                    "size": box.size[[1, 2, 0]],
                    "rotation": turn(box),
                }
                for n, box in scene.boxes.items()
            ]
        },
        "Keypoint": {"templateId": "t", "values": [{"instanceId": 2, "keypoints": [head, absent]}]},
    }
    return {
        "@type": SOLO + "RGBCamera",
        "id": camera,
        "filename": f"{name}.png",
        "position": _unity(scene.position),
        "rotation": Rotation.from_matrix(to_world).as_quat(),
        "projection": "Perspective",
        "matrix": [2 * FOCAL / W, 0, 0, 0, 2 * FOCAL / H, 0, 0, 0, -1.0006],
        "annotations": [
            {"@type": f"{SOLO}{kind}Annotation", **a} for kind, a in annotations.items()
        ],
    }


def solo(root, steps=(0, 1, 2), cameras=("camera",), strategy="Depth"):
    joints = [{"label": "head", "index": 0}, {"label": "foot", "index": 1}]
    template = {"templateId": "t", "keypoints": joints, "skeleton": [{"joint1": 0, "joint2": 1}]}
    definitions = [{"@type": SOLO + "KeypointAnnotation", "template": template}]
    save(root / "annotation_definitions.json", {"annotationDefinitions": definitions})
    folder = root / "sequence.0"
    for place, step in enumerate(steps):
        captures = [
            _solo_capture(folder, f"step{step}", camera, Scene(place, n / 2), strategy)
            for n, camera in enumerate(cameras)
        ]
        content = {"sequence": 0, "step": step, "timestamp": step / 20, "captures": captures}
        save(folder / f"step{step}.frame_data.json", content)
    return root


def bop(root, sensor="", with_world=True, steps=3):
    folder = root / "train_pbr" / "000007"
    poses, cameras, models = {}, {}, {}
    for step in range(steps):
        scene, poses[step] = Scene(step), []
        view = scene.world_to_camera
        cameras[step] = {"cam_K": OPENCV_K.ravel(), "depth_scale": 0.5}
        if with_world:
            cameras[step] |= {"cam_R_w2c": view[:3, :3].ravel(), "cam_t_w2c": view[:3, 3] * 1000}
        for n, box in scene.boxes.items():
            origin = box.centre - box.axes @ [0.1, 0, 0.2]  # a model's origin is off its centre
            low, size = np.array([100, 0, 200]) - box.size * 500, box.size * 1000
            models[n * 5] = {f"min_{a}": low[i] for i, a in enumerate("xyz")}
            models[n * 5] |= {f"size_{a}": size[i] for i, a in enumerate("xyz")}
            turn, shift = view[:3, :3] @ box.axes, (view @ [*origin, 1])[:3] * 1000
            poses[step].append({"obj_id": n * 5, "cam_R_m2c": turn.ravel(), "cam_t_m2c": shift})
            mask = np.uint8(255) * (scene.ids == n)
            save(folder / f"mask_visib{sensor}" / f"{step:06}_{n - 1:06}.png", mask)
        save(folder / f"rgb{sensor}" / f"{step:06}.png", scene.rgb)
        depth = np.nan_to_num(scene.depth * 2000, posinf=0).round().astype(np.uint16)
        save(folder / f"depth{sensor}" / f"{step:06}.png", depth)
    save(folder / f"scene_gt{sensor}.json", poses)
    save(folder / f"scene_camera{sensor}.json", cameras)
    save(root / "models" / "models_info.json", models)
    return root


def blenderproc_outputs(scene):
    attributes = [{"idx": n, "category_id": c} for n, c in enumerate([0, 4, 9, 0])]
    state = {"cam2world": scene.opengl_to_world.tolist(), "cam_K": OPENCV_K.tolist()}
    return {
        "colors": scene.rgb,
        "instance_segmaps": scene.ids,
        "category_id_segmaps": scene.paint([0, 4, 9, 0], np.int64),
        "instance_attribute_maps": attributes,
        "depth": np.nan_to_num(scene.depth, posinf=1e10).astype(np.float32),
        "cam_states": state,
    }


def hdf5(file, outputs):
    file.parent.mkdir(parents=True, exist_ok=True)
    with pytest.importorskip("h5py").File(file, "w") as container:
        for key, value in outputs.items():
            container[key] = (
                value if isinstance(value, np.ndarray) else np.bytes_(json.dumps(value))
            )
    return file.parent


def blenderproc(root):
    for step in range(3):
        hdf5(root / f"{step}.hdf5", blenderproc_outputs(Scene(step)))
    return root


def carla(root, numbers=(98, 99, 103), tags=(11, 14, 12, 1)):
    for step, number in enumerate(numbers):
        scene = Scene(step)
        ids = [(0, 0), (7, 200), (7, 200), (3, 0)]  # the car and the pedestrian share theirs
        colors = [(tag, *pair, 255) for tag, pair in zip(tags, ids, strict=True)]
        code = (np.minimum(scene.depth, 1000) / 1000 * (2**24 - 1)).round().astype(int)
        save(root / "instance" / f"{number:06}.png", scene.paint(colors))
        save(root / "rgb" / f"cam0_{number}.png", scene.rgb)
        save(root / "depth" / f"{number:08}.png", (code[..., None] >> (0, 8, 16)).astype(np.uint8))
    return root


def replicator(root, name="{kind}_{step:04}", colorize=True, leave_out=(), shift=0.0, up="z"):
    """A stage in centimetres. The masks' numbers change with each frame, as they do."""
    stage = np.eye(4) if up == "z" else np.eye(4)[[0, 2, 1, 3]] * [[1], [1], [-1], [1]]
    for step in range(3):
        scene = Scene(step, shift)
        prims = ["BACKGROUND", "/World/Car", "/World/Person", "UNLABELLED"]
        classes = [{"class": c} for c in ("BACKGROUND", "car", "person", "UNLABELLED")]
        values = [
            (0, 0, 0, 0),
            (10 + step, 25, 255, 255),
            (140, 255 - step, 25, 255),
            (0, 0, 0, 255),
        ]
        values = values if colorize else [0, 300 + step, 2 + step, 1]
        mask, keys = (
            scene.paint(values, np.uint8 if colorize else np.uint16),
            list(map(str, values)),
        )
        to_world = stage @ scene.opengl_to_world
        to_world[:3, 3] *= 100
        projection = np.diag([2 * FOCAL / W, 2 * FOCAL / H, 0, 0])
        projection[2, 3], projection[3, 2] = -1, 1
        flat = [("semanticId", "<u4")] + [(f, "<i4") for f in ("x_min", "y_min", "x_max", "y_max")]
        solid = [(f"{a}_{end}", "<f4") for end in ("min", "max") for a in "xyz"]
        tight, cuboids = [], []
        for n, box in scene.boxes.items():
            x, y, w, h = scene.box(n)
            tight.append((n, x, y, x + w - 1, y + h - 1))
            matrix = np.eye(4)  # a unit cube with a corner at its origin, scaled to the box
            matrix[:3, :3] = (box.axes * box.size * 100).T
            matrix[3, :3] = (box.centre - box.axes @ box.size / 2) * 100
            low, high = np.sort([np.zeros(3), stage[:3, :3].sum(axis=1)], axis=0)
            cuboids.append((*low, *high, stage @ matrix @ stage.T))
        foot = scene.boxes[2].bottom * 100
        skeleton = {
            "skel_path": "/World/Person/Rig/Skeleton",
            "skeleton_joints": ["Root", "Root/Head"],
            "skeleton_parents": [-1, 0],
            "global_translations": (foot + np.array([[0, 0, 0], [0, 0, 170]])) @ stage[:3, :3].T,
        }
        files = {
            "rgb.png": np.dstack([scene.rgb, np.full((H, W), 255, np.uint8)]),
            "instance_segmentation.png": mask,
            "instance_segmentation_mapping.json": dict(zip(keys, prims, strict=True)),
            "instance_segmentation_semantics_mapping.json": dict(zip(keys, classes, strict=True)),
            "semantic_segmentation.png": mask,
            "semantic_segmentation_labels.json": dict(zip(keys, classes, strict=True)),
            "distance_to_camera.npy": scene.range.astype(np.float32),
            "camera_params.json": {
                "cameraModel": "pinhole",
                "cameraProjection": projection.ravel(),
                "cameraViewTransform": np.linalg.inv(to_world).T.ravel(),
                "metersPerSceneUnit": 0.01,
            },
            "bounding_box_2d_tight.npy": np.array(tight, flat),
            "bounding_box_2d_tight_prim_paths.json": prims[1:3],
            "bounding_box_3d.npy": np.array(cuboids, [*solid, ("transform", "<f4", (4, 4))]),
            "bounding_box_3d_prim_paths.json": prims[1:3],
            "skeleton.json": {"skeleton_0": skeleton},
        }
        for file, content in files.items():
            kind, suffix = file.split(".")
            annotator = kind.removesuffix("_prim_paths").removesuffix("_labels")
            annotator = annotator.removesuffix("_mapping").removesuffix("_semantics")
            annotator = annotator.replace("skeleton", "skeleton_data")
            if annotator not in leave_out:
                stem = name.format(kind=kind, step=step, annotator=annotator)
                save(root / f"{stem}.{suffix}", content)
    return root


def _xyz(vector):
    return dict(zip("xyz", vector, strict=True))


def _valdrada_frame(scene, step, listed):
    ids = np.array([0, 70_001, 16_000_000, 0])
    code = (ids * 3635641 % 2**24)[scene.ids]
    objects = [
        {
            "id": ids[n],
            "class_id": {1: 19, 2: 23}[n],
            "class_name": {1: "car", 2: "pedestrian"}[n],
            "bbox": scene.box(n),
            "area": scene.area(n),
            "amodal_bbox": None,
            "yaw": scene.boxes[n].yaw,
            "location": _xyz(scene.boxes[n].bottom),
            "extent": _xyz(scene.boxes[n].size / 2),
        }
        for n in listed
    ]
    turn = {"pitch": scene.pitch, "yaw": scene.yaw, "roll": scene.roll}
    pose = {"location": _xyz(scene.position), "rotation": turn}
    labels = {"timestamp": step / 20, "fov": FOV, "sensor_transform": pose, "objects": objects}
    depth = np.minimum(scene.depth, 1000).astype("<f4")
    instance = (code[..., None] >> (0, 8, 16)).astype(np.uint8)
    return instance, labels, scene.paint([1, 19, 23, 3]), depth


def valdrada_suite(root):
    instance, labels, semantic, depth = _valdrada_frame(Scene(), 0, (1, 2))
    save(root / "rgb.png", Scene().rgb)
    save(root / "instance.png", instance)
    save(root / "instance.json", labels)
    save(root / "semantic_ids.png", semantic)
    save(root / "depth_mm.png", np.minimum(depth * 1000, 65535).astype(np.uint16))
    (root / "depth.pfm").write_bytes(f"Pf\n{W} {H}\n-1.0\n".encode() + depth[::-1].tobytes())
    names = {0: "unlabeled", 1: "sky", 3: "street", 19: "car", 23: "pedestrian"}
    rows = [{"id": n, "name": c, "rgb": [n, 0, 0], "isthing": n > 9} for n, c in names.items()]
    save(root / "classes.json", rows)
    return root


def valdrada(root, listed=(1, 2)):
    for step in range(3):
        parts = (*_valdrada_frame(Scene(step), step, listed), Scene(step).rgb)
        names = (
            "instance/%s.png",
            "labels/%s.json",
            "semantic/%s.png",
            "depth/%s.npy",
            "rgb/%s.png",
        )
        for name, content in zip(names, parts, strict=True):
            save(root / (name % f"{step:06}"), content)
    return root


def nanosim(root):
    legend = {
        "road": [128, 64, 128],
        "lidar": [127] * 3,
        "vehicle": [0, 0, 142],
        "background": [0] * 3,
    }
    save(root / "classes.json", [{"name": name, "rgb": rgb} for name, rgb in legend.items()])
    lines = []
    for step in range(3):
        scene, stem = Scene(step), f"frame_{step + 1:06}"
        colors = [legend[name] for name in ("background", "vehicle", "vehicle", "road")]
        save(root / "rgb" / f"{stem}.jpg", scene.rgb)
        save(root / "mask" / f"{stem}.png", scene.paint(colors))
        seen = {"ego_state": {"speed": step}, "route": None} if step else None
        line = {"stem": stem, "rgb": f"rgb\\{stem}.jpg", "mask": f"mask\\{stem}.png"}
        lines.append(json.dumps(line | {"shape": [H, W, 3], "observation": seen}) + "\n")
    (root / "manifest.jsonl").write_text("".join(lines))
    return root


def cityscapes(root):
    """Frame 0 has 3D boxes, the others a camera file. The person is a crowd."""
    for step in range(3):
        scene, name = Scene(step), f"train/ulm/ulm_{step:06}_000019"
        ids = scene.paint([23, 26000, 24, 7], np.uint16)
        save(root / f"gtFine/{name}_gtFine_instanceIds.png", ids)
        save(root / f"gtFine/{name}_gtFine_labelIds.png", scene.paint([23, 26, 24, 7]))
        save(root / f"leftImg8bit/{name}_leftImg8bit.png", scene.rgb)
        disparity = (0.2 * FOCAL / scene.depth * 256 + 1).round().astype(np.uint16)
        save(root / f"disparity/{name}_disparity.png", disparity)
        lens = {"fx": FOCAL, "fy": FOCAL, "u0": W / 2 - 0.5, "v0": H / 2 - 0.5}
        angles = np.radians([scene.yaw, -scene.pitch, scene.roll])
        pose = _xyz(scene.position) | dict(zip(("yaw", "pitch", "roll"), angles, strict=True))
        camera = {"intrinsic": lens, "extrinsic": pose | {"baseline": 0.2}}
        save(root / f"camera/{name}_camera.json", camera)
        if step == 0:
            car = scene.boxes[1]
            wxyz = np.roll(Rotation.from_matrix(car.axes).as_quat(), 1)
            cuboid = {"center": car.centre, "dimensions": car.size, "rotation": wxyz}
            to_sensor = np.column_stack([scene.body.T, -scene.body.T @ scene.position])
            sensor = lens | {"baseline": 0.2, "sensor_T_ISO_8855": to_sensor}
            boxes = {"sensor": sensor, "objects": [{"instanceId": 26000, "3d": cuboid}]}
            save(root / f"gtBbox3d/{name}_gtBbox3d.json", boxes)
    save(root / "gtFine/test/bonn/bonn_0_0_gtFine_instanceIds.png", scene.paint([0, 0, 0, 1]))
    return root


def coco_panoptic(root):
    annotations, ids = [], [0, 3_937_500, 258, 70_000]
    for step in range(3):
        scene = Scene(step)
        save(
            root / "pan" / f"{step}.png", scene.paint([list(n.to_bytes(3, "little")) for n in ids])
        )
        save(root / "images" / f"photo {step}.jpg", scene.rgb)
        segments = [
            {"id": ids[n], "category_id": n, "bbox": scene.box(n), "area": scene.area(n)}
            for n in (1, 2, 3)
        ]
        annotations.append(
            {"image_id": step, "file_name": f"{step}.png", "segments_info": segments}
        )
    names = {1: "car", 2: "piéton", 3: "grass"}
    content = {
        "images": [{"id": step, "file_name": f"photo {step}.jpg"} for step in range(3)],
        "annotations": annotations,
        "categories": [{"id": n, "name": name, "isthing": int(n < 3)} for n, name in names.items()],
    }
    return save(root / "pan.json", content)


def masks(root, count=3):
    for step in range(count):
        scene = Scene(step)
        colors = [(0, 0, 0), (200, 10, 10), (10, 10, 200), (128, 64, 128)]
        save(root / "masks" / f"{step}.png", scene.paint(colors))
        save(root / "images" / f"{step}.jpg", scene.rgb)
    (root / "table.csv").write_text("r,g,b,class\n200,10,10,car\n10,10,200,car\n128,64,128,road\n")
    return root / "masks"
