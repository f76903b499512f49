"""Give each finding its cost, and the dataset its score. validation.md has the formula."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, get_args

from nameframe_core.derive.validate.checks import CHECKS
from nameframe_core.derive.validate.index import FaultLog, LoggedFault
from nameframe_core.derive.validate.records import Finding, Part

_SERIOUS_SHARE = 0.01
_EXAMPLES = 8
_PARTICULARS = re.compile(r'"[^"]*"|\S*[\d./]\S*')  # names, numbers and paths


def loss_cost(share: float) -> float:
    """Any loss costs enough to fall below 80, and a serious one below 60."""
    return 41 + 59 * share if share >= _SERIOUS_SHARE else 21 + 1000 * share


def leak_cost(share: float) -> float:
    return 21 + 59 * share if share >= _SERIOUS_SHARE else 2 + 1000 * share


def to_findings(log: FaultLog, images: int, held_out: int) -> tuple[Finding, ...]:
    """A finding for each check that has faults, the costliest first."""
    found = {check: taken for check, taken in log.by_check.items() if taken}
    costs = {
        check: CHECKS[check].weight * math.sqrt(_share(taken, images))
        for check, taken in found.items()
    }
    costs |= _together({c: n for c, n in found.items() if CHECKS[c].loses_data}, images, loss_cost)
    costs |= _together({c: n for c, n in found.items() if CHECKS[c].is_leak}, held_out, leak_cost)
    findings = []
    for check in sorted(costs, key=lambda check: (-costs[check], check)):
        tenths = math.ceil(round(costs[check] * 10, 6))
        out_of = held_out if CHECKS[check].is_leak else images
        findings.append(_finding(check, found[check], tenths / 10, out_of))
    return tuple(findings)


def remaining(findings: Iterable[Finding]) -> float:
    return max(0, 1000 - sum(round(finding.cost * 10) for finding in findings)) / 10


def part_scores(findings: tuple[Finding, ...]) -> dict[Part, float]:
    return {part: remaining(f for f in findings if f.part == part) for part in get_args(Part)}


def grade(score: float) -> Literal["A", "B", "C", "D", "F"]:
    if score >= 80:
        return "A" if score >= 90 else "B"
    return "C" if score >= 70 else "D" if score >= 60 else "F"


def _share(faults: list[LoggedFault], images: int) -> float:
    """How much of the dataset the faults touch. An image counts once, in however many formats."""
    by_file: dict[str, float] = defaultdict(float)
    for fault in faults:
        by_file[fault.file] += fault.share
    return min(1, max(_images(faults) / max(images, 1), *by_file.values()))


def _images(faults: list[LoggedFault]) -> int:
    return len({fault.image for fault in faults if fault.image})


def _together(
    group: dict[str, list[LoggedFault]], images: int, cost: Callable[[float], float]
) -> dict[str, float]:
    """Price several checks as one, and divide the cost by how much each touches."""
    if not group:
        return {}
    total = cost(_share([fault for faults in group.values() for fault in faults], images))
    shares = {check: _share(faults, images) for check, faults in group.items()}
    return {check: total * share / sum(shares.values()) for check, share in shares.items()}


def _finding(name: str, faults: list[LoggedFault], cost: float, out_of: int) -> Finding:
    check, images = CHECKS[name], _images(faults)
    texts = list(dict.fromkeys(fault.text for fault in faults))
    # Each kind of fault of the whole is spelt out. Only repeats of a kind are counted.
    kinds: dict[str, str] = {}
    for fault in faults:
        kinds.setdefault("" if fault.image else _PARTICULARS.sub("", fault.text), fault.text)
    shown = sorted(kinds.values(), key=lambda text: text == kinds.get(""))
    if images > 1:
        kind = "held-out images" if check.is_leak else "images"
        extent = f" In all, {images:,} {f'of {out_of:,} ' if images <= out_of else ''}{kind}."
    else:
        extent = f" And {len(texts) - len(shown):,} more of the kind." * (len(texts) > len(shown))
    files = [fault.file for fault in faults] + [fault.also for fault in faults if fault.also]
    return Finding(
        check=name,
        part=check.part,
        severity=check.severity,
        message=f"{' '.join(shown)}{extent} {check.advice}",
        cost=cost,
        count=images or len(texts),
        examples=tuple(texts[:_EXAMPLES]),
        files=tuple(dict.fromkeys(files)),
    )
