"""An NVIDIA card as a device. The CPU's kernels are compiled again, with a few parts replaced."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from numba import cuda
from numba.extending import is_jitted
from numpy.typing import DTypeLike

from nameframe_core.base.errors import InputError
from nameframe_core.runtimes.builtin import simd, vectors
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE
from nameframe_core.runtimes.builtin.device import Device, Kernel, with_globals
from nameframe_core.runtimes.builtin.simd import ROUNDING, WIDTH

T = TypeVar("T")
IS_SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
_BLOCK = (2, 2) if IS_SIMULATED else (8, 16)  # columns and rows: a warp's rays stay close together
_MOST_THREADS = 1 << 20  # in one launch, as a card that drives a display stops a long one
_OLDEST = 7, 5  # the compute capability that CUDA 13 needs
_KERNEL: Kernel = None


def _intersect_boxes(boxes: Any, links: Any, node: int, ray: Any, limit: Any, keys: Any) -> int:
    (ox, oy, oz), (ix, iy, iz), (sx, sy, sz) = ray
    met = 0
    for slot in range(WIDTH):
        near = max(np.float32(0), (boxes[node, sx * WIDTH + slot] - ox) * ix)
        near = max(near, (boxes[node, sy * WIDTH + slot] - oy) * iy)
        near = max(near, (boxes[node, sz * WIDTH + slot] - oz) * iz) * np.float32(1 / ROUNDING)
        far = min(limit, (boxes[node, (3 - sx) * WIDTH + slot] - ox) * ix)
        far = min(far, (boxes[node, (5 - sy) * WIDTH + slot] - oy) * iy)
        if near <= min(far, (boxes[node, (7 - sz) * WIDTH + slot] - oz) * iz):
            high = np.int64(np.float32(abs(near)).view(np.int32)) << 32
            keys[slot] = high | np.int64(links[node, slot]) & 0xFFFFFFFF
            met |= 1 << slot
    return met


def _lowest_bit(bits: int) -> int:
    return cuda.ffs(bits) - 1


def _floor(value: float) -> int:
    return int(math.floor(value))  # noqa: RUF046, as a card's is a float


def _times(a: float, b: float) -> float:
    return cuda.libdevice.dmul_rn(a, b)


_REPLACED: dict[Any, Any] = {simd.intersect_boxes: _intersect_boxes}
if IS_SIMULATED:
    _REPLACED[simd.lowest_bit] = lambda bits: (bits & -bits).bit_length() - 1
else:
    _REPLACED |= {simd.lowest_bit: _lowest_bit, vectors.floor: _floor, vectors.times: _times}


@cache
def _for_card(inner: Any) -> Any:
    """A device function from the source of one of ours, and likewise all that it calls."""
    source = _REPLACED.get(inner) or inner.py_func
    named = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    calls = {
        name: _for_card(value)
        for name, value in named.items()
        if value is not inner and (is_jitted(value) or any(value is each for each in _REPLACED))
    }
    own = with_globals(source, calls)
    return own if IS_SIMULATED else cuda.jit(device=True)(own)


def over_grid(kernel: Kernel) -> Any:
    """The function that each of the card's threads runs."""

    def thread(top: int, bottom: int, width: int, arguments: Any) -> None:
        x, y = cuda.grid(2)
        if x < width and top + y < bottom:
            stack = cuda.local.array(STACK_SIZE, np.int64)
            _KERNEL(np.int64(top + y), np.int64(x), stack, *arguments)

    own = with_globals(thread, {"_KERNEL": _for_card(kernel)})
    own.__name__ = own.__qualname__ = kernel.__name__
    return own


@cache
def _compiled(kernel: Kernel) -> Any:
    return cuda.jit(over_grid(kernel))


class Card(Device):
    def __init__(self, workers: int) -> None:
        if not cuda.is_available():
            raise InputError(
                "No NVIDIA card with a working driver was found. See what `nvidia-smi` says, or "
                "leave out `--device cuda`."
            )
        super().__init__(workers)
        self.name = "CUDA simulator"
        with self.errors():
            if not IS_SIMULATED:
                self.name = (card := cuda.get_current_device()).name
                if card.compute_capability < _OLDEST:
                    raise InputError(
                        f"{self.name} is too old. `--device cuda` needs a card of 2018 or later."
                    )
            self.get(self.zeros((1, 1), np.uint8))  # which a driver that is too old refuses

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if "out of memory" in str(error).lower().replace("_", " "):
                raise InputError(
                    f"{self.name} has too little free memory for this scene. Close what else uses "
                    "it, or leave out `--device cuda`."
                ) from None
            if type(error).__module__.startswith(("numba.cuda.cudadrv", "cuda.")):
                raise InputError(
                    f"{self.name} failed: {' '.join(str(error).split())[:200]} See that its driver "
                    "is for CUDA 13, or leave out `--device cuda`."
                ) from None
            raise

    def run(self, kernel: Kernel, rows: range, width: int, *arguments: Any) -> None:
        if not (rows and width):
            return
        step, given = max(_MOST_THREADS // width, 1), self.put(arguments)
        with self.errors(), warnings.catch_warnings(action="ignore"):  # of a small grid
            for top in rows[::step]:
                bottom = min(top + step, rows.stop)
                blocks = -(-width // _BLOCK[0]), -(-(bottom - top) // _BLOCK[1])
                _compiled(kernel)[blocks, _BLOCK](top, bottom, width, given)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        with self.errors():
            return cuda.device_array(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        array = self.empty(shape, dtype)
        self.run(_clear, range(shape[0]), math.prod(shape[1:]), array.reshape(shape[0], -1))
        return array

    def put(self, value: T) -> T:
        if isinstance(value, tuple):
            return cast(T, getattr(value, "_make", tuple)(map(self.put, value)))
        with self.errors():
            return cast(T, cuda.to_device(value)) if type(value) is np.ndarray else value

    def get(self, array: Any) -> np.ndarray:
        with self.errors():
            return array if type(array) is np.ndarray else array.copy_to_host()

    def mirror(self, array: np.ndarray, earlier: Any, changed: slice) -> np.ndarray:
        if earlier is None or earlier.shape != array.shape:
            earlier, changed = self.empty(array.shape, array.dtype), slice(0, changed.stop)
        if changed.start < changed.stop:
            earlier[changed].copy_to_device(array[changed])
        return earlier


@vectors.inner
def _clear(y: int, x: int, stack: np.ndarray, array: np.ndarray) -> None:
    array[y, x] = 0
