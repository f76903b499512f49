"""Read a camera's calibration, as OpenCV's FileStorage, ROS or Kalibr writes it in YAML."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from nameframe_core.base import limits
from nameframe_core.base.documents import read_text
from nameframe_core.base.errors import InputError
from nameframe_core.dump.lenses import DISTORTION_LENGTHS
from nameframe_core.dump.records import Matrix3

# Keys and models are compared in lower case, without their separators.
_MATRIX = ("camera_matrix", "k", "mtx", "intrinsic_matrix", "intrinsics")
_TERMS = (
    *("distortion_coefficients", "distortion_coeffs", "distortion_parameters", "distortion"),
    *("dist_coeffs", "dist_coeff", "dist_coefs", "dist_coef", "dist", "d"),
)
_FISHEYE = ("equidistant", "equi", "fisheye", "kannalabrandt")
_PLAIN = ("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "brownconrady", "none")


@dataclass(frozen=True)
class Calibration:
    K: Matrix3  # with pixel centres at half-integers
    size_wh: tuple[int, int] | None
    distortion: tuple[float, ...] | None
    fisheye: tuple[float, ...] | None


def read_calibration(path: Path) -> Calibration:
    """Raises InputError, with the file and what is wrong in it."""
    text = read_text(path, limits.YAML_BYTES)
    try:
        return _calibration(_fields(text))
    except ValueError as error:
        raise InputError(f"{path} {error}") from None


def _plain(word: object) -> str:
    return re.sub(r"[\W_]", "", word.lower()) if isinstance(word, str) else ""


def _fields(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("<"):
        raise ValueError("is XML. Have cv2.FileStorage write it to a .yaml file.")
    # OpenCV's first line is no valid YAML, and `rostopic echo` ends each message with dashes.
    text = re.sub(r"%YAML[: ]1\.\d", "", text, count=1)
    try:
        content = next(filter(None, YAML(typ="base", pure=True).load_all(text)), None)
    except (YAMLError, RecursionError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(
            f"is not valid YAML{f', at line {mark.line + 1}' if mark else ''}."
        ) from None
    if "data: !!binary" in text:
        raise ValueError("holds its numbers in base64. Write it without FILE_STORAGE_BASE64.")
    if isinstance(content, dict) and ("cam1" in content or {"M1", "M2"} <= content.keys()):
        raise ValueError("holds several cameras. Save each one's fields in a file of its own.")
    if isinstance(content, dict) and len(content) == 1:  # as under Kalibr's `cam0`
        content = next(
            (v for v in content.values() if isinstance(v, dict) and "data" not in v), content
        )
    return (
        {_plain(key): value for key, value in content.items()} if isinstance(content, dict) else {}
    )


def _numbers(fields: dict[str, Any], *keys: str) -> list[float] | None:
    """Under the first of `keys` that is there: a number, a list, rows, or a matrix's `data`."""
    if (key := next((key for key in map(_plain, keys) if key in fields), None)) is None:
        return None
    value = fields[key].get("data") if isinstance(fields[key], dict) else fields[key]
    rows = value[:99] if isinstance(value, list) else [value]
    items = [item for row in rows for item in (row[:99] if isinstance(row, list) else [row])]
    try:
        numbers = [float(item) for item in items]
    except (TypeError, ValueError):
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"has something other than numbers in its {keys[0]}. Calibrate again.")
    return numbers


def _calibration(fields: dict[str, Any]) -> Calibration:
    matrix = _numbers(fields, *_MATRIX)
    if matrix and len(matrix) == 4 and "intrinsics" in fields:
        matrix = [matrix[0], 0, matrix[2], 0, matrix[1], matrix[3], 0, 0, 1]
    if not matrix or len(matrix) != 9:
        raise ValueError(
            "has no `camera_matrix` of 3 x 3 numbers. Name OpenCV's or ROS's YAML file."
        )
    fx, skew, cx, lower, fy, cy, a, b, c = matrix
    terms = _numbers(fields, *_TERMS)
    if terms is None:
        raise ValueError("has no `distortion_coefficients`. For a pinhole, add them as [].")
    is_fisheye = _is_fisheye(fields, terms)
    if is_fisheye and not any(terms[4:]):  # ROS drivers pad them to plumb_bob's five
        terms = terms[:4]
    if terms and len(terms) not in ((4,) if is_fisheye else DISTORTION_LENGTHS):
        wanted = "a fisheye has 4" if is_fisheye else "OpenCV has 4, 5, 8, 12 or 14"
        raise ValueError(f"has {len(terms)} distortion coefficients, and {wanted}.")
    if not any(matrix):
        raise ValueError("has a camera matrix of zeros, so the camera is not calibrated yet.")
    K = (fx, skew, cx + 0.5), (lower, fy, cy + 0.5), (a, b, c)
    return Calibration(
        *_as_published(fields, K),
        None if is_fisheye else tuple(terms),
        tuple(terms or [0.0] * 4) if is_fisheye else None,
    )


def _as_published(fields: dict[str, Any], K: Matrix3) -> tuple[Matrix3, tuple[int, int] | None]:
    """A CameraInfo describes the whole sensor, and its images are cut to `roi` and then binned."""
    size, roi = _size(fields), fields.get("roi")
    roi = {_plain(key): value for key, value in roi.items()} if isinstance(roi, dict) else {}
    left, top, width, height = (
        _pixels(roi, n) for n in ("x_offset", "y_offset", "width", "height")
    )
    across, down = (_pixels(fields, f"binning_{axis}") or 1 for axis in "xy")
    (fx, skew, cx), (lower, fy, cy), last = K
    K = (
        (fx / across, skew / across, (cx - left) / across),
        (lower, fy / down, (cy - top) / down),
        last,
    )
    return K, size and (max((width or size[0]) // across, 1), max((height or size[1]) // down, 1))


def _pixels(fields: dict[str, Any], key: str) -> int:
    number, *more = _numbers(fields, key) or [0]
    if more or not (0 <= number <= limits.IMAGE_SIDE_PX and number == int(number)):
        raise ValueError(f"has the {key} {number:g}. Give a whole number of pixels.")
    return int(number)


def _is_fisheye(fields: dict[str, Any], terms: list[float]) -> bool:
    known = "plumb_bob, rational_polynomial and equidistant"
    # Some releases of ROS's calibrator write the distortion model as `camera_model`.
    kind = fields.get("cameramodel", "pinhole")
    if _plain(kind) not in ("pinhole", *_FISHEYE, *_PLAIN):
        raise ValueError(f"has the camera model {kind!s:.40}. NameFrame has {known}.")
    if model := _plain(fields.get("distortionmodel")):
        if model not in _FISHEYE + _PLAIN:
            named = fields["distortionmodel"]
            raise ValueError(f"has the distortion model {named:.40}. NameFrame has {known}.")
        return model in _FISHEYE
    if flag := _plain(fields.get("fisheyemodel", fields.get("fisheye"))):
        return flag not in ("0", "false", "no")
    if len(terms) == 4 and _plain(kind) == "pinhole":
        raise ValueError(
            "has 4 coefficients, which could be either of two lenses. Add the line "
            "`distortion_model: equidistant` for a fisheye, or `distortion_model: plumb_bob`."
        )
    return _plain(kind) in _FISHEYE


def _size(fields: dict[str, Any]) -> tuple[int, int] | None:
    sides = _numbers(fields, "image_size", "resolution", "camera_resolution") or [
        side
        for name in ("width", "height")
        for side in _numbers(fields, f"image_{name}", name) or ()
    ]
    if not sides:
        return None
    if len(sides) != 2 or not all(1 <= n <= limits.IMAGE_SIDE_PX and n == int(n) for n in sides):
        raise ValueError(f"has the image size {sides}. Give `image_width` and `image_height`.")
    return int(sides[0]), int(sides[1])
