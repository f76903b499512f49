"""Capture, and then the stages that were asked for, outside any workspace."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import check_output
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.real.choice import check_real
from nameframe_core.derive.export.stage import dataset
from nameframe_core.derive.label.stage import label, labels_of
from nameframe_core.derive.report.stage import report
from nameframe_core.derive.similar.memory import remembering
from nameframe_core.derive.validate.stage import validate
from nameframe_core.derive.verify.stage import verify
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.settings import WorkspaceSettings
from nameframe_core.runtimes.capture import capture, compile_scenario


@dataclass(frozen=True)
class Chain:
    verify: bool = False
    label: Path | None = None
    report: Path | None = None
    dataset: Path | None = None
    validate: Path | None = None

    def check(self, dump: Path) -> None:
        """Refuse now, and not after hours of rendering."""
        if self.validate and not self.dataset:
            raise InputError("--validate-out needs --dataset-out: there is nothing else to grade.")
        outputs = {name: out for name, out in vars(self).items() if isinstance(out, Path)}
        for command, out in outputs.items():
            check_output(out, command)
        for a, b in combinations([dump, *outputs.values()], 2):
            if a.resolve().is_relative_to(b.resolve()) or b.resolve().is_relative_to(a.resolve()):
                raise InputError(f"{a} and {b} overlap. Give each output its own folder.")


def check_export(settings: WorkspaceSettings) -> None:
    """Refuse a format or photographs now, and not after hours of rendering."""
    for name in settings.dataset.format:
        FORMATS.load(name)
    check_real(settings.dataset)


def capture_chain(
    scenario: Path, dump: Path, chain: Chain, settings: WorkspaceSettings, workers: int | None
) -> Iterator[tuple[object, Path | None]]:
    """Each stage's result and place, as it ends. A failed verification ends the chain."""
    chain.check(dump)
    check_export(settings)
    job = compile_scenario(scenario, runtime=settings.capture.runtime)
    yield job, None
    yield capture(job, dump, workers=workers, unreal=settings.capture), dump
    verification = verify(dump, workers=workers) if chain.verify else None
    if verification:
        yield verification, None
        if not verification.ok:
            return
    rules = settings.label
    if chain.label:
        yield label(dump, chain.label, rules, workers=workers), chain.label
    if not (chain.report or chain.dataset):
        return
    with (
        labels_of(Dump.open(dump), chain.label, rules, workers) as made,
        TemporaryDirectory(prefix="nameframe-") as scratch,
    ):
        if out := chain.report:
            page = report(
                dump, out, rules=rules, labels=made.path, verification=verification, workers=workers
            )
            yield page, out
        if out := chain.dataset:
            # The split signs every picture, so the grade need not decode them again.
            with remembering(Path(scratch)) if chain.validate else nullcontext():
                exported = dataset(
                    dump, out, settings.dataset, rules=rules, labels=[made.path], workers=workers
                )
            yield exported, out
            if chain.validate:
                with remembering(Path(scratch)):
                    grade = validate(out, chain.validate, settings.validation, workers=workers)
                yield grade, chain.validate
