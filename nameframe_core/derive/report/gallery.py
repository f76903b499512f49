"""Draw the frames that a report shows, within the room that its page has for them."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from nameframe_core.base.work import track
from nameframe_core.derive.label.ledger import Labels, Row
from nameframe_core.derive.report.previews import preview
from nameframe_core.derive.report.views import COLUMNS, View, page_bytes, view
from nameframe_core.dump.faults import BadFrame, map_frames
from nameframe_core.dump.images import encode_jpeg
from nameframe_core.dump.reader import Frame

_GALLERY_BYTES = 20_000_000  # with Plotly's 5 MB, the page stays under 30 MB

_Labelled = tuple[Frame, list[Row]]


@dataclass
class Gallery:
    views: dict[str, View] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    preview: bytes | None = None


def draw_gallery(
    labels: Labels, names: Iterable[str], skip_bad: bool, workers: int | None
) -> Gallery:
    """The first of `names` is the preview, if it can be shown."""
    wanted = dict.fromkeys(names)
    waiting: deque[_Labelled] = deque()
    gallery, room = Gallery(), _GALLERY_BYTES
    best: _Labelled | None = None

    def chosen() -> Iterator[_Labelled]:
        for pair in labels.by_frame(COLUMNS):
            if pair[0].name in wanted:
                waiting.append(pair)
                yield pair

    look = partial(_view, most_bytes=_GALLERY_BYTES // max(len(wanted), 1))
    results = map_frames(look, chosen(), workers, skip_bad=skip_bad, length=len(wanted))
    for result in track(results, f"Drawing {labels.dump.name}", len(wanted)):
        pair = waiting.popleft()
        if isinstance(result, BadFrame):
            gallery.skipped[result.frame] = result.problem
            continue
        seen, size = result
        # Images shrink to fit, but labels cannot: a dump with thousands a frame shows fewer.
        if size <= room:
            gallery.views[pair[0].name], room = seen, room - size
            if best is None or pair[0].name == next(iter(wanted)):
                best = pair
    gallery.preview = encode_jpeg(preview(*best)) if best else None
    return gallery


def _view(pair: _Labelled, most_bytes: int) -> tuple[View, int]:
    seen = view(*pair, most_bytes)
    return seen, page_bytes(seen)
