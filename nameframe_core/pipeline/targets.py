"""Turn what a person asks to run (scenarios, dumps, simulators' output) into partitions."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.names import to_name
from nameframe_core.base.storage import as_url
from nameframe_core.dump.reader import Dump, is_dump, read_header
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.importers.stage import formats_of, open_source
from nameframe_core.pipeline.runner import preflight_dump
from nameframe_core.pipeline.workspace import Origin, Partition, Workspace, scenario_name
from nameframe_core.runtimes.capture import compile_scenario

_MAX_SEEDS = 100_000

# A partition, and what will tie it to its target once every target has been checked.
_Claim = tuple[Partition, Callable[[], None]]


def parse_seeds(text: str) -> list[int]:
    """`1-3,7` is 1, 2, 3 and 7."""
    seeds: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span or span[_MAX_SEEDS - len(seeds) :]:
            raise InputError(
                f"--seeds takes up to {_MAX_SEEDS:,} numbers or rising ranges, such as 1-8,12; "
                f'found "{text}".'
            )
        seeds += span
    return list(dict.fromkeys(seeds))


def register(
    workspace: Workspace,
    targets: Sequence[Path],
    seeds: Sequence[int] = (),
    *,
    check_only: bool = False,
) -> list[Partition]:
    """A partition for each target. Nothing is written unless all of them are good."""
    preflight_dump(workspace, None)
    runtime = workspace.settings().capture.runtime
    claims: dict[str, tuple[Path, _Claim]] = {}
    for target in {target.resolve(): target for target in targets}.values():
        if url := as_url(target):
            raise InputError(
                f"To run {url}, name the prefix above it as `archive.dumps` in nameframe.yaml, and "
                "use `nameframe backfill`."
            )
        if not target.exists():
            raise InputError(f"{target} does not exist.")
        if seeds and not target.is_file():
            raise InputError(f"--seeds is for scenarios, and {target} is a folder.")
        if target.suffix.lower() == ".json" and formats_of(target):
            raise InputError(
                f"{target} is a capture's file. Use `nameframe import`, then run the dump."
            )
        if target.is_file():
            found = [_scenario(workspace, target, seed, runtime) for seed in [*seeds] or (None,)]
        elif is_dump(target) or is_dump(target / "dump"):
            found = [_dump(workspace, target if is_dump(target) else target / "dump")]
        elif formats_of(target):
            found = [_import_source(workspace, target)]
        else:
            raise InputError(
                f"{target} is not a dump (it has no dump.json), nor a capture in a format that is "
                "recognised. Name a scenario file, or use `nameframe import --format`."
            )
        for claim in found:
            other, _ = claims.setdefault(claim[0].key.casefold(), (target, claim))
            if other != target:
                raise _clash(claim[0], target, other)
    for _, (_, tie) in () if check_only else claims.values():
        tie()
    return [partition for _, (partition, _) in claims.values()]


def _clash(partition: Partition, target: Path, other: Path) -> InputError:
    return InputError(
        f'{target} and {other} are both named "{partition.key}". Rename one, or use another '
        "--workspace."
    )


def _scenario(workspace: Workspace, file: Path, seed: int | None, runtime: str) -> _Claim:
    job = compile_scenario(file, runtime=runtime, seed=seed)
    partition = workspace.partition(job.name)
    preflight_dump(workspace, job)
    held = read_header(partition.dump_path).source if is_dump(partition.dump_path) else None
    if held and held.job is None:
        raise _clash(partition, file, partition.dump_path)
    # The same job from another place is a scenario that was moved or copied.
    other = partition.origin().scenario
    is_rival = other and not other.samefile(file) and scenario_name(other) == scenario_name(file)
    if other and is_rival and held and held.job != job.job_hash:
        raise _clash(partition, file, other)
    return partition, partial(partition.set_origin, Origin(scenario=file, seed=seed))


def _import_source(workspace: Workspace, source: Path) -> _Claim:
    if workspace.root.resolve().is_relative_to(source.resolve()):
        raise InputError(f"The workspace is inside {source}, which is only read. Name another.")
    partition = workspace.partition(to_name(source.resolve().name))
    identity, other = open_source(source, ImportSettings()).identity, partition.origin().source
    changed = is_dump(partition.dump_path) and read_header(partition.dump_path).source != identity
    if changed and not (other and other.samefile(source)):
        raise _clash(partition, source, other or partition.dump_path)
    return partition, partial(partition.set_origin, Origin(source=source))


def _dump(workspace: Workspace, path: Path) -> _Claim:
    dump, folder = Dump.open(path), path.absolute().parent
    at_home = path.absolute().name == "dump" and folder.parent.resolve() == workspace.root.resolve()
    partition = workspace.partition(folder.name if at_home else to_name(dump.name))
    place = partition.dump_path
    if is_dump(place) and Dump.open(place).fingerprint == dump.fingerprint:
        return partition, lambda: None
    origin = partition.origin()
    if place.exists() or origin.scenario or origin.source:
        raise _clash(partition, path, origin.scenario or origin.source or place)

    def link() -> None:
        with partition.locked():
            place.unlink(missing_ok=True)  # a link to a dump that has since moved
            workspace.link(place, path)

    return partition, link
