"""What verification finds, and the list of its checks."""

from typing import Literal

from nameframe_core.dump.records import Actor, Record

CHECKS = (
    "complete",
    "index",
    "hashes",
    "records",
    "images",
    "sizes",
    "colors",
    "projection",
    "presence",
    "amodal",
    "depth",
    "normals",
    "flow",
    "rgb",
    "spawns",
    "tracks",
    "determinism",
)
ONLY_IF_PRESENT = ("normals", "flow")  # a dump without these modalities does not list them

Severity = Literal["error", "warning"]


class Finding(Record):
    check: str
    severity: Severity
    frame: str | None
    actor: int | None = None
    message: str

    def __str__(self) -> str:
        return f"frame {self.frame}: {self.message}" if self.frame else self.message


class Verification(Record):
    """verification.json, and the output of `verify --json`."""

    ok: bool
    frames: int
    checks: dict[str, Literal["passed", "failed", "skipped"]]
    findings: tuple[Finding, ...]
    omitted: int  # findings beyond those that are listed


class FindingLog:
    """The findings on one frame, or on the dump as a whole, and the checks that had their input."""

    def __init__(self, frame: str | None) -> None:
        self.frame = frame
        self.ran: set[str] = set()
        self.findings: list[Finding] = []

    def add(self, check: str, severity: Severity, message: str, actor: Actor | None = None) -> None:
        self.ran.add(check)
        if actor:
            message = f"actor {actor.id} ({actor.class_name}) {message}"
        actor_id = actor.id if actor else None
        self.findings.append(
            Finding(
                check=check, severity=severity, frame=self.frame, actor=actor_id, message=message
            )
        )

    def error(self, check: str, message: str, actor: Actor | None = None) -> None:
        self.add(check, "error", message, actor)

    def warn(self, check: str, message: str, actor: Actor | None = None) -> None:
        self.add(check, "warning", message, actor)
