"""One frame's rows of the ledger: every visible thing, measured, and kept or rejected."""

import numpy as np
import pyarrow as pa

from nameframe_core.base.errors import InputError
from nameframe_core.derive.label.given import given_rows
from nameframe_core.derive.label.keypoints import frame_keypoints
from nameframe_core.derive.label.outlines import trace_outlines
from nameframe_core.derive.label.overlays import OverlayOcclusion
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.slivers import SLIVER_ASPECT, is_sliver
from nameframe_core.dump import rle
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.modalities import AMODAL
from nameframe_core.dump.occlusion import Occluders
from nameframe_core.dump.png import Identity
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor

SCHEMA = pa.schema(
    {
        "frame": pa.string(),
        "actor_id": pa.int64(),
        "class": pa.string(),
        "x": pa.int32(),
        "y": pa.int32(),
        "w": pa.int32(),
        "h": pa.int32(),
        "area": pa.int32(),
        "fragments": pa.int32(),
        "crowd": pa.bool_(),
        "rejected": pa.string(),
        "truncated": pa.bool_(),
        "occlusion": pa.float64(),
        "amodal_bbox": pa.list_(pa.int32()),
        "keypoints": pa.list_(pa.float64()),
        "rle": pa.string(),
        "polygons": pa.list_(pa.list_(pa.uint16())),
    }
)


# Given labels keep their fractions.
_FRACTIONAL = dict.fromkeys([*"xywh", "area"], pa.float64())
_FRACTIONAL |= {"polygons": pa.list_(pa.list_(pa.float64()))}
_GIVEN_SCHEMA = pa.schema({f.name: _FRACTIONAL.get(f.name, f.type) for f in SCHEMA})


def label_frame(frame: Frame, rules: LabelRules) -> pa.RecordBatch:
    if not frame.dump.header.has_given_labels:
        return label_identity(frame, frame.inflated_identity(), rules)
    rows = given_rows(frame)
    actors, hidden = ([row.pop(key) for row in rows] for key in ("actor", "too_hidden"))
    measures = np.array([[row[key] for key in (*"xywh", "area")] for row in rows]).reshape(-1, 5)
    boxes, areas = measures[:, :4], measures[:, 4]
    _amodal_extents(frame, [], boxes, areas, rules)  # refuses a rule that needs them
    rejected = _broken_rules(actors, boxes, areas, np.ones(len(rows)), np.array(hidden), rules)
    rows = [row | {"rejected": rule} for row, rule in zip(rows, rejected, strict=True)]
    return pa.RecordBatch.from_pylist(rows, _GIVEN_SCHEMA)


def label_identity(frame: Frame, identity: Identity, rules: LabelRules) -> pa.RecordBatch:
    runs = frame.runs(identity)
    owners, boxes, areas = runs.owners.tolist(), runs.boxes_xywh(), runs.areas()
    outlines, masks = trace_outlines(runs), rle.encode_runs(runs)
    fragments, overlay = outlines.fragments, OverlayOcclusion.of(frame, owners, boxes, areas)
    if overlay:
        owners, boxes, areas = overlay.owners, overlay.boxes, overlay.areas
        fragments = overlay.spread(fragments, 0)
        masks = overlay.spread(
            np.array(masks, object), rle.encode_empty(runs.width, runs.height)
        ).tolist()
    actors = [frame.record.actors[owner] for owner in owners]
    polygons = pa.ListArray.from_arrays(outlines.offsets, outlines.xy)
    parent_boxes = overlay.parent_boxes if overlay else boxes
    amodal_boxes, amodal_areas = _amodal_extents(frame, actors, parent_boxes, areas, rules)
    visibility = areas / np.maximum(amodal_areas, 1)
    measured = frame.has(AMODAL.file)
    low, high = amodal_boxes[:, :2], amodal_boxes[:, :2] + amodal_boxes[:, 2:]
    too_hidden = overlay.too_hidden if overlay else np.zeros(len(actors), bool)
    rejected = _broken_rules(actors, boxes, areas, visibility, too_hidden, rules)
    if rules.max_aspect is None:
        scene = Occluders(frame, runs)
        is_thin = boxes[:, 2:].max(axis=1) > SLIVER_ASPECT * boxes[:, 2:].min(axis=1)
        for n in np.flatnonzero(is_thin):
            if not rejected[n] and is_sliver(scene, owners[n], boxes[n], amodal_boxes[n]):
                rejected[n] = "max_aspect"
    columns = {
        "frame": [frame.name] * len(actors),
        "actor_id": [actor.id for actor in actors],
        "class": [actor.class_name for actor in actors],
        **dict(zip("xywh", boxes.T, strict=True)),
        "area": areas,
        "fragments": fragments,
        "crowd": [bool(actor.crowd) for actor in actors],
        "rejected": rejected,
        "truncated": ((low == 0) | (high == (runs.width, runs.height))).any(axis=1),
        "occlusion": (1 - visibility).round(6) if measured else [None] * len(actors),
        "amodal_bbox": amodal_boxes.tolist() if measured else [None] * len(actors),
        "keypoints": frame_keypoints(frame, identity, actors),
        "rle": masks,
        "polygons": pa.ListArray.from_arrays(np.append(0, np.cumsum(fragments)), polygons),
    }
    return pa.RecordBatch.from_pydict(columns, SCHEMA)


def _amodal_extents(
    frame: Frame, actors: list[Actor], boxes: np.ndarray, areas: np.ndarray, rules: LabelRules
) -> tuple[np.ndarray, np.ndarray]:
    """Amodal boxes and areas, or the visible ones where the dump has no amodal masks."""
    if not frame.has(AMODAL.file):
        if rules.min_visibility:
            raise InputError(
                f"--min-visibility needs amodal masks, and frame {frame.name} of "
                f"{frame.dump.place} has none. Capture with the `amodal` modality, or leave the "
                "rule at 0."
            )
        return boxes, areas
    amodal = frame.amodal()
    for actor in actors:
        if actor.id not in amodal.numbers:
            problem = f"actor {actor.id} is visible but has no mask in amodal.json. List it there."
            raise BadFrame("amodal", frame.name, problem)
    numbers = [amodal.numbers[actor.id] for actor in actors]
    return amodal.masks.boxes_xywh()[numbers], np.maximum(amodal.masks.areas()[numbers], areas)


def _broken_rules(
    actors: list[Actor],
    boxes: np.ndarray,
    areas: np.ndarray,
    visibility: np.ndarray,
    too_hidden: np.ndarray,
    rules: LabelRules,
) -> list[str | None]:
    """The first rule that each instance breaks, or None."""
    short, long = boxes[:, 2:].min(axis=1), boxes[:, 2:].max(axis=1)
    broken = {
        "ego": np.array([actor.ego for actor in actors], bool),
        "ignore": np.array([actor.ignore for actor in actors], bool),
        "overlay": too_hidden,
        "min_size": short < rules.min_size,
        "min_area": areas < rules.min_area,
        "max_aspect": long / short > (rules.max_aspect or np.inf),
        "min_visibility": visibility < rules.min_visibility,
    }
    names = np.array([*broken, None], object)
    return names[np.argmax([*broken.values(), np.ones(len(actors), bool)], axis=0)].tolist()
