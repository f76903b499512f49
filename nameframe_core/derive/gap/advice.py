"""What to change in a scenario, so that its frames span what the photographs show.

Frames that vary more than the photographs do no harm, unless few of them are left like those.
"""

import math
from dataclasses import dataclass

from nameframe_core.derive.gap.image_stats import TRAINING_SIDE_PX
from nameframe_core.derive.gap.records import Spread

_GAMMA = 2.2
_NOISE_IN_LUMA = 0.67  # of noise that is drawn for each colour apart


@dataclass(frozen=True)
class Comparison:
    synthetic: Spread
    real: Spread
    lower: bool  # the photographs reach below the frames
    higher: bool
    frame_side_px: float  # the longer side of the frames, as they were rendered

    def ratios(self) -> tuple[float, float]:
        """Photographs over frames, at the low end and at the high."""
        real, ours = self.real, self.synthetic
        return max(real.low, 1) / max(ours.low, 1), max(real.high, 1) / max(ours.high, 1)

    def ends(self, lower: str, higher: str, between: str = " and ") -> str:
        return between.join([lower] * self.lower + [higher] * self.higher)


def box_size(gap: Comparison) -> str:
    low, high = gap.ratios()
    change = gap.ends(f"the far end by {1 / low:.2g}", f"the near end by {1 / high:.2g}")
    return (
        f"In some photographs it is {gap.ends('smaller', 'larger')}. In "
        f"`camera.orbit.distance`, multiply {change}; or widen `camera.orbit.span`; with no "
        "orbit, move `camera.position` so."
    )


def box_shape(gap: Comparison) -> str:
    return (
        f"In some photographs it is {gap.ends('taller', 'wider')}, so it is seen from other "
        "sides. Widen `camera.orbit.elevation_deg` and `camera.orbit.azimuth_deg`."
    )


def position(gap: Comparison) -> str:
    reach = min(1, max(50 - gap.real.low, gap.real.high - 50) / 45)  # 95% of an even draw
    return (
        "The photographs have things where the frames seldom do. Let `camera.orbit.off_center` "
        f"reach {reach:.1f}; with no orbit, draw `camera.look_at` from a wider range."
    )


def brightness(gap: Comparison) -> str:
    low, high = (_GAMMA * math.log2(ratio) for ratio in gap.ratios())
    change = gap.ends(f"lower the low end by {-low:.1f}", f"raise the high end by {high:.1f}")
    return (
        f"Some photographs are {gap.ends('darker', 'brighter')}. In "
        f"`camera.effects.exposure_ev`, {change}."
    )


def contrast(gap: Comparison) -> str:
    return gap.ends(
        "Some photographs are flatter. Add plain images to `photos`, for "
        "`environment.backdrop`, and lower `camera.effects.vignette`.",
        "Some photographs have more contrast. Show images of busy places, with `photos` and "
        "`environment.backdrop`, and raise `camera.effects.vignette`.",
        " ",
    )


def warmth(gap: Comparison) -> str:
    change = gap.ends("lower the low end", "raise the high end")
    return (
        f"Some photographs are {gap.ends('bluer', 'redder')}. In "
        f"`camera.effects.white_balance_k`, {change}."
    )


def sharpness(gap: Comparison) -> str:
    return gap.ends(
        "Some photographs are sharper. Let `camera.effects.blur_px` start at 0, and keep "
        f"`camera.resolution` at {TRAINING_SIDE_PX} pixels or more.",
        f"Some photographs are softer. Raise the high end of `camera.effects.blur_px` by "
        f"{_added(gap):.1f}.",
        " ",
    )


def noise(gap: Comparison) -> str:
    return gap.ends(
        "Some photographs are cleaner. Let `camera.effects.noise` start at 0.",
        "Some photographs are grainier. Raise the high end of `camera.effects.noise` by "
        f"{_added(gap) / _NOISE_IN_LUMA:.1f}, and `camera.effects.jpeg_quality` if that smooths "
        "it away.",
        " ",
    )


def shift(gap: Comparison, words: tuple[str, str], field: str, beyond: float) -> str:
    """For ranges that overlap. The words are for less and for more of the measure."""
    is_more = gap.synthetic.median > gap.real.median
    return (
        f"{beyond:.0%} of the frames are {words[is_more]} than the median photograph. Draw more "
        f"of them {words[not is_more]}, with `{field}`."
    )


def _added(gap: Comparison) -> float:
    """What the frames' high end lacks, at their own size. Blurs add as squares, and noises too."""
    lack = math.sqrt(max(gap.real.high**2 - gap.synthetic.high**2, 0))
    return lack * gap.frame_side_px / TRAINING_SIDE_PX
