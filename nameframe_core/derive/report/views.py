"""One frame as the gallery needs it: small images, and its labels as plain values."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from nameframe_core.derive.label.ledger import Row
from nameframe_core.derive.pages import data_uri
from nameframe_core.derive.report import previews
from nameframe_core.dump.boxes_3d import boxes_3d
from nameframe_core.dump.colors import unpack
from nameframe_core.dump.lenses import Lens
from nameframe_core.dump.modalities import (
    DEPTH,
    FLOW,
    FLOW_OCCLUSION,
    NORMALS,
)
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.reader import Frame
from nameframe_core.formats.dense import normal_colors

COLUMNS = (*previews.COLUMNS, "actor_id", "occlusion")
_LONGEST_SIDES = (1280, 960, 640, 480, 320, 160)
_STRAIGHT_PX = 24  # a lens hardly bends the edges of a smaller box
_NO_DEPTH = (24, 24, 32)

View = dict[str, Any]


def view(frame: Frame, rows: Sequence[Row], most_bytes: int) -> View:
    """The images are as large as `most_bytes` allows. The labels keep the frame's own pixels."""
    record = frame.record
    rgb = frame.rgb() if frame.entry.image else frame.identity()
    owners = previews.mask_owners(frame, rows)
    sizes = [_fitted(record.width, record.height, side) for side in _LONGEST_SIDES]
    layers: dict[str, np.ndarray | None] = {}
    depth_range = flow_px = None
    if frame.has(DEPTH.file):
        layers["depth"], depth_range = _depth(_nearest(frame.depth(), sizes[0]))
    if frame.has(NORMALS.file):
        layers["normals"] = normal_colors(_nearest(frame.load(NORMALS), sizes[0]))
    if frame.has(FLOW.file):
        layers["flow"], flow_px = _flow(frame, sizes[0])
    environment = record.environment or {}
    found: View = {
        "name": frame.name,
        "size": [record.width, record.height],
        "facts": [
            f"{key.replace('_', ' ')} {value:.2g}" if isinstance(value, float) else f"{value!s:.40}"
            for key in ("time_of_day", "weather", "rain")
            if (value := environment.get(key)) and isinstance(value, str | float)
        ]
        + ([] if frame.entry.image else ["identity buffer"]),
        "things": _things(frame, rows),
        "depthRange": depth_range,
    } | ({} if flow_px is None else {"flowRange": flow_px})
    for size in dict.fromkeys(sizes):
        png = encode_png(unpack(_nearest(owners, size)))
        found["image"] = data_uri(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
        found["owners"] = "data:image/png;base64," + base64.b64encode(png).decode()
        for name, layer in layers.items():
            if layer is not None:
                found[name] = data_uri(cv2.resize(layer, size, interpolation=cv2.INTER_AREA))
        if page_bytes(found) <= most_bytes:
            break
    return found


def page_bytes(found: View) -> int:
    return len(htmlsafe_json_dumps(found))


def _fitted(width: int, height: int, longest_side: int) -> tuple[int, int]:
    scale = min(1, longest_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _nearest(values: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Resized without blending, which would make up owners and depths."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size_wh[::-1], values.shape[:2], strict=True)
    )
    return values[rows[:, None], columns]


def _depth(metres: np.ndarray) -> tuple[np.ndarray | None, list[float] | None]:
    """Near is bright, on a logarithmic scale from the nearest point to nearly the furthest."""
    known = np.isfinite(metres) & (metres > 0)
    if not known.any():
        return None, None
    values = metres[known].astype(np.float64)
    near, far = values.min(), np.quantile(values, 0.98)
    levels = np.zeros(metres.shape, np.uint8)
    levels[known] = 255 - 215 * (np.log(values / near) / max(np.log(far / near), 1e-6)).clip(0, 1)
    rgb = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_MAGMA), cv2.COLOR_BGR2RGB)
    rgb[~known] = _NO_DEPTH
    return rgb, [float(f"{near:.3g}"), float(f"{far:.3g}")]


def _flow(frame: Frame, size_wh: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The hue is the direction, and full colour the length that it returns. The hidden is dim."""
    flow = _nearest(frame.load(FLOW), size_wh).astype(np.float32)
    known = np.isfinite(flow).all(axis=2)
    flow[~known] = 0
    lengths, angles_deg = cv2.cartToPolar(flow[..., 0], flow[..., 1], angleInDegrees=True)
    moving = lengths[lengths > 0.05]
    longest = max(float(np.quantile(moving, 0.95)) if len(moving) else 0, 1)
    light = np.ones_like(lengths)
    if frame.has(FLOW_OCCLUSION.file):
        light[_nearest(frame.load(FLOW_OCCLUSION), size_wh)] = 0.6
    hsv = np.dstack([angles_deg, np.minimum(lengths / longest, 1), light])
    rgb = np.rint(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).astype(np.uint8)
    rgb[~known] = _NO_DEPTH
    return rgb, float(f"{longest:.3g}")


def _things(frame: Frame, rows: Sequence[Row]) -> list[dict[str, Any]]:
    place = {name: number for number, name in enumerate(frame.dump.header.things)}
    solids = boxes_3d(frame.record, (row["actor_id"] for row in rows))
    things, camera = [], frame.record.camera_model
    for row in rows:
        solid = solids.get(row["actor_id"], {})
        corners, curves = solid.get("corners_2d"), None
        if corners and isinstance(camera, Lens):
            steps = 8 if max(row["w"], row["h"]) > _STRAIGHT_PX else 1
            edges = camera.project_edges(np.array(solid["corners_camera"]), steps)
            curves = [[_point(point) for point in edge] for edge in edges.tolist()]
        thing = {
            "id": str(row["actor_id"]),  # JavaScript would round a number this long
            "class": place[row["class"]],
            "box": [round(row[key], 1) for key in "xywh"],
            "rule": row["rejected"],
            "occlusion": row["occlusion"],
            "keypoints": row["keypoints"] and [round(value, 1) for value in row["keypoints"]],
            "corners": corners and [_point(corner) for corner in corners],
            "curves": curves,
        }
        things.append({key: value for key, value in thing.items() if value is not None})
    return things


def _point(xy: list[float] | None) -> list[float] | None:
    """JSON has no infinity, which a degenerate camera can give."""
    return [round(value, 1) for value in xy] if xy and all(map(math.isfinite, xy)) else None
