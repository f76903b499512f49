"""Read one YOLO label file, and say whether Ultralytics would accept it."""

from dataclasses import dataclass, field

import numpy as np

# Ultralytics compares in float32, and so must we to agree with it at the very limit.
_MOST, _LEAST = np.float32(1.01), np.float32(-0.01)
_MOST_CLASSES = 100_000  # where the dataset does not list them


@dataclass
class Rows:
    """A file's rows, as far as they can be read. Coordinates are fractions of the image."""

    lines: list[int] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)  # -1 is unknown
    boxes_xywh: list[tuple[float, float, float, float]] = field(default_factory=list)
    keypoints: list[np.ndarray] = field(default_factory=list)
    polygons: int = 0
    fault: tuple[str, str] | None = None  # the first reason to drop the image: check and text
    faulty: list[int] = field(default_factory=list)  # the rows that give such a reason


def read_rows(data: bytes, classes: int | None, keypoint_shape: tuple[int, int] | None) -> Rows:
    rows = Rows()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        rows.fault = "malformed_label", "is not UTF-8 text: save it as UTF-8"
        return rows
    lines = [(n, line.split()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if keypoint_shape is None and (sound := _sound_boxes(lines, classes)):
        return sound
    has_polygons = keypoint_shape is None and any(len(words) > 6 for _, words in lines)
    for number, words in lines:
        fault: tuple[str, str] | None
        try:
            with np.errstate(over="ignore"):
                values = np.array(words, np.float32)
        except ValueError:
            fault = "malformed_label", _not_numbers(words)
        else:
            fault = _shape_fault(values, has_polygons, keypoint_shape)
            if len(values) >= 5 and np.isfinite(values).all():
                is_polygon = has_polygons and len(values) > 6
                centre_size = _polygon_box(values) if is_polygon else values[1:5]
                points = None
                if keypoint_shape and not fault:
                    points = values[5:].reshape(keypoint_shape)
                    rows.keypoints.append(points)
                fault = fault or _value_fault(values[0], centre_size, points, classes)
                if fault:
                    rows.faulty.append(len(rows.lines))
                x, y, w, h = centre_size.tolist()
                rows.lines.append(number)
                rows.classes.append(int(values[0]) if _is_class(values[0], classes) else -1)
                rows.boxes_xywh.append((x - w / 2, y - h / 2, w, h))
                rows.polygons += is_polygon
        if fault and not rows.fault:
            rows.fault = fault[0], f":{number} {fault[1]}"
    return rows


def _sound_boxes(lines: list[tuple[int, list[str]]], classes: int | None) -> Rows | None:
    """The usual file, read in one go. None if any row needs a closer look."""
    if {len(words) for _, words in lines} != {5}:
        return None
    try:
        with np.errstate(over="ignore"):
            values = np.array([words for _, words in lines], np.float32)
    except ValueError:
        return None
    labels, boxes = values[:, 0], values[:, 1:]
    if not (values.min() >= 0 and boxes.max() <= 1 and labels.max() < (classes or _MOST_CLASSES)):
        return None
    if (labels % 1).any():
        return None
    corners = [(x - w / 2, y - h / 2, w, h) for x, y, w, h in boxes.tolist()]
    return Rows([number for number, _ in lines], labels.astype(int).tolist(), corners)


def _not_numbers(words: list[str]) -> str:
    line = " ".join(words)
    if "\0" in line:
        return "is not UTF-8 text: save it as UTF-8"
    if "," in line or ";" in line:
        return f"has commas or semicolons ({line!r:.50}); use spaces, and a point for decimals"
    return f"is not a row of numbers ({line!r:.50})"


def _shape_fault(
    values: np.ndarray, has_polygons: bool, keypoint_shape: tuple[int, int] | None
) -> tuple[str, str] | None:
    count = len(values)
    if not np.isfinite(values).all():
        text = "has a NaN or an infinite value"
    elif keypoint_shape:
        wanted = 5 + keypoint_shape[0] * keypoint_shape[1]
        text = "" if count == wanted else f"has {count} values, and `kpt_shape` asks for {wanted}"
    elif has_polygons and count == 5:
        text = "is a box, in a file of polygons"
    elif has_polygons and count % 2 == 0:
        text = "has an odd number of coordinates; keypoints need `kpt_shape` in data.yaml"
    elif count < 5 or count == 6:
        text = f"has {count} values, and a box has 5: class, x, y, width, height"
    else:
        text = ""
    return ("malformed_label", text) if text else None


def _polygon_box(values: np.ndarray) -> np.ndarray:
    points = values[1 : len(values) - 1 + len(values) % 2].reshape(-1, 2)
    low, high = points.min(axis=0), points.max(axis=0)
    with np.errstate(over="ignore"):
        return np.concatenate([(low + high) / 2, high - low])


def _is_class(value: np.float32, classes: int | None) -> bool:
    return bool(value % 1 == 0 and 0 <= value < (classes or _MOST_CLASSES))


def _value_fault(
    label: np.float32, box: np.ndarray, keypoints: np.ndarray | None, classes: int | None
) -> tuple[str, str] | None:
    if not _is_class(label, classes):
        known = f"classes run from 0 to {classes - 1}" if classes else "that is no class number"
        return "unknown_class", f"has class {label:g}, and {known}"
    if box[2:].min() < 0:
        return "coordinates_out_of_range", "has a negative width or height"
    # With keypoints, only they have an upper bound.
    highest = box.max() if keypoints is None else keypoints[:, :2].max()
    lowest = box.min() if keypoints is None else min(box.min(), keypoints.min())
    if highest > _MOST or lowest < _LEAST:
        value = highest if highest > _MOST else lowest
        hint = ": these look like pixels, not fractions of the image" if highest > 2 else ""
        return "coordinates_out_of_range", f"has the coordinate {value:g}, outside 0 to 1{hint}"
    return None
