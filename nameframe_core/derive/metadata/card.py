"""The dataset card: where a dump came from, what it holds, and how to make it again."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from pydantic import Field

from nameframe_core.base.errors import InputError
from nameframe_core.derive.metadata.columns import TABLES
from nameframe_core.derive.metadata.tables import MetadataSummary
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import JobRecord

# An underscore inside a word is no emphasis. A colon, an at sign or "www." would begin a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.I)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _Job(JobRecord):
    inputs: dict[str, str] = Field(default={})


def dataset_card(dump: Dump, summary: MetadataSummary) -> bytes:
    return "\n".join(_lines(dump, summary)).encode(errors="backslashreplace")


def _text(value: object) -> str:
    """Any value as one line of Markdown that shows just that value."""
    plain = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    spelt = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], plain)
    return _MARKUP.sub(r"\\\g<0>", spelt)


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    body = ("| " + " | ".join(map(_text, row)) + " |" for row in rows)
    return ["| " + " | ".join(head) + " |", "|---" * len(head) + "|", *body, ""]


def _block(language: str, text: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence + language, text, fence, ""]


def _portable(value: Any) -> Any:
    """The value, with each absolute path in it cut down to its last part."""
    if isinstance(value, dict):
        return {_portable(key): _portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if isinstance(value, str) and PureWindowsPath(value).root:  # which knows both kinds of slash
        return PureWindowsPath(value).name
    return value


def _job(dump: Dump) -> _Job | None:
    if dump.header.source.job is None or not dump.has(records.JOB):
        return None
    job = dump.job(_Job)
    if job.job_hash != dump.header.source.job:
        raise InputError(
            f"{dump.place}/{records.JOB} is not the job that dump.json names. "
            "Restore it from a copy."
        )
    return job


def _lines(dump: Dump, summary: MetadataSummary) -> Iterator[str]:
    job, source = _job(dump), dump.header.source.model_dump(mode="json", exclude_none=True)
    yield from (f"# {_text(dump.name)}", "")
    counts = summary.frames, summary.empty_frames, summary.kept, summary.visible - summary.kept
    yield from _table(
        ("Frames", "Empty frames", "Labels", "Rejected"), [[f"{n:,}" for n in counts]]
    )
    yield from ("## Provenance", "")
    facts = {"format_version": dump.header.format_version} | _portable(source)
    yield from _table(("Field", "Value"), facts.items())

    yield from ("## Hashes", "")
    hashes = [("the dump's fingerprint", dump.fingerprint)]
    if job:
        hashes += [("job", job.job_hash), ("world", job.world_hash)]
        hashes += [(f"input {_portable(name)}", value) for name, value in job.inputs.items()]
    yield from _table(("Of", "SHA-256"), hashes)

    yield from ("## Classes", "")
    yield from _table(("Class", "Kind", "Labels", "Rejected", "Keypoints"), _classes(dump, summary))
    if summary.skipped:
        yield from ("## Skipped frames", "")
        yield from _table(("Frame", "Problem"), summary.skipped.items())

    yield from ("## Settings", "")
    rules: dict[str, Any] = summary.rules.model_dump()
    if summary.rules.max_aspect is None:
        rules["max_aspect"] = "slivers only"
    yield from _table(
        ("Label rule", "Value", "Rejected"),
        (
            (rule, rules.get(rule, ""), summary.rejected.get(rule, 0))
            for rule in rules | summary.rejected
            if not isinstance(rules.get(rule), bool)
        ),
    )
    if job and isinstance(job.plan, dict):
        yield from ("The plan that was captured:", "")
        yield from _block("json", _plan(job.plan))

    yield from ("## Reproduce", "")
    about, making = _making(dump.header.name, source, job)
    flags = _flags(summary.rules.model_dump())
    yield from (about, "")
    commands = [*making, ["nameframe", "metadata", "DUMP", "OUT", *flags]]
    yield from _block("sh", "\n".join(map(shlex.join, commands)))

    yield from ("## Tables", "")
    yield from _table(("File", "Rows"), ((t.file, f"{summary.rows[t.name]:,}") for t in TABLES))
    yield from ("A value that the dump does not give is null.", "")
    for table in TABLES:
        yield from (*table.markdown(), "")


def _classes(dump: Dump, summary: MetadataSummary) -> Iterator[Sequence[object]]:
    for each in dump.header.classes:
        count = summary.classes.get(each.name)
        numbers = (f"{count.kept:,}", f"{count.rejected:,}") if count else ("", "")
        yield each.name, each.kind, *numbers, len(each.keypoints.names) if each.keypoints else ""


def _plan(plan: dict[str, Any]) -> str:
    """JSON with a line for each field, and for each group of actors."""

    def line(value: Any) -> str:
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n    " + ",\n    ".join(map(line, value)) + "\n  ]"
        return json.dumps(value, ensure_ascii=False)

    return "{\n" + ",\n".join(f"  {line(k)}: {line(v)}" for k, v in plan.items()) + "\n}"


def _flags(options: Mapping[str, Any]) -> list[str]:
    """With `=`, so that a value which begins with a dash is still a value."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            value = [f"{old}={new}" for old, new in value.items()]
        if isinstance(value, list):
            value = ",".join(map(str, value)) or None
        if value is not None and value is not False:
            flags.append(flag if value is True else f"{flag}={value}")
    return flags


def _making(name: str, source: dict[str, Any], job: _Job | None) -> tuple[str, list[list[str]]]:
    """A sentence on what the commands need, and the command that made the dump, if one did."""
    if job:
        seed = job.plan.get("seed") if isinstance(job.plan, dict) else None
        return (
            f"`SCENARIO` is the file whose hash is above, with `seed` set to {_text(seed)}. "
            "`DUMP` and `OUT` are new folders.",
            [["nameframe", "capture", "SCENARIO", "DUMP", f"--runtime={job.runtime}"]],
        )
    options = source.get("options")
    options = options if isinstance(options, dict) else {}
    if source["kind"] == "import" and "format" in source:
        flags = _flags({"format": source["format"], "name": name} | options)
        return (
            "`SOURCE` is what was imported, whose digest is above. `DUMP` and `OUT` are new "
            "folders. Paths are not recorded: add any `--images`, `--depth` or `--colors` again.",
            [["nameframe", "import", "SOURCE", "DUMP", *flags]],
        )
    if recipe := source.get("overlay"):
        chosen = {k: v for k, v in recipe.items() if k not in ("version", "video_sha256")}
        chosen["skip_bad_frames"] = "skipped" in source
        flags = _flags({"overlay_video_path": "VIDEO"} | chosen)
        return (
            "`PARENT` and `VIDEO` are the dump and the video whose hashes are above. "
            "`DUMP` and `OUT` are new folders.",
            [["nameframe", "augment", "PARENT", "DUMP", *flags]],
        )
    return "The dump does not record a command that made it. `DUMP` is a copy of it.", []
