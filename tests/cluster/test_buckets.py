"""Dumps and versions in a bucket, against a real S3 server."""

import json
import os
import shutil
import time

import pytest

import nameframe_core as nf
from nameframe_core.base.storage import PATIENCE_VARIABLE, Bucket
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from tests.support import scenes
from tests.support.archive import add_dump, configure, states
from tests.support.foreign import tree_bytes
from tests.support.s3 import KEY, S3, SECRET
from tests.support.services import BIN, serving, wait_for


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = S3(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def s3(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


def derived(root):
    outputs = (out for out in root.glob("[!.]*/[!.]*") if out.is_dir() and out.name != "dump")
    return {out.relative_to(root): tree_bytes(out) for out in outputs if out.name != "upload"}


def test_an_archive_gives_the_bytes_of_the_disk_though_the_server_stops(s3, nameframe, tmp_path):
    for number, frames in enumerate((150, 5, 5)):
        dump = add_dump(tmp_path / "disk", number, frames)
        copy = nf.unpack if number == 1 else nf.pack  # as a copying tool would leave it
        copy(dump, f"s3://bucket/archive/{dump.parent.name}" + "/dump" * (number == 2))
    root = tmp_path / "_out"
    configure(root, archive={"dumps": "s3://bucket/archive"}, upload={"to": "s3://bucket/out"})
    command = [BIN / "nameframe", "backfill", "--workspace", root, "--workers", 1]
    with serving(command, log := tmp_path / "backfill.log") as backfill:
        wait_for(lambda: (root / "d00/verification").exists())
        s3.stop()
        time.sleep(3)
        assert backfill.poll() is None and not (root / "published").exists()
        s3.start()
        assert backfill.wait(300) == 0, log.read_text()
    assert nameframe("backfill", "--workspace", "disk", "--workers", 1).code == 0
    assert derived(root) == derived(tmp_path / "disk")
    assert sorted(file.name for file in root.glob("d00/dump/[!.]*")) == ["dump.json", "index.jsonl"]

    pointer = json.loads(s3.read("out/published.json"))
    sent = s3.listed(f"out/{pointer['version']}")
    assert {name: s3.read(each["path"]) for name, each in sent.items()} == tree_bytes(
        root / "published", [".nameframe"]
    )
    pointed = s3.client.head("out/published.json")["last_modified"]
    assert all(each["last_modified"] <= pointed for each in sent.values())
    for file in (log, *filter(os.path.isfile, root.rglob("*"))):
        assert SECRET.encode() not in file.read_bytes() and KEY.encode() not in file.read_bytes()


def test_a_dump_is_adopted_when_whole_and_retired_when_gone(s3, nameframe, tmp_path, monkeypatch):
    dumps = [add_dump(tmp_path / "disk", number) for number in range(3)]
    nf.pack(dumps[0], "s3://bucket/live/whole")
    nf.pack(dumps[1], "s3://bucket/live/packed")
    nf.unpack(dumps[2], "s3://bucket/live/loose")
    [part] = [name for name in s3.listed("live") if name.startswith("packed/images")]
    held = {name: s3.read(f"live/{name}") for name in (part, "loose/frames/f0003/rgb.png")}
    s3.client.delete([f"live/{name}" for name in held])
    configure(tmp_path / "_out", archive="s3://bucket/live")
    assert nameframe("status").out.count("still being uploaded") == 2
    assert list(states(nameframe)) == ["whole"]
    for name, content in held.items():
        s3.client.put(f"live/{name}", content)
    assert list(states(nameframe)) == ["loose", "packed", "whole"]
    assert "only stands for a dump in a bucket" in nameframe("verify", "_out/whole/dump").err

    with monkeypatch.context() as wrong:
        wrong.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
        done = nameframe("backfill")
        assert done.code == 2 and "HTTP 403" in done.err and KEY not in done.err
    s3.client.delete([each["path"] for each in s3.listed("live/packed").values()])
    wait_for(lambda: list(states(nameframe)) == ["loose", "whole"], 20)
    configure(tmp_path / "_out")
    assert {dump["state"] for dump in states(nameframe).values()} == {"unreachable"}


def test_commands_take_a_url_and_labelling_fetches_no_image(s3, nameframe, tmp_path, monkeypatch):
    dump, url = scenes.captured(tmp_path, scenes.yard(4)), "s3://bucket/yard"
    assert url in nameframe("pack", dump, url).out
    fetched, read_range = [], Bucket.read_range
    monkeypatch.setattr(
        Bucket, "read_range", lambda b, n, *at: fetched.append(n) or read_range(b, n, *at)
    )
    for place, out in ((url, "far"), (dump, "near")):
        assert nameframe("label", place, out, "--workers", 1).code == 0
    assert tree_bytes(tmp_path / "far") == tree_bytes(tmp_path / "near")
    assert [name.partition("-")[0] for name in fetched] == ["records"]
    assert nameframe("verify", url).code == nameframe("report", url, "report").code == 0
    assert nameframe("unpack", url, "back").code == 0
    assert tree_bytes(tmp_path / "back") == tree_bytes(dump)
    assert f"{url}/x is not a dump" in nameframe("verify", f"{url}/x").err
    assert "writes to a folder" in nameframe("label", dump, f"{url}-labels").err


def test_an_upload_resumes_and_an_outage_fails_no_dump(s3, nameframe, tmp_path, monkeypatch):
    dump = shutil.move(add_dump(tmp_path, 0), tmp_path / "dump")
    sent, put = [], Bucket.put

    def interrupted(bucket, name, source):
        if name == "index.jsonl" and name not in sent:
            sent.append(name)
            raise nf.NameFrameError("interrupted")
        sent.append(name)
        put(bucket, name, source)

    monkeypatch.setattr(Bucket, "put", interrupted)
    configure(tmp_path / "_out", archive="s3://bucket/resumed")
    assert nameframe("pack", dump, "s3://bucket/resumed/a").code == 2
    assert not states(nameframe)
    assert nameframe("pack", dump, "s3://bucket/resumed/a").code == 0
    assert [name.endswith(".pack") for name in sent].count(True) == 2
    assert states(nameframe)["a"]["state"] == "stale"

    s3.stop()
    monkeypatch.setenv(PATIENCE_VARIABLE, "0.3")
    assert "does not answer" in nameframe("backfill").err
    with pytest.raises(nf.NameFrameError, match="does not answer"):
        materialize(Workspace(tmp_path / "_out"), "verification", "a", workers=1)
    assert [each.state for each in nf.status(tmp_path / "_out").dumps] == ["stale"]
