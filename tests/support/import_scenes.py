"""A small world whose every pixel follows from arithmetic, and readers for what an import wrote.

None of this uses the code under test.
"""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support.foreign import read_index

W, H, FOV = 128, 96, 70
FOCAL = W / 2 / np.tan(np.radians(FOV / 2))
K = np.array([[FOCAL, 0, W / 2], [0, FOCAL, H / 2], [0, 0, 1]])
GROUND = 3  # its number in `Scene.ids`; the sky is 0


@dataclass(frozen=True)
class Box:
    bottom: np.ndarray
    yaw: float
    size: np.ndarray

    @property
    def axes(self):
        """Columns: forward, left, up."""
        return Rotation.from_euler("z", self.yaw, degrees=True).as_matrix()

    @property
    def centre(self):
        return self.bottom + np.array([0, 0, self.size[2] / 2])


class Scene:
    """Boxes 1 and 2 on a ground plane, in metres east, north and up. Time moves the boxes."""

    yaw, pitch, roll = 30, -15, 4

    def __init__(self, step=0, shift=0.0):
        self.position = np.array([-5.0, -3.0 + shift, 2.0])
        angles = [self.yaw, -self.pitch, self.roll]
        self.body = Rotation.from_euler("ZYX", angles, degrees=True).as_matrix()
        self.forward, self.right, self.up = self.body[:, 0], -self.body[:, 1], self.body[:, 2]
        self.boxes = {
            1: Box(np.array([0.3 * step, 1.5, 0]), 20, np.array([2.0, 1.0, 1.2])),
            2: Box(np.array([0.5, -1.5 - 0.2 * step, 0]), -50, np.array([0.6, 0.9, 1.8])),
        }
        y, x = np.indices((H, W)) + 0.5
        rays = np.stack([(x - W / 2) / FOCAL, (y - H / 2) / FOCAL, np.ones((H, W))], axis=-1)
        rays = rays @ self.world_to_camera[:3, :3]
        ground = -self.position[2] / rays[..., 2]
        hits = {GROUND: np.where((ground > 0) & (ground < 30), ground, np.inf)}
        for number, box in self.boxes.items():
            start, along = (self.position - box.centre) @ box.axes, rays @ box.axes
            a, b = (-box.size / 2 - start) / along, (box.size / 2 - start) / along
            enters, leaves = np.minimum(a, b).max(axis=-1), np.maximum(a, b).min(axis=-1)
            hits[number] = np.where(enters < leaves, enters, np.inf)
        self.depth = np.min(list(hits.values()), axis=0)
        self.range = self.depth * np.linalg.norm(rays, axis=-1)
        nearest = np.array(list(hits))[np.argmin(list(hits.values()), axis=0)]
        self.ids = np.where(np.isinf(self.depth), 0, nearest)
        noise = np.random.default_rng([step, int(shift * 10)]).integers(0, 12, (H, W, 3))
        shades = [(120, 170, 230), (200, 60, 40), (40, 60, 190), (90, 110, 80)]
        self.rgb = (self.paint(shades) + noise).astype(np.uint8)

    @property
    def world_to_camera(self):
        matrix = np.eye(4)
        matrix[:3, :3] = [self.right, -self.up, self.forward]
        matrix[:3, 3] = -matrix[:3, :3] @ self.position
        return matrix

    @property
    def opengl_to_world(self):
        matrix = np.eye(4)
        matrix[:3] = np.stack([self.right, self.up, -self.forward, self.position], axis=1)
        return matrix

    def paint(self, values, dtype=np.uint8):
        """A value for the sky, each box and the ground."""
        return np.array(values, dtype)[self.ids]

    def box(self, number):
        return extent(self.ids == number)

    def area(self, number):
        return int((self.ids == number).sum())


def extent(mask):
    y, x = np.nonzero(mask)
    return [int(n) for n in (x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1)]


def save(path, content, palette=None):
    """An array as an image or .npy, or anything else as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix.lower() == ".json":
        path.write_text(json.dumps(content, default=lambda value: value.tolist()))
    else:
        image = Image.fromarray(content)
        if palette is not None:
            image.putpalette(np.array(palette, np.uint8).tobytes())
        image.save(path)
    return path


class Imported:
    """One frame of a dump."""

    def __init__(self, dump, line):
        self.line, self.folder = line, dump / "frames" / line["frame"]
        self.record = json.loads((self.folder / "frame.json").read_text())
        self.actors = {actor["id"]: actor for actor in self.record["actors"]}
        self.stats = self.record.get("validation", {})
        self.seg = np.asarray(Image.open(self.folder / "seg.png"))

    def mask(self, actor_id):
        return (self.seg == self.actors[actor_id]["color"]).all(axis=-1)

    def of_class(self, name):
        return [actor for actor in self.actors.values() if actor["class"] == name]

    def class_mask(self, name):
        return np.any([self.mask(actor["id"]) for actor in self.of_class(name)], axis=0)

    @property
    def depth(self):
        return np.load(self.folder / "depth.npy")

    def assert_camera(self, scene):
        np.testing.assert_allclose(self.record["camera"]["K"], K, atol=1e-4)
        found = self.record["camera"]["world_to_camera"]
        np.testing.assert_allclose(found, scene.world_to_camera, atol=1e-5)

    def assert_box(self, actor_id, box):
        actor = self.actors[actor_id]
        pose = np.array(actor["actor_to_world"])
        np.testing.assert_allclose(pose[:3, :3], box.axes, atol=1e-5)
        np.testing.assert_allclose(pose[:3, 3], box.bottom, atol=1e-5)
        np.testing.assert_allclose(actor["size"], box.size, atol=1e-5)


def frames(dump):
    return [Imported(dump, line) for line in read_index(dump)]


def kinds(dump):
    return {c["name"]: c["kind"] for c in json.loads((dump / "dump.json").read_text())["classes"]}
