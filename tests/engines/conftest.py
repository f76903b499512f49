"""The runtimes that test_contract.py holds to one contract."""

from dataclasses import dataclass

import pytest

from nameframe_core.runtimes.unreal.settings import UnrealSettings
from tests.support.cycles import blender  # noqa: F401
from tests.support.engines import Engine
from tests.support.unreal_double import UnrealDouble

# Each names a session fixture that makes the runtime ready, and gives its Engine.
ENGINES = ["builtin", "blender", "unreal"]


@dataclass(frozen=True)
class UnrealEngine(Engine):
    settings: UnrealSettings
    depth_rtol = 2**-11  # the plug-in passes depth through float16

    def scenario(self, scenario):
        """Light and weather are the level's."""
        return super().scenario({k: v for k, v in scenario.items() if k != "environment"})

    def capture(self, dump, scenario, **options):
        return super().capture(dump, scenario, unreal=self.settings, **options)


@pytest.fixture(scope="session")
def unreal():
    with UnrealDouble() as double:
        yield UnrealEngine("unreal", double.settings)


@pytest.fixture(scope="session")
def builtin():
    return Engine("builtin")


@pytest.fixture(scope="session", params=ENGINES)
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def engines(request):
    return [request.getfixturevalue(name) for name in ENGINES]
