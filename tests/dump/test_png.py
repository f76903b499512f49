import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from nameframe_core.dump import images, png
from nameframe_core.dump.runs import find_runs


def patches(seed):
    """Ids of any size from one pixel up, and their colours, some of which differ in one byte."""
    random = np.random.default_rng(seed)
    ids = np.kron(
        random.integers(0, 6, random.integers(1, 9, 2)), np.ones(random.integers(1, 6, 2))
    )
    colors = np.array(
        [(0, 0, 0), (0, 0, 1), (0, 255, 1), (2, 2, 2), *random.integers(3, 256, (2, 3))]
    )
    return ids.astype(int), colors.astype(np.uint8)


def built(rows, size=(2, 2), extra=()):
    header = struct.pack(">II5B", *size, 8, 2, 0, 0, 0)
    chunks = [(b"IHDR", header), *extra, (b"IDAT", zlib.compress(bytes(rows))), (b"IEND", b"")]
    return png.SIGNATURE + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
        for kind, data in chunks
    )


@pytest.mark.parametrize("seed", range(40))
def test_pixels_and_runs_are_those_that_pillow_sees(seed):
    ids, colors = patches(seed)
    data = png.encode_png(colors[ids])
    assert np.array_equal(Image.open(io.BytesIO(data)), colors[ids])
    assert np.array_equal(png.read(data), colors[ids])
    runs = find_runs(images.inflate_identity(data), colors[1:], np.ones(5, bool))
    assert np.array_equal(runs.paint(), ids - 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (37, 101)])
def test_grey_images_read_back_in_pillow(shape, dtype):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape[::-1], dtype).T
    assert np.array_equal(Image.open(io.BytesIO(png.encode_png(values))), values)


def test_the_bytes_do_not_depend_on_where_the_compressor_lies_in_memory(monkeypatch):
    create, alive = png.isal_zlib.compressobj, []

    def at_a_new_address(level):
        alive.append(create(level, memLevel=1))
        return alive[-1]

    monkeypatch.setattr(png.isal_zlib, "compressobj", at_a_new_address)
    data = b"\x02" + bytes(300) + b"\x02" + bytes(20) + b"abc" * 9 + bytes(99)
    assert len({png._compress(data) for _ in range(12_000)}) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 2), (3, 3), (37, 101), (90, 160)])
def test_what_opencv_saves_takes_the_fast_path(shape):
    rgb = np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)
    data = cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()
    assert np.array_equal(images.decode_image(data), rgb)
    if shape[1] > 1:  # a single column is saved with no filter
        assert np.array_equal(png.read(data), rgb)


def test_captured_files_take_the_fast_path(yard_dump):
    assert all(png.read(file.read_bytes()) for file in yard_dump.glob("frames/*0/*.png"))


@pytest.mark.parametrize(
    "data",
    [
        built([2, *range(6), 1, *range(6)]),
        built([1, *range(6), 2, *range(6)]),
        built([0, *range(6), 2, *range(6)]),
        built([2, *range(6)] * 2, extra=[(b"tEXt", b"a\0b")]),
        built([2, *range(6)] * 2) + b"more",
    ],
)
def test_other_files_go_to_a_full_decoder(data):
    assert png.read(data) is None
    for decode in (images.decode_image, images.decode_identity):
        assert np.array_equal(decode(data), Image.open(io.BytesIO(data)))


@pytest.mark.parametrize("row_filter", [1, 2])
def test_no_damaged_file_takes_the_fast_path(row_filter):
    whole = built([row_filter, *range(6)] * 2)
    flipped = [whole[:n] + bytes([whole[n] ^ 4]) + whole[n + 1 :] for n in range(len(whole))]
    cut = [whole[:n] for n in range(len(whole))]
    wrong_length = [built([row_filter, *range(6)] * rows) for rows in (0, 1, 3)]
    wrong_size = [built([row_filter] * 14, size) for size in ((0, 2), (2**31, 2**31))]
    assert np.array_equal(png.read(whole), Image.open(io.BytesIO(whole)))
    assert all(png.read(data) is None for data in flipped + cut + wrong_length + wrong_size)
