"""How the leak search grows when every image has the same background and other objects."""

import argparse
import sys
import time

import cv2
import numpy as np

from nameframe_core.derive.similar import Match, Search, View, signature

MOST_GROWTH = 1.3  # of the time for an image
_SIZE_WH = (96, 64)


def stills(count):
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.integers(60, 200, (8, 12, 3), np.uint8), _SIZE_WH, interpolation=2)
    for _ in range(count):
        image = ground.copy()
        boxes = np.hstack([rng.integers(0, (82, 50), (4, 2)), rng.integers(6, 14, (4, 2))])
        for x, y, w, h in boxes:
            image[y : y + h, x : x + w] = rng.integers(0, 256, 3)
        yield View.labelled(signature(image), rng.integers(0, 3, 4), boxes, _SIZE_WH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[2000, 20000])
    sizes, costs = parser.parse_args().sizes, []
    views = list(stills(max(sizes)))
    for size in sizes:
        start, held_out = time.process_time(), size // 5
        found = Search(views[:size], 1).closest(range(held_out), range(held_out, size))
        costs.append(1000 * (time.process_time() - start) / size)
        accused = sum(match is Match.SAME for _, match in found.values())
        print(f"{size:,} images: {costs[-1]:.2f} CPU ms each, {accused} accused", flush=True)
    return 0 if costs[1] <= MOST_GROWTH * costs[0] else 1


if __name__ == "__main__":
    sys.exit(main())
