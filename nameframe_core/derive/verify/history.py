"""Checks across frames: track ids that change class, and files that repeat as things move."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from nameframe_core.derive.verify.findings import Notes
from nameframe_core.derive.verify.frames import Examined
from nameframe_core.dump import records
from nameframe_core.dump.records import Actor


class History:
    def __init__(self) -> None:
        self._classes: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self._first_seen: dict[tuple[str, int, str], str] = {}
        self._before: dict[str | None, Examined] = {}  # by camera
        self._steps: dict[tuple[str, str | None], int] = {}

    def add(self, frame: Examined) -> None:
        """Note a frame. What is wrong with it, in the light of the one before, joins its notes."""
        if (sequence := frame.entry.sequence) is not None:
            frame.notes.ran.add("tracks")
            self._check_order(frame, (sequence, frame.entry.camera))
            for actor in frame.actors:
                self._classes[sequence, actor.id][actor.class_name] += 1
                self._first_seen.setdefault(
                    (sequence, actor.id, actor.class_name), frame.entry.frame
                )
        before = self._before.get(frame.entry.camera)
        self._before[frame.entry.camera] = frame
        if before and before.layout and frame.layout and before.layout != frame.layout:
            for check, file in (("rgb", frame.entry.image), ("depth", records.DEPTH)):
                _check_repeat(before, frame, check, file)

    def _check_order(self, frame: Examined, stream: tuple[str, str | None]) -> None:
        step, last = frame.entry.step, self._steps.get(stream)
        if step is not None:
            self._steps[stream] = step
            if last is not None and step < last:
                message = (
                    f"its step, {step}, comes after {last}. List each sequence in order of time."
                )
                frame.notes.error("index", message)

    def changed_tracks(self) -> Iterator[Notes]:
        """The odd one out is the class that an id has least often."""
        for (sequence, actor_id), counts in self._classes.items():
            (usual, _), *others = counts.most_common()
            for name, _ in others:
                notes = Notes(self._first_seen[sequence, actor_id, name])
                notes.error(
                    "tracks",
                    f"is a {usual} elsewhere in sequence {sequence}. An id is a track: give each "
                    "object its own for the whole sequence.",
                    Actor.model_validate({"id": actor_id, "class": name, "color": (0, 0, 0)}),
                )
                yield notes


def _check_repeat(before: Examined, frame: Examined, check: str, file: str | None) -> None:
    """A sensor that lags gives its last frame again, too like the right one for pixels to tell."""
    digest = frame.entry.files.get(file or "")
    judged = any(f.check == check for f in before.notes.findings + frame.notes.findings)
    if digest and digest == before.entry.files.get(file or "") and not judged:
        frame.notes.add(
            check,
            # Things that lie flat on a surface can move and leave its depth as it was.
            "error" if check == "rgb" else "warning",
            f"{file} is a copy of that of frame {before.entry.frame}, though things have moved in "
            "the mask. Wait for every sensor before saving a frame.",
        )
