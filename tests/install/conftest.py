"""Fresh environments, which hold nothing but what NameFrame declares that it needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.outside import needs
from tests.support.read_only import read_only

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet", "--no-config", "--no-python-downloads"]


def call(*command, cwd=None, env=None):
    """What the command printed. It must succeed."""
    env = env or {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [str(word) for word in command], cwd=cwd, env=env, capture_output=True, check=False
    )
    printed = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0, printed
    return printed


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The checkout as one commit, with edits that are not yet committed, and no build folders."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        call("git", *step, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, so that a file which either one lacks is missed."""
    folder = tmp_path_factory.mktemp("dist")
    call(*UV, "build", "--python", sys.executable, "--out-dir", folder, repository)
    [built] = folder.glob("*.whl")
    return built


def interpreter(version):
    """`python3.13`, say, from PATH. If that is pyenv's stand-in, pyenv is told which to run."""
    program = needs(shutil.which(f"python{version}"), f"python{version} on PATH")
    asked = subprocess.run(
        [program, "-c", "import sys; print(sys.executable)"],
        env=os.environ | {"PYENV_VERSION": version},
        capture_output=True,
        check=False,
    )
    return needs(os.fsdecode(asked.stdout).strip(), f"a python{version} that runs")


class Environment:
    def __init__(self, folder, version):
        self.version, self.venv, self.home = version, folder / "my venv", folder / "home"
        self.python, self.command = self.venv / "bin/python", self.venv / "bin/nameframe"
        self.packages = self.venv / f"lib/python{version}/site-packages"
        self._bytecode = folder / "bytecode"
        self.home.mkdir()
        call(*UV, "venv", "--python", interpreter(version), self.venv)

    def pip(self, *words):
        return call(sys.executable, "-m", "pip", "--python", self.python, *words)

    def run(self, *command, cwd, **variables):
        """As a user would: nothing of the checkout is in reach, and permissions are obeyed."""
        # Root passes every check of permissions, unless it gives up the capability to.
        humble = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
        env = {
            "PATH": os.defpath,
            "HOME": str(self.home),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "PYTHONPYCACHEPREFIX": str(self._bytecode),
            "PYTHONWARNDEFAULTENCODING": "1",
        }
        return call(*humble, *command, cwd=cwd, env=env | variables)


@pytest.fixture(scope="session", params=["3.11", "3.13"])
def environment(request, wheel, tmp_path_factory):
    """With the wheel's dependencies."""
    folder = tmp_path_factory.mktemp("environment")
    made = Environment(folder, request.param)
    pinned = ["--constraints", ROOT / "constraints.txt"]
    call(*UV, "pip", "install", "--python", made.python, *pinned, wheel)
    return made


@pytest.fixture(params=["wheel", "git"])
def installed(request, environment, wheel, repository):
    """NameFrame by pip, in an environment that cannot be written to."""
    environment.pip("uninstall", "--yes", "nameframe")
    assert not list(environment.packages.glob("nameframe*"))
    environment.pip("install", wheel if request.param == "wheel" else f"git+{repository.as_uri()}")
    with read_only(environment.venv):
        yield environment
