"""Ctrl-C stops the workers at once, and the processes of a backfill end with it."""

import os
import select
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.support import child, scenes
from tests.support.archive import add_dump
from tests.support.child import succeed
from tests.support.foreign import rectangles, write_dump
from tests.support.services import BIN, wait_for


@pytest.fixture(scope="module")
def long_dump(tmp_path_factory):
    return write_dump(tmp_path_factory.mktemp("long") / "dump", [rectangles(n) for n in range(60)])


def frames_read(moments):
    return [path.split("/")[2] for _, path in moments if path.startswith("dump/frames/")]


@pytest.mark.parametrize("line", ["verify dump", "label dump out", "dataset dump out"])
def test_ctrl_c_lets_no_worker_begin_on_the_rest(long_dump, line):
    ending = child.run(long_dump.parent, f"{line} --workers 2", child.press_ctrl_c, at=30)
    assert (ending.code, ending.err.strip()) == (130, "")
    assert frames_read(ending.moments[:30])
    assert len(set(frames_read(ending.moments[30:]))) <= 8  # of some 45 that were left


def test_ctrl_c_does_not_wait_for_the_frame_that_is_being_rendered(tmp_path):
    scenes.write(tmp_path / "slow.yaml", scenes.yard(1, (1280, 720), render={"samples": 1024}))
    line = "capture slow.yaml out --workers 2"
    ending = child.run(tmp_path, line, child.press_ctrl_c_after_a_second_of_work)
    assert (ending.code, list((tmp_path / "out/frames").iterdir())) == (130, [])
    assert ending.cpu_s < 4


def test_a_disk_that_is_full_before_dagsters_own_files_are_made(tmp_path):
    add_dump(tmp_path / "_out", 0)
    ending = child.run(tmp_path, "status", child.fill_disk)
    assert (ending.code, ending.err.count("\n")) == (2, 1), ending.err
    succeed(tmp_path, "status")
    assert "telemetry" in (tmp_path / "_out/.dagster/dagster.yaml").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_processes_of_a_backfill_end_with_it(tmp_path, stop):
    for number in range(4):
        add_dump(tmp_path, number)
    process = subprocess.Popen(
        [BIN / "nameframe", "backfill", "--workers", "2", "--workspace", tmp_path],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: any(tmp_path.glob("*/verification")))
        process.send_signal(stop)
        # Each of them holds the pipe open, so it ends when the last one does.
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.read() == b""
        assert len(list(tmp_path.glob("*/validation"))) < 3
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
