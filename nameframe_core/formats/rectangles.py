"""The least rotated rectangle round a mask, for the formats of oriented boxes."""

import cv2
import numpy as np

from nameframe_core.dump.rle import Masks
from nameframe_core.formats.images import Size
from nameframe_core.formats.records import Label
from nameframe_core.formats.writer import Row, Sample


def row_outline(sample: Sample, row: Row) -> np.ndarray:
    """Points whose hull is that of an instance's mask. Needs the `rle` and `polygons` columns."""
    given = row["polygons"] if sample.frame.dump.header.has_given_labels else None
    label = Label(
        row["class"], (row["x"], row["y"], row["w"], row["h"]), polygons=given or (), rle=row["rle"]
    )
    points = label_outline(label, sample.record.size)
    x, y, w, h = label.box  # of a given crowd or ignore region, which may have no mask
    return np.array([(x, y), (x + w, y), (x + w, y + h), (x, y + h)]) if points is None else points


def label_outline(label: Label, size_wh: Size) -> np.ndarray | None:
    """None if it has only a box."""
    if label.polygons:
        return np.concatenate(label.rings())
    if label.rle is None or not (masks := Masks.decode([label.rle], *size_wh)).areas()[0]:
        return None
    x, y, _, _ = box = masks.boxes_xywh()[0].tolist()
    patch = masks.patch(0, box)
    rows = np.flatnonzero(patch.any(axis=1))
    ends = patch[rows].argmax(axis=1), patch.shape[1] - patch[rows, ::-1].argmax(axis=1)
    return np.concatenate([np.c_[end + x, rows + y + down] for end in ends for down in (0, 1)])


def least_rectangle(points: np.ndarray) -> np.ndarray:
    """Its four corners, clockwise in the image from the one nearest the top left."""
    order = cv2.convexHull(points.astype(np.float32), returnPoints=False).ravel().astype(int)
    hull = points[order] @ (1, 1j)
    edges = np.append(1, np.roll(hull, -1) - hull)  # upright first, so that it wins a tie
    ways = edges[edges != 0] / abs(edges[edges != 0])
    turned = hull / ways[:, None]
    areas = np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)
    best = int(np.argmax(areas <= areas.min() * (1 + 1e-9)))
    x, y = turned[best].real, turned[best].imag
    corners = np.array([x.min(), x.max(), x.max(), x.min()]) + 1j * np.repeat([y.min(), y.max()], 2)
    corners *= ways[best]
    corners = np.roll(corners, -(corners.real + corners.imag).round(6).argmin())
    return np.c_[corners.real, corners.imag]
