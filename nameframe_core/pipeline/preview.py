"""A contact sheet of a scenario: a few small frames with their boxes. No dump is written."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin
from pydantic import Field

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import refuse_inside_dump, write_atomically
from nameframe_core.base.work import track, worker_count
from nameframe_core.derive.drawing import Mark, annotate
from nameframe_core.dump.images import decode_image
from nameframe_core.dump.rle import Masks
from nameframe_core.dump.runs import find_runs
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.runtimes.capture import compile_scenario
from nameframe_core.runtimes.contract import RUNTIMES, Pixels
from nameframe_core.runtimes.devices import start_runtime
from nameframe_core.runtimes.effects import image_file
from nameframe_core.scenario.job import CaptureJob
from nameframe_core.world.plan import CameraPlan, Plan
from nameframe_core.world.scenes.registry import play
from nameframe_core.world.snapshot import Snapshot

_FRAMES, _COLUMNS, _SIDE_PX, _GAP_PX = 12, 4, 320, 4
_FIRST_FRAMES = 120  # of a sequence, which must be played to be seen
_SIGNATURE = "Software", "NameFrame preview"


class Preview(CaptureJob):
    """A job with its contact sheet, which a notebook shows."""

    png: bytes = Field(default=b"", exclude=True, repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


@dataclass
class Sheet:
    count: int
    tiles: list[np.ndarray] = field(default_factory=list)  # those that are drawn so far

    def png(self) -> bytes:
        down, across = np.max([tile.shape[:2] for tile in self.tiles], axis=0) + _GAP_PX
        columns = min(self.count, _COLUMNS)
        size = columns * across - _GAP_PX, math.ceil(self.count / columns) * down - _GAP_PX
        sheet = Image.new("RGB", size, "white")
        for number, tile in enumerate(self.tiles):
            sheet.paste(
                Image.fromarray(tile), (number % columns * across, number // columns * down)
            )
        content, notes = io.BytesIO(), PngImagePlugin.PngInfo()
        notes.add_text(*_SIGNATURE)
        sheet.save(content, "PNG", pnginfo=notes, compress_level=1)
        return content.getvalue()


def preview(
    scenario: Path | str | Mapping[str, Any],
    out: Path | str | None = None,
    *,
    runtime: str = "builtin",
    workers: int | None = None,
    device: str | None = None,
) -> Preview:
    """Render up to 12 small frames of a scenario, with their boxes, into one PNG.

    Parameters
    ----------
    scenario : path or dict
        The scenario's YAML file, or its fields. For a file in a workspace, that one's
        `min_visibility` applies.
    out : path, optional
        A new .png file, or an earlier preview. Without it, nothing is written.
    runtime : str, optional
        The renderer: "builtin", "blender", or the name of a plug-in.
    workers : int, optional
        The number of cores to use. By default, all.
    device : str, optional
        "cpu", or "cuda" for an NVIDIA card. By default "cpu", but Blender picks its own.

    Returns
    -------
    Preview
        The compiled job, with any warnings in `diagnostics`, and the picture as `png`. A notebook
        shows the picture.

    Raises
    ------
    InputError
        If the scenario is invalid or is for Unreal, `out` is some other file, or there is no card.

    Examples
    --------
    >>> preview("work/scenarios/part.yaml", "preview.png").name
    'part'
    """
    if out is not None:
        check_target(out := Path(out))
    job = compiled(scenario, runtime)
    sheets = contact_sheets(scenario, job, workers, device)
    *_, sheet = track(sheets, f"Previewing {job.name}", len(_chosen(job)))
    made = Preview.model_construct(**dict(job), png=sheet.png())
    if out is not None:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, made.png)
    return made


def compiled(scenario: Path | str | Mapping[str, Any], runtime: str) -> CaptureJob:
    job = compile_scenario(scenario, runtime=runtime)
    if job.plan.level:
        raise InputError("An Unreal level has no preview. Capture a few frames instead.")
    return job


def contact_sheets(
    scenario: object,
    job: CaptureJob,
    workers: int | None,
    device: str | None,
    most_samples: int | None = None,
) -> Iterator[Sheet]:
    """The sheet, after each of its frames."""
    has_rule = isinstance(scenario, str | Path) and "amodal" in job.plan.modalities
    min_visibility = _min_visibility(Path(str(scenario))) if has_rule else 0
    plan, numbers = _small(job.plan, amodal=min_visibility > 0), _chosen(job)
    plan = plan.model_copy(update={"samples": min(plan.samples, most_samples or plan.samples)})
    colors, sheet = {c.name: c.color or (255, 255, 255) for c in plan.classes}, Sheet(len(numbers))
    renderer, _ = start_runtime(RUNTIMES.load(job.runtime), plan, worker_count(workers), device)
    with closing(renderer):
        for number in numbers:
            snapshot = next(play(plan, job.models, number))
            pixels = renderer.render(snapshot)
            assert pixels.rgb is not None
            rgb = decode_image(image_file(pixels.rgb, snapshot.effects)[1])
            boxes = _boxes(snapshot, pixels, min_visibility)
            marks = [Mark(box, name, colors[name]) for name, box in boxes]
            sheet.tiles.append(annotate(rgb, marks, _SIDE_PX))
            yield sheet


def check_target(out: Path) -> None:
    refuse_inside_dump(out)
    if out.suffix.lower() != ".png":
        raise InputError(f"{out} must end in .png.")
    if out.is_dir() or (out.exists() and _SIGNATURE[1].encode() not in out.read_bytes()[:100]):
        raise InputError(f"{out} exists, and is not a preview. Name another file.")


def _min_visibility(scenario: Path) -> float:
    """Of the workspace that holds the scenario. Rules in pixels mean nothing at this size."""
    folder = scenario.absolute().parent
    if folder.name != "scenarios":
        return 0
    return Workspace(folder.parent).settings().section("label").min_visibility


def _chosen(job: CaptureJob) -> list[int]:
    """The first stills, or frames spread over the start of the first sequences."""
    takes = min(job.takes, _FRAMES)
    steps = np.linspace(0, min(job.steps, _FIRST_FRAMES) - 1, _FRAMES // takes).astype(int)
    return sorted({episode * job.steps + int(step) for episode in range(takes) for step in steps})


def _small(plan: Plan, *, amodal: bool) -> Plan:
    def shrunk(camera: CameraPlan) -> CameraPlan:
        scale = min(_SIDE_PX / max(camera.width, camera.height), 1)
        width, height = (max(round(side * scale), 1) for side in (camera.width, camera.height))
        K = camera.K and (np.array(camera.K) * [[scale], [scale], [1]]).tolist()
        # These are measured in pixels, and at this size would look far stronger than they are.
        fine = ("blur_px", "noise", "jpeg_quality") if scale < 1 else ()
        effects = {name: value for name, value in camera.effects.items() if name not in fine}
        return camera.model_copy(
            update={"width": width, "height": height, "K": K, "effects": effects}
        )

    cameras = {"camera": shrunk(plan.camera), "cameras": tuple(map(shrunk, plan.cameras))}
    modalities = ("amodal",) * amodal + ("identity", "rgb")
    return plan.model_copy(update=cameras | {"modalities": modalities})


def _boxes(
    snapshot: Snapshot, pixels: Pixels, min_visibility: float
) -> Iterator[tuple[str, tuple[int, int, int, int]]]:
    """The class and the box, as x, y, w, h, of each thing that would be labelled."""
    actors = [body.actor for body in snapshot.bodies]
    wanted = [b.is_thing and not (b.actor.ego or b.actor.ignore) for b in snapshot.bodies]
    colors = np.array([actor.color for actor in actors], np.uint8).reshape(-1, 3)
    runs = find_runs(pixels.identity, colors, np.array(wanted, bool))
    seen, shares = [actors[owner] for owner in runs.owners], np.ones(len(runs.owners))
    if pixels.amodal:
        amodal = Masks.decode([pixels.amodal[a.id] for a in seen], runs.width, runs.height)
        shares = runs.areas() / np.maximum(amodal.areas(), 1)
    for actor, (x, y, w, h), share in zip(seen, runs.boxes_xywh().tolist(), shares, strict=True):
        if share >= min_visibility:
            yield actor.class_name, (x, y, w, h)
