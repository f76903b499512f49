"""How many altered copies of `--real`'s photographs are found, and how many others are accused.

python -m tests.benchmarks.bench_crops [SAMPLES]
"""

import io
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from nameframe_core.derive.similar.crops import find_crops
from nameframe_core.dump.images import decode_grey, opencv_on_one_thread, thumbnail
from tests.support.outside import SHARED

LEAST_RECALL = 0.9  # of each kind of copy
random = np.random.default_rng(0)


def saved(image, quality=90, form="JPEG"):
    image.save(buffer := io.BytesIO(), form, quality=quality)
    return buffer.getvalue()


def cropped(image, least=0.4, most=0.9):
    """Each side keeps its own share."""
    size = (random.uniform(least, most, 2) * image.size).astype(int)
    corner = (random.random(2) * (image.size - size)).astype(int)
    return image.crop((*corner, *(corner + size)))


def turned(image):
    return image.transpose(random.choice(list(Image.Transpose)))


def resized(image):
    return ImageOps.scale(image, 2 ** random.uniform(-1.5, 1))


COPIES = {
    "cropped to 90-99% a side": lambda i: saved(cropped(i, 0.9, 0.99)),
    "cropped to 40-90%": lambda i: saved(cropped(i)),
    "cropped to 25-40%": lambda i: saved(cropped(i, 0.25, 0.4)),
    "cropped and resized": lambda i: saved(resized(cropped(i))),
    "cropped and made square": lambda i: saved(cropped(i, 0.6).resize((416, 416))),
    "cropped and flipped or turned": lambda i: saved(turned(cropped(i))),
    "cropped, as JPEG of quality 20": lambda i: saved(cropped(i), 20),
    "cropped and brightened": lambda i: saved(ImageEnhance.Brightness(cropped(i)).enhance(1.25)),
    "cropped, resized, flipped, as WebP": lambda i: saved(turned(resized(cropped(i))), 60, "WEBP"),
    "letterboxed": lambda i: saved(ImageOps.pad(i, (512, 512))),
}


def accused(backdrops, photographs):
    thumbnails = [decode_grey(thumbnail(decode_grey(data))) for data in backdrops]
    readers = [partial(decode_grey, data) for data in photographs]
    return len({n for n, _ in find_crops(thumbnails, readers, 1)})


def main(samples):
    desk, others = (
        [Image.open(file).convert("RGB") for file in sorted((samples / folder).glob("*.jpg"))]
        for folder in ("catalogue/photos/val", "backgrounds")
    )
    is_met = True
    for title, images, unrelated in (("desk", desk, others), ("backgrounds", others, desk)):
        photographs = [saved(image) for image in images]
        cases = {name: (map(copy, images), photographs) for name, copy in COPIES.items()}
        cases["the photograph is the crop"] = photographs, [saved(cropped(i, 0.5)) for i in images]
        for name, (backdrops, known) in cases.items():
            found = accused(list(backdrops), known)
            print(f"{title}, {name}: {found} of {len(images)} found")
            is_met &= found >= LEAST_RECALL * len(images)
        innocent = [copy(image) for copy in (saved, *COPIES.values()) for image in unrelated]
        began = time.process_time()
        alarms = accused(innocent, photographs)
        took = time.process_time() - began
        print(f"{title}, unrelated images: {alarms} of {len(innocent)} accused, in {took:.1f} s")
        is_met &= not alarms
    halves = [[saved(image) for image in desk[start::2]] for start in (0, 1)]
    print(f"other photographs of the desk: {accused(*halves)} of {len(halves[0])} accused")
    return is_met


if __name__ == "__main__":
    with opencv_on_one_thread():
        sys.exit(int(not main(Path(sys.argv[1]) if sys.argv[1:] else SHARED / "samples")))
