"""The tables' columns, declared once for the Parquet schemas, the card and the docs."""

from dataclasses import dataclass

import pyarrow as pa

TEXT, INTEGER, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
REALS = pa.list_(REAL)
_TYPE_NAMES = {REALS: "floats", TEXT: "text", INTEGER: "integer", REAL: "float", FLAG: "boolean"}


@dataclass(frozen=True)
class Table:
    name: str
    row: str  # what one row is
    columns: dict[str, tuple[pa.DataType, str]]

    @property
    def file(self) -> str:
        return f"{self.name}.parquet"

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            pa.field(name, kind, metadata={"description": meaning})
            for name, (kind, meaning) in self.columns.items()
        )

    def markdown(self) -> list[str]:
        lines = [f"### {self.file}", "", f"A row for {self.row}.", ""]
        lines += ["| Column | Type | Meaning |", "|---|---|---|"]
        return lines + [
            f"| `{name}` | {_TYPE_NAMES[kind]} | {meaning} |"
            for name, (kind, meaning) in self.columns.items()
        ]


_DUMP = {"dump": (TEXT, "the dump's name, or its key in a workspace")}
_FRAME = _DUMP | {"frame": (TEXT, "the frame's name")}
_STREAM = {
    "sequence": (TEXT, "the sequence; null for a still"),
    "camera": (TEXT, "the camera's name, if the dump gives one"),
}
_ACTOR = {
    "actor_id": (INTEGER, "the actor's id, which holds for its whole sequence"),
    "class": (TEXT, "the class's name"),
}
_PLACE = {
    "x_m": (REAL, "metres east, of the bottom centre of its 3D box"),
    "y_m": (REAL, "metres north"),
    "z_m": (REAL, "metres up"),
    "yaw_deg": (REAL, "heading, counter-clockwise from east"),
}
_DISTANCE = {"distance_m": (REAL, "from the camera to the centre of its 3D box")}
_MODEL = {
    "model": (TEXT, "its mesh's key in the dump's `models`"),
    "model_scale": (REALS, "metres in a unit of its model's file, along x, y and z"),
}

FRAMES = Table(
    "frames",
    "each frame",
    {
        **_FRAME,
        "number": (INTEGER, "its place in this table, from 0, in the order of the index"),
        **_STREAM,
        "step": (INTEGER, "its step in the sequence"),
        "time_s": (REAL, "simulated time"),
        "group": (TEXT, "shared by frames of one instant"),
        "parent": (TEXT, "in a derived dump, the frame that it was made from"),
        "width": (INTEGER, "pixels"),
        "height": (INTEGER, "pixels"),
        "image": (TEXT, "the colour image's path inside the dump"),
        "image_sha256": (TEXT, "that file's hash"),
        "has_depth": (FLAG, "whether it has a depth map"),
        "camera_x_m": (REAL, "metres east, of the camera"),
        "camera_y_m": (REAL, "metres north"),
        "camera_z_m": (REAL, "metres up"),
        "fov_deg": (REAL, "horizontal field of view"),
        "time_of_day": (TEXT, "as the dump names it, such as `day` or `night`"),
        "rain": (REAL, "from 0 to 1"),
        "weather": (
            TEXT,
            "the dump's own word, or else `dry`, `light rain` (under 0.5), `heavy rain` or `fog`",
        ),
        "environment": (TEXT, "every drawn value, as a JSON object"),
        "visible": (INTEGER, "rows in `instances`"),
        "kept": (INTEGER, "those that are labels"),
    },
)
ACTORS = Table(
    "actors",
    "each actor that a frame lists, in view or not, stuff too",
    {
        **_FRAME,
        **_ACTOR,
        "kind": (TEXT, "`thing` or `stuff`"),
        "visible": (FLAG, "whether it has a row in `instances`; null for stuff"),
        "ego": (FLAG, "whether it carries the camera"),
        **_PLACE,
        "length_m": (REAL, "of its 3D box"),
        "width_m": (REAL, "of its 3D box"),
        "height_m": (REAL, "of its 3D box"),
        **_DISTANCE,
        **_MODEL,
        "model_to_world": (REALS, "the rigid pose of the scaled file: 4 x 4 by rows, in metres"),
    },
)
INSTANCES = Table(
    "instances",
    "each visible thing in each frame, kept or rejected",
    {
        **_FRAME,
        **_ACTOR,
        "rejected": (TEXT, "the rule that rejected it; null for a label"),
        "x": (INTEGER, "the box's left edge, in pixels"),
        "y": (INTEGER, "its top edge"),
        "w": (INTEGER, "its width"),
        "h": (INTEGER, "its height"),
        "area": (INTEGER, "visible pixels; 0 where an overlay covers it all"),
        "size": (TEXT, "COCO's: `small` under 32² pixels, `medium` under 96², else `large`"),
        "center_x": (REAL, "the box's centre, from 0 at the left to 1 at the right"),
        "center_y": (REAL, "from 0 at the top to 1 at the bottom"),
        "fragments": (INTEGER, "connected parts of its mask"),
        "crowd": (FLAG, "whether it is a crowd"),
        "inferred": (FLAG, "whether it is a region of a semantic mask, whose id is no track"),
        "truncated": (FLAG, "whether it touches the image's edge"),
        "occlusion": (REAL, "the hidden share of its amodal mask"),
        **_DISTANCE,
        "visible_keypoints": (INTEGER, "keypoints that are in view and not hidden"),
        **_MODEL,
        "model_to_camera": (REALS, "the rigid pose of the scaled file: 4 x 4 by rows, in metres"),
    },
)
TRACKS = Table(
    "tracks",
    "each thing that one camera sees in one sequence",
    {
        **_DUMP,
        **_STREAM,
        **_ACTOR,
        "first_frame": (TEXT, "where it is first visible"),
        "last_frame": (TEXT, "where it is last visible"),
        "visible": (INTEGER, "frames in which it is visible"),
        "kept": (INTEGER, "frames in which it is a label: the track's length"),
        "breaks": (INTEGER, "how often it leaves the view and comes back"),
        "duration_s": (REAL, "from the first frame to the last"),
        "max_area": (INTEGER, "its most visible pixels"),
        "min_distance_m": (REAL, "its closest approach"),
    },
)
SPAWNS = Table(
    "spawns",
    "each thing that the scenario asked for, in each frame",
    {
        **_FRAME,
        "take": (INTEGER, "the still or the sequence that it was drawn for"),
        **_ACTOR,
        "group": (INTEGER, "its place in the scenario's `actors`"),
        "outcome": (TEXT, "`refused`, `unseen` (hidden or out of view), `rejected` or `kept`"),
        "reason": (TEXT, "why it was refused, or the rule that rejected it"),
        **_PLACE,
        "drawn": (TEXT, "its drawn values, as a JSON object"),
    },
)
TIMINGS = Table(
    "timings",
    "each stage of the capture of each timed frame",
    {
        **_FRAME,
        "stage": (TEXT, "such as `world`, `render` or `encode`"),
        "seconds": (REAL, "wall-clock time"),
    },
)
TABLES = (FRAMES, ACTORS, INSTANCES, TRACKS, SPAWNS, TIMINGS)
