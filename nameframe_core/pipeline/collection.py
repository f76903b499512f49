"""All the good dumps together: one dataset, its grade, analytics, and what is published."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from nameframe_core.base.documents import read_json, read_record, to_json
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.outputs import (
    check_output,
    is_whole,
    read_stamp,
    share_tree,
    staged,
    write_whole,
)
from nameframe_core.derive.analytics import stage as analytics_stage
from nameframe_core.derive.export import summary as export_summary
from nameframe_core.derive.export.stage import dataset_stamp, export
from nameframe_core.derive.similar.memory import remembering
from nameframe_core.derive.validate.records import VALIDATION
from nameframe_core.derive.validate.stage import Validation, validation_stamp
from nameframe_core.dump.records import Record
from nameframe_core.pipeline import steps, twins
from nameframe_core.pipeline.outcome import NotReady, Outcome
from nameframe_core.pipeline.settings import WorkspaceSettings
from nameframe_core.pipeline.status import DumpStatus, StageStatus, dump_status
from nameframe_core.pipeline.workspace import Partition, Workspace

STAGES = ("collection_dataset", "collection_validation", "published", "analytics")
_SNAPSHOTS = ".published"


class Membership(Record):
    """collection/members.json"""

    members: tuple[str, ...]
    excluded: dict[str, str]  # name -> the reason
    pending: dict[str, str]  # would be members, but cannot be read now: the collection waits


class WorkspaceStatus(Record):
    """The output of `status --json`."""

    dumps: tuple[DumpStatus, ...]
    collection: dict[str, StageStatus]
    membership: Membership
    problems: tuple[str, ...]

    def to_collect(self) -> list[str]:
        return [name for name, stage in self.collection.items() if stage.state == "stale"]


@dataclass(frozen=True)
class Published:
    grade: str
    score: float


def status(workspace: Path | str | None = None) -> WorkspaceStatus:
    """What is fresh, stale or failed in a workspace, and why. No frame is opened."""
    home = Workspace.at(workspace)
    settings, listing = home.settings(), home.listing()
    dumps = tuple(dump_status(p, origin, settings) for p, origin in listing.partitions.items())
    membership = _membership(home, dumps, settings)
    return WorkspaceStatus(
        dumps=dumps,
        collection=_collection_status(home, membership, settings),
        membership=membership,
        problems=tuple(listing.problems),
    )


def _membership(
    workspace: Workspace, dumps: tuple[DumpStatus, ...], settings: WorkspaceSettings
) -> Membership:
    members, excluded, pending = [], {}, {}
    needed = ["verification", "labels"] + ["validation"] * bool(settings.validation.fail_under)
    names = {dump.name for dump in dumps}
    for dump in dumps:
        is_new = read_stamp(workspace.root / dump.name / "labels") is None
        if dump.state == "unreachable":
            pending[dump.name] = str(dump.reason)
        elif dump.state == "failed":
            excluded[dump.name] = str(dump.reason)
        elif dump.state == "waiting":  # a source that grows again must not drop out meanwhile
            (excluded if is_new or not dump.arriving else pending)[dump.name] = str(dump.reason)
        elif any(dump.stages[stage].state != "fresh" for stage in needed):
            (excluded if is_new else pending)[dump.name] = f"it is stale ({dump.reason})"
        elif _is_unwanted_twin(workspace, dump.name, names, settings):
            excluded[dump.name] = "the `augment` settings no longer give its parent a twin"
        else:
            members.append(dump.name)
    return Membership(members=tuple(members), excluded=excluded, pending=pending)


def _is_unwanted_twin(
    workspace: Workspace, name: str, names: set[str], settings: WorkspaceSettings
) -> bool:
    parent = name.removesuffix(twins.SUFFIX)
    if parent == name or parent not in names or not settings.augment:
        return False
    is_derived = workspace.partition(name).dump().header.source.kind == "derived"
    return is_derived and not twins.is_drawn(parent, settings.augment)


def _stamps(workspace: Workspace, members: tuple[str, ...], stage: str) -> dict[str, str | None]:
    return {name: read_stamp(workspace.root / name / stage) for name in members}


def _collection_status(
    workspace: Workspace, membership: Membership, settings: WorkspaceSettings
) -> dict[str, StageStatus]:
    members, folder = membership.members, workspace.root / "collection"
    if membership.pending or not members:
        reasons = (f"{name}: {why}" for name, why in membership.pending.items())
        waiting = StageStatus(state="waiting", reason=next(reasons, "no dump is ready"))
        return dict.fromkeys(STAGES, waiting)
    dataset = dataset_stamp(_stamps(workspace, members, "labels"), settings.dataset)
    places = {
        "collection_dataset": (folder / "dataset", dataset),
        "collection_validation": (folder / "validation", validation_stamp(dataset)),
        "published": (workspace.root / "published", dataset),
        "analytics": (
            folder / "analytics",
            analytics_stage.analytics_stamp(_stamps(workspace, members, "metadata")),
        ),
    }
    stale = StageStatus(state="stale", reason=f"it is not yet made from the inputs {dataset[:12]}")
    stages = {
        name: StageStatus(state="fresh")
        if read_stamp(path) == stamp and is_whole(path, deep=False)
        else stale
        for name, (path, stamp) in places.items()
    }
    if stages["collection_validation"] != stale:
        score, gate = (
            read_json(folder / "validation" / VALIDATION)["score"],
            settings.validation.fail_under,
        )
        if score < gate:
            reason = f"the score {score:g} is below the gate of {gate:g}"
            stages["collection_validation"] = StageStatus(state="failed", reason=reason)
            stages["published"] = StageStatus(
                state="blocked", reason="the collection failed the gate"
            )
    return stages


@contextmanager
def _locked(workspace: Workspace) -> Iterator[Path]:
    folder = workspace.root / "collection"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"), remembering(workspace.cache):
        yield folder


def _members(workspace: Workspace) -> tuple[Membership, list[Partition]]:
    membership = status(workspace.root).membership
    for name, reason in membership.pending.items():
        raise NotReady(
            f"The collection waits for {name}: {reason}. `nameframe backfill` updates it."
        )
    if not membership.members:
        raise NotReady("No dump is ready for the collection. `nameframe status` says why.")
    return membership, [workspace.partition(name) for name in membership.members]


def collection_dataset(
    workspace: Workspace, workers: int | None
) -> Outcome[export_summary.DatasetSummary]:
    settings = workspace.settings()
    with _locked(workspace) as folder:
        membership, members = _members(workspace)
        outcome = steps.derive(
            folder / "dataset",
            dataset_stamp(_stamps(workspace, membership.members, "labels"), settings.dataset),
            export_summary.DatasetSummary,
            lambda: export(
                [member.dump() for member in members],
                folder / "dataset",
                settings.dataset,
                rules=settings.label,
                labels=[member.folder / "labels" for member in members],
                workers=workers,
                reuse=True,
                keep_ids=True,
            ),
        )
        note_members(workspace, membership)
    return replace(
        outcome, notes=tuple(f"{n} is left out: {why}" for n, why in membership.excluded.items())
    )


def note_members(workspace: Workspace, membership: Membership) -> None:
    file, content = workspace.root / "collection" / "members.json", to_json(membership, indent=True)
    if file.parent.is_dir() and not (file.is_file() and file.read_bytes() == content):
        write_whole(file, content)


def collection_validation(workspace: Workspace, workers: int | None) -> Outcome[Validation]:
    with _locked(workspace) as folder:
        return steps.grade(folder, workspace.settings().validation, workers)


def analytics(
    workspace: Workspace, workers: int | None
) -> Outcome[analytics_stage.AnalyticsSummary]:
    with _locked(workspace) as folder:
        membership, members = _members(workspace)
        stamps = _stamps(workspace, membership.members, "metadata")
        for name in (name for name, stamp in stamps.items() if stamp is None):
            raise NotReady(f"{name} has no metadata yet. `nameframe backfill` makes it.")
        return steps.derive(
            folder / "analytics",
            analytics_stage.analytics_stamp(stamps),
            analytics_stage.AnalyticsSummary,
            lambda: analytics_stage.analytics(
                [member.dump() for member in members],
                folder / "analytics",
                metadata=[member.folder / "metadata" for member in members],
                workers=workers,
            ),
        )


def published(workspace: Workspace) -> Outcome[Published]:
    """Point published/ at a snapshot of the collection, if that passed the gate.

    It is a link, because replacing a link is one step, and replacing a folder is two.
    """
    link, gate = workspace.root / "published", workspace.settings().validation.fail_under
    with _locked(workspace) as folder:
        stamp = read_stamp(folder / "dataset")
        if stamp is None or read_stamp(folder / "validation") != validation_stamp(stamp):
            raise NotReady("The collection has not been graded. Materialise collection_validation.")
        grade = read_record(folder / "validation" / VALIDATION, Validation)
        if grade.score < gate:
            raise CheckFailed(f"The collection scores {grade.score:g}, below the gate of {gate:g}.")
        fresh = read_stamp(link) == stamp and is_whole(link)
        if not fresh:
            _publish(folder / "dataset", stamp, link, workspace.root / _SNAPSHOTS)
    return Outcome(Published(grade.grade, grade.score), link, stamp, fresh)


def _publish(dataset: Path, stamp: str, link: Path, snapshots: Path) -> None:
    if link.exists() and link.resolve().parent != snapshots.resolve():
        raise InputError(f"{link} was not made by NameFrame. Move it away.")
    check_output(link, "dataset")
    if not is_whole(dataset):
        raise NotReady(f"{dataset} has lost some of its files. Materialise collection_dataset.")
    # Two places take turns, so a trainer that is reading the last snapshot can finish.
    name = "b" if link.resolve().name == "a" else "a"
    with staged(snapshots / name, "dataset", stamp) as new:
        share_tree(dataset, new, only=(".png", ".jpg", ".jpeg"))
    aside = snapshots / ".link"
    aside.unlink(missing_ok=True)
    aside.symlink_to(Path(_SNAPSHOTS, name), target_is_directory=True)
    aside.replace(link)
