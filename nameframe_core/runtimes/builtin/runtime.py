"""The built-in runtime. It declares its capabilities without loading the tracer."""

import atexit
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from tempfile import TemporaryDirectory

from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.extras import require_extra
from nameframe_core.runtimes.builtin.hdri import read_hdri
from nameframe_core.runtimes.contract import Pixels
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Snapshot


class BuiltinRuntime:
    capabilities = Capabilities(
        name="builtin",
        version="7",
        modalities=frozenset({"rgb", "identity", "depth", "amodal", "normals", "flow"}),
        scenes=frozenset({"ground", "street", "track", "gltf"}),
        rain=True,
        features=frozenset({"hdri", "backdrop", "intrinsics", "lens", "exposure", "device"}),
    )

    def __init__(self, plan: Plan, workers: int) -> None:
        load_kernels()  # only now, as numba is slow to load
        from nameframe_core.runtimes.builtin.tracer import Tracer

        if plan.hdri and "rgb" in plan.modalities:
            read_hdri(plan.hdri.folder / plan.hdri.names[0])  # to refuse a damaged one at once
        self._plan, self._workers, self._checks_next = plan, workers, False
        self._tracer = Tracer(plan.modalities, plan.samples, workers, plan.quality)

    def use(self, device: str) -> str | None:
        if device == "cpu":
            return None
        from nameframe_core.runtimes.builtin.tracer import Tracer

        require_extra(["numba_cuda"], "cuda", "`--device cuda`")
        from nameframe_core.runtimes.builtin.cuda import Card

        plan, card = self._plan, Card(self._workers)
        self._tracer.close()
        self._tracer = Tracer(plan.modalities, plan.samples, card, plan.quality)
        self._checks_next = True
        return card.name

    def render(self, snapshot: Snapshot) -> Pixels:
        if self._checks_next:
            self._check(replace(snapshot, exposure=None))
            self._checks_next = False
        return self._tracer.render(snapshot)

    def _check(self, snapshot: Snapshot) -> None:
        """A card's compiler and driver are not ours, so its labels are held to the CPU's."""
        from nameframe_core.runtimes.builtin.tracer import Tracer

        with closing(Tracer(["identity"], 1, self._workers)) as own:
            expected = own.render(snapshot).identity
        if count := (self._tracer.render(snapshot).identity != expected).any(axis=2).sum():
            raise NameFrameError(
                f"The card's first instance mask differs from the CPU's in {count:,} pixels, so "
                "its labels cannot be trusted. Update its driver, or leave out `--device cuda`."
            )

    def close(self) -> None:
        self._tracer.close()


def load_kernels() -> None:
    """numba refuses them if it can write neither beside the package nor in the user's cache."""
    kernels = "nameframe_core.runtimes.builtin.bvh"
    try:
        import_module(kernels)
    except RuntimeError:
        from numba import config

        scratch = TemporaryDirectory(prefix="nameframe-")
        atexit.register(scratch.cleanup)
        config.CACHE_DIR = scratch.name
        import_module(kernels)
