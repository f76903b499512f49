"""Find Blender, keep one process of it, and say what happened when that ends or hangs."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.runtimes.blender.inside import protocol

_DEFAULT_TIMEOUT_S = 600  # a GPU's kernels take minutes to compile, the first time
_LAST_LINES = 8
_RESUME = "Run the command again to resume the capture."


def find_blender() -> Path:
    """Blender's program, or a Python that has bpy."""
    if named := os.environ.get("NAMEFRAME_BLENDER"):
        if found := shutil.which(str(Path(named).expanduser())):
            return Path(found).absolute()
        raise InputError(
            f"NAMEFRAME_BLENDER names {named}, which is no program. Name Blender's own, or a "
            "Python that has bpy."
        )
    own = Path(sys.prefix).parent / ".venv-blender"
    if (own / ".installed").exists():
        return own / "bin/python"
    if found := shutil.which("blender"):
        return Path(found).absolute()
    raise InputError(
        "The blender runtime found no Blender. Run `make install-blender`, put `blender` on PATH, "
        "or set NAMEFRAME_BLENDER to Blender's program or to a Python that has bpy."
    )


def _timeout_s() -> float:
    text = os.environ.get("NAMEFRAME_BLENDER_TIMEOUT") or str(_DEFAULT_TIMEOUT_S)
    if not text.isdecimal() or not 0 < int(text) < 10**6:
        raise InputError(f'NAMEFRAME_BLENDER_TIMEOUT is "{text}". Give a whole number of seconds.')
    return int(text)


def _command(program: Path, folder: Path) -> list[str]:
    start = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!a}); "
        f"from inside.serve import serve; serve({str(folder)!a})"
    )
    if program.name.lower().startswith("python"):
        return [str(program), "-I", "-B", "-c", start]
    options = ["--background", "--factory-startup", "--python-exit-code", "1"]
    return [str(program), *options, "--python-expr", start]


class Blender:
    """The process ends itself when its stdin closes, so it does not outlive a killed parent."""

    def __init__(self, folder: Path) -> None:
        self._program, self._timeout_s = find_blender(), _timeout_s()
        self._process = subprocess.Popen(
            _command(self._program, folder),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder)},  # where it leaves its own files
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        self._lines: SimpleQueue[str | None] = SimpleQueue()
        self._last: deque[str] = deque(maxlen=_LAST_LINES)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.put(line.decode(errors="replace").strip())
        self._lines.put(None)

    def release(self) -> str:
        """It says this once, when it has started."""
        return self._wait_for(protocol.RELEASE)

    def render(self) -> None:
        """Have it carry out the request in the folder."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # it has ended, and its last lines say why
            self._process.stdin.write(b"\n")
        self._wait_for(protocol.DONE)

    def _wait_for(self, words: str) -> str:
        """What follows them on their line."""
        while words not in (line := self._next_line()):
            if protocol.REFUSED in line:
                raise InputError(line.partition(protocol.REFUSED)[2])
            if line := line.replace(protocol.ALIVE, ""):
                self._last.append(line[:300])
        return line.partition(words)[2]

    def _next_line(self) -> str:
        try:
            line = self._lines.get(timeout=self._timeout_s)
            if line is not None:
                return line
            code = self._process.wait(self._timeout_s)
        except (Empty, subprocess.TimeoutExpired):
            raise self._failure(
                f"gave no sign of life for {self._timeout_s} s, and was ended. {_RESUME} If it "
                "was only slow, raise NAMEFRAME_BLENDER_TIMEOUT."
            ) from None
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        raise self._failure(f"ended with {how}. {_RESUME}")

    def _failure(self, what: str) -> NameFrameError:
        said = f"Its last lines: {' | '.join(self._last)}" if self._last else "It printed nothing."
        return NameFrameError(f"Blender ({self._program}) {what} {said}")

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()  # this reaches a Blender that a launcher script started
        self._process.kill()
        self._process.wait()
