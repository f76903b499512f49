"""The Blender runtime: Cycles renders colour, identity and depth in one pass."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.settings import Settings
from nameframe_core.runtimes.blender.messages import Requests
from nameframe_core.runtimes.blender.passes import Passes, openexr
from nameframe_core.runtimes.blender.process import Blender
from nameframe_core.runtimes.contract import Engine, Pixels, paint_identity
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Snapshot

_DEVICES = {
    "auto": ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI"),
    "cpu": (),
    **{name: (name.upper(),) for name in ("optix", "cuda", "hip", "metal", "oneapi")},
}


class BlenderRuntime:
    capabilities = Capabilities(
        name="blender",
        version="4",
        modalities=frozenset({"rgb", "identity", "depth", "amodal"}),
        scenes=frozenset({"ground", "street", "track", "gltf"}),
        rain=True,
        features=frozenset({"engine", "hdri", "backdrop", "intrinsics", "device"}),
    )

    def __init__(self, plan: Plan, workers: int) -> None:
        openexr()  # so that its absence shows before Blender starts
        device = os.environ.get("NAMEFRAME_BLENDER_DEVICE", "").lower() or "auto"
        if device not in _DEVICES:
            raise InputError(f'NAMEFRAME_BLENDER_DEVICE is "{device}". {suggest(device, _DEVICES)}')
        self._wants, self._workers = plan.modalities, workers
        self._settings = {
            "samples": plan.samples if "rgb" in plan.modalities else 1,
            "threads": workers,
            "gpus": _DEVICES[device],
            "needs_gpu": device not in ("auto", "cpu"),
        }
        self._open = ExitStack()
        self._started: tuple[Path, Requests, Blender] | None = None

    def use(self, device: str) -> None:
        self._settings |= {"gpus": _DEVICES[device], "needs_gpu": device != "cpu"}

    def open(self, settings: Settings | None) -> Engine:
        scratch = TemporaryDirectory(prefix="nameframe-blender-", ignore_cleanup_errors=True)
        folder = Path(self._open.enter_context(scratch))
        blender = self._open.enter_context(closing(Blender(folder)))
        if "amodal" in self._wants:
            from nameframe_core.runtimes.builtin.tracer import Tracer  # numba is slow to load

            self._tracer = self._open.enter_context(closing(Tracer({"amodal"}, 1, self._workers)))
        self._started = folder, Requests(folder, self._settings), blender
        return Engine(blender.release())

    def render(self, snapshot: Snapshot) -> Pixels:
        try:
            if self._started is None:  # a script or a preview does not open it first
                self.open(None)
            assert self._started
            folder, requests, blender = self._started
            requests.write(snapshot)
            blender.render()
        except BaseException:
            # A script may go on, and must never take this frame's late answer for the next one's.
            self.close()
            raise
        passes, wants = Passes(folder, snapshot), self._wants
        return Pixels(
            identity=paint_identity(snapshot.bodies, passes.owners),
            rgb=passes.rgb() if "rgb" in wants else None,
            depth=passes.depth if "depth" in wants else None,
            amodal=self._amodal(snapshot, passes.owners) if "amodal" in wants else None,
            visible_actors=len(np.unique(passes.owners[passes.owners >= 0])),
        )

    def _amodal(self, snapshot: Snapshot, owners: np.ndarray) -> dict[int, str]:
        """What Cycles shows of each thing, and the rest by the tracer: not a render for each."""
        bodies, patches, inputs = self._tracer.prepare(snapshot)
        place = {body.actor.id: number for number, body in enumerate(bodies)}
        places = [place.get(body.actor.id, -1) for body in snapshot.bodies]
        owners = np.array([*places, -1], np.int32)[owners]
        return self._tracer.amodal(bodies, patches, inputs, owners)

    def close(self) -> None:
        self._started = None
        self._open.close()
