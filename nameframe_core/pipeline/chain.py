"""Capture, and then the stages that were asked for, outside any workspace."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import check_output
from nameframe_core.derive.similar.signature_cache import caching_signatures
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.registry import stages, upstream
from nameframe_core.pipeline.runner import PlannedDump, Runner
from nameframe_core.pipeline.settings import WorkspaceSettings
from nameframe_core.pipeline.sources import Source
from nameframe_core.runtimes.capture import capture, compile_scenario


def capture_chain(
    scenario: Path,
    dump: Path,
    asked: Mapping[str, Path | None],
    settings: WorkspaceSettings,
    workers: int | None,
) -> Iterator[tuple[object, Path | None]]:
    """Each result and its place, as it is made. A gate that fails ends the chain.

    `asked` has the folder of each stage to run, or None for one whose output is not to be kept.
    Their inputs are made too, but for checks, which run only when asked for.
    """
    folders = {name: out for name, out in asked.items() if out}
    for name, out in folders.items():
        check_output(out, stages()[name].command)
    for a, b in combinations([dump, *folders.values()], 2):
        if a.resolve().is_relative_to(b.resolve()) or b.resolve().is_relative_to(a.resolve()):
            raise InputError(f"{a} and {b} overlap. Give each output its own folder.")
    below = (stage for stage in upstream(*asked) if not isinstance(stage, Source))
    chosen = [stage for stage in below if stage.name in asked or not stage.check_name]
    runner = Runner("dump", dump, settings, lambda: [Dump.open(dump)], None, workers, {}, folders)
    job = compile_scenario(scenario, runtime=settings.capture.runtime)
    runner.preflight(chosen, [PlannedDump.of(job)])
    yield job, None
    device = settings.capture.device
    yield capture(job, dump, workers=workers, device=device, unreal=settings.capture), dump
    # Made only now, so that a capture that is killed leaves none behind.
    with TemporaryDirectory(prefix="nameframe-") as scratch:
        runner.home = home = Path(scratch)
        for stage in chosen:
            # The split hashes every image, so the grade need not decode them again.
            with caching_signatures(home / ".cache") if len(folders) > 1 else nullcontext():
                outcome = runner.run(stage)
            if stage.name in asked:
                yield outcome.result, asked[stage.name]
            if runner.stops(stage, outcome.verdict):
                return
