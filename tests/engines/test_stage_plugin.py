"""The stages in extending.md install, and show in `status`, in `backfill` and as assets."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import cv2
import pytest

from tests.support.archive import add_dump, configure
from tests.support.docs import blocks
from tests.support.services import BIN

ASSETS = """
from nameframe_assets.definitions import defs
for asset in defs.assets[-2:]:
    form = getattr(asset.op.config_schema.config_type, "fields", {})
    checks = [check.name for check in asset.check_keys]
    version = asset.code_versions_by_key[asset.key]
    print(asset.key.path[0], bool(asset.partitions_def), *checks, *form, version)
"""


def test_a_package_adds_a_stage_of_each_scope(tmp_path):
    package, site, root = tmp_path / "package", tmp_path / "site", tmp_path / "_out"
    package.mkdir()
    (package / "pyproject.toml").write_text(blocks("extending.md", "toml")[-1])
    (package / "exposure.py").write_text(blocks("extending.md", "python")[-1])
    paths = os.pathsep.join([str(site), str(Path(__file__).parents[2])])
    variables = os.environ | {"PYTHONPATH": paths, "NAMEFRAME_WORKSPACE": str(root)}

    def run(program, *words, code=0):
        words += ("--target", site) if program == "pip" else ()
        done = subprocess.run(
            [BIN / program, *words], cwd=package, env=variables, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    darkest = {
        dump.parent.name: min(cv2.imread(str(f)).mean() for f in dump.glob("frames/*/rgb.png"))
        for dump in (add_dump(root, 0), add_dump(root, 1))
    }
    dark, bright = sorted(darkest, key=darkest.get)
    lines = blocks("extending.md", "sh")[-1].splitlines()
    _, status, backfill = (run(*shlex.split(line)) for line in lines)
    assert "validation, exposure" in status
    assert "darkest" in backfill and "fresh, and published" in backfill
    found = json.loads((root / "collection/darkest/darkest.json").read_text())
    assert found == {"name": dark, "level": pytest.approx(darkest[dark])}
    assert sorted(run("python", "-c", ASSETS).splitlines()) == [
        "darkest False 1",
        "exposure True bright_enough min_level 1",
    ]

    configure(root, exposure={"min_level": float(sum(darkest.values()) / 2)})
    assert "has a mean level of" in run("nameframe", "backfill", "--workers", "1", code=1)
    assert json.loads((root / "collection/members.json").read_text())["members"] == [bright]
    assert json.loads((root / "collection/darkest/darkest.json").read_text())["name"] == bright
    assert "fresh  exposure, name" in run("nameframe", "run", root / bright)
