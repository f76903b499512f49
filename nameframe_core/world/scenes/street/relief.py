"""The height of the land: gentle slopes in town, and hills round it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

LEVEL_RIM_M = 70.0  # beyond the outermost streets, before the hills begin
_RISE_M = 450.0


@dataclass(frozen=True, eq=False)
class Relief:
    """Each kind is a sum of waves, whose wave numbers are complex."""

    low: complex  # the town's corners
    high: complex
    slopes: tuple[tuple[complex, float, float], ...]  # wave number, phase and height
    hills: tuple[tuple[complex, float, float], ...]

    @classmethod
    def drawn(
        cls, low: complex, high: complex, slope: float, random: np.random.Generator
    ) -> "Relief":
        """`slope` is the steepest grade that the town can have."""

        def waves(*lengths_m: float) -> list[tuple[complex, float]]:
            turns = random.uniform(0, 2 * np.pi, (len(lengths_m), 2)).tolist()
            return [
                (complex(2 * np.pi / m * np.exp(1j * a)), b)
                for m, (a, b) in zip(lengths_m, turns, strict=True)
            ]

        slopes = tuple((k, phase, slope / 2 / abs(k)) for k, phase in waves(330, 520) if slope)
        height_m = random.uniform(9, 22)
        return cls(low, high, slopes, tuple((k, p, height_m) for k, p in waves(620, 950, 1700)))

    def outside_m(self, places: Any) -> Any:
        offset, half = places - (self.low + self.high) / 2, (self.high - self.low) / 2
        x, y = abs(offset.real) - half.real, abs(offset.imag) - half.imag
        return abs(x + abs(x) + 1j * (y + abs(y))) / 2

    def height_m(self, places: Any) -> Any:
        """At one place or an array of them. It is 0 at the origin."""
        height = 0.0 * places.real
        for number, phase, tall in self.slopes:
            height = height + tall * (np.sin((places * number).real + phase) - np.sin(phase))
        beyond = self.outside_m(places) - LEVEL_RIM_M
        if isinstance(beyond, np.ndarray) or beyond > 0:
            hills = sum(
                tall * (1 + np.sin((places * k).real + phase)) for k, phase, tall in self.hills
            )
            share = np.clip(beyond / _RISE_M, 0, 1)
            height = height + hills * share**2 * (3 - 2 * share) * (1 + beyond / 2500)
        return height

    def gradient(self, place: complex) -> complex:
        here, east, north = (self.height_m(place + step) for step in (0, 0.1, 0.1j))
        return complex(east - here, north - here) / 0.1
