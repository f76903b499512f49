"""The whole of `augment`, beside decoding and re-encoding the same images with OpenCV."""

import shutil
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.augment.stage import augment
from tests.benchmarks.timing import CACHE, cpu_seconds, crowded_dump
from tests.support import scenes
from tests.support.augment import folders, write_video
from tests.support.foreign import rehash

FRAMES = 12


def recode(dump, out):
    """The image and the identity buffer of each frame, with OpenCV's own settings."""
    out.mkdir()
    for folder in folders(dump):
        for file in [*folder.glob("rgb.*"), folder / "seg.png"]:
            cv2.imwrite(str(out / f"{folder.name}_{file.name}"), cv2.imread(str(file)))


def measure(title, dump, video, scratch):
    settings = AugmentSettings(overlay_video_path=video, overlay_scale=0.225, seed=0, lossless=True)
    with TemporaryDirectory(dir=scratch) as outputs:
        places = (Path(outputs, str(number)) for number in count())
        rivals = {
            "augment": lambda: augment(dump, next(places), settings, workers=1),
            "recode": lambda: recode(dump, next(places)),
        }
        seconds = cpu_seconds(rivals, 3)
    ours, theirs = (1000 * seconds[name] / len(folders(dump)) for name in rivals)
    print(f"{title}, CPU ms a frame")
    print(f"  augment {ours:.1f}; decoding and re-encoding {theirs:.1f}")
    print(f"  {ours / theirs:.2f} x (target: at most 1.5)")


def main():
    cv2.setNumThreads(1)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        large = crowded_dump(scratch / "large", FRAMES)
        view = cv2.imread(str(folders(large)[0] / "rgb.png"))
        pan = (view[200:920, 8 * n : 8 * n + 1280] for n in range(50))
        video = write_video(scratch / "720p.mp4", pan)
        measure("1920 x 1080, amodal masks", large, video, scratch)

        rendered = folders(CACHE / "crowded")
        for number, folder in enumerate(folders(large)):
            shutil.copy(rendered[number % len(rendered)] / "depth.npy", folder)
        rehash(large)
        measure("1920 x 1080, amodal masks and depth", large, video, scratch)

        small = scenes.captured(CACHE, scenes.yard(2 * FRAMES, (640, 360)), "small_yard")
        measure("640 x 360, amodal masks and depth", small, video, scratch)

        for file in large.glob("frames/*/rgb.png"):
            cv2.imwrite(str(file.with_suffix(".jpg")), cv2.imread(str(file)))
            for unwanted in (file, file.with_name("depth.npy")):
                unwanted.unlink()
        rehash(large)
        measure("1920 x 1080 in JPEG, amodal masks", large, video, scratch)


if __name__ == "__main__":
    main()
