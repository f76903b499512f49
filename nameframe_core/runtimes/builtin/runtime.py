"""The built-in runtime's face: it declares what it can do without loading the tracer."""

from nameframe_core.runtimes.contract import Pixels
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Snapshot


class BuiltinRuntime:
    capabilities = Capabilities(
        name="builtin",
        version="4",
        modalities=frozenset({"rgb", "identity", "depth", "amodal"}),
        scenes=frozenset({"ground", "street", "track", "gltf"}),
        rain=True,
        features=frozenset({"backdrop", "intrinsics"}),
    )

    def __init__(self, plan: Plan, workers: int) -> None:
        from nameframe_core.runtimes.builtin.tracer import Tracer  # numba is slow to load

        self._tracer = Tracer(plan.modalities, plan.samples, workers)

    def render(self, snapshot: Snapshot) -> Pixels:
        return self._tracer.render(snapshot)

    def close(self) -> None:
        self._tracer.close()
