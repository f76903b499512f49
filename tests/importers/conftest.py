from itertools import count

import pytest

from nameframe_core import ImportSettings, import_capture


@pytest.fixture
def source(tmp_path):
    return tmp_path / "Capture é [1]"


@pytest.fixture
def run(tmp_path):
    """Import a source into a new dump."""
    numbers = count()

    def run(source, dump=None, workers=1, **settings):
        dump = dump or tmp_path / "out" / f"{next(numbers)}" / "dump"
        given = ImportSettings.model_validate({"name": "imported"} | settings)
        return import_capture(source, dump, given, workers=workers)

    return run
