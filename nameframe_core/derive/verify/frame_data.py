"""One frame, decoded once, in the forms that the checks ask about."""

from dataclasses import dataclass

import numpy as np

from nameframe_core.derive.verify.boxes import Boxes
from nameframe_core.dump.records import FrameRecord
from nameframe_core.dump.runs import Runs

_MAX_SAMPLES = 400
_GRID_SAMPLES = 10_000
_KEPT_SAMPLES = 16
_SCATTERED = np.arange(_MAX_SAMPLES) + np.arange(_MAX_SAMPLES) * 0.618034 % 1


@dataclass(frozen=True)
class PixelSamples:
    """Pixels that are spread evenly over all that an actor owns, in a row for each actor."""

    x: np.ndarray
    y: np.ndarray
    counted: np.ndarray  # false where a small actor's row is only filled up

    def shares(self, marked: np.ndarray) -> np.ndarray:
        return (marked & self.counted).sum(axis=1) / np.maximum(self.counted.sum(axis=1), 1)


class FrameData:
    def __init__(self, record: FrameRecord, things: list[str], runs: Runs) -> None:
        self.record, self.runs = record, runs
        self.actors = record.actors
        # One more than the actors: an owner of -1, which is black, takes the last.
        self.is_thing = np.array([*(a.class_name in things for a in self.actors), False])
        # Unlabelled clutter has a box, and hides as things do. Other stuff may lie behind.
        self.is_object = self.is_thing | [*(a.size is not None for a in self.actors), False]
        self.owners = runs.paint(np.int16 if len(self.actors) < 2**15 else np.int32)
        self.areas = dict(zip(runs.owners.tolist(), runs.areas().tolist(), strict=True))
        self.boxes_xywh = dict(zip(runs.owners.tolist(), runs.boxes_xywh().tolist(), strict=True))
        self.borders = _borders(self.owners)
        self._ends = np.cumsum(runs.bottom - runs.top)  # of each run, among all owned pixels
        self._samples: dict[tuple[int, ...], PixelSamples] = {}
        # The actor that owns an overlay. What it hides is evidence for nothing.
        self.overlay_owner = None
        self.parent_areas = self.areas
        if record.overlay:
            owner_of: dict[int | None, int] = {a.id: n for n, a in enumerate(self.actors)}
            self.overlay_owner = owner_of.get(record.overlay.actor)
            had = {n: a.parent_area for n, a in enumerate(self.actors) if a.parent_area}
            self.parent_areas = {
                n: a for n, a in self.areas.items() if n != self.overlay_owner
            } | had
        camera = record.camera
        self.camera = record.camera_model
        if camera and camera.K and not self.camera:
            raise np.linalg.LinAlgError
        pose = camera.world_to_camera if camera else None
        self.world_to_camera = np.array(pose) if pose else None
        self.boxes: Boxes | None = None
        # Under a rolling shutter, each row shows another instant than the boxes are of.
        if self.camera and self.world_to_camera is not None and not (camera and camera.readout_s):
            self.boxes = Boxes.of(self.actors, self.camera, self.world_to_camera) or None

    def are_visible(self, owners: np.ndarray) -> np.ndarray:
        """Whether each has any pixel."""
        return np.array([owner in self.areas for owner in owners.tolist()], bool)

    def uncovered(self, owner: int) -> float:
        """The share of an actor's pixels that an overlay leaves: 1 where there is none.

        It scales a share of outlier pixels, since a few outliers can be all that is left to see.
        """
        return self.areas[owner] / self.parent_areas.get(owner, self.areas[owner])

    def things_uncovered(self) -> float:
        """The same share, of all the things together."""
        now, before = (
            sum(area for owner, area in areas.items() if self.is_thing[owner])
            for areas in (self.areas, self.parent_areas)
        )
        return now / before if before else 1.0

    def samples(self, owners: np.ndarray) -> PixelSamples:
        """The first few results are kept, as several checks ask for the same owners."""
        key = tuple(owners.tolist())
        found = self._samples.get(key) or self._sample(owners)
        if len(self._samples) < _KEPT_SAMPLES:
            self._samples[key] = found
        return found

    def _sample(self, owners: np.ndarray) -> PixelSamples:
        areas = np.array([self.areas[owner] for owner in owners.tolist()])[:, None]
        counts = np.minimum(areas, _MAX_SAMPLES)
        scattered = _SCATTERED[: counts.max()]
        picks = np.minimum((scattered * areas / counts).astype(int), areas - 1)
        last = np.searchsorted(self.runs.owner, owners.astype(np.int32), side="right") - 1
        picks += self._ends[last, None] - areas
        run = np.searchsorted(self._ends, picks, side="right")
        y = self.runs.bottom[run] - (self._ends[run] - picks)
        return PixelSamples(self.runs.x[run], y, np.arange(len(scattered)) < counts)

    def grid(self, margin: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of some thousands of pixels, from all over the image."""
        height, width = self.owners.shape
        step = max(round((height * width / _GRID_SAMPLES) ** 0.5), 1)
        y, x = np.meshgrid(*(np.arange(margin, side - margin, step) for side in (height, width)))
        return y.ravel(), x.ravel()

    def rays(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Through the centres of pixels, in camera axes, of depth 1, as (actor, axis, pixel)."""
        assert self.camera
        return np.ascontiguousarray(self.camera.pixel_rays(x, y).swapaxes(1, 2))


def _borders(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat places of the pixels whose owner is not the one above; and not the one to the left."""
    flat, width = owners.reshape(-1), owners.shape[1]
    upright = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    return np.flatnonzero(flat[width:] != flat[:-width]) + width, upright[upright % width > 0]
