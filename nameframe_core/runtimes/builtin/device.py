"""Where kernels run and their arrays live. This is the CPU; `cuda.Card` is the other device.

A kernel is an `inner` function of a row, a column, a ray's stack, and then its own arguments.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE

T = TypeVar("T")
Kernel = Any
_SOURCES = hash_value([hash_file(file) for file in sorted(Path(__file__).parent.glob("*.py"))])
_MOST_ROWS_PER_TASK = 8
_SPARE = 2048  # words after the stack, for a kernel's own use
_KERNEL: Kernel = None


def with_globals(function: Any, names: dict[str, Any]) -> Any:
    """A copy of a function, in which those names stand for other things."""
    scope = function.__globals__ | names
    return FunctionType(function.__code__, scope, closure=function.__closure__)


@cache
def _over_rows(kernel: Kernel) -> Callable[..., None]:
    sources = _SOURCES

    def rows(top: int, bottom: int, width: int, arguments: Any) -> None:
        _ = sources  # numba's cache watches only this file, but keys on what a function closes over
        stack = np.empty(STACK_SIZE + _SPARE, np.int64)
        for y in range(top, bottom):
            for x in range(width):
                _KERNEL(y, x, stack, *arguments)

    own = with_globals(rows, {"_KERNEL": kernel})
    own.__name__ = own.__qualname__ = kernel.__name__
    return njit(cache=True, nogil=True, error_model="numpy")(own)


class Device:
    name: str | None = None  # a card's

    def __init__(self, workers: int) -> None:
        self.workers, self._pool = workers, ThreadPoolExecutor(workers)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def errors(self) -> AbstractContextManager[None]:
        """In which a lack of the device's memory becomes a clear message."""
        return nullcontext()

    def by_rows(self, rows: range, work: Callable[[int, int], None], step: int) -> None:
        """Spread work over the CPU's cores."""
        list(self._pool.map(lambda top: work(top, min(top + step, rows.stop)), rows[::step]))

    def run(self, kernel: Kernel, rows: range, width: int, *arguments: Any) -> None:
        """Arrays that it writes must be the device's own. Others may be the host's."""
        compiled = _over_rows(kernel)
        step = min(
            len(rows) // (8 * self.workers) + 1,
            _MOST_ROWS_PER_TASK * (16 if self.workers == 1 else 1),
        )
        self.by_rows(rows, lambda a, b: compiled(a, b, width, arguments), step)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.zeros(shape, dtype)

    def put(self, value: T) -> T:
        """An array, or the arrays in a tuple, as the device's own."""
        return value

    def get(self, array: np.ndarray) -> np.ndarray:
        return array

    def mirror(self, array: np.ndarray, earlier: np.ndarray | None, changed: slice) -> np.ndarray:
        """The device's copy of an array, of which it has the rows before `changed` in `earlier`."""
        return array
