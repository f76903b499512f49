"""One frame's rows of the ledger: every visible thing, measured, and kept or rejected."""

import numpy as np
import pyarrow as pa

from nameframe_core.base.errors import InputError
from nameframe_core.derive.label.outlines import trace_outlines
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.dump import records, rle
from nameframe_core.dump.faults import BadFrame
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
        "rle": pa.string(),
        "polygons": pa.list_(pa.list_(pa.uint16())),
    }
)


def label_frame(frame: Frame, rules: LabelRules) -> pa.RecordBatch:
    return label_identity(frame, frame.identity(), rules)


def label_identity(frame: Frame, identity: np.ndarray, rules: LabelRules) -> pa.RecordBatch:
    runs = frame.runs(identity)
    actors = [frame.record.actors[owner] for owner in runs.owners.tolist()]
    boxes, areas, outlines = runs.boxes_xywh(), runs.areas(), trace_outlines(runs)
    polygons = pa.ListArray.from_arrays(outlines.offsets, outlines.xy)
    visibility = _visibility(frame, actors, areas) if rules.min_visibility else np.ones(len(areas))
    columns = {
        "frame": [frame.name] * len(actors),
        "actor_id": [actor.id for actor in actors],
        "class": [actor.class_name for actor in actors],
        **dict(zip("xywh", boxes.T, strict=True)),
        "area": areas,
        "fragments": outlines.fragments,
        "crowd": [bool(actor.crowd) for actor in actors],
        "rejected": _broken_rules(actors, boxes, areas, visibility, rules),
        "rle": rle.encode_runs(runs),
        "polygons": pa.ListArray.from_arrays(np.append(0, np.cumsum(outlines.fragments)), polygons),
    }
    return pa.RecordBatch.from_pydict(columns, SCHEMA)


def _visibility(frame: Frame, actors: list[Actor], areas: np.ndarray) -> np.ndarray:
    if not frame.has(records.AMODAL):
        raise InputError(
            f"--min-visibility needs amodal masks, and frame {frame.name} of {frame.dump.path} "
            "has none. Capture with the `amodal` modality, or leave the rule at 0."
        )
    masks = frame.amodal()
    for actor in actors:
        if actor.id not in masks:
            problem = f"actor {actor.id} is visible but has no mask in amodal.json. List it there."
            raise BadFrame("amodal", frame.name, problem)
    return areas / np.maximum([masks[actor.id][1::2].sum() for actor in actors], areas)


def _broken_rules(
    actors: list[Actor],
    boxes: np.ndarray,
    areas: np.ndarray,
    visibility: np.ndarray,
    rules: LabelRules,
) -> list[str | None]:
    """The first rule that each instance breaks, or None."""
    short, long = boxes[:, 2:].min(axis=1), boxes[:, 2:].max(axis=1)
    broken = {
        "ego": np.array([actor.ego for actor in actors], bool),
        "ignore": np.array([actor.ignore for actor in actors], bool),
        "min_size": short < rules.min_size,
        "min_area": areas < rules.min_area,
        "max_aspect": long / short > (rules.max_aspect or np.inf),
        "min_visibility": visibility < rules.min_visibility,
    }
    names = np.array([*broken, None], object)
    return names[np.argmax([*broken.values(), np.ones(len(actors), bool)], axis=0)].tolist()
