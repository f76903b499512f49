"""The fixture for real Cycles."""

import pytest

from nameframe_core import InputError
from nameframe_core.runtimes.blender.process import find_blender
from tests.support.engines import Engine
from tests.support.outside import needs


@pytest.fixture(scope="session")
def blender():
    try:
        find_blender()
    except InputError:
        needs(False, "Blender: run `make install-blender`")
    return Engine("blender")
