"""Whether a dump is still what its scenario, with its models and photographs, would render."""

import os
import shlex
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import RootModel

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import noting_inputs
from nameframe_core.base.hashing import hash_value
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Record, job_hashes
from nameframe_core.pipeline.workspace import Origin, Workspace
from nameframe_core.runtimes.capture import compile_scenario
from nameframe_core.scenario.changes import changes
from nameframe_core.scenario.compiler import VERSION
from nameframe_core.scenario.job import has_textures

_SETTLE_NS = 2e9  # file times can be this coarse, so a newer file could change and keep its own
_NAMED_CHANGES = 6


class _Compiled(Record):
    """A scenario's job, which holds for as long as the files that it was read from do."""

    job: dict[str, Any]
    files: tuple[str, ...]
    state: str


class Scenarios:
    """Compiles each scenario once, and not at all while none of its files has changed."""

    def __init__(self, workspace: Workspace, runtime: str) -> None:
        self._workspace, self._runtime = workspace, runtime
        self._jobs: dict[Path, dict[str, Any] | InputError] = {}

    def outdated(self, dump: Dump, origin: Origin) -> str | None:
        """What has changed since the dump was rendered, and the command that renders it anew."""
        if not origin.scenario or dump.header.source.job is None:
            return None
        if origin.scenario not in self._jobs:
            try:
                self._jobs[origin.scenario] = self._compiled(origin.scenario)
            except InputError as error:
                self._jobs[origin.scenario] = error
        if isinstance(job := self._jobs[origin.scenario], InputError):
            return f"its scenario no longer compiles. {job}"
        if origin.seed is not None:
            seeded = {
                "name": f"{job['name']}-{origin.seed}",
                "plan": job["plan"] | {"seed": origin.seed},
            }
            job = job | seeded
        if job["name"] != dump.name:  # the scenario was renamed, and now renders another dump
            return None
        source, found = dump.header.source, list[str]()
        if source.job != job_hashes(job["plan"], job["runtime"])[0]:
            with suppress(InputError, KeyError, TypeError, AttributeError):  # job.json is damaged
                found = changes(dump.job(RootModel[Any]).root, job)
        elif has_textures(job["runtime_version"], source):
            return None
        else:
            found = ["a model's textures have changed"]
        more = len(found) - _NAMED_CHANGES
        said = "; ".join(found[:_NAMED_CHANGES]) + f"; and {more:,} more" * (more > 0)
        return f"{said or 'its scenario has changed'}. Render it: {self._command(origin)}"

    def _command(self, origin: Origin) -> str:
        assert origin.scenario
        scenario, root = origin.scenario, self._workspace.root
        if ".." in scenario.parts:
            scenario = Path(os.path.relpath(scenario.parent.resolve() / scenario.name))
        seeds = [] if origin.seed is None else ["--seeds", str(origin.seed)]
        return shlex.join(["nameframe", "run", str(scenario), *seeds, "--workspace", str(root)])

    def _compiled(self, scenario: Path) -> dict[str, Any]:
        # By where it lies, so that a copy of the workspace looks at its own files.
        place = str(scenario.parent.resolve() / scenario.name)
        file = (
            self._workspace.cache / "scenarios" / hash_value([place, self._runtime, VERSION])[:32]
        )
        with suppress(InputError):
            if (known := read_record(file, _Compiled)).state == _state(known.files)[0]:
                return known.job
        began = time.time_ns()
        with noting_inputs() as read:
            job = compile_scenario(scenario, runtime=self._runtime)
        stored = job.model_dump(mode="json", exclude_none=True, exclude={"diagnostics"})
        # Their folders too, as a model may look for a file that is not there yet.
        files = sorted({str(each.absolute()) for path in read for each in (path, path.parent)})
        state, changed_ns = _state(files)
        if changed_ns < began - _SETTLE_NS:
            with suppress(OSError, TypeError):  # a cache that cannot be written only costs time
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(to_json({"job": stored, "files": files, "state": state}))
        return stored


def _state(files: Iterable[str]) -> tuple[str, int]:
    """A hash of the files' sizes and times, and the latest of those."""
    facts = []
    for file in files:
        try:
            found = Path(file).stat()
            facts.append((found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
        except OSError:
            facts.append((0, 0, 0, 0))
    return hash_value(facts), max((fact[-1] for fact in facts), default=0)
