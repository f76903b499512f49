"""Room for packed data, which grows by doubling."""

from collections.abc import Sequence

import numpy as np


class Table:
    """Arrays that grow together, a row at a time."""

    def __init__(self, *columns: tuple[tuple[int, ...], type]) -> None:
        self.arrays: list[np.ndarray] = [np.empty((0, *shape), kind) for shape, kind in columns]
        self.used = 0

    def take(self, count: int) -> slice:
        rows = slice(self.used, self.used + count)
        if rows.stop > len(self.arrays[0]):
            for number, old in enumerate(self.arrays):
                self.arrays[number] = np.empty((2 * rows.stop, *old.shape[1:]), old.dtype)
                self.arrays[number][: self.used] = old[: self.used]
        self.used = rows.stop
        return rows

    def append(self, values: Sequence[Sequence[float]] | np.ndarray) -> int:
        """Add rows to a table of one array, and give the number of the first."""
        rows = self.take(len(values))
        self.arrays[0][rows] = values
        return int(rows.start)
