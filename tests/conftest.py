import os
import shutil
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from tests.support import scenes
from tests.support.outside import SHARED, needs

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for _name in ("DAGSTER_HOME", "NAMEFRAME_WORKSPACE"):
    os.environ.pop(_name, None)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["NAMEFRAME_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real samples and models, which is kept beside the repository."""
    needs(SHARED.is_dir(), "the real samples in ../shared")
    return SHARED


@pytest.fixture(scope="module")  # its event loop must not be running in Dagster's tests
def chromium():
    """A headless browser, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    program = needs(shutil.which("chromium") or shutil.which("google-chrome"), "chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def yard_dump(tmp_path_factory):
    """Ten small stills with every modality. Tests that alter it must work on a copy."""
    return scenes.captured(tmp_path_factory.mktemp("yard"), scenes.yard(10))


@pytest.fixture
def history_in_memory(monkeypatch):
    """For tests that never read Dagster's history, whose files take most of a small run's time."""
    import dagster as dg

    from nameframe_assets import api

    with dg.DagsterInstance.ephemeral() as instance:
        instance._run_launcher = dg.DefaultRunLauncher()  # or runs would go as to a cluster
        monkeypatch.setattr(api, "open_instance", lambda _: nullcontext(instance))
        yield


@pytest.fixture
def nameframe(capsys, monkeypatch, tmp_path):
    """Run a command line in this process, from `tmp_path`."""
    from nameframe_assets.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nameframe", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        # Dagster takes a SIGTERM for Ctrl-C, so a time limit on pytest would fail one good test.
        if ended.value.code == 130:
            raise KeyboardInterrupt
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code or 0, out=out, err=err)

    monkeypatch.chdir(tmp_path)
    return run
