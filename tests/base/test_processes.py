import os
import subprocess
import sys

import pytest

import nameframe_core as nf
from nameframe_core.base import processes
from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.processes import process_map
from tests.foreign import tree_bytes
from tests.plates import write_plates


@pytest.fixture
def eager(monkeypatch):
    """Any work goes to children. Gives those that were started."""
    children, popen = [], subprocess.Popen

    def start(*arguments, **options):
        children.append(popen(*arguments, **options))
        return children[-1]

    monkeypatch.setattr(processes, "_LEAST_TOTAL_S", 0)
    monkeypatch.setattr(processes, "_LEAST_EACH_S", 0)
    monkeypatch.setattr(subprocess, "Popen", start)
    return children


def evaluated(expressions):
    return process_map(eval, expressions, 2, len(expressions))


def test_light_work_stays_on_threads():
    assert set(evaluated(["__import__('os').getpid()"] * 20)) == {os.getpid()}


def test_results_keep_their_order_whatever_a_child_prints(eager):
    found = list(evaluated([f"print({n}) or ({n}, __import__('os').getpid())" for n in range(30)]))
    assert [n for n, _ in found] == list(range(30))
    assert {pid for _, pid in found[4:]} == {child.pid for child in eager}
    assert all(child.returncode is not None for child in eager)


@pytest.mark.parametrize(
    ("last", "error", "words"),
    [
        ("1 / 0", ZeroDivisionError, "In a worker process"),
        ("__import__('os')._exit(1)", NameFrameError, "fewer --workers"),
    ],
)
def test_a_failure_reaches_the_caller_and_ends_the_children(eager, last, error, words):
    with pytest.raises(error, match=words):
        list(evaluated(["0"] * 10 + [last] + ["0"] * 10))
    assert [child.returncode is not None for child in eager] == [True, True]


def test_children_end_when_their_parent_is_killed():
    script = """
import itertools
from nameframe_core.base.processes import _in_children
for _ in _in_children(abs, itertools.count(), 2):
    print(flush=True)
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.kill()
        # The children share this pipe, so it ends only when they have.
        assert parent.communicate(timeout=120)[1] == b""


def test_stages_give_the_same_bytes_in_processes(tmp_path, eager):
    dump = write_plates(tmp_path / "dump", 10)
    (dump / "frames/f000008/seg.png").write_bytes(b"")
    rules, verified = nf.LabelRules(skip_bad_frames=True), []
    for workers in (1, 2):
        out = tmp_path / f"by {workers}"
        verified.append(nf.verify(dump, workers=workers))
        assert list(nf.label(dump, out / "labels", rules, workers=workers).skipped) == ["f000008"]
        nf.metadata(dump, out / "tables", rules=rules, labels=out / "labels", workers=workers)
    assert len(eager) == 6
    assert verified[0] == verified[1] and not verified[0].ok
    assert tree_bytes(tmp_path / "by 1") == tree_bytes(tmp_path / "by 2")
