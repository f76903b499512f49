"""Lossless compression of a dump's files."""

import io
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from nameframe_core.dump.png import sum_down

STORED, ZSTD, PLANES = range(3)
_WORTH_IT = 0.95


def _zstd() -> Any:
    import pyarrow  # slow to load

    return pyarrow.Codec("zstd", 3)


def _array_in(data: bytes) -> tuple[int, tuple[int, ...]]:
    """The length of an .npy file's header, and its shape, if it is an image of float32."""
    file = io.BytesIO(data)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, is_fortran, kind = np.lib.format.read_array_header_1_0(file)
        is_whole = file.tell() + 4 * np.prod(shape, dtype=float) == len(data) > file.tell()
        if kind == "<f4" and len(shape) > 1 and is_whole and not is_fortran:
            return file.tell(), shape
    raise ValueError("it is no image of float32")


def compress(name: str, data: bytes) -> tuple[int, bytes]:
    """The codec, and what it made.

    A float image becomes the differences of its bits along both axes, as planes of their bytes.
    """
    if name.startswith("rgb."):
        return STORED, data
    codec, plain = ZSTD, data
    with suppress(ValueError, SyntaxError):
        start, shape = _array_in(data)
        bits, zero = np.frombuffer(data, "<i4", offset=start).reshape(shape), np.int32(0)
        steps = np.diff(np.diff(bits, axis=0, prepend=zero), axis=1, prepend=zero)
        folded = (steps << 1 ^ steps >> 31).astype("<i4")  # so that -1 is as small as 1
        codec, plain = PLANES, data[:start] + folded.view("u1").reshape(-1, 4).T.tobytes()
    packed = _zstd().compress(plain, asbytes=True)
    return (codec, packed) if len(packed) < _WORTH_IT * len(data) else (STORED, data)


def decompress(codec: int, data: bytes, size: int) -> bytes:
    """Raises OSError or ValueError if it is damaged."""
    if codec == STORED:
        return data
    plain: bytes = _zstd().decompress(data, size, asbytes=True)
    if codec == ZSTD:
        return plain
    start, shape = _array_in(plain)
    planes = np.frombuffer(plain, "u1", offset=start).reshape(4, 1, -1)
    steps = cv2.merge(list(planes)).view("<u4").reshape(shape)  # 7 times as fast as np.stack
    signs = steps & 1
    steps >>= 1
    steps ^= np.negative(signs, out=signs)
    return b"".join((plain[:start], sum_down(steps.cumsum(axis=1, out=steps)).data))
