"""Read one YOLO label file, and say whether Ultralytics would accept it."""

from collections.abc import Sequence

from nameframe_core.base import limits
from nameframe_core.base.files import decode_text, read_file
from nameframe_core.formats.records import UNKNOWN_CLASS, Fault, Label, LabelledImage
from nameframe_core.formats.yolo.config import MOST_CLASSES, YoloConfig

# Ultralytics compares in float32: these round to its 1.01 and -0.01, and to a finite number.
_MOST, _LEAST, _FINITE = 1.01000005, -0.0100000002, 3.4e38
_AMONG_POLYGONS = "is a box, in a file of polygons"

_Problem = tuple[str, str] | None  # the check, and what to say


def read_rows(image: LabelledImage, config: YoloConfig) -> None:
    """Give the image its labels, as far as they can be read, and the first reason to drop it."""
    labels: list[Label] = []
    image.labels, parts = labels, []
    try:
        lines = decode_text(read_file(image.label_file, limits.TABLE_BYTES)).splitlines()
    except (OSError, ValueError) as error:
        text = f"cannot be read: {getattr(error, 'strerror', error)}"
        image.faults.append(Fault("malformed_label", image.label_file, text, blocking=True))
        return
    rows = [(number, words) for number, line in enumerate(lines, 1) if (words := line.split())]
    has_polygons = not config.keypoint_shape and any(len(words) > 6 for _, words in rows)
    for number, words in rows:
        label, problem = _row(words, number, has_polygons, config)
        if problem:
            is_valid = problem[1] == _AMONG_POLYGONS and not _row(words, number, False, config)[1]
            text, own = f":{number} {problem[1]}", (len(labels),) if label else ()
            parts.append(Fault(problem[0], image.label_file, text, not is_valid, own))
        labels += [label] if label else []
    if parts:
        faulty = tuple(row for part in parts for row in part.rows)
        image.faults.append(parts[0]._replace(blocking=True, rows=faulty, parts=tuple(parts)))


def _row(
    words: list[str], number: int, has_polygons: bool, config: YoloConfig
) -> tuple[Label | None, _Problem]:
    try:
        index, *values = map(float, words)
    except ValueError:
        return None, ("malformed_label", _not_numbers(" ".join(words)))
    if len(values) == 4 and not (has_polygons or config.keypoint_shape):  # the usual row
        x, y, w, h = values
        is_valid = 0 <= x <= 1 and 0 <= y <= 1 and 0 <= w <= 1 and 0 <= h <= 1
        if is_valid and index % 1 == 0 and 0 <= index < len(config.names):
            return Label(config.names[int(index)], (x - w / 2, y - h / 2, w, h), number), None
    if not abs(index) + sum(map(abs, values)) < _FINITE:
        return None, ("malformed_label", "has a NaN or an infinite value")
    problem = _count_problem(len(words), has_polygons, config.keypoint_shape)
    is_polygon = has_polygons and (len(values) > 5 or len(values) == 2)
    if len(values) < 4 and not is_polygon:
        return None, problem
    polygons, points = [], []
    if is_polygon:
        polygons = [values[: len(values) // 2 * 2]]
        xs, ys = polygons[0][::2], polygons[0][1::2]
        left, top = min(xs), min(ys)
        w, h = max(xs) - left, max(ys) - top
        values = [left + w / 2, top + h / 2, w, h]
    else:
        x, y, w, h = values[:4]
        left, top = x - w / 2, y - h / 2
        if config.keypoint_shape and not problem:
            step = config.keypoint_shape[1]
            points = [values[start : start + step] for start in range(4, len(values), step)]
    count = len(config.names) if config.is_counted else MOST_CLASSES
    name = config.name(int(index)) if index % 1 == 0 and 0 <= index < count else None
    if name is None:
        known = f"classes run from 0 to {count - 1}"
        known = known if config.is_counted else "that is no class number"
        problem = problem or ("unknown_class", f"has class {index:g}, and {known}")
    keypoints = _named(points, config.keypoint_names.get(int(index), ())) if points else {}
    name = UNKNOWN_CLASS if name is None else name
    label = Label(name, (left, top, w, h), number, polygons=polygons, keypoints=keypoints)
    return label, problem or _range_problem(values, points)


def _named(points: list[list[float]], names: Sequence[str]) -> dict[str, Sequence[float]]:
    names = [*names, *(f"keypoint_{n}" for n in range(len(names), len(points)))]
    # With no flags, the custom is to put an absent keypoint at the origin.
    return {
        name: (x, y, flag[0] if flag else 2 * (max(x, y) > 0))
        for name, (x, y, *flag) in zip(names, points, strict=False)
    }


def _not_numbers(line: str) -> str:
    if "\0" in line:
        return "is not UTF-8 text: save it as UTF-8"
    if "," in line or ";" in line:
        return f"has commas or semicolons ({line!r:.50}); use spaces, and a point for decimals"
    return f"is not a row of numbers ({line!r:.50})"


def _count_problem(count: int, has_polygons: bool, shape: tuple[int, int] | None) -> _Problem:
    text = ""
    if shape:
        wanted = 5 + shape[0] * shape[1]
        text = "" if count == wanted else f"has {count} values, and `kpt_shape` asks for {wanted}"
    elif has_polygons and count == 5:
        text = _AMONG_POLYGONS
    elif has_polygons and count % 2 == 0:
        text = "has an odd number of coordinates; keypoints need `kpt_shape` in data.yaml"
    elif count != 5 and not (has_polygons and count > 1):
        text = f"has {count} values, and a box has 5: class, x, y, width, height"
    return ("malformed_label", text) if text else None


def _range_problem(values: list[float], points: list[list[float]]) -> _Problem:
    if min(values[2:4]) < 0:
        return "coordinates_out_of_range", "has a negative width or height"
    # With keypoints, only they have an upper bound.
    highest, lowest = max(max(p[:2]) for p in points) if points else max(values), min(values)
    if highest > _MOST or lowest < _LEAST:
        value = highest if highest > _MOST else lowest
        hint = ": these look like pixels, not fractions of the image" if highest > 2 else ""
        return "coordinates_out_of_range", f"has the coordinate {value:g}, outside 0 to 1{hint}"
    return None
