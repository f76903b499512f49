"""Ctrl-C stops the workers at once, and a workspace goes on from wherever it was stopped."""

import os
import random
import select
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from tests import scenes
from tests.archive import add_dump
from tests.foreign import rectangles, tree_bytes, write_dump
from tests.services import BIN, wait_for
from tests.stress import child
from tests.stress.child import succeed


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


def results(root):
    """Without Dagster's records, locks and caches."""
    return {
        name: data
        for name, data in tree_bytes(root).items()
        if not name.startswith(".") and not name.endswith(".lock")
    }


@pytest.fixture(scope="module")
def backfilled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backfill")
    add_dump(folder / "start/_out", 0)
    shutil.copytree(folder / "start", folder / "done")
    return folder, succeed(folder / "done", "backfill --workers 1").moments


@pytest.mark.parametrize("fault", [child.kill, child.fill_disk, child.press_ctrl_c])
def test_a_second_backfill_gives_the_bytes_of_an_undisturbed_one(backfilled, fault):
    folder, moments = backfilled
    count = int(os.environ.get("MOMENTS", "1"))
    chosen = random.Random(fault.__name__).sample(range(len(moments)), count)
    if fault is child.fill_disk:  # and before Dagster's own files are made
        chosen.append(0)
    for moment in chosen:
        where = f"at moment {moment}: {moments[moment]}"
        shutil.rmtree(folder / "struck", ignore_errors=True)
        struck = shutil.copytree(folder / "start", folder / "struck")
        ending = child.run(struck, "backfill --workers 1", fault, moment)
        assert ending.code and "Traceback" not in ending.err, f"{where}\n{ending.err}"
        succeed(struck, "backfill --workers 1")
        assert "telemetry" in (struck / "_out/.dagster/dagster.yaml").read_text()
        assert results(struck / "_out") == results(folder / "done/_out"), where
        assert tree_bytes(struck / "_out/published") == tree_bytes(folder / "done/_out/published")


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
