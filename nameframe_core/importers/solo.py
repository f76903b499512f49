"""Unity Perception's SOLO: instance masks, cameras, 3D boxes and keypoints."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from nameframe_core.base.documents import explain, read_bytes, read_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.names import to_name
from nameframe_core.dump.camera import quaternion_rotation, rigid
from nameframe_core.dump.images import decode_identity
from nameframe_core.dump.records import Entry, FrameRecord, Keypoints, ObjectClass
from nameframe_core.importers.contract import ForeignFrame
from nameframe_core.importers.settings import ImportSettings

Json = dict[str, Any]

_STEP_FILES = "sequence.*/step*.frame_data.json"
# Unity is left-handed: x right, y up, z forward. Each of these takes a vector of ours to Unity's.
_FROM_WORLD = np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]])
_FROM_CAMERA = np.diag([1, -1, 1])
_FROM_ACTOR = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{file}: {explain(error, FrameRecord)[1]}") from None
    except KeyError as error:
        raise InputError(f"{file} is not SOLO as Perception writes it: it lacks {error}.") from None
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(f"{file} is not SOLO as Perception writes it: {error}.") from None


def _of_type(items: list[Json], kind: str) -> Json:
    """The first annotation or definition of a type. Their ids are free text, or GUIDs."""
    return next((item for item in items if f"solo.{kind}" in item.get("@type", "")), {})


def _values(capture: Json, kind: str) -> list[Json]:
    return _of_type(capture["annotations"], kind).get("values") or []


class Solo:
    @staticmethod
    def recognises(source: Path) -> bool:
        return any(source.glob(_STEP_FILES))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        files = sorted(source.glob(_STEP_FILES), key=_numbers)
        if not files:
            raise InputError(f"{source} is not a SOLO folder: it has no {_STEP_FILES}.")
        self._labels: dict[str, int] = {}
        self._posed: set[int] = set()
        self._keypoints: Keypoints | None = None
        self._read_definitions(source / "annotation_definitions.json")
        self._places: list[tuple[Path, int]] = []
        cameras, content, maskless = [], hashlib.sha256(), 0
        for file in files:
            with _reading(file):
                for number, capture in enumerate(read_json(file).get("captures", ())):
                    if self._survey(capture):
                        self._places.append((file, number))
                        cameras.append(str(capture["id"]))
                        content.update(hash_value([capture, _sizes(file, capture)]).encode())
                    else:
                        maskless += 1
        if not cameras:
            raise InputError(
                f"{source} has no instance masks. Add an InstanceSegmentationLabeler to the "
                "Perception camera, and capture again."
            )
        self.entries = list(_entries([file for file, _ in self._places], cameras))
        self.classes = tuple(
            ObjectClass(
                name=name, kind="thing", keypoints=self._keypoints if label in self._posed else None
            )
            for name, label in sorted(self._labels.items(), key=lambda pair: pair[1])
        )
        self.digest = content.hexdigest()
        note = f"{maskless:,} captures have no instance mask, and were left out."
        self.notes: tuple[str, ...] = (note,) if maskless else ()

    def _read_definitions(self, file: Path) -> None:
        if not file.is_file():
            return
        with _reading(file):
            definitions = read_json(file)["annotationDefinitions"]
            for label in _of_type(definitions, "InstanceSegmentation").get("spec", ()):
                self._labels.setdefault(label["label_name"], label["label_id"])
            if template := _of_type(definitions, "Keypoint").get("template"):
                points = sorted(template["keypoints"], key=lambda point: point["index"])
                self._keypoints = Keypoints.named(
                    [point["label"] for point in points],
                    [(limb["joint1"], limb["joint2"]) for limb in template.get("skeleton", ())],
                )

    def _survey(self, capture: Json) -> bool:
        """Note the capture's classes. False if it has no instance mask."""
        mask = _of_type(capture.get("annotations") or [], "InstanceSegmentation")
        if not mask.get("filename"):
            return False
        posed = {pose["instanceId"] for pose in _values(capture, "Keypoint")}
        for instance in mask.get("instances") or ():
            label = self._labels.setdefault(instance["labelName"], instance["labelId"])
            if instance["instanceId"] in posed:
                self._posed.add(label)
        return True

    def load(self, number: int) -> ForeignFrame:
        file, place = self._places[number]
        with _reading(file):
            step = read_json(file)
            capture = step["captures"][place]
            mask = _of_type(capture["annotations"], "InstanceSegmentation")
            mask_file = _beside(file, mask["filename"])
            try:
                identity = decode_identity(read_bytes(mask_file))
            except ValueError as error:
                raise InputError(f"{mask_file} {error}.") from None
            height, width, _ = identity.shape
            camera_to_world = _camera_to_world(capture)
            record = {
                "width": width,
                "height": height,
                "time_s": step.get("timestamp"),
                "camera": {
                    "K": _intrinsics(capture, width, height),
                    "world_to_camera": np.linalg.inv(camera_to_world).round(9).tolist(),
                },
                "actors": self._actors(capture, mask, camera_to_world),
            }
            image = _beside(file, capture["filename"]) if capture.get("filename") else None
            return ForeignFrame(FrameRecord.model_validate(record), identity, mask_file, image)

    def _actors(self, capture: Json, mask: Json, camera_to_world: np.ndarray) -> list[Json]:
        actors = {
            i["instanceId"]: {
                "id": i["instanceId"],
                "class": i["labelName"],
                "color": i["color"][:3],
            }
            for i in mask.get("instances") or ()
        }
        for box in _values(capture, "BoundingBox3D"):
            actors.get(box["instanceId"], {}).update(_box(box, camera_to_world))
        names = self._keypoints.names if self._keypoints else ()
        for pose in _values(capture, "Keypoint") if names else ():
            points = {names[p["index"]]: [*p["location"], p["state"]] for p in pose["keypoints"]}
            actors.get(pose["instanceId"], {})["keypoints_2d"] = points
        return [actors[key] for key in sorted(actors)]


def _numbers(file: Path) -> list[int]:
    """The sequence and the step. They are not padded, so names do not sort."""
    return [int(n) for n in re.findall(r"\d+", f"{file.parent.name} {file.name}")]


def _beside(file: Path, name: str) -> Path:
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or not parts[0] or ":" in name:
        raise InputError(f"{file} names {name}, which is outside its folder.")
    return file.parent.joinpath(*parts)


def _sizes(file: Path, capture: Json) -> list[int]:
    names = (
        capture.get("filename"),
        _of_type(capture["annotations"], "InstanceSegmentation")["filename"],
    )
    paths = [_beside(file, name) for name in names if name]
    for path in paths:
        if not path.is_file():
            raise InputError(
                f"{file} names {path.name}, which does not exist. Copy the whole folder."
            )
    return [path.stat().st_size for path in paths]


def _entries(files: list[Path], cameras: list[str]) -> Iterator[Entry]:
    steps = Counter(file.parent for file in set(files))
    several = len(set(cameras)) > 1
    for file, camera in zip(files, cameras, strict=True):
        sequence, step = _numbers(file)[:2]
        instant = f"s{sequence:06}_{step:06}"
        moves = steps[file.parent] > 1  # Perception calls even a single still a sequence
        yield Entry(
            frame=f"{instant}_{to_name(camera)}" if several else instant,
            sequence=f"s{sequence}" if moves else None,
            step=step if moves else None,
            camera=camera if several else None,
            group=instant if several else None,
        )


def _camera_to_world(capture: Json) -> np.ndarray:
    turn = _FROM_WORLD.T @ quaternion_rotation(np.array(capture["rotation"])) @ _FROM_CAMERA
    return rigid(turn, _FROM_WORLD.T @ capture["position"])


def _intrinsics(capture: Json, width: int, height: int) -> list[list[float]] | None:
    """`matrix` is a projection onto the square from -1 to 1, and not K."""
    if str(capture.get("projection")).lower() != "perspective" or not capture.get("matrix"):
        return None
    m = np.ravel(capture["matrix"]).tolist()
    return [
        [m[0] * width / 2, 0, (1 - m[2]) * width / 2],
        [0, m[4] * height / 2, (1 + m[5]) * height / 2],
        [0, 0, 1],
    ]


def _box(box: Json, camera_to_world: np.ndarray) -> Json:
    """SOLO gives a box's centre and turn in the camera's axes."""
    turn = _FROM_CAMERA @ quaternion_rotation(np.array(box["rotation"])) @ _FROM_ACTOR
    size = abs(_FROM_ACTOR.T @ box["size"])
    bottom = _FROM_CAMERA @ box["translation"] - turn[:, 2] * size[2] / 2
    to_world = camera_to_world @ rigid(turn, bottom)
    return {"actor_to_world": to_world.round(9).tolist(), "size": size.tolist()}
