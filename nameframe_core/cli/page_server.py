"""Serve a workspace's pages on loopback, until standard input ends: `python -m ... WORKSPACE`."""

import sys
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from nameframe_core.base.errors import NameFrameError
from nameframe_core.pipeline.pages import pages_port, read_page
from nameframe_core.pipeline.workspace import Workspace

_POLICY = (
    "default-src 'none'; img-src 'self' data: blob:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline' 'unsafe-eval'"
)


def page_server(workspace: Workspace, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another name that leads here is some site's, whose scripts could then read the pages.
            if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
                return self.send_error(HTTPStatus.FORBIDDEN)
            try:
                found = read_page(workspace, self.path.partition("?")[0])
            except (NameFrameError, OSError) as error:
                return self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR, explain=str(error))
            if not found:
                return self.send_error(HTTPStatus.NOT_FOUND, explain="There is no such page")
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", found[0])
            self.send_header("Content-Length", str(len(found[1])))
            self.send_header("Content-Security-Policy", _POLICY)
            self.send_header("Cache-Control", "no-cache")
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(found[1])
            return None

        def log_message(self, *_: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    home = Workspace(Path(sys.argv[1]))
    Thread(target=page_server(home, pages_port(home)).serve_forever, daemon=True).start()
    with suppress(KeyboardInterrupt):
        sys.stdin.read()
