"""The quality gates. One that lacks its input is skipped, and one that fails says what to do."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from nameframe_core.derive.balance import RARE, rare_classes
from nameframe_core.derive.metadata.columns import ACTORS, INSTANCES, SPAWNS
from nameframe_core.derive.metadata.tables import MetadataSummary, scan
from nameframe_core.derive.report.records import Gate
from nameframe_core.derive.report.sample import ImageSurvey
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.dump.records import Source

TITLES = {
    "max_empty": "Empty frames",
    "max_rejected": "Rejected things",
    "min_balance": "Class balance",
    "max_badly_exposed": "Bad exposure",
    "max_duplicates": "Near-duplicates",
    "max_refused": "Refused spawns",
}
BY_DESIGN = ("ego", "ignore")  # rejections that the dump itself asks for, and that are no fault
_NO_THINGS = "The dump has no classes of things."
_NO_IMAGES = "The dump has no colour images."
_MAX_NAMED = 3
_LARGER = (
    "bring the actors' `region` nearer to the camera, raise `camera.resolution`",
    "bring the things nearer to the camera, raise the resolution",
)
# What to change in a scenario, what to change without one, and how to relax the rule.
_FOR_RULE = {
    "min_size": (*_LARGER, "lower that label rule"),
    "min_area": (*_LARGER, "lower that label rule"),
    "max_aspect": (
        "keep the actors' `region` clear of the image's edges",
        "keep the things clear of the image's edges",
        "set that label rule higher, or to 0",
    ),
    "min_visibility": (
        "lower the actors' `count`, widen their `region`, raise the camera",
        "spread the things out, raise the camera",
        "lower that label rule",
    ),
    "overlay": ("", "lower `overlay_scale`", "lower `visibility_threshold`"),
}


@dataclass(frozen=True)
class _Measure:
    value: float
    message: str
    # What to change. `backticks` mark settings, so users' text goes in the message, never here.
    in_scenario: str
    elsewhere: str  # for a dump that no scenario made
    warning: str | None = None


def percent(share: float) -> str:
    """To a tenth, but never 0% for a few or 100% for nearly all."""
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%"
    return f"{min(round(100 * share, 1), 100 if share == 1 else 99.9):g}%"


def evaluate_gates(
    source: Source,
    tables: Path,
    counts: MetadataSummary,
    sample: ImageSurvey,
    settings: ReportSettings,
) -> dict[str, Gate]:
    measures = {
        "max_empty": _empty(counts),
        "max_rejected": _rejected(counts),
        "min_balance": _balance(tables, counts),
        "max_badly_exposed": _exposure(sample),
        "max_duplicates": _duplicates(sample),
        "max_refused": _refused(tables, counts),
    }
    gates = {}
    for name, found in measures.items():
        threshold = getattr(settings, name)
        if isinstance(found, str):
            gates[name] = Gate(state="skipped", threshold=threshold, message=found)
            continue
        fails = found.value < threshold if name.startswith("min") else found.value > threshold
        advice = found.in_scenario if source.job else found.elsewhere
        gates[name] = Gate(
            state="failed" if fails else "passed",
            threshold=threshold,
            value=found.value,
            message=found.message,
            advice=advice if fails else None,
            warning=None if fails else found.warning,
        )
    return gates


def failure(name: str, gate: Gate) -> str:
    side = "under" if name.startswith("min") else "over"
    measured = f"{percent(gate.value or 0)} is {side} `{name}: {gate.threshold:g}`"
    return f"{TITLES[name]}: {measured}. {gate.message} {gate.advice}"


def _some(names: list[str]) -> str:
    listed = [f'"{name}"' for name in names[:_MAX_NAMED]]
    listed += [f"{len(names) - _MAX_NAMED:,} more"] if names[_MAX_NAMED:] else []
    return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))


def _labels(count: int) -> str:
    return f"{count:,} {'label' if count == 1 else 'labels'}"


def _empty(counts: MetadataSummary) -> _Measure | str:
    if not counts.frames:
        advice = "Capture or import it again."
        return _Measure(1, "The dump has no frame that can be read.", advice, advice)
    if not counts.classes:
        return _NO_THINGS
    return _Measure(
        counts.empty_frames / counts.frames,
        f"No label in {counts.empty_frames:,} of {counts.frames:,} frames."
        if counts.empty_frames
        else "Every frame has a label.",
        "Aim `camera.look_at` at the actors' `region`, widen `camera.fov_deg`, "
        "or raise the actors' `count`.",
        "Aim the camera at the things, or add more of them.",
    )


def _rejected(counts: MetadataSummary) -> _Measure | str:
    by_rule = Counter({r: n for r, n in counts.rejected.items() if r not in BY_DESIGN})
    lost, total = by_rule.total(), counts.kept + by_rule.total()
    if not total:
        return "There is no visible thing to keep or reject."
    rule = max(by_rule, key=by_rule.__getitem__, default="")
    in_scenario, elsewhere, relax = _FOR_RULE.get(rule, ("", "change the scene", "relax that rule"))
    aside = " Ego and ignored actors are not counted." if total < counts.visible else ""
    return _Measure(
        lost / total,
        f"The rules rejected {lost:,} of {total:,} visible things.{aside}",
        f"`{rule}` rejected the most: {in_scenario or elsewhere}, or {relax}.",
        f"`{rule}` rejected the most: {elsewhere}, or {relax}.",
    )


def _balance(tables: Path, counts: MetadataSummary) -> _Measure | str:
    kept = {name: count.kept for name, count in counts.classes.items()}
    # A class that only the camera's own car has, or only ignored actors, is not meant for labels.
    egos = scan(tables, ACTORS).group_by("class").agg(only=pl.col("ego").all())
    by_design = pl.col("rejected").is_in(BY_DESIGN).fill_null(False)
    is_ignored = by_design.all() & (pl.col("rejected") == "ignore").any()
    ignored = scan(tables, INSTANCES).group_by("class").agg(only=is_ignored)
    for name in pl.concat([egos, ignored]).filter("only").collect()["class"]:
        if not kept.get(name):
            kept.pop(name, None)
    if len(kept) < 2 or not any(kept.values()):
        return "It takes two classes of things, and a label, to compare."
    rarest, largest = min(kept, key=kept.__getitem__), max(kept, key=kept.__getitem__)
    rare = [name for name in kept if kept[name] == kept[rarest]]
    each = "has" if len(rare) == 1 else "each have"
    return _Measure(
        kept[rarest] / kept[largest],
        f'{_some(rare)} {each} {_labels(kept[rarest])}, and "{largest}" has {kept[largest]:,}.'
        if kept[rarest] < kept[largest]
        else f"Every class has {_labels(kept[rarest])}.",
        "Raise the `count` of what is rare, bring its `region` into view, or leave it out.",
        "Add more of what is rare, or leave it out of the export with `--classes`.",
        f"The grade deducts for {_some(few)}, as {RARE}." if (few := rare_classes(kept)) else None,
    )


def _images(sample: ImageSurvey) -> str:
    return f"{sample.sampled:,} {'sampled ' if sample.sampled < sample.images else ''}images"


def _exposure(sample: ImageSurvey) -> _Measure | str:
    if not sample.sampled:
        return _NO_IMAGES
    dark, bright = len(sample.dark), len(sample.bright)
    return _Measure(
        (dark + bright) / sample.sampled,
        f"{dark:,} too dark and {bright:,} too bright, of {_images(sample)}.",
        "Draw a brighter `environment.time_of_day` more often, and keep the camera out of walls."
        if dark >= bright
        else "Aim the camera away from the sun and the sky, or darken `ground.color`.",
        "Add light, or raise the exposure." if dark >= bright else "Lower the exposure.",
    )


def _duplicates(sample: ImageSurvey) -> _Measure | str:
    if sample.sampled < 2:
        return "It takes two colour images to compare." if sample.images else _NO_IMAGES
    repeats = len(sample.repeats)
    return _Measure(
        repeats / sample.sampled,
        f"{repeats:,} like an earlier one, of {_images(sample)}.",
        "Raise `sequence.stride`, or move the camera faster. "
        "For tracking, where neighbours should be alike, raise `max_duplicates`."
        if 2 * sample.in_sequences > repeats
        else "Draw `camera.position` from a range, and place the actors in a `region`.",
        "Vary the camera and the things more between frames, or thin the export with `--stride`.",
    )


def _refused(tables: Path, counts: MetadataSummary) -> _Measure | str:
    requested = counts.rows[SPAWNS.name]
    if not requested:
        return "The dump records no spawns."
    refused = (
        scan(tables, SPAWNS)
        .filter(outcome="refused")
        .group_by("group", "class")
        .len()
        .sort("len", "group", "class", descending=[True, False, False])
        .collect()
    )
    total = int(refused["len"].sum())
    group, name, _ = refused.row(0) if total else (0, "", 0)
    return _Measure(
        total / requested,
        f"{total:,} refused, of {requested:,} spawns"
        + (f', most often "{name}".' if total else "."),
        f"Widen the `region` of `actors[{group}]`, lower its `count`, or set `allow_overlap`.",
        "Ask for fewer actors, or give them more room.",
    )
