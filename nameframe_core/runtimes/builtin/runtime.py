"""The built-in runtime. It declares its capabilities without loading the tracer."""

import atexit
from importlib import import_module
from tempfile import TemporaryDirectory

from nameframe_core.base.errors import InputError
from nameframe_core.runtimes.contract import Pixels
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Snapshot


class BuiltinRuntime:
    capabilities = Capabilities(
        name="builtin",
        version="6",
        modalities=frozenset({"rgb", "identity", "depth", "amodal", "normals", "flow"}),
        scenes=frozenset({"ground", "street", "track", "gltf"}),
        rain=True,
        features=frozenset({"backdrop", "intrinsics", "lens", "exposure", "device"}),
    )

    def __init__(self, plan: Plan, workers: int) -> None:
        load_kernels()  # only now, as numba is slow to load
        from nameframe_core.runtimes.builtin.tracer import Tracer

        self._tracer = Tracer(plan.modalities, plan.samples, workers)

    def use(self, device: str) -> str | None:
        """Render on "cpu" or "cuda" from now on. Gives the card's name, or None for the CPU."""
        if device != "cpu":
            raise InputError("No NVIDIA card was found. Leave out `--device cuda`.")
        return None

    def render(self, snapshot: Snapshot) -> Pixels:
        return self._tracer.render(snapshot)

    def close(self) -> None:
        self._tracer.close()


def load_kernels() -> None:
    """numba refuses them if it can write neither beside the package nor in the user's cache."""
    kernels = "nameframe_core.runtimes.builtin.kernels"
    try:
        import_module(kernels)
    except RuntimeError:
        from numba import config

        scratch = TemporaryDirectory(prefix="nameframe-")
        atexit.register(scratch.cleanup)
        config.CACHE_DIR = scratch.name
        import_module(kernels)
