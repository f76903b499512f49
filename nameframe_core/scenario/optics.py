"""Compile a camera's image size, intrinsics, lens and exposure."""

import math
from typing import Any

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError
from nameframe_core.dump.lenses import Lens, camera_model
from nameframe_core.dump.records import Matrix3
from nameframe_core.scenario.calibration import read_calibration
from nameframe_core.scenario.files import locate
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Camera, Exposure
from nameframe_core.world.draws import Drawn, outcomes
from nameframe_core.world.plan import CameraPlan

_Path = tuple[str | int, ...]
_WIDEST = 0.04  # a focal length over the side of the image, at about 170 degrees
_LENS_FIELDS = ("fov_deg", "k", "distortion", "fisheye", "calibration")


def compile_optics(
    reading: CompileContext, at: _Path, camera: Camera, parent: CameraPlan | None
) -> dict[str, Any]:
    """Fields of a CameraPlan. A camera on a rig takes from its `parent` what it leaves out."""
    size, is_sized = camera.resolution, reading.sets(*at, "resolution")
    size = (parent.width, parent.height) if parent and not is_sized else size
    K: Matrix3 | None
    if camera.calibration:
        source = "calibration"
        for other in (field for field in _LENS_FIELDS[:-1] if reading.sets(*at, field)):
            raise reading.error((*at, other), "has no effect beside `calibration`. Remove it.")
        size, K, distortion, fisheye = _calibrated(reading, at, camera, is_sized)
    elif parent and not any(reading.sets(*at, field) for field in _LENS_FIELDS):
        source, distortion, fisheye = "resolution", parent.distortion, parent.fisheye
        K = parent.K and _resized(reading, at, parent.K, (parent.width, parent.height), size)
    else:
        source, K, distortion, fisheye = "k", camera.k, camera.distortion, camera.fisheye
        if distortion and fisheye:
            raise reading.error((*at, "fisheye"), "and `distortion` are two lenses. Keep one.")
    width, height = size
    if width * height > limits.IMAGE_PIXELS:
        problem = f"asks for {width * height:,} pixels; the limit is {limits.IMAGE_PIXELS:,}."
        raise reading.error((*at, "resolution"), problem)
    if K:
        _check_intrinsics(reading, (*at, source), K, size, may_skew=bool(fisheye))
    distortion = distortion if any(distortion or ()) else None
    shared = parent if source == "resolution" and not K else None
    fov_deg = None if K else shared.fov_deg if shared else camera.fov_deg
    if isinstance(lens := camera_model(K or np.eye(3), distortion, fisheye), Lens):
        field = source if source != "k" else "fisheye" if fisheye else "distortion"
        _check_folds(reading, (*at, field), lens, size, fov_deg)
    optics = {"K": K, "fov_deg": fov_deg, "distortion": distortion, "fisheye": fisheye}
    return optics | {"width": width, "height": height, "shares_fov": bool(shared)}


def _calibrated(
    reading: CompileContext, at: _Path, camera: Camera, is_sized: bool
) -> tuple[tuple[int, int], Matrix3, tuple[float, ...] | None, tuple[float, ...] | None]:
    field = (*at, "calibration")
    path = locate(reading, str(camera.calibration), field)
    try:
        found = read_calibration(path)
    except InputError as error:
        raise reading.error(field, f"cannot be used: {error}") from None
    if not (size := camera.resolution if is_sized else found.size_wh):
        raise reading.error(field, f"names {path}, which has no image size. Give `resolution`.")
    K = _resized(reading, at, found.K, found.size_wh or size, size)
    return size, K, found.distortion, found.fisheye


def _resized(
    reading: CompileContext, at: _Path, K: Matrix3, old: tuple[int, int], new: tuple[int, int]
) -> Matrix3:
    """The same view at another resolution. Another shape would be a crop, of unknown place."""
    across, down = new[0] / old[0], new[1] / old[1]
    if abs(across - down) * min(old) > 1:
        problem = f"has another shape than the {old[0]} x {old[1]} that its lens is calibrated for."
        raise reading.error((*at, "resolution"), f"{problem} Scale both sides alike.")
    (fx, skew, cx), (lower, fy, cy), last = K
    return (fx * across, skew * across, cx * across), (lower, fy * down, cy * down), last


def _check_intrinsics(
    reading: CompileContext, field: _Path, K: Matrix3, size: tuple[int, int], may_skew: bool
) -> None:
    (fx, skew, cx), (lower, fy, cy), last = K
    width, height = size
    its = "" if field[-1] == "k" else "has a camera matrix that "
    if (skew and not may_skew) or lower or last != (0, 0, 1) or min(fx, fy) <= 0:
        problem = "should be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above 0."
        raise reading.error(field, its + problem)
    if min(fx / width, fy / height) < _WIDEST or not (0 <= cx <= width and 0 <= cy <= height):
        problem = f"does not fit {width} x {height}. Give it in pixels, with its `resolution`."
        raise reading.error(field, its + problem)
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > 0.1:
        problem = f"has its centre far from that of {width} x {height}. Check `resolution`."
        reading.warn(field, problem)


def _check_folds(
    reading: CompileContext, field: _Path, lens: Lens, size: tuple[int, int], fov_deg: Drawn
) -> None:
    widest = lens.with_fov(*size, max(outcomes(fov_deg))) if fov_deg else lens
    if not (widest and widest.covers(*size)):
        remedy = "narrow `fov_deg`" if fov_deg else "calibrate with the board in the corners too"
        raise reading.error(
            field,
            f"folds the image over itself: the lens turns back {math.degrees(lens.limit_rad):.0f}° "
            f"from its axis, short of the corners of {size[0]} x {size[1]}. Check the order of "
            f"the coefficients, or {remedy}.",
        )


def compile_exposure(
    reading: CompileContext, at: _Path, camera: Camera, step_s: float | None
) -> dict[str, Drawn]:
    if "rgb" not in reading.scenario.modalities:
        return {}
    given, at = values_of(camera.exposure, Exposure), (*at, "exposure")
    most = {name: max(outcomes(value)) for name, value in given.items()}
    if "focus_m" in given and "aperture_m" not in given:
        raise reading.error((*at, "focus_m"), "has no effect without `aperture_m`. Add that.")
    if most.get("aperture_m") and "focus_m" not in given:
        raise reading.error((*at, "aperture_m"), "needs `focus_m`, the depth that is sharp.")
    if most.get("readout_s") and "flow" in reading.scenario.modalities:
        problem = "gives each row an instant of its own, and `flow` is between two. Remove one."
        raise reading.error((*at, "readout_s"), problem)
    if step_s and (open_s := most.get("time_s", 0) + most.get("readout_s", 0)) > 2 * step_s + 1e-9:
        problem = f"can last {open_s:g} s, which is over two steps. Shorten it, or raise `step_s`."
        raise reading.error(at, problem)
    return given


def has_open_shutter(reading: CompileContext) -> bool:
    """Whether motion shows within a frame, as it then does in a still too."""
    cameras = [("camera",), *(("cameras", n) for n in range(len(reading.scenario.cameras)))]
    return any(reading.sets(*at, "exposure", f) for at in cameras for f in ("time_s", "readout_s"))
