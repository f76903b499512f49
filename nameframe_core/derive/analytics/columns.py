"""The tables that `analytics` writes."""

from nameframe_core.derive.metadata.columns import INTEGER, REAL, TEXT, Table

FEW_LABELS = 10  # a part of the coverage with fewer is a gap

COVERAGE = Table(
    "coverage",
    "each class and size in each weather and time of day, empty ones too",
    {
        "class": (TEXT, "the class's name"),
        "size": (TEXT, "`small`, `medium` or `large`"),
        "weather": (TEXT, "as in `frames`, or `unknown`"),
        "time_of_day": (TEXT, "as in `frames`, or `unknown`"),
        "labels": (INTEGER, "kept instances, in all the dumps"),
        "frames": (INTEGER, "frames in that weather and time of day, with the class or without"),
    },
)
GAPS = Table(
    "gaps",
    f"each part of the coverage with under {FEW_LABELS} labels that lies in no wider gap",
    {
        "class": (TEXT, "null for every class"),
        "size": (TEXT, "null for every size"),
        "weather": (TEXT, "null for every weather"),
        "time_of_day": (TEXT, "null for every time of day"),
        "labels": (INTEGER, "kept instances"),
        "advice": (TEXT, "what to change"),
    },
)
DRIFT = Table(
    "drift",
    "each dump and feature that both it and the other dumps have",
    {
        "dump": (TEXT, "the dump's name"),
        "feature": (
            TEXT,
            "`class`, `size`, `aspect`, `occlusion`, `distance`, `labels per frame`, `weather` "
            "or `time of day`",
        ),
        "drift": (REAL, "total variation distance from the other dumps together, from 0 to 1"),
        "count": (INTEGER, "the dump's labels or frames that were compared"),
        "bin": (TEXT, "the value whose share differs most"),
        "share": (REAL, "its share in this dump"),
        "share_elsewhere": (REAL, "its share in the others"),
    },
)
COST = Table(
    "cost",
    "each dump",
    {
        "dump": (TEXT, "the dump's name"),
        "frames": (INTEGER, "all its frames"),
        "labels": (INTEGER, "all its kept instances"),
        "timed_frames": (INTEGER, "frames with timings; imported and reused ones have none"),
        "timed_labels": (INTEGER, "kept instances in those"),
        "seconds": (REAL, "what those took to capture"),
        "seconds_per_label": (REAL, "`seconds` over `timed_labels`"),
    },
)
TABLES = (COVERAGE, GAPS, DRIFT, COST)
