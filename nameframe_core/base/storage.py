"""Files by name, in a folder or under a bucket's prefix. A missing one is a FileNotFoundError."""

import errno
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.extras import import_extra
from nameframe_core.base.files import check_file, read_file

T = TypeVar("T")

PATIENCE_VARIABLE = "NAMEFRAME_STORAGE_PATIENCE_S"
_SCHEMES = ("s3", "s3a", "gs", "az", "azure", "abfs", "abfss", "adl")
_URL = re.compile(r"([a-z][a-z0-9]+):[/\\]+(.*)", re.I | re.S)  # a Path keeps only one slash
_PATIENCE_S, _LONGEST_PAUSE_S = 90.0, 4.0
_patience = ContextVar("patience", default=float("inf"))


class Unreachable(NameFrameError):
    """A bucket does not answer, or refuses. That says nothing of the data in it."""


def as_url(place: Path | str) -> str | None:
    """The URL that `place` is, if it is one. No error repeats what could be a credential."""
    if not (found := _URL.fullmatch(os.fspath(place))):
        return None
    scheme, rest = found[1].lower(), found[2].replace("\\", "/").rstrip("/")
    if scheme not in _SCHEMES:
        raise InputError(f"A {scheme}:// URL cannot be used. Give s3://, gs://, az:// or a folder.")
    host = rest.partition("/")[0]
    if "?" in rest or re.match(r"[^/@]*:.*@", rest) or ("@" in host and scheme[0] != "a"):
        raise InputError("A URL must hold no key or token. Put those in environment variables.")
    if not rest or {"", ".", ".."} & set(rest.split("/")):
        raise InputError(f"{scheme}://{rest} is no bucket and prefix, such as s3://bucket/dumps.")
    return f"{scheme}://{rest}"


def storage_at(place: Path | str) -> "Storage":
    return Bucket(url) if (url := as_url(place)) else Folder(Path(place))


@dataclass(frozen=True)
class Stat:
    size: int
    state: str  # changes when the file does


@dataclass(frozen=True)
class Folder:
    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def below(self, name: str) -> "Folder":
        return Folder(self.root / name)

    def stat(self, name: str) -> Stat | None:
        if not os.path.isfile(path := self.root / name):  # noqa: PTH113 (it never raises)
            return None
        return Stat((found := path.stat()).st_size, f"{found.st_size}-{found.st_mtime_ns}")

    def read(self, name: str) -> bytes:
        return read_file(self.root / name)

    def read_range(self, name: str, start: int, length: int) -> bytes:
        check_file(path := self.root / name, None)
        with path.open("rb", buffering=0) as file:
            file.seek(start)
            return file.read(length)

    def copy_to(self, name: str, target: BinaryIO) -> None:
        with (self.root / name).open("rb") as source:
            shutil.copyfileobj(source, target)

    def files(self) -> Iterator[tuple[str, int]]:
        """Every name, with its size."""
        for parent, folders, names in os.walk(self.root, followlinks=True):
            folders.sort()
            for path in (Path(parent, name) for name in sorted(names)):
                yield path.relative_to(self.root).as_posix(), path.stat().st_size

    def folders(self) -> list[str]:
        with os.scandir(self.root) as found:
            return sorted(each.name for each in found if each.is_dir())

    def put(self, name: str, source: BinaryIO) -> None:
        """A reader sees all of it, or nothing."""
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (aside := path.with_name(f".{path.name}.nameframe-new")).open("wb") as file:
            source.seek(0)
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class Bucket:
    """Its keys and its endpoint come from the environment, so it holds none, and can be pickled."""

    url: str

    def __str__(self) -> str:
        return self.url

    def below(self, name: str) -> "Bucket":
        return Bucket(f"{self.url}/{name}")

    def _call(self, name: str, work: Callable[[Any, str], T]) -> T:
        """obstore's own messages are never shown, as a server's answer can quote a key."""
        scheme, _, rest = self.url.partition("://")
        host, _, prefix = rest.partition("/")
        errors = import_extra("obstore.exceptions", "storage", self.url)
        deadline, pause_s = time.monotonic() + _patience_s(), 0.1
        while True:
            try:
                return work(
                    _client(f"{scheme}://{host}", _settings()), f"{prefix}/{name}".strip("/")
                )
            except FileNotFoundError:
                raise FileNotFoundError(
                    errno.ENOENT, "it does not exist", f"{self}/{name}"
                ) from None
            except (errors.BaseError, OSError, ValueError) as error:
                if isinstance(error, OSError) and error.errno:  # of the local file
                    raise
                status = re.search(r"status code: (4\d\d)", str(error))
                is_refused = isinstance(
                    error, errors.PermissionDeniedError | errors.UnauthenticatedError
                )
                if is_refused or (status and status[1] not in ("408", "429")):
                    said = status[1] if status else "403"
                    raise Unreachable(
                        f"{self} is refused (HTTP {said}). Check that the bucket exists, and the "
                        "keys, the region and the endpoint in the environment."
                    ) from None
                if time.monotonic() + pause_s > deadline or isinstance(error, ValueError):
                    raise Unreachable(
                        f"{self} does not answer. Check the network, and the keys and the endpoint "
                        "in the environment, and run the command again; nothing is lost."
                    ) from None
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def stat(self, name: str) -> Stat | None:
        try:
            found = self._call(name, lambda client, key: client.head(key))
        except FileNotFoundError:
            return None
        return Stat(found["size"], f"{found['e_tag']}-{found['size']}")

    def read(self, name: str) -> bytes:
        def get(client: Any, key: str) -> bytes:
            if (answer := client.get(key)).meta["size"] > limits.FILE_BYTES:
                raise OSError(errno.EFBIG, f"it is over the limit of {limits.FILE_BYTES:,} bytes")
            return bytes(answer.bytes())

        return self._call(name, get)

    def read_range(self, name: str, start: int, length: int) -> bytes:
        return self._call(name, lambda c, key: bytes(c.get_range(key, start=start, length=length)))

    def copy_to(self, name: str, target: BinaryIO) -> None:
        def get(client: Any, key: str) -> None:
            target.seek(0)
            target.writelines(client.get(key).stream())
            target.truncate()

        self._call(name, get)

    def files(self) -> Iterator[tuple[str, int]]:
        def listed(client: Any, key: str) -> list[tuple[str, int]]:
            pages = client.list(key or None, chunk_size=1000)
            return [(o["path"][len(key) :].lstrip("/"), o["size"]) for page in pages for o in page]

        return iter(self._call("", listed))

    def folders(self) -> list[str]:
        found = self._call("", lambda client, key: client.list_with_delimiter(key or None))
        return sorted(name.rstrip("/").rpartition("/")[2] for name in found["common_prefixes"])

    def put(self, name: str, source: BinaryIO) -> None:
        def send(client: Any, key: str) -> None:
            source.seek(0)
            client.put(key, source, max_concurrency=4)

        try:
            self._call(name, send)
        except FileNotFoundError:
            raise Unreachable(f"The bucket of {self} does not exist. Create it.") from None

    def delete(self, name: str) -> None:
        if self.stat(name):
            self._call(name, lambda client, key: client.delete(key))


Storage = Folder | Bucket


@contextmanager
def storage_patience(seconds: float) -> Iterator[None]:
    """Inside this block, a bucket that does not answer is tried for no longer."""
    token = _patience.set(seconds)
    try:
        yield
    finally:
        _patience.reset(token)


def _patience_s() -> float:
    try:
        return min(float(os.environ.get(PATIENCE_VARIABLE) or _PATIENCE_S), _patience.get())
    except ValueError:
        raise InputError(f"{PATIENCE_VARIABLE} must be a number of seconds.") from None


def _settings() -> tuple[tuple[str, str], ...]:
    return tuple(
        each for each in os.environ.items() if each[0].startswith(("AWS_", "AZURE_", "GOOGLE_"))
    )


@lru_cache(maxsize=8)
def _client(bucket: str, settings: tuple[tuple[str, str], ...]) -> Any:
    """`_call` does the retrying, as obstore does not when an answer breaks off."""
    is_plain = any("ENDPOINT" in name and value.startswith("http://") for name, value in settings)
    return import_extra("obstore.store", "storage", bucket).from_url(
        bucket,
        client_options={"allow_http": is_plain, "timeout": timedelta(minutes=5)},
        retry_config={"max_retries": 0},
    )
