"""MOTChallenge: numbered images, gt.txt and seqinfo.ini for each sequence, and seqmaps."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nameframe_core.base.names import to_name
from nameframe_core.formats.writer import Format, Sample

# The benchmark's classes, from id 1. TrackEval refuses any other id.
_CLASSES = (
    *("pedestrian", "person_on_vehicle", "car", "bicycle", "motorbike", "non_mot_vehicle"),
    *("static_person", "distractor", "occluder", "occluder_on_ground", "occluder_full"),
    *("reflection", "crowd"),
)
_IDS = {name: number for number, name in enumerate(_CLASSES, 1)}
_IDS |= {"person": 1, "people": 1, "human": 1, "walker": 1, "rider": 2, "cyclist": 2}
_IDS |= {"van": 3, "truck": 3, "bus": 3, "vehicle": 3, "bike": 4, "motorcycle": 5}

_Line = tuple[int, str, bool, float]  # the thing's index, id and box, is it scored, visibility


@dataclass
class _Sequence:
    width: int
    height: int
    extension: str
    first_s: float | None
    last_s: float | None = None
    length: int = 0


class Mot(Format):
    version = 3
    needs = ("rgb", "things", "sequences", "tracks")
    options = ("amodal_boxes", "drop_rejected")
    columns = ("occlusion", "amodal_bbox")

    @cached_property
    def _sequences(self) -> dict[tuple[str, str], _Sequence]:
        return {}

    @cached_property
    def _ids(self) -> list[int]:
        names = ("_".join(thing.name.lower().split()) for thing in self.classes.things)
        return [_IDS.get(name, _IDS["occluder"]) for name in names]

    def write(self, sample: Sample) -> list[_Line]:
        lines = []
        for row in (*sample.instances, *sample.ignored):
            x, y, w, h = self.benchmark_box(row)
            visibility = -1 if row["occlusion"] is None else round(1 - row["occlusion"], 5)
            track = f"{row['actor_id']},{x + 1},{y + 1},{w},{h}"  # MOT counts pixels from 1
            is_scored = not (row["crowd"] or row["rejected"])
            lines.append((self.classes.thing_index[row["class"]], track, is_scored, visibility))
        return lines

    def collect(self, sample: Sample, written: list[_Line]) -> None:
        record, place = sample.frame.record, (sample.split, self.sequence_name(sample))
        extension = Path(sample.image_name).suffix
        new = _Sequence(record.width, record.height, extension, record.time_s)
        sequence = self._sequences.setdefault(place, new)
        sequence.length, sequence.last_s = sequence.length + 1, record.time_s
        self.copy_image(sample, *place, "img1", f"{sequence.length:06}{extension}")
        lines = (_text(sequence.length, line, self._ids[line[0]]) for line in written)
        self.append(self.path(*place, "gt", "gt.txt"), lines)
        # TrackEval scores class 1 alone, so each class also gets a file in which it has that id.
        for thing in {line[0] for line in written}:
            lines = (_text(sequence.length, line, 1) for line in written if line[0] == thing)
            self.append(self._class_file(place, thing), lines)
        self.append(self.path(*place, "frames.txt"), [sample.frame.name])

    def _class_file(self, place: tuple[str, str], thing: int) -> Path:
        name = to_name(self.classes.things[thing].name)
        return self.path(*place, "gt", f"class_{thing + 1}_{name}.txt")

    def finish(self) -> None:
        for split in self.settings.splits:
            with self.path("seqmaps", f"{split}.txt").open(
                "w", encoding="utf-8", newline=""
            ) as file:
                names = ([name] for its_split, name in self._sequences if its_split == split)
                csv.writer(file, lineterminator="\n").writerows([["name"], *names])
        for place, sequence in self._sequences.items():
            span_s = (sequence.last_s or 0) - (sequence.first_s or 0)
            # Readers take it as a whole number. Where no timestamps tell, it is left out.
            rate = max(1, round((sequence.length - 1) / span_s)) if span_s > 0 else None
            info = {
                "name": place[1],
                "imDir": "img1",
                "frameRate": rate,
                "seqLength": sequence.length,
                "imWidth": sequence.width,
                "imHeight": sequence.height,
                "imExt": sequence.extension,
            }
            lines = ["[Sequence]", *(f"{key}={value}" for key, value in info.items() if value)]
            self.append(self.path(*place, "seqinfo.ini"), lines)
            self.append(self.path(*place, "gt", "labels.txt"), _CLASSES)
            for thing in range(len(self.classes.things)):
                self._class_file(place, thing).touch()


def _text(frame: int, line: _Line, class_id: int) -> str:
    """A tracker's box is forgiven only on a distractor: a row that is merely marked 0 costs it."""
    _, track, is_scored, visibility = line
    kind = class_id if is_scored else _IDS["distractor"]
    return f"{frame},{track},{int(is_scored)},{kind},{visibility}"
