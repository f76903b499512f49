"""From an evaluation's weak slices and its gap, the changes that a scenario needs."""

import math
from pathlib import Path

from nameframe_core.base.documents import YamlFile
from nameframe_core.derive.evaluate.records import Evaluation, Slice
from nameframe_core.derive.gap.records import Difference
from nameframe_core.scenario.catalogues import find_models, is_catalogue
from nameframe_core.scenario.focus import Focus
from nameframe_core.scenario.schema import Scenario

_GAMMA, _KELVIN_PER_PERCENT = 2.2, 90
_VIEWS = ("viewpoint_elevation", "elevation_deg")


def next_scenario(
    result: Evaluation, scenario: Path, folder: Path
) -> tuple[bytes, list[str]] | None:
    """The file to put in `folder`, and its changes. None if there is nothing to change."""
    file = YamlFile.read(scenario)
    focus = Focus(file)
    for weak in result.weak:
        reason = f"AP is {weak.ap:.2f} for {weak.title}, and {weak.rest_ap:.2f} elsewhere"
        if weak.by == "class":
            _more_of(focus, file, str(weak.value), reason)
        else:
            _concentrate(focus, weak, result, reason)
    differences = [each for each in (result.gap.measures if result.gap else ()) if each.differs]
    for each in differences:
        _close(focus, each)
    changes = list(focus.changes())
    return (focus.written(folder), changes) if changes else None


def _concentrate(focus: Focus, weak: Slice, result: Evaluation, reason: str) -> None:
    if weak.by == "occlusion" and weak.low:
        focus.more(None, reason)
    elif weak.by == "truncation" and weak.value:
        focus.off_center(reason)
    elif weak.by == "finish":
        focus.finish(str(weak.value), reason)
    elif weak.low is None or weak.high is None:
        focus.at(weak.by, weak.value, reason)
    elif weak.by == "size":
        sizes = [each for each in result.slices if each.by == "size"]
        shares = [(each.trained_share or 0) + 1e-9 * each.labels for each in sizes]
        logs = [math.log(_middle(each)) * share for each, share in zip(sizes, shares, strict=True)]
        focus.zoomed(_middle(weak) / math.exp(sum(logs) / sum(shares)), reason)
    elif weak.by in _VIEWS and weak.high > 0:
        focus.at("elevation_deg", (max(weak.low, 2), min(weak.high, 90)), reason)
    else:
        focus.at(weak.by, (weak.low, weak.high), reason)


def _middle(sizes: Slice) -> float:
    return math.sqrt(max(sizes.low or 0, 8) * (sizes.high or 8))


def _more_of(focus: Focus, file: YamlFile, name: str, reason: str) -> None:
    focus.more(name, reason)
    for number, group in enumerate(file.parse(Scenario).actors):
        is_list = isinstance(group.model, list)
        paths = [file.path.parent / each for each in (group.model if is_list else [group.model])]
        is_by_file = group.class_name is None and (is_list or is_catalogue(paths[0]))
        if is_by_file and (own := find_models(paths).get(name)):
            focus.more_of_file(name, own, number, reason)


def _close(focus: Focus, gap: Difference) -> None:
    ours, real = gap.synthetic.median, gap.real.median
    reason = f"{gap.title} is {real:.3g} in the photographs, and {ours:.3g} in the frames"
    ratio = max(real, 1e-2) / max(ours, 1e-2)
    if gap.measure == "box_size":
        focus.zoomed(ratio, reason)
    elif gap.measure == "brightness":
        focus.moved("exposure_ev", 1, _GAMMA * math.log2(ratio), (-4, 4), reason)
    elif gap.measure == "warmth":
        focus.moved("white_balance_k", 1, _KELVIN_PER_PERCENT * (real - ours), (2000, 15e3), reason)
    elif gap.measure in ("sharpness", "noise"):  # each adds as its square
        field, most = ("blur_px", 8) if gap.measure == "sharpness" else ("noise", 30)
        added = math.sqrt(max(real**2 - ours**2, 0))
        focus.moved(field, min(ratio, 1) ** 2, added, (0, most), reason)
    elif gap.measure.startswith("position"):
        focus.off_center(reason)
    elif gap.measure == "box_shape":
        focus.at("elevation_deg", (5, 90), reason)
