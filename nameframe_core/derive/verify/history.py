"""Checks across frames: track ids that change class, and files that repeat as things move."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nameframe_core.derive.verify.cuts import BlankMasks, cut_message
from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frames import FrameResult
from nameframe_core.dump.modalities import (
    DEPTH,
)
from nameframe_core.dump.records import Actor, Entry


@dataclass
class _Sequence:
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)  # by id and class
    first_seen: dict[tuple[int, str], str] = field(default_factory=dict)
    steps: dict[str | None, int] = field(default_factory=dict)  # the latest, by camera


class CrossFrameChecks:
    """It is given the index first, so that it can forget each sequence at its last frame."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._frames_left = Counter(entry.sequence for entry in entries)
        self._open: dict[str, _Sequence] = defaultdict(_Sequence)
        self._before: dict[str | None, FrameResult] = {}  # by camera
        self.changed_tracks: list[FindingLog] = []
        self.blank_masks = BlankMasks()
        self._bounds: dict[int, int] = {}  # of all masks together, by side
        self._cuts: Counter[tuple[int, int] | None] = Counter()

    def add(self, frame: FrameResult) -> None:
        """Note a frame. What is wrong with it, in the light of the one before, joins its log."""
        if (name := frame.entry.sequence) is not None:
            frame.log.ran.add("tracks")
            sequence = self._open[name]
            _check_order(frame, sequence.steps)
            sequence.counts.update(frame.actors)
            for actor in frame.actors:
                sequence.first_seen.setdefault(actor, frame.entry.frame)
            self._frames_left[name] -= 1
            if not self._frames_left[name]:
                self.changed_tracks += _changed_tracks(name, self._open.pop(name))
        self._cuts[frame.cut] += 1
        if frame.footing:
            self.blank_masks.add(frame.entry.frame, frame.footing)
        for side, line in enumerate(frame.bounds):
            self._bounds[side] = max(line, self._bounds.get(side, line))
        before = self._before.get(frame.entry.camera)
        self._before[frame.entry.camera] = frame
        if before and before.layout and frame.layout and before.layout != frame.layout:
            for check, file in (("rgb", frame.entry.image), ("depth", DEPTH.file)):
                _check_repeat(before, frame, check, file)

    def check_cuts(self, log: FindingLog) -> None:
        """A cut that all masks share also hides the objects of frames in which it crosses none."""
        for cut in self._bounds.items():
            if self._cuts[cut] > 1:
                log.error("rgb", f"every mask {cut_message(*cut)}")


def _check_order(frame: FrameResult, steps: dict[str | None, int]) -> None:
    step, last = frame.entry.step, steps.get(frame.entry.camera)
    if step is not None:
        steps[frame.entry.camera] = step
        if last is not None and step < last:
            message = f"its step, {step}, comes after {last}. List each sequence in order of time."
            frame.log.error("index", message)


def _changed_tracks(name: str, sequence: _Sequence) -> Iterator[FindingLog]:
    """The odd one out is the class that an id has least often."""
    classes: dict[int, list[str]] = defaultdict(list)
    for (actor_id, class_name), _ in sequence.counts.most_common():
        classes[actor_id].append(class_name)
    for actor_id, (usual, *others) in classes.items():
        for other in others:
            log = FindingLog(sequence.first_seen[actor_id, other])
            log.error(
                "tracks",
                f"is a {usual} elsewhere in sequence {name}. An id is a track: give each "
                "object its own for the whole sequence.",
                Actor.model_validate({"id": actor_id, "class": other, "color": (0, 0, 0)}),
            )
            yield log


def _check_repeat(before: FrameResult, frame: FrameResult, check: str, file: str | None) -> None:
    """A sensor that lags gives its last frame again, too like the right one for pixels to tell."""
    digest = frame.entry.files.get(file or "")
    judged = any(f.check == check for f in before.log.findings + frame.log.findings)
    if digest and digest == before.entry.files.get(file or "") and not judged:
        frame.log.add(
            check,
            # Things that lie flat on a surface can move and leave its depth as it was.
            "error" if check == "rgb" or before.solid_layout != frame.solid_layout else "warning",
            f"{file} is a copy of that of frame {before.entry.frame}, though things have moved in "
            "the mask. Wait for every sensor before saving a frame.",
        )
