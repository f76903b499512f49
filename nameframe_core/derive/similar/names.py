"""What the names of files add to the evidence of their pixels. A name alone accuses nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nameframe_core.derive.similar.relation import Match
from nameframe_core.derive.similar.search import Search
from nameframe_core.derive.similar.signatures import View

# Roboflow keeps the uploaded file's name in every version and augmentation made from it.
_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-z]+", re.IGNORECASE)
_NUMBERED_NAME = re.compile(r"(|.*\D)(\d{1,18})(\D*)")
_MAX_RELATIVES = 3  # that are compared for one name


def named_leaks(
    search: Search,
    views: Sequence[View | None],
    stems: Sequence[str | None],
    queries: Iterable[int],
    among: Iterable[int],
) -> Iterator[tuple[int, int, bool]]:
    """Pairs that are named as one upload (True) or as neighbouring frames, and that look it."""

    def classes(n: int) -> list[float]:
        return sorted(view.boxes[:, 0]) if (view := views[n]) else []

    by_name, named = defaultdict(list), list[tuple[int, int, bool]]()
    for n in among:
        by_name[_parts(stems[n] or "")].append(n)
    for n in (n for n in queries if stems[n]):
        prefix, number, suffix, is_upload = _parts(stems[n] or "")
        for step in (0, -1, 1) if is_upload else (-1, 1):
            relatives = by_name.get((prefix, number + step, suffix, is_upload), [])
            some = relatives[: 1 if step else _MAX_RELATIVES]
            named += [(n, k, step == 0) for k in some if k != n]
    for (n, k, is_upload), match in zip(named, search.matches(e[:2] for e in named), strict=True):
        is_alike = is_upload and classes(n) == classes(k) != []
        if match >= (Match.SCENE if is_alike else Match.LIKELY):
            yield n, k, is_upload


def _parts(stem: str) -> tuple[str, int, str, bool]:
    upload = _ROBOFLOW_NAME.fullmatch(stem)
    stem = upload[1] if upload else stem
    name = _NUMBERED_NAME.fullmatch(stem)
    return (name[1], int(name[2]), name[3], bool(upload)) if name else (stem, -2, "", bool(upload))
