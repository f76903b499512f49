"""Keep signatures in a temporary file, so that memory does not grow by 15 kB with each image."""

import weakref
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock
from typing import IO

from nameframe_core.base.errors import NameFrameError
from nameframe_core.derive.similar.signatures import Signature

_IN_MEMORY_BYTES = 64 << 20


class Spill:
    """For any thread. Its file has no name, and goes with the last of its signatures."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(_IN_MEMORY_BYTES), Lock()  # noqa: SIM115
        weakref.finalize(self, _close, self._file)

    def keep(self, signature: Signature) -> Signature:
        data = signature.stored
        try:
            with self._lock:
                start = self._file.seek(0, 2)
                self._file.write(data)
                self._file.flush()
        except OSError as error:
            raise NameFrameError(
                f"The images' signatures cannot be written in {gettempdir()} ({error.strerror}). "
                "Make room there, or set TMPDIR to another folder."
            ) from None
        return _Spilled(self, start, len(data))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # it would try a failed write again
        file.close()


class _Spilled(Signature):
    __slots__ = ("_size", "_spill", "_start")

    def __init__(self, spill: Spill, start: int, size: int) -> None:
        self._spill, self._start, self._size = spill, start, size

    @property
    def stored(self) -> bytes:
        return self._spill.read(self._start, self._size)
