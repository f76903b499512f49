"""What an overlay took from each thing in a frame of an augmented dump."""

from dataclasses import dataclass

import numpy as np

from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.reader import Frame


@dataclass(frozen=True)
class OverlayOcclusion:
    """A row for each thing that had pixels in the parent, so that both ledgers have the same rows.

    One that is wholly hidden has an area of 0, and the box that it had.
    """

    owners: list[int]  # places in the frame's actors
    shows: np.ndarray
    areas: np.ndarray
    boxes: np.ndarray
    parent_boxes: np.ndarray
    too_hidden: np.ndarray

    @classmethod
    def of(
        cls, frame: Frame, showing: list[int], boxes: np.ndarray, areas: np.ndarray
    ) -> "OverlayOcclusion | None":
        """From the things that have pixels now. None for a dump that has no overlay."""
        recipe = frame.dump.header.source.overlay
        if recipe is None:
            return None
        things, actors = set(frame.dump.header.things), frame.record.actors
        had = {n for n, a in enumerate(actors) if a.parent_area and a.class_name in things}
        owners = sorted(had.union(showing))
        listed = [actors[owner] for owner in owners]
        for actor in listed:
            if not (actor.parent_area and actor.parent_box and min(actor.parent_box[2:]) > 0):
                problem = (
                    f"actor {actor.id} lacks its parent_area or its parent_box. Remove the dump, "
                    "and run `augment` again."
                )
                raise BadFrame("records", frame.name, problem)
        shows = np.isin(owners, showing)
        parent_boxes = np.array([a.parent_box for a in listed], np.int32).reshape(-1, 4)
        left, labelled = np.zeros(len(owners), np.int32), parent_boxes.copy()
        left[shows] = areas
        if recipe.boxes == "visible":
            labelled[shows] = boxes
        # A quotient, as the product can land past a whole number: 0.07 * 100 is more than 7.
        shares = left / np.array([actor.parent_area for actor in listed], float)
        too_hidden = ~shows | (shares < recipe.visibility_threshold)
        return cls(owners, shows, left, labelled, parent_boxes, too_hidden)

    def spread(self, values: np.ndarray, absent: object) -> np.ndarray:
        """A value for each row, from those of the things that show."""
        every = np.full(len(self.owners), absent, values.dtype)
        every[self.shows] = values
        return every
