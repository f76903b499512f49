"""The files that a model names: materials and textures."""

from pathlib import Path

from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.world.models.images import TextureDecoder
from nameframe_core.world.models.meshes import Texture


def as_text(data: bytes) -> str:
    """These formats have no encoding. What is not UTF-8 mostly comes from Windows."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


class Beside:
    def __init__(self, model: Path) -> None:
        self.model = model
        self.hashes: list[str] = []
        self._decoder = TextureDecoder(model)
        self._textures: dict[Path, Texture] = {}

    def find(self, written: str, named_in: Path | None = None) -> Path | None:
        """Exporters write the path of their own machine, in its own letter case."""
        name = Path(_spelled(written))
        for folder in ((named_in or self.model).parent, self.model.parent):
            for path in (folder / name, folder / name.name):
                alike = path.parent.iterdir() if path.parent.is_dir() else ()
                found = [p for p in alike if p.name.lower() == name.name.lower() and p.is_file()]
                if found:
                    return path if path in found else min(found)
        return None

    def locate(self, written: str, named_in: Path | None = None) -> Path:
        if path := self.find(written, named_in):
            return path
        raise InputError(
            f"{self.model} needs {_spelled(written)}, which is not beside it. Put that file there."
        )

    def read(self, path: Path) -> bytes:
        data = read_bytes(path)
        self.hashes.append(hash_bytes(data))
        return data

    def texture(self, written: str, named_in: Path | None = None) -> Texture:
        path = self.locate(written, named_in)
        if path not in self._textures:
            self._textures[path] = Texture(self._decoder.rgba(self.read(path), str(path)))
        return self._textures[path]


def _spelled(written: str) -> str:
    return written.strip().strip('"').replace("\\", "/")
