"""A workspace's pages by their addresses: an index, and the page of each stage that wrote one."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote
from zlib import crc32

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import written_files
from nameframe_core.derive.drawing import annotate
from nameframe_core.derive.pages import data_uri, render_page
from nameframe_core.derive.report.stage import PAGE, PREVIEW
from nameframe_core.dump.images import decode_image
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.status import status
from nameframe_core.pipeline.versions import versions
from nameframe_core.pipeline.workspace import Workspace

PORT_VARIABLE = "NAMEFRAME_PAGES_PORT"
_HTML, _JPEG = "text/html; charset=utf-8", "image/jpeg"
_PICTURED_VERSIONS = 24


def pages_port(workspace: Workspace) -> int:
    """It follows from the folder, so a link that a run stores works whenever the UI is up."""
    usual = 20_000 + crc32(os.fsencode(workspace.root.resolve())) % 10_000
    port = os.environ.get(PORT_VARIABLE) or str(usual)
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f'{PORT_VARIABLE} is "{port}". Give a port from 1 to 65535.')
    return int(port)


def page_url(workspace: Workspace, output: Path | None = None) -> str | None:
    """Of a stage's output, if that has a page, or else of the index."""
    if output and not _ours(output, PAGE):
        return None
    return f"http://127.0.0.1:{pages_port(workspace)}{_address(output) if output else '/'}"


def read_page(workspace: Workspace, address: str) -> tuple[str, bytes] | None:
    """The media type and the content. Nothing but pages and previews that we wrote is found."""
    if address == "/":
        return _HTML, _index(workspace)
    if not (found := re.fullmatch(r"/(\w[^/\\:\0]*)/([\w-]+)/([\w.]*)", unquote(address))):
        return None
    home, name = workspace.root / found[1], found[3] or PAGE
    pages, output = _pages(home), home / found[2]
    if found[2] not in pages or name not in (PAGE, PREVIEW) or not _ours(output, name):
        return None
    if name == PREVIEW:
        return _JPEG, (output / name).read_bytes()
    place = {"name": workspace.root.resolve().name, "owner": found[1], "shown": found[2]}
    links = render_page("links.html", pages=pages, **place)
    return _HTML, (output / name).read_bytes().replace(b"<body>", b"<body>" + links, 1)


def _address(output: Path) -> str:
    return quote(f"/{output.parent.name}/{output.name}/")


def _ours(output: Path, name: str) -> bool:
    file = output / name
    return file.is_file() and not file.is_symlink() and name in written_files(output)


def _pages(home: Path) -> dict[str, str]:
    """The addresses of a dump's pages, or of the collection's, by their folders."""
    outputs = (home / stage.folder for stage in stages().values())
    return {output.name: _address(output) for output in outputs if _ours(output, PAGE)}


def _index(workspace: Workspace) -> bytes:
    now, dumps = status(workspace.root), []
    for dump in now.dumps:
        report = workspace.root / dump.name / "report"
        picture = _address(report) + PREVIEW if _ours(report, PREVIEW) else None
        dumps.append((dump, _pages(report.parent), picture))
    published = enumerate(reversed(versions(workspace.root)))
    return render_page(
        "workspace.html",
        name=workspace.root.resolve().name,
        now=now,
        dumps=dumps,
        collection=_pages(workspace.collection),
        versions=[(v, _picture(v.path) if n < _PICTURED_VERSIONS else None) for n, v in published],
    )


def _picture(version: Path) -> str | None:
    for name in written_files(version):
        if re.search(r"(images?|image_2|img1|rgb)\b.*\.(png|jpe?g|webp|bmp)$", name):
            with suppress(OSError, ValueError):
                return data_uri(annotate(decode_image((version / name).read_bytes()), [], 400))
    return None
