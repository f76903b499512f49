"""Quick ways in and out of a frame's two large files, which are most of what a twin costs."""

import io
from contextlib import suppress

import cv2
import numpy as np

from nameframe_core.dump import images, records
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.writer import encode_depth

_PLAIN_RGB = 24, b"\x08\x02"  # in a PNG's header: 8 bits a channel, and no palette or alpha
_FLAT_SHARE = 0.4


def read_picture(frame: Frame) -> np.ndarray:
    """As `frame.rgb()`, through the quicker decoder where the two give the same pixels."""
    if frame.entry.image == records.IMAGES[0]:
        data, (offset, mark) = frame.image_bytes(), _PLAIN_RGB
        if data.startswith(mark, offset):
            with suppress(ValueError):  # the reader says what is wrong
                return np.require(images.decode_identity(data), requirements="W")
    return frame.rgb()


def encode_picture(rgb: np.ndarray) -> bytes:
    """A PNG, which spends `rgb`. Looking for repeats pays only where much is flat colour."""
    rows = rgb[::16]
    is_flat = rows.shape[1] > 1 and (rows[:, 1:] == rows[:, :-1]).mean() > _FLAT_SHARE
    strategy = cv2.IMWRITE_PNG_STRATEGY_RLE if is_flat else cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY
    options = {
        cv2.IMWRITE_PNG_COMPRESSION: 1,
        cv2.IMWRITE_PNG_STRATEGY: strategy,
        cv2.IMWRITE_PNG_FILTER: cv2.IMWRITE_PNG_FILTER_SUB,
    }
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR, rgb)
    return cv2.imencode(".png", bgr, [n for pair in options.items() for n in pair])[1].tobytes()


def blank_depth(frame: Frame, covered: tuple[slice, slice]) -> bytes:
    """depth.npy with NaN in a rectangle. A file in our own layout is copied only once."""
    data, (rows, columns) = frame.read(records.DEPTH), covered
    width, height, buffer = frame.record.width, frame.record.height, io.BytesIO()
    layout = {"descr": "<f4", "fortran_order": False, "shape": (height, width)}
    np.lib.format.write_array_header_1_0(buffer, layout)
    header = buffer.getvalue()
    if not data.startswith(header) or len(data) != len(header) + 4 * width * height:
        depth = np.array(frame.depth(), order="C")
        depth[covered] = np.nan
        return encode_depth(depth)
    start, stop = (len(header) + 4 * width * row for row in (rows.start, rows.stop))
    view = memoryview(data)
    band = np.frombuffer(view[start:stop], "<f4").reshape(-1, width).copy()
    band[:, columns] = np.nan
    return b"".join([view[:start], band.data, view[stop:]])
