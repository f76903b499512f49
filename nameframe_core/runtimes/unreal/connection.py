"""Commands to the UnrealCV plug-in and their replies, with a limit on every wait.

The `unrealcv` library writes and reads each message. Its `Client` is not used, since that waits
without end for a greeting or a batch, and gives a late reply to the next command.
"""

import io
import secrets
import socket
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import import_extra
from nameframe_core.runtimes.unreal.settings import UnrealSettings

# The plug-in answers once a tick, so commands go in batches. One must fit the socket's buffer,
# or both sides could wait to write.
_BATCH = 200
_IDS = 10**8  # older plug-ins read eight digits
_HEADER = struct.Struct("II")
_GREETING = b"connected to "
_LOOPBACK = ("127.0.0.1", "localhost")
_RESUME = "Then run the command again: a capture keeps its frames, and resumes."


class UnrealError(InputError):
    """Unreal is unreachable, or did not carry out a command."""


class _Outbox(io.BytesIO):
    """Stands in for a socket while the library writes, so that a batch is one send."""

    sendall = io.BytesIO.write

    def makefile(self, *mode: object) -> Self:
        return self

    def close(self) -> None:
        pass


class _Inbox(io.BytesIO):
    """Stands in for a socket while the library reads, which must not come up short."""

    recv = io.BytesIO.read


class Connection:
    def __init__(self, settings: UnrealSettings) -> None:
        self._messages = import_extra("unrealcv", "unreal", "The unreal runtime").SocketMessage
        self._settings = settings
        # The plug-in sends a reply to whoever is connected by then, so ids must differ from those
        # of an earlier connection.
        self._last_id = secrets.randbelow(_IDS)
        self._socket: socket.socket | None = None
        self._received = bytearray()
        self._give_up_at = float("inf")
        self.project = self.connect()

    @property
    def is_open(self) -> bool:
        return self._socket is not None

    def error(self, problem: str) -> UnrealError:
        return UnrealError(f"Unreal at {self._settings.host}:{self._settings.port} {problem}")

    def connect(self) -> str:
        """Gives the project's name."""
        deadline = self._deadline()
        try:
            self._open_socket(deadline)
        except (OSError, UnicodeError) as error:
            self.close()
            raise self.error(
                f"cannot be reached ({getattr(error, 'strerror', None) or error}). Start the "
                "project with the UnrealCV plug-in, or correct the host and the port."
            ) from None
        try:
            greeting = self._receive(deadline)
        except OSError:
            greeting = b""
        if not greeting.startswith(_GREETING):
            self.close()
            raise self.error(
                "sent no UnrealCV greeting. Check that the port is the plug-in's, and that no "
                "other client is connected: it serves one at a time."
            )
        return greeting.removeprefix(_GREETING).decode(errors="replace")

    def _open_socket(self, deadline: float) -> None:
        host, port = self._settings.host, self._settings.port
        # On Linux the plug-in leaves TCP for this socket once its first client has gone.
        local = Path(f"/tmp/unrealcv_{port}.socket")
        if sys.platform != "win32" and host in _LOOPBACK and local.is_socket():
            self._socket = socket.socket(socket.AF_UNIX)
            if self._until(deadline).connect_ex(str(local)) == 0:
                return
            self.close()  # left by an earlier run of the project
        self._socket = socket.socket()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._until(deadline).connect((host, port))

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._received = None, bytearray()

    def limit_waits(self, seconds: float) -> None:
        """From now on, all waits together take no longer than this."""
        self._give_up_at = time.monotonic() + seconds

    def ask(self, *commands: str, advice: str = f"See its log. {_RESUME}") -> list[bytes]:
        """Each command's reply. An error reply is raised."""
        replies = self._exchange(commands)
        for command, reply in zip(commands, replies, strict=True):
            if _is_error(reply):
                said = reply[:300].decode(errors="replace")
                raise self.error(f'answered `{command}` with "{said}". {advice}')
        return replies

    def attempt(self, *commands: str) -> list[str | None]:
        """For commands that may be refused: each one's reply, or None."""
        replies = self._exchange(commands)
        return [None if _is_error(reply) else reply.decode(errors="replace") for reply in replies]

    def text(self, command: str) -> str:
        return self.ask(command)[0].decode(errors="replace").strip()

    def _exchange(self, commands: Sequence[str]) -> list[bytes]:
        replies = []
        for start in range(0, len(commands), _BATCH):
            outbox, sent = _Outbox(), []
            for command in commands[start : start + _BATCH]:
                self._last_id = (self._last_id + 1) % _IDS
                sent.append((b"%d:" % self._last_id, command))
                self._messages.WrapAndSendPayload(outbox, sent[-1][0] + command.encode())
            with self._during(commands[start]):
                self._until(self._deadline()).sendall(outbox.getvalue())
            for prefix, command in sent:
                deadline = self._deadline()
                with self._during(command):
                    # Others are late replies, or what a Blueprint sends unasked.
                    while not (message := self._receive(deadline)).startswith(prefix):
                        self._until(deadline)
                replies.append(message[len(prefix) :])
        return replies

    @contextmanager
    def _during(self, command: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise self.error(
                f"did not answer `{command}` within {self._settings.timeout_s:g} s. If it is only "
                f"busy, as when it compiles shaders, raise --timeout-s. {_RESUME}"
            ) from None
        except OSError:
            self.close()
            raise self.error(
                f"broke the connection at `{command}`. See its log. {_RESUME}"
            ) from None

    def _deadline(self) -> float:
        return min(time.monotonic() + self._settings.timeout_s, self._give_up_at)

    def _until(self, deadline: float) -> socket.socket:
        if self._socket is None:
            raise ConnectionError
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left_s)
        return self._socket

    def _receive(self, deadline: float) -> bytes:
        """One message. What came of it before a timeout is kept, so the stream stays in step."""
        self._fill(_HEADER.size, deadline)
        magic, length = _HEADER.unpack_from(self._received)
        if magic != self._messages.magic:
            raise ConnectionError
        end = _HEADER.size + length
        self._fill(end, deadline)
        inbox = _Inbox(self._received[:end])
        del self._received[:end]
        return self._messages.ReceivePayload(inbox)

    def _fill(self, length: int, deadline: float) -> None:
        while len(self._received) < length:
            if not (more := self._until(deadline).recv(1 << 20)):
                raise ConnectionError
            self._received += more


def _is_error(reply: bytes) -> bool:
    return reply[:6] in (b"error", b"error ", b"error:")
