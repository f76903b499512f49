"""The `source` split: an imported dataset keeps its own splits, less the images that leak."""

from collections.abc import Mapping, Sequence

from nameframe_core.base.errors import InputError
from nameframe_core.derive.similar import Match, Search
from nameframe_core.derive.similar.names import named_leaks
from nameframe_core.derive.split.items import DROPPED, Item, SplitResult


def source_split(items: Sequence[Item], search: Search, earlier: Mapping[str, str]) -> SplitResult:
    """Frames keep their `earlier` splits. Those that came with none, as rendered ones do, train."""
    if not any(item.split for item in items):
        raise InputError(
            "The source split keeps the splits of an imported dataset, and these dumps have none. "
            "Choose another --split-strategy."
        )
    splits = [earlier.get(item.key) or item.split or "train" for item in items]
    stems, views = [item.stem for item in items], search.views
    for split, before in (("val", ["train"]), ("test", ["train", "val"])):
        held_out = [n for n, own in enumerate(splits) if own == split]
        seen = [n for n, own in enumerate(splits) if own in before]
        layouts = {items[n].layout for n in seen} - {None}
        leaked = {n for n in held_out if items[n].layout in layouts}
        found = search.closest((n for n in held_out if n not in leaked), seen)
        leaked |= {n for n, (_, match) in found.items() if match is Match.SAME}
        rest = [n for n in held_out if n not in leaked]
        leaked |= {n for n, _, _ in named_leaks(search, views, stems, rest, seen)}
        instants = {items[n].instant for n in leaked}
        for n in held_out:
            splits[n] = DROPPED if items[n].instant in instants else split
    notes = []
    if dropped := splits.count(DROPPED):
        notes.append(f"{dropped:,} held-out image(s) leaked, and were dropped. See splits.json.")
    if "val" not in splits:
        notes.append("The val split is empty. --split-strategy grouped makes one with no leak.")
    return SplitResult(splits, tuple(notes))
