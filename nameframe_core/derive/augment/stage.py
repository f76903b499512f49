"""The `augment` stage: a dump and a video to an augmented dump."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.names import dump_name
from nameframe_core.base.work import track, worker_count
from nameframe_core.derive.augment import replacing, video
from nameframe_core.derive.augment.painting import check_frame, occluded_flow, paint
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.augment.trajectory import OverlayTrajectory, Size, draw_trajectory, pick
from nameframe_core.dump import records
from nameframe_core.dump.faults import BadFrame, good_results, map_frames
from nameframe_core.dump.modalities import modality_files
from nameframe_core.dump.models import read_model_file, write_models
from nameframe_core.dump.reader import Dump, Frame, read_header
from nameframe_core.dump.records import Entry, Header, ObjectClass, OverlayRecipe, Record, Source
from nameframe_core.dump.writer import DumpResult, holds_dump, writing_dump

VERSION = 3
_CLASS_COLOR = (255, 0, 255)

_Step = tuple[Frame, int]  # a frame, and how many steps the overlay has moved by then


class _Size(Record):
    width: int
    height: int


def augment(
    dump: Path | str | Dump,
    new_dump: Path | str,
    settings: AugmentSettings,
    *,
    workers: int | None = None,
) -> DumpResult:
    """Write a copy of a dump with a moving video over it, in images and labels alike.

    Parameters
    ----------
    dump : path
        A complete dump that has no overlay.
    new_dump : path
        The folder to write. An augmented dump there is kept if it is current, finished if it was
        cut off, and otherwise replaced.
    settings : AugmentSettings
        The video, and how it is laid over the frames.
    workers : int, optional
        By default, one for each core.

    Returns
    -------
    DumpResult
        The new dump's `path`, its number of `frames`, how many were `written` now, and `notes`.

    Raises
    ------
    InputError
        If a video cannot be read, the overlay does not fit, or `new_dump` holds anything else.
    CheckFailed
        If the dump is incomplete, or a frame is damaged.

    Examples
    --------
    >>> augment("dump", "covered", AugmentSettings(overlay_video_path="videos")).frames
    100
    """
    parent, path = Dump.open(dump).require_complete(), Path(new_dump)
    workers = worker_count(workers)
    if replacing.is_augmented(parent.header):
        raise InputError(f"{parent.place} has an overlay already. Augment its parent instead.")
    videos = video.find_videos(settings.overlay_video_path)
    chosen, recipe = _recipe(parent, videos, settings)
    found = holds_dump(path)
    if found and _is_current(path, found, parent, recipe, settings):
        return DumpResult(path, found.frames, 0, _notes(parent, found, chosen))
    if found:
        replacing.check_replaceable(path, found)
    for each in videos:  # all of them, so that a broken one is an error under every seed
        video.check_video(each)

    sizes, skipped = _scan(parent, settings, workers)
    trajectory = draw_trajectory(settings, recipe.seed, sizes)
    screen = _overlay_class(parent.header)
    header = _header(parent, path, screen, recipe, trajectory, skipped)

    def make(job: tuple[_Step, tuple[int, np.ndarray]]) -> tuple[Entry, dict[str, bytes]]:
        (frame, step), (number, bgr) = job
        box = trajectory.box_xywh(frame.record.size, step)
        files = paint(frame, box, number, bgr, screen.name, settings.lossless)
        files |= occluded_flow(frame, box, trajectory.box_xywh(frame.record.size, step + 1))
        return frame.entry.model_copy(update={"parent": frame.name}), files

    with writing_dump(path, header, make_way=partial(replacing.clear, path)) as writer:
        write_models(path, {key: read_model_file(parent, key) for key in header.models or ()})
        remaining = header.frames - writer.done
        steps = islice((s for s in _steps(parent) if s[0].name not in skipped), writer.done, None)
        with closing(video.play(chosen, writer.done)) as video_frames:
            made = map_frames(make, zip(steps, video_frames, strict=False), workers, skip_bad=False)
            for result in track(made, f"Augmenting {parent.name}", remaining):
                assert not isinstance(result, BadFrame)
                writer.add(*result)
    return DumpResult(path, header.frames, remaining, _notes(parent, header, chosen))


def is_current(dump: Dump, new_dump: Path, settings: AugmentSettings) -> bool:
    """Whether `augment` would find nothing to do. It opens no frame, and decodes no video.

    False too where `augment` would refuse, which is then left to say why.
    """
    try:
        found = read_header(new_dump)
        _, recipe = _recipe(dump, video.find_videos(settings.overlay_video_path), settings)
    except InputError:
        return False
    return _is_current(new_dump, found, dump, recipe, settings)


def _recipe(
    parent: Dump, videos: list[Path], settings: AugmentSettings
) -> tuple[Path, OverlayRecipe]:
    """The video that is drawn, and all that the output depends on besides its parent."""
    seed = int(parent.fingerprint[:8], 16) if settings.seed is None else settings.seed
    by_name = {file.name: file for file in videos}
    chosen = by_name[pick(seed, "video", list(by_name))]
    return chosen, OverlayRecipe(
        version=VERSION,
        video_sha256=video.hash_video(chosen),
        seed=seed,
        overlay_scale=settings.overlay_scale,
        overlay_aspect_ratio=settings.overlay_aspect_ratio,
        visibility_threshold=settings.visibility_threshold,
        boxes=settings.boxes,
        lossless=settings.lossless or None,
    )


def _is_current(
    path: Path, found: Header, parent: Dump, recipe: OverlayRecipe, settings: AugmentSettings
) -> bool:
    return (
        (found.source.parent, found.source.overlay) == (parent.fingerprint, recipe)
        and (found.frames == parent.header.frames or settings.skip_bad_frames)
        and replacing.listed_frames(path, found) is not None
    )


def _scan(
    parent: Dump, settings: AugmentSettings, workers: int
) -> tuple[set[Size], dict[str, str]]:
    """What has to be known before anything is written: sizes to fit, and frames to leave out."""
    sizes: set[Size] = set()
    skipped: dict[str, str] = {}

    def look(frame: Frame) -> Size:
        if settings.skip_bad_frames:
            check_frame(frame)
        size = frame.parse(records.FRAME, _Size, "records")
        if min(size.width, size.height) < 1:
            return frame.record.size  # which says what is wrong
        return size.width, size.height

    if not (settings.overlay_scale or settings.skip_bad_frames):
        for _ in parent.entries():  # a bad index shows only when it is read to its end
            pass
        return sizes, skipped
    results = map_frames(look, parent.frames(), workers, skip_bad=settings.skip_bad_frames)
    results = track(results, f"Reading {parent.name}", parent.header.frames)
    sizes.update(good_results(results, skipped))
    if skipped and not sizes:
        frame, problem = next(iter(skipped.items()))
        raise CheckFailed(f"Every frame of {parent.place} is bad, as is {frame}: {problem}")
    return sizes, skipped


def _overlay_class(parent: Header) -> ObjectClass:
    """Stuff, so that it gets no box. Left black, it would be sky in a semantic mask."""
    taken = {c.name for c in parent.classes}
    names = (f"overlay_{n}" if n > 1 else "overlay" for n in count(1))
    name = next(name for name in names if name not in taken)
    return ObjectClass(name=name, kind="stuff", color=_CLASS_COLOR)


def _header(
    parent: Dump,
    path: Path,
    screen: ObjectClass,
    recipe: OverlayRecipe,
    trajectory: OverlayTrajectory,
    skipped: dict[str, str],
) -> Header:
    given = parent.header.has_given_labels
    source = {
        "kind": "derived",
        "parent": parent.fingerprint,
        "parent_name": parent.name,
        "overlay": recipe,
        "course": trajectory.model_dump(mode="json"),
    }
    return Header(
        format_version=records.FORMAT_VERSION,
        name=dump_name(absolute_path(path)),
        complete=False,
        frames=parent.header.frames - len(skipped),
        source=Source.model_validate(source | ({"skipped": skipped} if skipped else {})),
        classes=(*parent.header.classes, *([] if given else [screen])),
        models=parent.header.models,
        requires=tuple(dict.fromkeys((records.OVERLAY, *(parent.header.requires or ())))),
    )


def _steps(parent: Dump) -> Iterator[_Step]:
    """The overlay moves a step for each frame of a stream, even where cameras take turns."""
    latest: dict[tuple[str | None, str | None], int] = {}
    for number, frame in enumerate(parent.frames()):
        stream = frame.entry.sequence, frame.entry.camera
        latest[stream] = latest.get(stream, number - 1) + 1
        yield frame, latest[stream]


def _notes(parent: Dump, augmented: Header, chosen: Path) -> tuple[str, ...]:
    assert augmented.source.overlay
    notes = [f"The overlay shows {chosen.name}, under seed {augmented.source.overlay.seed}."]
    files = {file for entry in parent.entries() for file in entry.files}
    if files.isdisjoint(records.IMAGES):
        notes.append(f"{parent.name} has no colour images, so only its masks are covered.")
    if unknown := sorted(files - modality_files() - {records.FRAME, records.SPAWNS}):
        notes.append(f"The overlay cannot be put into {', '.join(unknown)}, so it is left out.")
    if augmented.name.casefold() == parent.name.casefold():
        notes.append(f'Both dumps are named "{augmented.name}", so no dataset can hold both.')
    skipped = getattr(augmented.source, "skipped", {})
    return (*notes, *(f"Left out frame {frame}: {why}" for frame, why in skipped.items()))
