"""`dataset` as a stage, of a dump and of the collection."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nameframe_core.base.checksums import Integrity
from nameframe_core.base.documents import read_json
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.contract import Context, Outcome, Stage, differences
from nameframe_core.derive.export.classes import for_one_of_many, merge_classes
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.history import WorkspaceHistory
from nameframe_core.derive.export.needs import check_needs
from nameframe_core.derive.export.real.selection import check_real
from nameframe_core.derive.export.real.source import fingerprint_of
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.export.stage import VERSION, dataset, dataset_stamp, export
from nameframe_core.derive.export.summary import SUMMARY, DatasetSummary
from nameframe_core.derive.label.declaration import rules_of
from nameframe_core.derive.split.strategies import check_dump_count


def _revisions(context: Context) -> dict[str, int]:
    names = sorted(dump.name for dump in context.dumps)
    return WorkspaceHistory(context.workspace).revisions(names) if context.workspace else {}


class DatasetStage(Stage):
    """The split training set, in each format."""

    inputs = ("labels",)
    command = folder = "dataset"
    version = VERSION
    settings = DatasetSettings
    summary = DatasetSummary

    def _applicable(self, context: Context) -> DatasetSettings:
        if context.workspace and self.scope == "dump":
            return for_one_of_many(context.dump, context.settings)
        return context.settings

    def code_version(self) -> str:
        formats = {name: FORMATS.load(name).version for name in FORMATS.names()}
        return f"{self.version}+{hash_value(formats)[:8]}"

    def stamp(self, context: Context) -> str:
        labels = context.upstream.stamps("labels")
        return dataset_stamp(labels, self._applicable(context), _revisions(context))

    def build(self, context: Context) -> DatasetSummary:
        dumps, labels = context.dumps, list(context.inputs("labels").values())
        options: dict[str, Any] = {"rules": rules_of(labels[0]), "labels": labels}
        settings, workers = self._applicable(context), context.workers
        if not context.workspace:
            return dataset(dumps, context.out, settings, workers=workers, **options)
        own = context.dump.name if self.scope == "dump" else None
        history = WorkspaceHistory(context.workspace, own, workers)
        options |= {"order": context.settings.classes, "cache": context.cache}
        return export(dumps, context.out, settings, history, workers=workers, **options)

    def update(self, context: Context) -> Outcome:
        own = self._applicable(context)
        unmet = ", ".join(name for name, value in own if value != getattr(context.settings, name))
        note = f"For this dump alone, some of dataset's {unmet} did not apply."
        notes = (f"{note} The collection has it all.",) if unmet else ()
        return replace(super().update(context), notes=notes)

    def first_edit(self, context: Context) -> str | None:
        return Integrity(context.out, context.cache).first_edit()

    def is_usable(self, context: Context) -> bool:
        # Whatever settings made it, as it is graded by its own files alone.
        return read_stamp(context.out) is not None and not self.first_edit(context)

    def warnings(self, summary: DatasetSummary) -> Iterator[str]:
        yield from summary.notes
        yield from (f"Skipped {name}: {why}" for name, why in summary.skipped.items())

    def overridden(self, settings: DatasetSettings, values: Mapping[str, Any]) -> DatasetSettings:
        """A trial of a format adds it, since something may be training on the others."""
        tried = super().overridden(settings, values)
        return tried.model_copy(
            update={"format": (*dict.fromkeys(settings.format + tried.format),)}
        )

    def check_settings(self, settings: DatasetSettings) -> None:
        for name in settings.format:
            FORMATS.load(name)
        check_real(settings)

    def preflight(self, context: Context) -> None:
        own = self._applicable(context)
        formats = {name: FORMATS.load(name) for name in own.format}
        check_needs(formats, context.dumps, merge_classes(context.dumps, own), own)
        if own.split_strategy == "by_dump" and not context.workspace:
            check_dump_count(len(context.dumps), own.fractions)

    def changes(self, context: Context) -> Iterator[str]:
        made, own = read_json(context.out / SUMMARY), self._applicable(context)
        yield from differences(made["settings"], own.recorded())
        if made.get("real", {}).get("fingerprint") != fingerprint_of(own.real):
            yield "the photographs changed"
        versions = {name: FORMATS.load(name).version for name in made["versions"]}
        yield from (f"the version of {each}" for each in differences(made["versions"], versions))
        if made.get("revisions", {}) != _revisions(context):
            yield "the workspace's record of splits changed"

    def facts(self, summary: DatasetSummary, out: Path) -> dict[str, Any]:
        splits = summary.counts.items()
        return {
            "version": summary.version or "",
            "formats": ", ".join(summary.formats),
            **{f"{split}_images": count.images for split, count in splits},
            "classes": [
                {"class": name, **{split: count.instances[name] for split, count in splits}}
                for name in summary.classes
            ],
        }


class CollectionDatasetStage(DatasetStage):
    """All the good dumps as one dataset, with splits that do not leak between them."""

    scope = "collection"
    in_launchpad = False

    def preflight(self, context: Context) -> None:
        """One dump may lack a class that is asked for, as long as another has it."""
        own = (each.name for dump in context.dumps for each in dump.header.classes)
        known = [context.settings.rename.get(name, name) for name in own]
        for name in context.settings.classes:
            if name not in known:
                raise InputError(
                    f'dataset.classes names "{name}", which no scenario or dump of the workspace '
                    f"has. {suggest(name, known)}"
                )
