"""The proportions of each kind of built-in vehicle, and how common it is."""

from dataclasses import dataclass, replace

import numpy as np

# A job's hash holds a kind's paints, so those of a released kind must stay as they are.
PAINTS = (
    *[(236, 236, 232), (180, 184, 188), (24, 25, 28), (104, 108, 114)] * 2,
    *[(160, 24, 26), (28, 56, 122), (70, 110, 156), (38, 72, 54), (176, 160, 130), (96, 24, 34)],
)
_FLEET = ((238, 238, 234), (238, 238, 234), (176, 180, 184), (36, 70, 140), (200, 150, 30))
_LIVERIES = ((184, 30, 30), (30, 96, 170), (226, 226, 220), (40, 130, 84))


@dataclass(frozen=True)
class Design:
    """Places along the vehicle are shares of its length, from the tail."""

    size: tuple[float, float, float]  # of the shell, without mirrors and signs
    waist_m: float
    cabin: tuple[float, float, float, float]  # rear window's foot and top; windscreen's top, foot
    windows: tuple[float, ...]  # the pillars between which the sides are glazed
    share: float  # of ambient traffic
    class_name: str = "car"
    axles: tuple[float, ...] = (0.2, 0.81)
    wheel_m: float = 0.32
    nose: float = 0.76  # its height, as a share of the waist's
    round_m: float = 0.24  # of its edges
    load: tuple[float, float] | None = None  # a body from the tail to here, and its height
    paints: tuple[tuple[int, int, int], ...] = PAINTS


def _car(
    size: tuple, waist_m: float, cabin: tuple, windows: tuple, share: float, **more: float
) -> Design:
    """Its overhangs are those of most cars."""
    tail_m = 0.98 if cabin[0] > 0.06 or size[0] > 4.5 else 0.68
    axles = tail_m / size[0], 1 - min(0.2 * size[0], 0.88) / size[0]
    return replace(Design(size, waist_m, cabin, windows, share, axles=axles), **more)  # type: ignore[arg-type]


_SEDAN = _car((4.65, 1.8, 1.44), 0.94, (0.13, 0.3, 0.56, 0.73), (0.21, 0.45, 0.72), 13)
_VAN = Design(
    (5.2, 1.96, 2.15), 1.2, (-0.02, 0.01, 0.72, 0.87), (0.62, 0.85), 4, wheel_m=0.35, paints=_FLEET
)
_BOX_VAN = replace(_VAN, class_name="truck", size=(6.0, 2.1, 2.2), windows=(0.66, 0.85))
_TRUCK = Design(
    size=(7.2, 2.3, 2.6),
    waist_m=1.6,
    cabin=(0.73, 0.74, 0.96, 0.999),
    windows=(0.82, 0.975),
    share=2,
    class_name="truck",
    axles=(0.24, 0.84),
    wheel_m=0.47,
    nose=0.98,
    round_m=0.16,
    load=(0.715, 3.3),
    paints=_FLEET,
)
_BUS = Design(
    size=(10.4, 2.45, 3.0),
    waist_m=1.3,
    cabin=(-0.03, -0.02, 0.985, 0.9995),
    windows=tuple(np.linspace(0.04, 0.97, 8)),
    share=2,
    class_name="bus",
    axles=(0.25, 0.78),
    wheel_m=0.48,
    nose=1,
    round_m=0.18,
    paints=_LIVERIES,
)
VEHICLES = {
    "sedan": _SEDAN,
    "hatchback": _car((4.1, 1.76, 1.48), 0.95, (0.025, 0.15, 0.55, 0.76), (0.15, 0.43, 0.75), 15),
    "suv": _car(
        (4.6, 1.88, 1.7),
        1.1,
        (0.02, 0.11, 0.57, 0.73),
        (0.1, 0.26, 0.47, 0.72),
        7,
        wheel_m=0.37,
        nose=0.84,
    ),
    "estate": _car((4.7, 1.8, 1.48), 0.94, (0.02, 0.12, 0.57, 0.74), (0.08, 0.27, 0.47, 0.73), 11),
    "coupe": _car((4.4, 1.84, 1.32), 0.88, (0.09, 0.35, 0.53, 0.7), (0.24, 0.38, 0.69), 3),
    "taxi": replace(_SEDAN, paints=((240, 186, 20),), share=2.5),
    "police": replace(_SEDAN, paints=((236, 236, 236),), share=0.8),
    "city_car": _car(
        (3.5, 1.63, 1.49), 0.94, (0.02, 0.12, 0.58, 0.82), (0.14, 0.4, 0.8), 7, wheel_m=0.28
    ),
    "supermini": _car(
        (3.85, 1.68, 1.45),
        0.9,
        (0.02, 0.16, 0.57, 0.78),
        (0.12, 0.42, 0.77),
        9,
        wheel_m=0.29,
        round_m=0.3,
    ),
    "liftback": _car((4.55, 1.78, 1.44), 0.95, (0.065, 0.33, 0.57, 0.77), (0.19, 0.46, 0.76), 4),
    "minivan": _car((4.55, 1.83, 1.68), 1.02, (0.01, 0.07, 0.62, 0.82), (0.07, 0.28, 0.5, 0.81), 6),
    "crossover": _car(
        (4.3, 1.82, 1.6),
        1.06,
        (0.03, 0.17, 0.56, 0.75),
        (0.17, 0.44, 0.74),
        5,
        wheel_m=0.35,
        nose=0.82,
    ),
    "offroader": _car(
        (4.45, 1.85, 1.9),
        1.18,
        (0, 0.03, 0.61, 0.69),
        (0.05, 0.26, 0.46, 0.68),
        2,
        wheel_m=0.39,
        nose=0.92,
        round_m=0.12,
    ),
    "pickup": _car(
        (5.2, 1.88, 1.8),
        1.16,
        (0.32, 0.35, 0.62, 0.74),
        (0.37, 0.52, 0.73),
        2,
        wheel_m=0.38,
        nose=0.9,
        round_m=0.17,
    ),
    "sports_car": _car(
        (4.35, 1.88, 1.24), 0.84, (0.07, 0.38, 0.54, 0.72), (0.3, 0.71), 1, nose=0.76, round_m=0.32
    ),
    "classic": _car(
        (4.4, 1.7, 1.4),
        0.88,
        (0.2, 0.3, 0.58, 0.69),
        (0.27, 0.46, 0.68),
        2,
        wheel_m=0.3,
        nose=0.88,
        round_m=0.13,
    ),
    "small_van": _car((4.3, 1.78, 1.82), 1.05, (-0.02, 0.02, 0.62, 0.79), (0.5, 0.78), 3),
    "van": _VAN,
    "minibus": replace(_VAN, windows=(0.06, 0.33, 0.6, 0.85), paints=PAINTS, share=1.5),
    "truck": _TRUCK,
    "flatbed": replace(_BOX_VAN, cabin=(0.6, 0.615, 0.75, 0.87), load=(0.59, 1.3), share=0.8),
    "camper": replace(_BOX_VAN, load=(0.62, 2.85), paints=_FLEET[:1], share=0.5),
    "tipper": replace(_TRUCK, load=(0.715, 2.4), share=0.5),
    "tanker": replace(_TRUCK, load=(0.715, 3.0), share=0.4),
    "refuse_truck": replace(
        _TRUCK, load=(0.715, 3.1), paints=((230, 120, 20), *_LIVERIES[2:]), share=0.4
    ),
    "ambulance": replace(_BOX_VAN, load=(0.62, 2.65), paints=((240, 240, 236),), share=0.6),
    "fire_engine": replace(_TRUCK, load=(0.715, 2.7), paints=((186, 22, 20),), share=0.4),
    "bus": _BUS,
    "coach": replace(_BUS, size=(10.8, 2.45, 3.4), waist_m=1.9, round_m=0.26, share=0.8),
    "school_bus": replace(
        _BUS,
        size=(9.6, 2.35, 2.9),
        waist_m=1.6,
        cabin=(-0.03, -0.02, 0.83, 0.86),
        windows=tuple(np.linspace(0.04, 0.84, 10)),
        axles=(0.25, 0.86),
        nose=0.88,
        paints=((240, 176, 16),),
        share=0.4,
    ),
}
