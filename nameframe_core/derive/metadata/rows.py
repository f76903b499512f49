"""One frame's rows of the tables. What the dump does not say is null."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from nameframe_core.derive.label.ledger import Row
from nameframe_core.derive.metadata.bins import SIZES
from nameframe_core.dump import records
from nameframe_core.dump.modalities import (
    DEPTH,
)
from nameframe_core.dump.model_poses import model_pose
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor, FrameRecord, SpawnManifest

LEDGER_COLUMNS = (
    *("actor_id", "class", "x", "y", "w", "h", "area"),
    *("fragments", "crowd", "truncated", "occlusion", "keypoints"),
)
_PLACE = ("x_m", "y_m", "z_m")
_FOG = 0.2  # at which one sees under a kilometre
_HEAVY_RAIN = 0.5
_MAX_WHOLE = 2**63 - 1


def frame_rows(labelled: tuple[Frame, Sequence[Row]], check_image: bool) -> dict[str, list[Row]]:
    """By table. `dump` and a frame's `number` are left to the writer."""
    frame, ledger = labelled
    if check_image and frame.entry.image:
        frame.image_bytes()  # to leave out the frames that an export would
    record, things = frame.record, set(frame.dump.header.things)
    eye = _camera_position(record)
    rules = {row["actor_id"]: row["rejected"] for row in ledger}
    actors = {
        actor.id: {
            "frame": frame.name,
            "kind": "thing" if actor.class_name in things else "stuff",
            "visible": actor.id in rules if actor.class_name in things else None,
            **_actor(actor, eye),
            **_model(record, actor),
        }
        for actor in record.actors
    }
    return {
        "frames": [_frame(frame, eye, ledger)],
        "actors": list(actors.values()),
        "instances": [_instance(row, record, actors.get(row["actor_id"], {})) for row in ledger],
        "spawns": list(_spawns(frame, rules, things)) if frame.has(records.SPAWNS) else [],
    }


def _camera_position(record: FrameRecord) -> list[float] | None:
    if not (record.camera and record.camera.world_to_camera):
        return None
    matrix = np.array(record.camera.world_to_camera)
    return (-matrix[:3, :3].T @ matrix[:3, 3]).tolist()


def _short(value: float) -> float:
    return round(value, 6) + 0.0


def _whole(value: int | None) -> int | None:
    return value if value is not None and abs(value) <= _MAX_WHOLE else None


def _json(values: dict[str, Any] | None) -> str | None:
    return None if values is None else to_json(values, inf_nan_mode="null").decode()


def _frame(frame: Frame, eye: list[float] | None, ledger: Sequence[Row]) -> Row:
    entry, record = frame.entry, frame.record
    row = {
        **entry.model_dump(include={"frame", "sequence", "camera", "group", "parent"}),
        "step": _whole(entry.step),
        "time_s": record.time_s,
        "width": record.width,
        "height": record.height,
        "has_depth": frame.has(DEPTH.file),
        **_conditions(record.environment or {}),
        "environment": _json(record.environment),
        "visible": len(ledger),
        "kept": sum(not row["rejected"] for row in ledger),
    }
    if entry.image:
        row["image"] = f"{records.FRAMES}/{frame.name}/{entry.image}"
        row["image_sha256"] = entry.files[entry.image].lower()
    if eye:
        row |= {f"camera_{axis}": _short(at) for axis, at in zip(_PLACE, eye, strict=True)}
    if camera := record.camera_model:
        row["fov_deg"] = _short(camera.fov_deg(record.width))
    return row


def _conditions(environment: dict[str, Any]) -> Row:
    """The format leaves `environment` free, so a value of another type counts as left out."""
    rain, weather, time = (environment.get(key) for key in ("rain", "weather", "time_of_day"))
    rain = float(rain) if isinstance(rain, int | float) and 0 <= rain <= 1 else None
    if not (weather and isinstance(weather, str)):
        weather = None
        if rain is not None:
            weather = "heavy rain" if rain >= _HEAVY_RAIN else "light rain" if rain else "dry"
        if isinstance(fog := environment.get("fog"), int | float) and fog >= _FOG:
            weather = "fog"
    time = time if time and isinstance(time, str) else None
    return {"time_of_day": time, "rain": rain, "weather": weather}


def _actor(actor: Actor, eye: list[float] | None) -> Row:
    row: Row = {
        "actor_id": actor.id,
        "class": actor.class_name,
        "ego": bool(actor.ego),
        "inferred": bool(actor.inferred),
    }
    if actor.size:
        row["length_m"], row["width_m"], row["height_m"] = actor.size
    if pose := actor.actor_to_world:
        row["x_m"], row["y_m"], row["z_m"] = (line[3] for line in pose[:3])
        row["yaw_deg"] = _short(math.degrees(math.atan2(pose[1][0], pose[0][0]))) % 360
        if eye:
            rise = actor.size[2] / 2 if actor.size else 0
            centre = [line[3] + line[2] * rise for line in pose[:3]]
            row["distance_m"] = _short(math.dist(centre, eye))
    return row


def _model(record: FrameRecord, actor: Actor) -> Row:
    pose = model_pose(record, actor) or {}
    matrices = (name for name in ("model_to_world", "model_to_camera") if name in pose)
    row = {name: [value for line in pose[name] for value in line] for name in matrices}
    return row | {"model": actor.model, "model_scale": actor.model_scale}


def _instance(row: Row, record: FrameRecord, actor: Row) -> Row:
    points = row["keypoints"]
    return (
        row
        | {
            **{key: round(row[key]) for key in "xy"},  # a given label has fractions
            **{key: round(row[key]) or math.ceil(row[key]) for key in ("w", "h", "area")},
            "size": SIZES[(row["area"] >= 32**2) + (row["area"] >= 96**2)],
            "center_x": (row["x"] + row["w"] / 2) / record.width,
            "center_y": (row["y"] + row["h"] / 2) / record.height,
            "inferred": actor.get("inferred", False),
            **{
                key: actor.get(key)
                for key in ("distance_m", "model", "model_scale", "model_to_camera")
            },
            "visible_keypoints": None if points is None else points[2::3].count(2),
        }
    )


def _spawns(frame: Frame, rules: dict[int, str | None], things: set[str]) -> Iterator[Row]:
    manifest = frame.parse(records.SPAWNS, SpawnManifest, "spawns")
    answers = [(s, True) for s in manifest.placed] + [(s, False) for s in manifest.refused]
    for spawn, placed in sorted(answers, key=lambda answer: answer[0].id):
        if spawn.class_name not in things:
            continue
        if not placed:
            outcome, reason = "refused", spawn.reason
        elif spawn.id in rules:
            outcome, reason = "rejected" if rules[spawn.id] else "kept", rules[spawn.id]
        else:
            outcome, reason = "unseen", None
        yield {
            "frame": frame.name,
            "take": _whole(manifest.take),
            "actor_id": _whole(spawn.id),
            "class": spawn.class_name,
            "group": _whole(spawn.group),
            "outcome": outcome,
            "reason": reason,
            **dict(zip(_PLACE, spawn.position or (), strict=False)),
            "yaw_deg": spawn.yaw_deg,
            "drawn": _json(spawn.drawn),
        }
