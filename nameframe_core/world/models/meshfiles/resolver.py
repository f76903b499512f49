"""Find and read the files that a model names: materials and textures."""

import codecs
import re
import unicodedata
from contextlib import suppress
from pathlib import Path, PurePosixPath

from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.world.models.images import TextureDecoder
from nameframe_core.world.models.meshes import Texture

# Where scan collections and model sites keep them, beside the model's folder or inside it.
_USUAL_FOLDERS = ("textures", "materials/textures", "materials", "images", "texture", "maps", "tex")


def without_bom(data: bytes) -> bytes:
    """These formats declare no encoding, so they are parsed as bytes. Editors add a BOM."""
    return data.removeprefix(codecs.BOM_UTF8)


def shown(written: bytes) -> str:
    """For a message."""
    return written.decode(errors="replace")


class AssetResolver:
    def __init__(self, model: Path) -> None:
        self.model = model
        self.hashes: list[str] = []
        self.extra_hashes: list[str] = []  # see Model.extra_hash
        self.not_drawn: set[str] = set()
        self._decoder = TextureDecoder(model)
        self._textures: dict[Path, Texture] = {}
        self._counted: set[Path] = set()

    def find(self, written: bytes, named_in: Path | None = None) -> Path | None:
        """Exporters write the path of their own machine, in its own letter case and code page."""
        name = PurePosixPath(_spelled(written).decode(errors="surrogateescape"))
        homes = dict.fromkeys([(named_in or self.model).parent, self.model.parent])
        places = [(home, parts) for home in homes for parts in (name.parts, [name.name])]
        for above in ((), ("..",)):
            usual = [(*above, *folder.split("/"), name.name) for folder in _USUAL_FOLDERS]
            places += [(home, parts) for home in homes for parts in usual]
        for home, parts in places:
            with suppress(OSError):  # no such folder, or one that may not be read
                if (path := _follow(home, *parts)) and path.is_file():
                    return path
        return None

    def locate(self, written: bytes, named_in: Path | None = None) -> Path:
        if path := self.find(written, named_in):
            return path
        name = shown(_spelled(written))
        raise InputError(f"{self.model} needs {name}, which is not beside it. Put that file there.")

    def read(self, path: Path, extra: bool = False) -> bytes:
        data = read_bytes(path)
        (self.extra_hashes if extra else self.hashes).append(hash_bytes(data))
        return data

    def texture(self, written: bytes, named_in: Path | None = None, extra: bool = False) -> Texture:
        path = self.locate(written, named_in)
        if path not in self._textures or not (extra or path in self._counted):
            data = self.read(path, extra)
            self._counted |= set() if extra else {path}
            if path not in self._textures:
                self._textures[path] = Texture(self._decoder.rgba(data, str(path)))
        return self._textures[path]


def _spelled(written: bytes) -> bytes:
    return written.strip().strip(b'"').replace(b"\\", b"/")


def _follow(path: Path, *parts: str) -> Path | None:
    for part in parts:
        if (path / part).exists():
            path /= part
            continue
        names = sorted(child.name for child in path.iterdir())
        alike = [name for name in names if _folded(name) == _folded(part)][:1]
        alike = alike or [name for name in names if _may_be(name, part)]
        if len(alike) != 1:
            return None
        path /= alike[0]
    return path


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _may_be(one: str, other: str) -> bool:
    """Where a name is not UTF-8, only its ASCII characters can be compared."""
    outlines = {re.sub(r"[^\0-\x7f]+", "\0", _folded(name)) for name in (one, other)}
    return len(outlines) == 1 and bool(re.search("[\udc80-\udcff]", one + other))
