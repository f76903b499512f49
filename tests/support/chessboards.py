"""OpenCV as a user of rendered images: it calibrates from chessboards, and matches stereo pairs."""

import cv2
import numpy as np

import nameframe_core as nf
from nameframe_core.dump.camera import look_at, transform
from nameframe_core.dump.lenses import camera_model
from nameframe_core.dump.reader import Dump
from tests.support import scenes
from tests.support.lenses import opencv_projection

K = [[380, 0, 243], [0, 378, 177], [0, 0, 1]]
SIZE, CORNERS, SQUARE_M = (480, 360), (13, 10), 0.1
BOARD = SQUARE_M * np.c_[np.indices(CORNERS[::-1])[::-1].reshape(2, -1).T, np.zeros(130)]


def _poses(model):
    """As a careful user holds the board: whole, large, tilted, and well into each corner."""
    random, whole = np.random.default_rng(0), []
    for _ in range(3000):
        position = random.uniform((-0.6, -0.75, 0.9), (1.8, 1.65, 1.7))
        target = random.uniform((0.1, -0.05, 0), (1.1, 0.95, 0))
        xy = model.project(points := transform(look_at(position, target, 0), BOARD))
        if model.sees(points).all() and (abs(xy - np.divide(SIZE, 2)) < (226, 166)).all():
            whole.append((xy, {"position": position.tolist(), "look_at": target.tolist()}))
    for corner in np.indices((2, 2)).reshape(2, -1).T * SIZE:
        whole.sort(key=lambda each: np.linalg.norm(each[0] - corner, axis=1).min())
        yield from (pose for _, pose in whole[:5])


def calibration_errors(folder, lens):
    """The focal length's relative error, and the largest error in pixels over the image."""
    flat = {"roughness": 1, "allow_overlap": True, "labelled": False, "yaw_deg": 0}
    squares = [
        scenes.box(
            [(x - 0.5) * SQUARE_M, (y - 0.5) * SQUARE_M, 0],
            [SQUARE_M, SQUARE_M, 1e-4],
            color="#000000",
            **flat,
        )
        for x in range(CORNERS[0] + 1)
        for y in range(CORNERS[1] + 1)
        if (x + y) % 2
    ]
    model = camera_model(K, lens.get("distortion"), lens.get("fisheye"))
    first, *others = ({"resolution": SIZE, "K": K} | lens | pose for pose in _poses(model))
    scenario = {"frames": 1, "actors": squares, "camera": first, "cameras": others}
    scenario |= {"modalities": ["rgb"], "ground": {"surface": "plain", "color": "#d0d0d0"}}
    seen = []
    for frame in Dump.open(scenes.captured(folder, scenario, "boards")).frames():
        grey = cv2.cvtColor(frame.rgb(), cv2.COLOR_RGB2GRAY)
        found, corners = cv2.findChessboardCorners(grey, CORNERS, cv2.CALIB_CB_FAST_CHECK)
        if found:
            stop = cv2.TERM_CRITERIA_COUNT, 20, 0
            seen.append(cv2.cornerSubPix(grey, corners, (5, 5), (-1, -1), stop).reshape(1, -1, 2))
    places = [BOARD[None].astype(np.float32)] * len(seen)
    if "fisheye" in lens:
        fisheye = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
        flags = fisheye.CALIB_RECOMPUTE_EXTRINSIC | fisheye.CALIB_FIX_SKEW
        _, matrix, terms, *_ = cv2.fisheye.calibrate(places, seen, SIZE, None, None, flags=flags)
    else:
        _, matrix, terms, *_ = cv2.calibrateCamera(places, seen, SIZE, None, None)
    matrix[:2, 2] += 0.5
    pixels = np.mgrid[0 : SIZE[0] + 1 : 20, 0 : SIZE[1] + 1 : 20].reshape(2, -1).T
    rays = model.rays(pixels)
    theirs = opencv_projection(rays, matrix, **dict.fromkeys(lens, terms.ravel().tolist()))
    focal_error = abs(matrix.diagonal()[:2] / np.diagonal(K)[:2] - 1).max()
    return focal_error, np.linalg.norm(theirs - pixels, axis=1).max()


def stereo_errors(folder):
    """SGBM on KITTI's two images: the share matched, of that within 1 px, and the median error."""
    crates = scenes.box(None, count=8, surface="pattern")
    camera = {"resolution": [480, 300], "fov_deg": 70, "position": [-6, 0, 4], "look_at": [0, 0, 0]}
    right = {"attach_to": "main", "position": [0, -0.4, 0]}
    scenario = scenes.staged(crates, camera=camera, cameras=[right], ground={"surface": "dirt"})
    dump, out = scenes.captured(folder, scenario, "pair"), folder / "stereo"
    nf.dataset(dump, out, nf.DatasetSettings(format="kitti,sensors", val_frac=0))
    pair = [cv2.imread(str(out / f"kitti/training/image_{n}/000000.png")) for n in (2, 3)]
    theirs = cv2.StereoSGBM.create(0, 48, 5, 600, 2400, 1, 0, 10).compute(*pair)[:, 48:] / 16
    [file] = out.glob("sensors/pair_main/*/disparity.png")
    errors = abs(theirs - cv2.imread(str(file), cv2.IMREAD_UNCHANGED)[:, 48:] / 256)[theirs >= 0]
    return (theirs >= 0).mean(), (errors < 1).mean(), np.median(errors)
