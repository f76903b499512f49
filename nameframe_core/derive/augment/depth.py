"""A quick way in and out of a frame's depth, which is its largest file."""

import io

import numpy as np

from nameframe_core.dump import records
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.writer import encode_depth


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
