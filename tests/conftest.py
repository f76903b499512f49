import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import scenes

SHARED = Path(__file__).parents[2] / "shared"

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for _name in ("DAGSTER_HOME", "NAMEFRAME_WORKSPACE"):
    os.environ.pop(_name, None)


@pytest.fixture(scope="session")
def shared():
    """The folder of real samples and models, which is kept beside the repository."""
    if not SHARED.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the samples in {SHARED}")
        pytest.skip("needs the real samples in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def yard_dump(tmp_path_factory):
    """Ten small stills with every modality. Tests that alter it must work on a copy."""
    return scenes.captured(tmp_path_factory.mktemp("yard"), scenes.yard(10))


@pytest.fixture
def nameframe(capsys, monkeypatch, tmp_path):
    """Run a command line in this process, from `tmp_path`."""
    from nameframe_assets.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nameframe", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code or 0, out=out, err=err)

    monkeypatch.chdir(tmp_path)
    return run
