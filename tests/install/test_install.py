"""NameFrame as others install it: by pip, and run from outside the checkout."""

import json
import re

from ruamel.yaml import YAML

from tests.support.meshfiles import text_stl
from tests.support.read_only import read_only

PACKAGES = ("nameframe_core", "nameframe_assets")
ABOUT = """
import os, sys, nameframe_core
place = os.path.dirname(nameframe_core.__file__)
try:
    open(os.path.join(place, "probe"), "wb")
except PermissionError:
    print("read-only", "%d.%d" % sys.version_info[:2], place)
"""


def files(root):
    found = (path for package in PACKAGES for path in (root / package).rglob("*"))
    return {p.relative_to(root) for p in found if p.is_file() and "__pycache__" not in p.parts}


def test_the_three_jobs_run_from_a_read_only_installation(installed, repository, tmp_path):
    assert files(installed.packages) == files(repository)
    about = installed.run(installed.python, "-Wignore:::lazy_loader", "-c", ABOUT, cwd=tmp_path)
    assert about.strip() == f"read-only {installed.version} {installed.packages}/nameframe_core"

    def nameframe(*words):
        # The encoding of Windows' pipes, which has no letter of the scenario's name.
        return installed.run(installed.command, *words, cwd=tmp_path, PYTHONIOENCODING="cp1252")

    printed = nameframe("init")
    yard = YAML(typ="safe").load(tmp_path / "_out/scenarios/yard.yaml")
    yard["camera"]["resolution"] = [160, 90]
    small = yard | {"name": "двор", "frames": 5, "render": {"samples": 4}}
    (tmp_path / "small.yaml").write_text(json.dumps(small), "utf-8")
    printed += nameframe("run", "small.yaml")
    assert ": grade A" in printed
    assert len(list(tmp_path.glob("_out/двор/dataset/yolo/images/*/*"))) == 5
    assert (tmp_path / "_out/двор/report/index.html").stat().st_size > 100_000

    (tmp_path / "part.stl").write_bytes(text_stl())
    printed += nameframe("init", "work", "--model", "part.stl", "--units", "mm")
    scenario = tmp_path / "work/scenarios/part.yaml"
    text = re.sub(r"(?m)^frames: \d+", "frames: 5", scenario.read_text("utf-8"))
    scenario.write_text(text.replace("[640, 480]", "[160, 120]"), "utf-8")
    printed += nameframe("run", scenario, "--workspace", "work")
    assert "Grade" in nameframe("validate", "work/part/dataset/yolo/data.yaml", "--out", "grade")
    assert list(installed.home.rglob("*.nbi")), "the compiled tracer should be kept for next time"
    unsure = [line for line in printed.splitlines() if "EncodingWarning" in line]
    assert not [line for line in unsure if "/nameframe_" in line]


def test_the_tracer_loads_where_the_home_folder_is_read_only_too(environment, tmp_path):
    """As in a container that runs under a user of no name."""
    with read_only(environment.venv), read_only(tmp_path):
        load = "from nameframe_core.runtimes.builtin.runtime import load_kernels; load_kernels()"
        environment.run(environment.python, "-c", load, cwd=tmp_path, HOME=str(tmp_path))
