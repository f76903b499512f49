import os
import subprocess
import sys
import time

import pytest

import nameframe_core as nf
from nameframe_core.base import processes
from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.processes import process_map
from tests.support.eager import use_children
from tests.support.foreign import tree_bytes
from tests.support.plates import write_plates

PID = "__import__('os').getpid()"


@pytest.fixture
def eager(monkeypatch):
    """The children that were started."""
    return use_children(monkeypatch.setattr)


def evaluated(expressions, workers=2):
    return process_map(eval, expressions, workers, 30)


def in_child(expression):
    return f"({expression}) if {PID} != {os.getpid()} else 0"


def test_light_work_starts_no_process(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    assert list(evaluated(["1"] * 30)) == [1] * 30


def test_work_that_only_waits_is_shared_too(monkeypatch):
    monkeypatch.setattr(processes, "_shared", lambda *_: iter(["shared"]))
    assert "shared" in process_map(time.sleep, [0.002] * 1000, 2, 1000)


def test_a_child_that_never_starts_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(processes, "_START_S", 1e-12)
    children, popen = [], subprocess.Popen

    def start(_, **options):
        children.append(popen([sys.executable, "-c", "import time; time.sleep(600)"], **options))
        return children[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    assert list(evaluated([PID] * 30)) == [os.getpid()] * 30
    assert [child.returncode is not None for child in children] == [True]


def test_a_child_that_cannot_start_leaves_its_work_to_the_parent(monkeypatch, eager):
    """As where Python is embedded in another program, which `sys.executable` then names."""
    popen = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda _, **options: popen([sys.executable, "-c", ""], **options)
    )
    assert list(evaluated([PID] * 30)) == [os.getpid()] * 30
    assert len(eager) == 1


@pytest.mark.parametrize("workers", [2, 3])
def test_results_keep_their_order_whatever_a_child_prints(eager, workers):
    found = list(evaluated([f"print({n}) or ({n}, {PID})" for n in range(30)], workers))
    assert [n for n, _ in found] == list(range(30))
    assert len(eager) == workers - 1
    assert {os.getpid(), eager[0].pid} <= {pid for _, pid in found}
    assert all(child.returncode is not None for child in eager)


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ("1 / 0", ZeroDivisionError, "In a worker process"),
        ("__import__('os')._exit(1)", NameFrameError, "fewer --workers"),
    ],
)
def test_a_failure_reaches_the_caller_and_ends_the_children(eager, fault, error, words):
    with pytest.raises(error, match=words):
        list(evaluated([in_child(fault)] * 30))
    assert [child.returncode is not None for child in eager] == [True]


@pytest.mark.parametrize(("valid", "error"), [(5, ZeroDivisionError), (20, KeyError)])
def test_the_first_failure_is_raised_after_every_result_before_it(eager, valid, error):
    def expressions():
        yield from (str(n) if n < valid else "1 / 0" for n in range(20))
        raise KeyError

    found = []
    with pytest.raises(error):
        found.extend(evaluated(expressions()))
    assert found == list(range(valid))


def test_an_item_that_nests_too_deeply_to_pickle_stays_in_the_parent(eager):
    deep = []
    for _ in range(20_000):
        deep = [deep]
    assert list(process_map(len, [[], deep] * 15, 2, 30)) == [0, 1] * 15
    assert len(eager) == 1


def test_items_are_not_read_far_ahead_of_a_slow_child(eager):
    taken = []
    items = (taken.append(n) or in_child("__import__('time').sleep(0.002)") for n in range(5000))
    results = process_map(eval, items, 2, 5000)
    assert max(len(taken) - given for given, _ in enumerate(results)) <= 10 * 64


def test_a_child_stops_in_mid_work_when_its_parent_is_killed():
    script = """
import os
from nameframe_core.base.processes import process_map
from tests.support.eager import use_children
use_children(setattr)
wait = f"os.getpid() == {os.getpid()} or print('busy', flush=True) or time.sleep(600)"
list(process_map(exec, [f"import os, time; {wait}"] * 9, 2, 9))
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline() == b"busy\n"
        parent.kill()
        # The child shares this pipe, so it ends only when the child has.
        assert parent.communicate(timeout=120)[1] == b""


def test_stages_give_the_same_bytes_in_processes(tmp_path, eager):
    dump = write_plates(tmp_path / "dump", 10)
    (dump / "frames/f000008/seg.png").write_bytes(b"")
    rules, verified = nf.LabelRules(skip_bad_frames=True), []
    every = nf.DatasetSettings(format="yolo,yolo-seg,coco,kitti,mot,semantic,sensors")
    for workers in (1, 2):
        out = tmp_path / f"by {workers}"
        verified.append(nf.verify(dump, workers=workers))
        assert list(nf.label(dump, out / "labels", rules, workers=workers).skipped) == ["f000008"]
        nf.metadata(dump, out / "tables", rules=rules, labels=out / "labels", workers=workers)
        nf.report(dump, out / "report", rules=rules, labels=out / "labels", workers=workers)
        nf.dataset(dump, out / "set", every, rules=rules, labels=[out / "labels"], workers=workers)
        nf.validate(out / "set", out / "grade", workers=workers)
    assert len(eager) >= 7
    assert verified[0] == verified[1] and not verified[0].ok
    assert tree_bytes(tmp_path / "by 1") == tree_bytes(tmp_path / "by 2")
