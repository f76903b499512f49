"""The runtimes that test_contract.py holds to one contract."""

import pytest

from tests.engines.cycles import blender  # noqa: F401
from tests.engines.support import Engine

# Each names a session fixture that makes the runtime ready, and gives its Engine.
ENGINES = ["builtin", "blender"]


@pytest.fixture(scope="session")
def builtin():
    return Engine("builtin")


@pytest.fixture(scope="session", params=ENGINES)
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def engines(request):
    return [request.getfixturevalue(name) for name in ENGINES]
