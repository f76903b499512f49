"""What one workspace's assets, jobs, partitions and resources are called in Dagster."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import dagster as dg

from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.registry import stages, upstream
from nameframe_core.pipeline.sources import Source

GENERATE, DERIVE, COLLECT, RENDER = "generate", "derive", "collect", "render"


@dataclass(frozen=True)
class Names:
    prefix: tuple[str, ...] = ()

    @classmethod
    def of(cls, key_prefix: str | Sequence[str] | None) -> "Names":
        prefix = tuple(key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix or ())
        if not all(re.fullmatch(r"[A-Za-z_]\w*", str(part), re.ASCII) for part in prefix):
            raise InputError(
                f"key_prefix is {key_prefix!r}. Use letters, digits and _, and start with a letter."
            )
        return cls(prefix)

    def __call__(self, name: str) -> str:
        """Of a job, a group, a resource, a schedule or a sensor."""
        return "_".join((*self.prefix, name))

    def key(self, stage: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, stage])

    @property
    def dumps(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self("dump"))

    def selection(self, chosen: Iterable[str]) -> list[dg.AssetKey]:
        """The stages' assets, and those between them, or Dagster would run them in any order.

        A stage that reads the dump brings that too, so that one that was never rendered here shows.
        """
        asked = set(chosen)
        for stage in [stages()[name] for name in asked]:
            if not isinstance(stage, Source):
                asked.update(name for name in stage.inputs if isinstance(stages()[name], Source))
        between = (
            s for s in upstream(*sorted(asked)) if asked & {u.name for u in upstream(s.name)}
        )
        return sorted(self.key(stage.name) for stage in between)

    def owns(self, run: dg.DagsterRun) -> bool:
        """Whether it is of one of these jobs, or of a choice of assets with one of these."""
        is_of_job = run.job_name in map(self, (GENERATE, DERIVE, COLLECT, RENDER))
        return is_of_job or not set(map(self.key, stages())).isdisjoint(run.asset_selection or ())


PLAIN = Names()
