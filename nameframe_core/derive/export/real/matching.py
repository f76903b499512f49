"""Match the photographs' classes to the export's, by name."""

import re
from collections.abc import Mapping, Sequence

from nameframe_core.formats.folders import folded


def match_classes(
    theirs: Sequence[str], ours: Sequence[str], rename: Mapping[str, str]
) -> dict[str, str]:
    """Our name for each of their classes that we have. `rename` applies to theirs too."""
    matched = {}
    for name in theirs:
        old = _among(name, list(rename))
        if found := _among(rename[old] if old else name, ours):
            matched[name] = found
    return matched


def _among(name: str, names: Sequence[str]) -> str | None:
    """The name itself, or else the only one that differs in no more than case and separators."""
    alike = [other for other in names if _plain(other) == _plain(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", folded(name))
