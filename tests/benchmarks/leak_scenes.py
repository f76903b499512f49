"""Scenes for the leak benchmark: pictures for train, and held-out ones whose sources are known."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

import nameframe_core

SAMPLES = Path(__file__).parents[3] / "shared/samples"
STILLS = 40  # of a scene: half are for train, and half are held out and no leak
CLIPS = 10
STEP_S = 0.05


@dataclass
class Scene:
    train: list = field(default_factory=list)
    held_out: list = field(default_factory=list)  # picture, kind, and index in train or None

    def add_stills(self, stills, rng):
        first, half = len(self.train), len(stills) // 2
        self.train += stills[:half]
        self.held_out += [(still, "distinct", None) for still in stills[half:]]
        for index, still in enumerate(stills[:half], first):
            self.held_out += [(alter(still, rng), alter.__name__, index) for alter in ALTERATIONS]

    def add_clip(self, frame, following):
        self.held_out.append((following, "next_frame", len(self.train)))
        self.train.append(frame)


def _bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def noise(image, rng):
    return _bytes(image + rng.normal(0, rng.uniform(2, 12), image.shape))


def jpeg(image, rng):
    options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 91))]
    return cv2.imdecode(cv2.imencode(".jpg", image, options)[1], cv2.IMREAD_COLOR)


def resize(image, rng):
    scale = rng.choice([0.5, 0.6, 0.75, 1.25, 1.5])
    method = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=method)


def brightness(image, rng):
    change = rng.choice([-1, 1]) * rng.uniform(0.08, 0.3)
    ways = image * (1 + change), image + 100 * change, 255 * (image / 255) ** (1 + change)
    return _bytes(ways[rng.integers(3)])


def combined(image, rng):
    return jpeg(resize(brightness(image, rng), rng), rng)


ALTERATIONS = noise, jpeg, resize, brightness, combined


def rendered(folder, seed, surface, light, position, height, count, speed_m_s, wander_m=0):
    """One camera, one ground and one light. The objects differ from still to still."""
    x, y, z = position
    shapes = ["box", "sphere", "cone"]
    scenario = {
        "modalities": ["rgb", "identity"],
        "render": {"samples": 8},
        "ground": {"surface": surface},
        "environment": {
            "time_of_day": light,
            "sun_azimuth_deg": 40 * seed,
            "sun_elevation_deg": 35,
        },
        "actors": [
            {"class": shape, "model": f"builtin:{shape}", "height": height, "count": count}
            for shape in shapes
        ],
    }
    view = {"position": position, "look_at": [0, 0, 0.5]}
    step = speed_m_s * STEP_S
    moved = {"position": [x + 0.6 * step, y + 0.8 * step, z], "look_at": [0, 0.4 * step, 0.5]}
    path = [{"time_s": 0, **view}, {"time_s": STEP_S, **moved}]

    def frames(name, camera, **fields):
        file = folder / f"{name}.yaml"
        camera = {"resolution": [640, 360], **camera}
        file.write_text(json.dumps({**scenario, "camera": camera, **fields}))
        nameframe_core.capture(file, folder / name)
        return [cv2.imread(str(f)) for f in sorted((folder / name).glob("frames/*/rgb.png"))]

    folder.mkdir(parents=True, exist_ok=True)
    scene = Scene()
    if wander_m:
        corners = [[value + sign * wander_m for value in position] for sign in (-1, 1)]
        view = {**view, "position": {"uniform": corners}}
    scene.add_stills(frames("stills", view, seed=seed, frames=STILLS), np.random.default_rng(seed))
    sequence = {"count": CLIPS, "step_s": STEP_S}
    clips = frames("clips", {"path": path}, seed=seed + 1000, frames=2, sequence=sequence)
    for frame, following in zip(clips[::2], clips[1::2], strict=True):
        scene.add_clip(frame, following)
    return scene


def _objects(size_wh, rng):
    """Two to four shapes, each 3% to 8% of the picture's width."""
    return [
        (rng.uniform(0.08, 0.92, 2) * size_wh, rng.uniform(0.015, 0.04) * size_wh[0], color)
        for color in rng.integers(0, 256, (rng.integers(2, 5), 3)).tolist()
    ]


def _paste(photo, objects):
    image = photo.copy()
    for index, (centre, radius, color) in enumerate(objects):
        if index % 2:
            cv2.circle(image, centre.astype(int), int(radius), color, -1, cv2.LINE_AA)
        else:
            corners = (centre - radius).astype(int), (centre + radius).astype(int)
            cv2.rectangle(image, *corners, color, -1)
    return image


def _shaken(image, rng):
    """A hand-held camera one frame later: up to 1% across, turned and zoomed a little."""
    height, width = image.shape[:2]
    move = cv2.getRotationMatrix2D(
        (width / 2, height / 2), rng.uniform(-0.3, 0.3), rng.uniform(0.995, 1.005)
    )
    move[:, 2] += rng.uniform(-0.01, 0.01, 2) * (width, height)
    return noise(cv2.warpAffine(image, move, (width, height), borderMode=cv2.BORDER_REFLECT), rng)


def pasted(_, seed, photos):
    """Each photograph is a fixed background for several pictures with different objects."""
    rng, scene = np.random.default_rng(seed), Scene()
    for file in sorted((SAMPLES / "backgrounds").glob("*.jpg"))[photos]:
        photo = cv2.imread(str(file))
        size = np.array(photo.shape[1::-1])
        scene.add_stills([_paste(photo, _objects(size, rng)) for _ in range(4)], rng)
        objects = _objects(size, rng)
        later = [(c + rng.uniform(-0.01, 0.01, 2) * size, r, color) for c, r, color in objects]
        still_camera = rng.random() < 0.5
        following = noise(_paste(photo, later), rng)
        scene.add_clip(
            _paste(photo, objects),
            following if still_camera else _shaken(_paste(photo, objects), rng),
        )
    return scene


def desk(_, seed):
    """Photographs of one cluttered desk, from viewpoints that are well apart."""
    rng, scene = np.random.default_rng(seed), Scene()
    files = sorted((SAMPLES / "real_photos/images/val").glob("*.jpg"))[::3]
    photos = [cv2.imread(str(files[index])) for index in rng.permutation(len(files))]
    scene.add_stills(photos[CLIPS:], rng)
    for photo in photos[:CLIPS]:
        scene.add_clip(photo, _shaken(photo, rng))
    return scene


# Each scene is how to make it, and the arguments that follow its folder.
TUNING = {
    "concrete": (rendered, 1, "concrete", "day", [-8, 0, 3], 0.6, 2, 1.5),
    "planks": (rendered, 2, "planks", "golden", [-6, 3, 4], 0.35, 1, 1),
    "dark": (rendered, 3, "dirt", "night", [-7, -2, 2], 0.5, 2, 2),
    "wander-a": (rendered, 5, "tiles", "day", [-9, 1, 1.5], 0.4, 1, 3, 0.3),
    "photos-a": (pasted, 4, slice(0, 20)),
}
SCORED = {
    "grass": (rendered, 11, "grass", "day", [-7, 2, 2.5], 0.5, 2, 1.5),
    "tiles": (rendered, 12, "tiles", "dusk", [-5, -5, 5], 0.4, 1, 1),
    "plain": (rendered, 13, "plain", "golden", [-9, 1, 2], 0.7, 1, 2),
    "night": (rendered, 14, "stripes", "night", [-6, 0, 3], 0.5, 3, 1),
    "wander-b": (rendered, 17, "planks", "day", [-8, -3, 2], 0.5, 1, 2, 0.2),
    "photos-b": (pasted, 15, slice(20, 40)),
    "desk": (desk, 16),
}
