"""Make the animation in docs/guides/overlays.md: `python -m tests.support.overlay_animation`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from nameframe_core import LabelRules
from nameframe_core.derive.label.stage import labels_of
from nameframe_core.derive.report.previews import COLUMNS, preview
from nameframe_core.dump.reader import Dump
from tests.support import scenes
from tests.support.augment import augmented_from, write_video
from tests.support.foreign import edit_json, read_index, write_index

OUT = Path(__file__).parents[2] / "docs/images/overlay.gif"
FRAMES = 44


def face_cam(length=22):
    """A drawn face that sways and talks."""
    for phase in np.arange(length) / length * 2 * np.pi:
        image = np.full((480, 640, 3), (44, 40, 84), np.uint8)
        x, y = 320 + round(30 * np.sin(phase)), 230
        mouth = 42, 8 + round(20 * abs(np.sin(2 * phase)))
        for centre, axes, color in (
            ((320, 500), (220, 150), (40, 150, 150)),
            ((x, y - 10), (140, 150), (20, 20, 28)),
            ((x, y + 10), (118, 138), (240, 196, 150)),
            *(((x + side * 132, y + 10), (26, 52), (220, 70, 70)) for side in (-1, 1)),
            *(((x + side * 45, y - 15), (12, 16), (20, 20, 28)) for side in (-1, 1)),
            ((x, y + 75), mouth, (130, 40, 50)),
        ):
            cv2.ellipse(image, centre, axes, 0, 0, 360, color, -1, cv2.LINE_AA)
        yield image


def still_scene(folder):
    """One render, repeated: with nothing else changing, the GIF stays small."""
    camera = {"resolution": [640, 360], "position": [-7.5, 0, 3.2], "look_at": [-0.5, 0, 0.2]}
    scenario = scenes.yard(1, camera=camera | {"fov_deg": 58}, render={"samples": 16}, seed=3)
    dump = scenes.captured(folder, scenario | {"ground": {"surface": "concrete"}})
    (line,) = read_index(dump)
    names = [f"f{number:02}" for number in range(FRAMES)]
    for name in names:
        shutil.copytree(dump / "frames" / line["frame"], dump / "frames" / name)
    write_index(dump, [line | {"frame": name} for name in names])
    edit_json(dump / "dump.json", lambda header: header.update(frames=FRAMES))
    return dump


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        video = write_video(folder / "face.mkv", face_cam())
        settings = {"overlay_scale": 0.13, "overlay_aspect_ratio": "4:3", "seed": 2}
        augmented = augmented_from(still_scene(folder), folder / "with_overlay", video, **settings)
        with labels_of(Dump.open(augmented), None, LabelRules(), None) as labels:
            images = [preview(*pair) for pair in labels.by_frame(COLUMNS)]
    palette = Image.fromarray(np.vstack(images[::6])).quantize(255, Image.Quantize.MAXCOVERAGE, 8)
    first, *rest = (
        Image.fromarray(each).quantize(palette=palette, dither=Image.Dither.NONE) for each in images
    )
    OUT.parent.mkdir(exist_ok=True)
    first.save(OUT, save_all=True, append_images=rest, duration=140, loop=0, optimize=True)


if __name__ == "__main__":
    main()
