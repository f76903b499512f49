"""The files that a scenario names: models, a folder of photographs, and an HDRI."""

import io
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from nameframe_core.base import limits
from nameframe_core.base.documents import FieldPath, read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_file, hash_value
from nameframe_core.scenario.reading import Reading
from nameframe_core.world.gltf.model import read_gltf
from nameframe_core.world.meshes import IMAGE_FORMATS
from nameframe_core.world.models import Model
from nameframe_core.world.plan import Files

GLTF = (".gltf", ".glb")
_MESHES = (".ply", ".obj", ".stl")
_CAD = (".step", ".stp", ".iges", ".igs", ".brep")
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_UNREADABLE_PHOTOS = (".heic", ".heif", ".avif")
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG and a whole PNG
_HDRIS = (".hdr", ".exr")


def locate(reading: Reading, name: str, field: FieldPath, folder: bool = False) -> Path:
    path = reading.file.path.parent / Path(name.replace("\\", "/")).expanduser()
    if not path.exists():
        problem = f"names {path}, which does not exist. Paths start from the scenario's folder."
        raise reading.error(field, problem)
    if path.is_dir() != folder:
        raise reading.error(field, f"names {path}, which is no {'folder' if folder else 'file'}.")
    return path


def conversion_advice(path: Path) -> str | None:
    """How to make a model readable, if it is not."""
    suffix = path.suffix.lower()
    if suffix in GLTF + _MESHES:
        return None
    if suffix in _CAD:
        return (
            "It has no triangles: open it in FreeCAD or your CAD program, and export glTF or STL."
        )
    if suffix == ".drc":
        return "Unpack it first, with `draco_decoder -i model.drc -o model.ply`."
    return "Convert it to glTF, GLB, PLY, OBJ or STL first, in Blender for example."


def read_model(path: Path) -> Model:
    if path.suffix.lower() in GLTF:
        return read_gltf(path)
    from nameframe_core.world.meshfiles.model import read_mesh_file  # trimesh is slow to load

    return read_mesh_file(path)


def read_photos(folder: Path) -> Files:
    """Those in its sub-folders too. Hidden files, and files of other kinds, are passed over."""
    names = sorted(path.relative_to(folder).as_posix() for path in _photos_in(folder, ()))
    if not names:
        raise InputError(f"{folder} holds no photographs. Put JPEG, PNG or WebP files in it.")
    for name in names:
        if (readable := name.encode(errors="replace").decode()) != name:
            raise InputError(f"The name of {readable} in {folder} is not UTF-8. Rename it.")
    hashes = tuple(_checked_hash(folder / name) for name in names)
    return Files(hash=hash_value([names, hashes]), folder=folder, names=tuple(names), hashes=hashes)


def _photos_in(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link in a circle
        return
    for path in folder.glob("[!.]*"):
        if path.is_dir():
            yield from _photos_in(path, (*above, real))
        elif path.suffix.lower() in _UNREADABLE_PHOTOS:
            raise InputError(f"{path} cannot be read. Convert it to JPEG, or move it away.")
        elif path.suffix.lower() in _PHOTOS:
            yield path


def _checked_hash(path: Path) -> str:
    data = read_bytes(path)
    too_large = InputError(f"{path} has over {limits.IMAGE_PIXELS:,} pixels. Make it smaller.")
    try:
        with Image.open(io.BytesIO(data), formats=IMAGE_FORMATS) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            # Found only in mid-capture, a cut-off file would cost all frames before it.
            if not data.endswith(_ENDINGS):
                image.load()
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{path} is not a readable image. Replace it, or remove it.") from None
    return hash_bytes(data)


def read_hdri(reading: Reading, name: str) -> Files:
    field = ("environment", "hdri")
    path = locate(reading, name, field)
    if path.suffix.lower() not in _HDRIS:
        raise reading.error(field, f"names {path}. Give an equirectangular .hdr or .exr file.")
    return Files(hash=hash_file(path), folder=path.parent, names=(path.name,))
