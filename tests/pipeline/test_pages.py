"""The server gives a workspace's pages, and nothing else of the disk."""

from http.client import HTTPConnection
from threading import Thread

from nameframe_core.cli.page_server import page_server
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from tests.support.archive import add_dump


def test_only_pages_that_we_wrote_are_served_and_only_to_loopback_names(tmp_path):
    def get(address, host="127.0.0.1"):
        connection = HTTPConnection(*server.server_address)
        connection.request("GET", address, headers={"Host": host})
        with connection.getresponse() as answer:
            return answer.status, answer.read()

    root = tmp_path / "_out"
    add_dump(root, 0)
    for stage in ("verification", "labels", "report"):
        materialize(Workspace(root), stage, "d00", workers=1)
    for folder in (root / "mine/report", tmp_path / "report"):
        folder.mkdir(parents=True)
        (folder / "index.html").write_text("private")
    with page_server(Workspace(root), 0) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert b'href="/d00/report/"' in get("/")[1]
            assert b'id="workspace"' in get("/d00/report/?frame=f0001")[1]
            assert (
                get("/d00/report/preview.jpg")[1] == (root / "d00/report/preview.jpg").read_bytes()
            )
            others = "/mine/report/ /../report/ /%2e%2e/report/ /d00/"
            others += " /d00/report/report.json /d00/dump/dump.json"
            assert {get(address)[0] for address in others.split()} == {404}
            assert get("/", "example.invalid")[0] == 403
        finally:
            server.shutdown()
