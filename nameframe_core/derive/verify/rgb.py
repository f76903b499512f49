"""The image against the mask: are the mask's outlines edges of the image?

A weak fit is a fault only where a valid frame would have given a strong one.
"""

from dataclasses import replace

import numpy as np

from nameframe_core.derive.verify.cuts import check_cut
from nameframe_core.derive.verify.findings import FindingLog, Severity
from nameframe_core.derive.verify.frame_data import FrameData
from nameframe_core.derive.verify.outlines import Fit, Outline, edge_map, strongest_fit

_MIN_OUTLINE = 100  # points, below which chance decides too much
_SEARCH_POINTS = 600  # that are tried flipped and shifted
_BLACK_MEAN, _BLACK_NOISE = 1.5, 3  # grey levels
_CLEAR_Z = 3.5
_RIM_PX = 40
_STREAKED_PX = 200  # in a narrower image, streaks of rain are as wide as the things
_VEILS = ("exposure_time_s", "exposure_aperture_m", "fog")
_SHIFTS = np.indices((9, 9)).reshape(2, -1).T - 4
_IS_CLOSE = abs(_SHIFTS).max(axis=1) <= 1  # renderers differ by that much


def check_rgb(data: FrameData, rgb: np.ndarray, log: FindingLog) -> tuple[int, int] | None:
    """Returns where the mask is cut off, if it is."""
    log.ran.add("rgb")
    if data.overlay_owner is not None and data.areas.get(data.overlay_owner) == data.owners.size:
        return None
    outline = Outline.of(data)
    if (
        data.overlay_owner is not None
    ):  # an overlay's edge always shows, and would vouch for any image
        outline = outline[(outline.owners != data.overlay_owner).all(axis=0)]
    of_things = data.is_thing[outline.owners].any(axis=0)
    # Haze hides a horizon, and any cloud or ripple that runs beside it fits it as well.
    only_horizon = bool(len(outline)) and not of_things.any() and _is_straight(outline)
    if look := _uniform_color(data, rgb):
        if len(outline):
            message = f"the image is {look}, but the mask is not. Check the colour camera."
            log.add("rgb", "warning" if only_horizon else "error", message)
        return None
    if not data.areas and data.actors and not data.boxes:
        message = "seg.png is blank, though actors are listed. Check that they are all out of view."
        log.warn("rgb", message)
    if not len(outline):
        return None
    edges = edge_map(
        rgb, None if data.overlay_owner is None else data.boxes_xywh.get(data.overlay_owner)
    )
    # Scenery stays put from frame to frame, so things say more than it does.
    judged = outline[of_things] if of_things.sum() >= _MIN_OUTLINE else outline
    fit, can_tell = judged.fit(edges), len(judged) >= _MIN_OUTLINE and not only_horizon
    few = judged.thinned(_SEARCH_POINTS)
    if problem := can_tell and _flipped(data, few, edges, fit):
        log.error("rgb", problem)
    elif problem := can_tell and _shifted(few, edges, fit):
        log.add("rgb", _severity(data), problem)
    elif cut := check_cut(data, outline, edges, log):
        return cut
    elif can_tell:
        clutter = outline[data.is_object[outline.owners].any(axis=0) & ~of_things]
        whole = fit if len(judged) == len(outline) else outline.fit(edges)
        if fit.z >= _CLEAR_Z or fit.lift >= 0.1:
            _check_things(data, outline, rgb, edges, whole, log)
        elif len(clutter) >= _MIN_OUTLINE and (known := clutter.fit(edges)).z >= _CLEAR_Z:
            _check_things(data, outline, rgb, edges, known, log)  # it is this frame's image
        elif judged.signed_fit(rgb).z < 2.5:
            _check_weak_fit(data, edges, fit, whole, log)
    return None


def _severity(data: FrameData) -> Severity:
    """Of outlines that do not show where they are: blur or fog explains that in a valid frame."""
    drawn = data.record.environment or {}
    is_streaked = drawn.get("rain") and data.runs.width < _STREAKED_PX
    return "warning" if is_streaked or any(drawn.get(name) for name in _VEILS) else "error"


def _is_straight(outline: Outline) -> bool:
    """Whether it is within about 2 px of one line."""
    return bool(np.linalg.eigvalsh(np.cov([outline.x, outline.y], bias=True))[0] < 2**2)


def _uniform_color(data: FrameData, rgb: np.ndarray) -> str | None:
    """How an image looks that shows nothing, apart from its overlay."""
    for stride in (16, 1):  # a few pixels are nearly always enough to tell that it shows something
        pixels = rgb[::stride, ::stride].reshape(-1, 3)
        if data.overlay_owner is not None:
            pixels = pixels[data.owners[::stride, ::stride].ravel() != data.overlay_owner]
        spread = np.ptp(pixels, axis=0).max() if len(pixels) else 0
        if spread > _BLACK_NOISE:
            return None
    if (pixels.mean(axis=0) < _BLACK_MEAN).all():
        return "black"
    return "one flat colour" if spread <= 1 else None


def _flipped(data: FrameData, outline: Outline, edges: np.ndarray, fit: Fit) -> str | None:
    y = data.runs.height - outline.y - outline.axis
    x = data.runs.width - 1 - outline.x + outline.axis
    fits = {
        "upside down": replace(outline, y=y).fit(edges),
        "mirrored": replace(outline, x=x).fit(edges),
        "turned by 180 degrees": replace(outline, y=y, x=x).fit(edges),
    }
    how, best = max(fits.items(), key=lambda item: item[1].lift)
    if best.z > _CLEAR_Z + 1 and best.lift > 1.5 * fit.lift:
        return f"the mask is {how}: it fits the image when flipped. Flip one of them."
    return None


def _shifted(outline: Outline, edges: np.ndarray, fit: Fit) -> str | None:
    shifted = replace(outline, y=outline.y + _SHIFTS[:, :1], x=outline.x + _SHIFTS[:, 1:])
    scores = shifted.scores(edges).mean(axis=1)
    gain = scores.max() - scores[_IS_CLOSE].max()
    if gain < max(0.3 * fit.lift, 0.05, 1 / np.sqrt(len(outline))):
        return None
    down, right = _SHIFTS[scores.argmax()]
    return (
        f"the image fits the mask only when that is moved by ({right}, {down}) px. Check that "
        "both come from one instant and one camera."
    )


def _check_weak_fit(
    data: FrameData, edges: np.ndarray, fit: Fit, whole: Fit, log: FindingLog
) -> None:
    """A true outline would fit at least half as well as the image's own strongest edges do."""
    shortfall = fit.shortfall(strongest_fit(edges) / 2) * (data.things_uncovered() > 0.5)
    if shortfall > (3 if fit.z < 1 else 4.5) and (fit.z < 2 or whole.z >= _CLEAR_Z):
        log.add(
            "rgb",
            _severity(data),
            "the image does not show the mask's outlines. Check that it is this frame's image, "
            "and that the things in the mask were drawn in it.",
        )
    elif shortfall > 3 or fit.z < 1.5:
        log.warn("rgb", "the mask's outlines hardly show in the image. Look at the frame.")


def _is_sliver(data: FrameData, owner: int) -> bool:
    """Whether only a rim of it reaches into the image. A rim can be shaded like its own shadow."""
    left, top, w, h = data.boxes_xywh[owner]
    across = w <= _RIM_PX and (left == 0 or left + w == data.runs.width)
    return across or (h <= _RIM_PX and (top == 0 or top + h == data.runs.height))


def _check_things(
    data: FrameData,
    outline: Outline,
    rgb: np.ndarray,
    edges: np.ndarray,
    whole: Fit,
    log: FindingLog,
) -> None:
    """A thing is missing if its outline shows nothing, by a margin that chance cannot explain:
    had it been there, it would have shown about as well as the image's other outlines do."""
    if whole.lift < 0.12:
        return
    # Where two things meet, either could have made the edge.
    free = outline[data.is_thing[outline.owners].sum(axis=0) == 1]
    holder = np.where(data.is_thing[free.owners[0]], *free.owners)
    counts, totals = np.bincount(holder), np.bincount(holder, free.scores(edges))
    for owner in np.flatnonzero((counts >= _MIN_OUTLINE / 2) & (totals < 0.55 * counts)).tolist():
        actor, own = data.actors[owner], free[holder == owner]
        fit = own.fit(edges)
        if actor.ignore or actor.crowd or fit.lift > 0.06 or fit.z > 2:
            continue
        # Close neighbours make the baseline erratic, but a plain patch speaks for itself.
        contrast, usual = (np.median(each.contrast(edges)) for each in (own, outline))
        is_plain = contrast < 0.1 * usual
        if (is_plain or fit.shortfall(whole.lift) > 5) and own.signed_fit(rgb).z < 2:
            is_certain = fit.z < 1.5 and len(own) >= _MIN_OUTLINE and whole.lift > 0.2
            # Among clutter there are edges everywhere, and its own need not stand out.
            is_certain &= contrast < 0.25 * usual and not _is_sliver(data, owner)
            log.add(
                "rgb",
                _severity(data) if is_certain and data.uncovered(owner) == 1 else "warning",
                "is in the mask, but the image shows nothing there. Check that it is drawn for "
                "the colour camera too, and is not transparent.",
                actor,
            )
