"""MOTChallenge: numbered images, gt.txt and seqinfo.ini for each sequence."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nameframe_core.derive.export.contract import Format, Sample

_UNKNOWN_FRAME_RATE = 30


@dataclass
class _Sequence:
    width: int
    height: int
    extension: str
    first_s: float | None
    last_s: float | None = None
    length: int = 0


class Mot(Format):
    needs = ("rgb", "things", "sequences", "tracks")
    options = ("amodal_boxes",)
    columns = ("occlusion", "amodal_bbox")

    @cached_property
    def _sequences(self) -> dict[tuple[str, str], _Sequence]:
        return {}

    def write(self, sample: Sample) -> list[str]:
        """Each instance's line, but for the frame's number."""
        lines = []
        for row in sample.instances:
            x, y, w, h = self.benchmark_box(row)
            visibility = -1 if row["occlusion"] is None else round(1 - row["occlusion"], 5)
            counted, kind = int(not row["crowd"]), self.classes.thing_index[row["class"]] + 1
            # MOTChallenge counts pixels from 1.
            lines.append(f"{row['actor_id']},{x + 1},{y + 1},{w},{h},{counted},{kind},{visibility}")
        return lines

    def collect(self, sample: Sample, written: list[str]) -> None:
        record, place = sample.frame.record, (sample.split, self.sequence_name(sample))
        extension = Path(sample.image_name).suffix
        new = _Sequence(record.width, record.height, extension, record.time_s)
        sequence = self._sequences.setdefault(place, new)
        sequence.length, sequence.last_s = sequence.length + 1, record.time_s
        self.copy_image(sample, *place, "img1", f"{sequence.length:06}{extension}")
        self.append(self.path(*place, "gt", "gt.txt"), (f"{sequence.length},{n}" for n in written))
        self.append(self.path(*place, "frames.txt"), [sample.frame.name])

    def finish(self) -> None:
        for place, sequence in self._sequences.items():
            span_s = (sequence.last_s or 0) - (sequence.first_s or 0)
            rate = (sequence.length - 1) / span_s if span_s > 0 else _UNKNOWN_FRAME_RATE
            info = {
                "name": place[1],
                "imDir": "img1",
                "frameRate": max(1, round(rate)),  # readers take it as a whole number
                "seqLength": sequence.length,
                "imWidth": sequence.width,
                "imHeight": sequence.height,
                "imExt": sequence.extension,
            }
            lines = ["[Sequence]", *(f"{key}={value}" for key, value in info.items())]
            self.append(self.path(*place, "seqinfo.ini"), lines)
            names = (" ".join(thing.name.split()) for thing in self.classes.things)
            self.append(self.path(*place, "gt", "labels.txt"), names)
