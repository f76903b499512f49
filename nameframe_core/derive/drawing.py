"""Draw labels on images, for people to look at."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nameframe_core.dump.records import Color


@dataclass(frozen=True)
class Mark:
    box_xywh: tuple[float, float, float, float]
    text: str
    color: Color
    keypoints: Sequence[float] = ()  # x, y and COCO visibility, in a row
    skeleton: Sequence[tuple[int, int]] = ()


def annotate(
    rgb: np.ndarray, marks: Sequence[Mark], longest_side: int = 640, line_px: int = 1
) -> np.ndarray:
    """A copy of the image, scaled to `longest_side`, with the marks drawn on it."""
    height, width = rgb.shape[:2]
    scale = longest_side / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    canvas = Image.fromarray(cv2.resize(rgb, size, interpolation=method))
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(11)
    boxes = [[value * scale for value in mark.box_xywh] for mark in marks]
    for mark, (x, y, w, h) in zip(marks, boxes, strict=True):
        corners = x - line_px, y - line_px, x + max(w, 0) + line_px - 1, y + max(h, 0) + line_px - 1
        draw.rectangle(corners, outline=mark.color, width=line_px)
        _draw_pose(draw, mark, scale)
    for mark, (x, y, _, _) in zip(marks, boxes, strict=True):
        if text := " ".join(mark.text.split()):
            length = draw.textlength(text, font) + 4
            left, top = max(0, min(x - 1, size[0] - length)), min(max(0, y - 14), size[1] - 13)
            draw.rectangle((left, top, left + length, top + 13), fill=mark.color)
            bright = np.dot(mark.color, (0.3, 0.6, 0.1)) > 120
            draw.text((left + 2, top), text, "black" if bright else "white", font)
    return np.asarray(canvas)


def _draw_pose(draw: ImageDraw.ImageDraw, mark: Mark, scale: float) -> None:
    """Visible keypoints are white, and hidden ones are black."""
    points = (np.reshape(mark.keypoints, (-1, 3)) * (scale, scale, 1) - (0.5, 0.5, 0)).tolist()
    for a, b in mark.skeleton if points else ():
        if points[a][2] and points[b][2]:
            draw.line(points[a][:2] + points[b][:2], fill="white")
    for x, y, state in points:
        if state:
            draw.circle((x, y), 2.5, fill="white" if state == 2 else "black", outline=mark.color)
