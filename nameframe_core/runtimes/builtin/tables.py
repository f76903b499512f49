"""Room for packed data, which grows by doubling."""

from collections.abc import Sequence

import numpy as np

from nameframe_core.runtimes.builtin.device import Device


class Table:
    """Arrays that grow together, a row at a time. A row is written only when it is taken."""

    def __init__(self, *columns: tuple[tuple[int, ...], type]) -> None:
        self.arrays: list[np.ndarray] = [np.empty((0, *shape), kind) for shape, kind in columns]
        self.used = self._unchanged = 0
        self._mirrors: Sequence[np.ndarray | None] = [None] * len(columns)

    def take(self, count: int) -> slice:
        rows = slice(self.used, self.used + count)
        if rows.stop > len(self.arrays[0]):
            for number, old in enumerate(self.arrays):
                self.arrays[number] = np.empty((2 * rows.stop, *old.shape[1:]), old.dtype)
                self.arrays[number][: self.used] = old[: self.used]
        self.used, self._unchanged = rows.stop, min(self._unchanged, rows.start)
        return rows

    def append(self, values: Sequence[Sequence[float]] | np.ndarray) -> int:
        """Add rows to a table of one array, and give the number of the first."""
        rows = self.take(len(values))
        self.arrays[0][rows] = values
        return int(rows.start)

    def on(self, device: Device) -> list[np.ndarray]:
        """Only the rows that were taken since the last call are copied."""
        changed, pairs = (
            slice(self._unchanged, self.used),
            zip(self.arrays, self._mirrors, strict=True),
        )
        self._mirrors = arrays = [device.mirror(*pair, changed) for pair in pairs]
        self._unchanged = self.used
        return arrays
