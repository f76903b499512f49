"""A short way through the PNGs that we write: 8-bit RGB, each row less the row above it.

Such a file needs no filter undone byte by byte, and an identity buffer in it need not be turned
into pixels at all: the bytes that are not zero mark where each column changes colour.
OpenCV saves each pixel less the one on its left, which is undone in the same way, sideways.
"""

import math
import struct
import zlib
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
    """None for any other file, sound or damaged: a full decoder has to judge that."""
    try:
        (first, header), *body, (last, _) = _chunks(png)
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


def _chunks(png: bytes) -> list[tuple[bytes, memoryview]]:
    if not png.startswith(SIGNATURE):
        raise ValueError("it is not a PNG")
    view, start, chunks = memoryview(png), len(SIGNATURE), []
    while start < len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 8 + length
        if deflate.crc32(view[start + 4 : end]).to_bytes(4) != png[end : end + 4]:
            raise ValueError("a chunk's CRC is wrong")
        chunks.append((kind, view[start + 8 : end]))
        start = end + 4
    return chunks


def write(rgb: np.ndarray) -> bytes:
    """Several times quicker than OpenCV, at about the same size."""
    height, width, _ = rgb.shape
    lines, rows = rgb.reshape(height, -1), np.empty((height, 1 + 3 * width), np.uint8)
    rows[:, 0], rows[0, 1:] = _UP, lines[0]
    np.subtract(lines[1:], lines[:-1], out=rows[1:, 1:])
    parts = [SIGNATURE]
    for kind, data in (
        (b"IHDR", _HEADER.pack(width, height, _PLAIN_RGB)),
        (b"IDAT", isal_zlib.compress(rows.data, 1)),
        (b"IEND", b""),
    ):
        crc = deflate.crc32(data, deflate.crc32(kind))
        parts += [len(data).to_bytes(4), kind, data, crc.to_bytes(4)]
    return b"".join(parts)
