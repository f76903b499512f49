"""Shortest paths for a pedestrian, on an occupancy grid centred on it."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from nameframe_core.world.agents.agents import Agent
from nameframe_core.world.placement.scenery import STEP_M
from nameframe_core.world.scenes.static import StaticScene

_SMOOTHED = 5  # cells


def personal_space_m(agent: Agent) -> float:
    """From its middle to another actor's box."""
    return max(0.5, abs(complex(agent.length_m, agent.width_m)) / 2)


class OccupancyGrid:
    """Where `agent` can walk to, within `reach_m` along each axis."""

    def __init__(
        self, agent: Agent, obstacles: Sequence[Agent], scene: StaticScene, reach_m: float
    ) -> None:
        from scipy.sparse import csgraph, csr_array  # slow to load

        self._centre, self._cell_m = agent.place, max(0.1, reach_m / 250)
        self._half = half = round(reach_m / self._cell_m)
        ticks = np.arange(-half, half + 1) * self._cell_m
        offsets = ticks + 1j * ticks[:, None]
        places = self._centre + offsets
        to_actors = np.full(places.shape, np.inf)
        for other in obstacles:
            around = (abs(complex(other.length_m, other.width_m)) / 2 + 2) * (1 + 1j)
            x0, y0, x1, y1 = self._cells(other.place + np.array([-around, around])).clip(0).ravel()
            window = np.s_[y0 : y1 + 1, x0 : x1 + 1]
            to_actors[window] = np.minimum(to_actors[window], other.gap_m(places[window]))
        free = np.ones(places.shape, bool)
        for gaps, wanted_m in (
            (to_actors, personal_space_m(agent)),
            (self._to_scenery(agent, scene, reach_m), max(agent.length_m, agent.width_m) / 2 + 0.1),
        ):
            # One who starts too close to something may step away from it.
            leaving = (abs(offsets) < 1) & (gaps >= max(gaps[half, half], 1.1 * self._cell_m))
            free &= (gaps >= wanted_m) | leaving
        free[half, half] = True
        self._places, self._free = places.ravel(), free.ravel()
        a, b, lengths = _edges(len(ticks))
        kept = self._free[a] & self._free[b]
        graph = csr_array((lengths[kept], (a[kept], b[kept])), shape=(free.size,) * 2)
        costs, self._previous = csgraph.dijkstra(
            graph, directed=False, indices=free.size // 2, return_predecessors=True
        )
        self._reached = np.isfinite(costs)
        reached = self._reached.reshape(free.shape)
        self.is_enclosed = not (reached[[0, -1]].any() or reached[:, [0, -1]].any())

    def _cells(self, places: np.ndarray) -> np.ndarray:
        """Column and row, along a last axis."""
        local = (places - self._centre) / self._cell_m
        return np.rint(np.stack([local.real, local.imag], axis=-1) + self._half).astype(np.int32)

    def _to_scenery(self, agent: Agent, scene: StaticScene, reach_m: float) -> np.ndarray:
        x, y, z = agent.place.real, agent.place.imag, scene.height_m(agent.place)
        low = np.array([x - reach_m, y - reach_m, z + min(STEP_M, agent.height_m / 2)])
        high = np.array([x + reach_m, y + reach_m, z + agent.height_m])
        clear = np.ones((2 * self._half + 1,) * 2, np.uint8)
        for _, walls in scene.scenery.walls(low, high):
            cv2.polylines(clear, list(self._cells(walls[..., 0] + 1j * walls[..., 1])), True, [0])
        return cv2.distanceTransform(clear, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * self._cell_m

    def _look_up(self, table: np.ndarray, places: np.ndarray, outside: bool) -> np.ndarray:
        cells, side = self._cells(places), 2 * self._half + 1
        inside = ((cells >= 0) & (cells < side)).all(axis=-1)
        return np.where(inside, table.take(cells @ (1, side), mode="clip"), outside)

    def reaches(self, places: np.ndarray) -> np.ndarray:
        return self._look_up(self._reached, places, False)

    def is_occupied(self, place: complex) -> bool:
        return not self._look_up(self._free, np.array(place), True)

    def path_towards(self, place: complex) -> list[complex]:
        """To the reachable cell that is nearest to it; of several alike, the nearest to here."""
        apart = abs(self._places - place) + 0.05 * abs(self._places - self._centre)
        cells = [int(np.where(self._reached, apart, np.inf).argmin())]
        while self._previous[cells[-1]] >= 0:
            cells.append(self._previous[cells[-1]])
        padded = np.pad(self._places[cells[::-1]], (_SMOOTHED // 2, _SMOOTHED - 1), "edge")
        return np.convolve(padded, np.full(_SMOOTHED, 1 / _SMOOTHED), "valid").tolist()


@lru_cache(maxsize=2)
def _edges(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Between each cell and its eight neighbours: the two cells, and their distance."""
    n = np.arange(side * side, dtype=np.int32).reshape(side, side)
    pairs = (
        (n[:, :-1], n[:, 1:]),
        (n[:-1], n[1:]),
        (n[:-1, :-1], n[1:, 1:]),
        (n[:-1, 1:], n[1:, :-1]),
    )
    a, b = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    return a, b, np.where((b - a == 1) | (b - a == side), 1, np.sqrt(2))
