"""The job and each frame's spawn manifest, against their hashes, each other and the frame."""

import math
from contextlib import suppress

import orjson

from nameframe_core.base.documents import parse_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import JobRecord, SpawnManifest, job_hashes, manifest_hash

_ADVICE = "Capture the dump again."


def check_job(dump: Dump, log: FindingLog) -> JobRecord | None:
    """The job that dump.json names, if it names one and job.json is that job."""
    if dump.header.source.job is None:
        return None
    try:
        job = dump.job(JobRecord)
    except InputError as error:
        log.error("spawns", f"{error} Restore it from a copy.")
        return None
    hashes = job_hashes(job.plan, job.runtime) if isinstance(job.plan, dict) else None
    if hashes != (job.job_hash, job.world_hash) or job.job_hash != dump.header.source.job:
        log.error("spawns", "job.json is not the job that dump.json names. Restore it from a copy.")
        return None
    if job.takes * job.steps != dump.header.frames:
        planned = job.takes * job.steps
        log.error("spawns", f"the job has {planned} frames, not {dump.header.frames}. {_ADVICE}")
    return job


def check_spawns(frame: Frame, number: int, job: JobRecord, log: FindingLog) -> None:
    """`number` is the frame's place in the index."""
    log.ran.add("spawns")
    data = frame.read(records.SPAWNS)
    manifest = frame.parse(records.SPAWNS, SpawnManifest, "spawns", data)
    asked = sorted((s.id, s.class_name) for s in manifest.requested)
    answered = sorted((s.id, s.class_name) for s in manifest.placed + manifest.refused)
    planned = {
        (number, name)
        for number, group in enumerate(job.plan.get("actors", ()))
        for name in group.get("parts")
        or [each[0] for each in group.get("catalogue", ())]
        or [group.get("class_name")]
    }
    if job.plan.keys() & {"ambient", "level"}:  # what the scene itself brings is in group -1
        planned |= {(-1, name) for name in frame.dump.header.things}
    take, place = divmod(number, job.steps)
    cameras = 1 + len(job.plan.get("cameras", ()))
    in_step = frame.entry.step in (None, manifest.step)
    for is_wrong, problem in (
        (not _has_hash(data, manifest.hash), "does not match its own hash"),
        (manifest.world_hash != job.world_hash, "belongs to another job"),
        (
            (manifest.take, manifest.step) != (take, place // cameras) or not in_step,
            f"is for take {manifest.take}, step {manifest.step}, not for this line of the index",
        ),
        (asked != answered, "does not account for each requested actor as placed or refused"),
        (
            any((s.group, s.class_name) not in planned for s in manifest.requested),
            "requests an actor that the job does not",
        ),
    ):
        if is_wrong:
            log.error("spawns", f"spawn_manifest.json {problem}. {_ADVICE}")
            return

    placed, things = {spawn.id: spawn for spawn in manifest.placed}, frame.dump.header.things
    for actor in frame.record.actors:
        spawn = placed.pop(actor.id, None)
        if spawn is None:
            if actor.class_name in things:
                log.error("spawns", f"is in frame.json but was never placed. {_ADVICE}", actor)
        elif spawn.class_name != actor.class_name:
            log.error("spawns", f"was placed as a {spawn.class_name}. {_ADVICE}", actor)
        elif spawn.position and (pose := actor.actor_to_world):
            apart = math.dist((pose[0][3], pose[1][3], pose[2][3]), spawn.position)
            if apart > 1e-3:
                log.error("spawns", f"is {apart:.3g} m from where it was placed. {_ADVICE}", actor)
    for spawn in placed.values():
        message = f"actor {spawn.id} ({spawn.class_name}) was placed but is not in frame.json."
        log.error("spawns", f"{message} {_ADVICE}")


def _has_hash(manifest: bytes, claimed: str) -> bool:
    """orjson is far quicker, and its text is the canonical one but for exponents and non-ASCII."""
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        content = orjson.loads(manifest)
        content.pop("hash", None)
        if hash_bytes(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)) == claimed:
            return True
    return manifest_hash(parse_json(manifest)) == claimed
