"""Tell a sliver, which occlusion or the image's edge has cut thin, from a thing that is thin."""

import numpy as np

from nameframe_core.dump.modalities import AMODAL
from nameframe_core.dump.occlusion import SIDES_YX, Occluders, projected_box

SLIVER_ASPECT = 20
_CUT = 2  # a sliver's whole is at least this many times as thick
_ALONG = 0.5  # the share of a long side that a cut must run along


def is_sliver(scene: Occluders, owner: int, box: np.ndarray, amodal_box: np.ndarray) -> bool:
    """For a box over SLIVER_ASPECT. `amodal_box` holds the hidden parts that are known."""
    frame, thin = scene.frame, int(box[2:].argmin())

    def is_cut_from(size_wh: np.ndarray) -> bool:
        thickness, length = size_wh[thin], size_wh[1 - thin]
        return bool(thickness >= _CUT * box[2 + thin] and length <= SLIVER_ASPECT * thickness)

    at_edge = amodal_box[thin] in (0, frame.record.size[thin] - amodal_box[2 + thin])
    has_amodal = frame.has(AMODAL.file)
    if is_cut_from(amodal_box[2:]):
        return True
    if has_amodal and not at_edge:
        return False
    projected = projected_box(frame.record, frame.record.actors[owner])
    if projected is None:
        return not _class_is_thin(scene, owner) and _has_cut_side(scene, owner, thin, has_amodal)
    # A 3D box may be loose, so depth, where there is any, must confirm the cut.
    return is_cut_from(projected[1] - projected[0]) and (
        has_amodal or scene.depth is None or _has_cut_side(scene, owner, thin, has_amodal)
    )


def _has_cut_side(scene: Occluders, owner: int, thin: int, edge_only: bool) -> bool:
    """Whether the image's edge or an occluder runs along one of its long sides."""
    first, second = (scene.border(owner, step) for step in SIDES_YX[thin])
    for side, opposite in ((first, second), (second, first)):
        if edge_only:
            cut = side.at_edge
        elif side.nearer is not None:
            cut = side.at_edge | side.nearer
        else:  # A thing that shows on both sides is behind it, and a thin one hides little.
            beside = set(side.neighbour.tolist()) - set(opposite.neighbour.tolist()) - {-1}
            bulky = [other for other in beside if not _is_thin(scene.boxes[other])]
            cut = side.at_edge | np.isin(side.neighbour, bulky)
        if cut.mean() > _ALONG:
            return True
    return False


def _class_is_thin(scene: Occluders, owner: int) -> bool:
    """Whether most others of its class, clear of the image's edge, are thin too."""
    record = scene.frame.record
    name = record.actors[owner].class_name
    thin = [
        _is_thin([x, y, w, h])
        for other, (x, y, w, h) in scene.boxes.items()
        if other != owner and record.actors[other].class_name == name
        if (0 < x < record.width - w if w < h else 0 < y < record.height - h)
    ]
    return 2 * sum(thin) > len(thin)


def _is_thin(box: list[int]) -> bool:
    return _CUT * max(box[2:]) > SLIVER_ASPECT * min(box[2:])
