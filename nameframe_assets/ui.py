"""`nameframe ui`: Dagster's UI and daemon, and the workspace's pages, all on loopback."""

import os
import socket
import subprocess
import sys
from typing import NoReturn

from nameframe_assets.api import adopt
from nameframe_assets.graph import build_definitions
from nameframe_assets.instance import dagster_home
from nameframe_core.base.errors import InputError
from nameframe_core.cli.terminal import say
from nameframe_core.pipeline.pages import PORT_VARIABLE, page_url, pages_port
from nameframe_core.pipeline.workspace import ENVIRONMENT_VARIABLE, Workspace


def serve(workspace: Workspace, port: int) -> NoReturn:
    """This process becomes Dagster's."""
    build_definitions(workspace)  # so that a mistake in nameframe.yaml is reported here
    _check_free(port, "Give another --port.")
    advice = f"If no other UI serves this workspace, set {PORT_VARIABLE} to a free one."
    _check_free(pages_port(workspace), advice)
    adopt(workspace)
    root = str(workspace.root.absolute())
    pages = subprocess.Popen(
        [sys.executable, "-m", "nameframe_core.cli.page_server", root], stdin=subprocess.PIPE
    )
    assert pages.stdin
    os.set_inheritable(pages.stdin.fileno(), True)  # so the pages end when this process does
    say(f"Serving {workspace.root} at http://127.0.0.1:{port}")
    say(f"Its reports and grades are at {page_url(workspace)}")
    places = {"DAGSTER_HOME": str(dagster_home(workspace)), ENVIRONMENT_VARIABLE: root}
    location = ["--module-name", "nameframe_assets.definitions"]
    server = ["-m", "dagster", "dev", *location, "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, [sys.executable, *server], os.environ | places)


def _check_free(port: int, advice: str) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} cannot be used ({reason}). {advice}") from None
