"""Run a command line in a process of its own, which can be struck at a chosen moment.

A moment is a call on the file system, as Python's audit hooks report them. Counting those, and not
seconds, strikes the same places on any machine and under any load.
"""

import ctypes
import io
import os
import resource
import signal
import sys
import tempfile
import threading
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path

import pyarrow

from tests.support.eager import use_children

_CHANGES = ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link", "os.symlink")
_WRITING = os.O_WRONLY | os.O_RDWR
_STUCK_S = 600

_processes = get_context("forkserver")
_processes.set_forkserver_preload(["tests.support.warm"])


@dataclass
class Ending:
    code: int  # minus the signal's number, if one ended it
    err: str = ""
    moments: list[tuple[str, str]] = field(default_factory=list)  # what was done, to which path
    cpu_s: float = 0  # since it was struck, if it was
    grown_mb: float = 0


def run(folder, line, strike=None, at=None, with_children=False):
    """`strike` is called in the process, just before moment number `at`, or else at its start."""
    (folder / "tmp").mkdir(exist_ok=True)
    receiver, sender = _processes.Pipe(duplex=False)
    words = line.split() if isinstance(line, str) else list(map(str, line))
    arguments = folder, words, strike, at, with_children, sender
    process = _processes.Process(target=_main, args=arguments)
    process.start()
    sender.close()
    try:
        assert receiver.poll(_STUCK_S), f"`{line}` is stuck"
        return receiver.recv()
    except EOFError:
        process.join()
        return Ending(process.exitcode)
    finally:
        process.kill()
        process.join()


def succeed(folder, line, strike=None):
    ending = run(folder, line, strike)
    assert (ending.code, ending.err) == (0, ""), f"`{line}` gave {ending.code}: {ending.err}"
    return ending


def _main(folder, words, strike, at, with_children, sender):
    from nameframe_assets.main import main

    if with_children:
        use_children(setattr)
    os.chdir(folder)
    tempfile.tempdir = str(folder / "tmp")
    sys.argv, sys.dont_write_bytecode = ["nameframe", *words], True
    signal.signal(signal.SIGINT, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ending, err, began = Ending(0), io.StringIO(), [time.process_time()]
    held_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def watch(event, arguments):
        if (event != "open" and event not in _CHANGES) or isinstance(arguments[0], int):
            return
        what = event if event != "open" else "write" if arguments[2] & _WRITING else "read"
        path = Path(os.fsdecode(arguments[event in _CHANGES[3:]])).absolute()
        if what != "read" or path.is_relative_to(folder):
            ending.moments.append((what, os.path.relpath(path, folder)))
            if strike and at is not None and len(ending.moments) > at and len(began) == 1:
                began.append(time.process_time())
                strike()

    if strike and at is None:
        strike()
    sys.addaudithook(watch)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(err):
            main()
    except SystemExit as ended:
        ending.code = ended.code or 0
    except BaseException:
        ending.code = 1
        err.write(traceback.format_exc())
    ending.err, ending.cpu_s = err.getvalue(), time.process_time() - began[-1]
    ending.grown_mb = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - held_kb) / 1024
    sender.send(ending)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def press_ctrl_c_after_a_second_of_work():
    def wait(until):
        while time.process_time() < until:
            time.sleep(0.02)
        press_ctrl_c()

    threading.Thread(target=wait, args=[time.process_time() + 1], daemon=True).start()


def fill_disk(room=150):
    """From now on no file grows past `room` bytes, whichever library writes it."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))


def kill_within_a_write():
    # Through libc, as Python lets only the main thread set a handler.
    ctypes.CDLL(None).signal(signal.SIGXFSZ.value, None)
    fill_disk()


# Each with the exit code that it should lead to.
FAULTS = {
    kill: -signal.SIGKILL,
    kill_within_a_write: -signal.SIGXFSZ,
    fill_disk: 2,
    press_ctrl_c: 130,
}


def moments_to_draw(usually):
    """For each command and fault. A large MOMENTS tries them all."""
    return int(os.environ.get("MOMENTS", usually))


def obey_permissions():
    """Give up the capabilities by which root may write to what is read-only."""
    version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(version_3, none) == 0


def cap(megabytes=1024, cpu_s=10):
    pyarrow.allocate_buffer(1)  # at which its allocator maps 1 GB that it does not use
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (megabytes << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))
