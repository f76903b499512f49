"""The PNG writer, and a fast path for reading 8-bit RGB files with one filter on every row.

We write the Up filter, so an identity buffer need not be decoded to pixels at all: its nonzero
bytes mark where each column changes colour. OpenCV writes the Sub filter, which is undone in the
same way along the rows. libdeflate inflates 2 to 3 times as fast as zlib or ISA-L, and ISA-L
deflates 2 to 5 times as fast as libdeflate; `bench_label` and `bench_augment` depend on each.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import deflate
import numpy as np
from isal import isal_zlib

from nameframe_core.base import limits

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">II5s")
_PLAIN_RGB = b"\x08\x02\x00\x00\x00"  # 8 bits a channel; no palette, alpha or interlacing
_SUB, _UP = 1, 2  # PNG's numbers for the filters


@dataclass(frozen=True)
class Differences:
    """An RGB image as PNG's "up" filter leaves it. `np.asarray` gives its pixels."""

    rows: np.ndarray  # each is the filter's number, then three bytes a pixel

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.rows), self.rows.shape[1] // 3, 3

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(sum_down(self.rows[:, 1:].copy()).reshape(self.shape), dtype)


Identity = np.ndarray | Differences


def sum_down(values: np.ndarray) -> np.ndarray:
    """Running sums down the columns, in place. Far quicker than `cumsum`, and in few calls."""
    block = math.isqrt(len(values))
    for row in range(1, block):
        below = values[row::block]
        below += values[row - 1 :: block][: len(below)]
    for top in range(block, len(values), block):
        values[top : top + block] += values[top - 1]
    return values


def read(png: bytes) -> Identity | None:
    """None for any other file, valid or damaged: a full decoder has to judge that."""
    try:
        (first, header), *body, (last, _) = chunks(png)
        width, height, layout = _HEADER.unpack(header)
        kinds = first, {kind for kind, _ in body}, last
        if kinds != (b"IHDR", {b"IDAT"}, b"IEND") or layout != _PLAIN_RGB:
            return None
        if not 0 < width * height <= limits.IMAGE_PIXELS:
            return None
        (row_filter,) = zlib.decompressobj().decompress(body[0][1], 1)
        if row_filter not in (_SUB, _UP):
            return None
        stride = 1 + 3 * width
        inflated = deflate.zlib_decompress(b"".join(data for _, data in body), height * stride)
        rows = np.frombuffer(inflated, np.uint8).reshape(height, stride)
    except (ValueError, struct.error, zlib.error, deflate.DeflateError):
        return None
    if (rows[:, 0] != row_filter).any():
        return None
    if row_filter == _UP:
        return Differences(rows)
    return cv2.transpose(sum_down(cv2.transpose(rows[:, 1:].reshape(height, width, 3))))


def chunks(png: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's kind and data. Its CRC is checked when the next one is asked for."""
    if not png.startswith(SIGNATURE):
        raise ValueError("it is not a PNG")
    view, start = memoryview(png), len(SIGNATURE)
    while start < len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 8 + length
        yield kind, view[start + 8 : end]
        if deflate.crc32(view[start + 4 : end]).to_bytes(4) != png[end : end + 4]:
            raise ValueError("a chunk's CRC is wrong")
        start = end + 4


def encode_png(pixels: np.ndarray) -> bytes:
    """RGB or grey, of 8 or 16 bits. About four times as fast as OpenCV, at the same size."""
    height, width = pixels.shape[:2]
    big_endian = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    lines = big_endian.view(np.uint8).reshape(height, -1)
    rows = np.empty((height, 1 + lines.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = _UP, lines[0]
    np.subtract(lines[1:], lines[:-1], out=rows[1:, 1:])
    layout = bytes([8 * pixels.itemsize, 2 * (pixels.ndim == 3), 0, 0, 0])
    parts = [SIGNATURE]
    for kind, data in (
        (b"IHDR", _HEADER.pack(width, height, layout)),
        (b"IDAT", _compress(rows.reshape(-1).data)),
        (b"IEND", b""),
    ):
        crc = deflate.crc32(data, deflate.crc32(kind))
        parts += [len(data).to_bytes(4), kind, data, crc.to_bytes(4)]
    return b"".join(parts)


def _compress(data: memoryview) -> bytes:
    """ISA-L's output for the start of a stream depends on where its state lies in memory, in
    about one call in a thousand. Flushing the first bytes on their own makes it repeatable.
    """
    stream = isal_zlib.compressobj(1)
    start = stream.compress(data[:8]) + stream.flush(isal_zlib.Z_SYNC_FLUSH)
    return b"".join([start, stream.compress(data[8:]), stream.flush()])
