"""The files that a scenario names: models and an HDRI."""

from pathlib import Path

from nameframe_core.base.documents import FieldPath
from nameframe_core.base.hashing import hash_file
from nameframe_core.scenario.reading import CompileContext
from nameframe_core.world.models.cad.model import KINDS, read_cad
from nameframe_core.world.models.gltf.model import read_gltf
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.shadows import without_shadows
from nameframe_core.world.plan import Files

GLTF = (".gltf", ".glb")
CAD = tuple(KINDS)
_MESHES = (".ply", ".obj", ".stl", ".drc")
_NATIVE_CAD = (".brep", ".sldprt", ".sldasm", ".fcstd", ".ipt", ".iam", ".x_t", ".catpart", ".f3d")
READABLE = GLTF + CAD + _MESHES
NOT_READ = (*_NATIVE_CAD, ".fbx", ".blend", ".dae", ".3ds", ".3mf", ".usd", ".usdz", ".max")
_HDRIS = (".hdr", ".exr")


def path_of(reading: CompileContext, name: str) -> Path:
    return reading.file.path.parent / Path(name.replace("\\", "/")).expanduser()


def locate(reading: CompileContext, name: str, field: FieldPath, folder: bool = False) -> Path:
    path = path_of(reading, name)
    if not path.exists():
        problem = f"names {path}, which does not exist. Paths start from the scenario's folder."
        raise reading.error(field, problem)
    if path.is_dir() != folder:
        raise reading.error(field, f"names {path}, which is no {'folder' if folder else 'file'}.")
    return path


def conversion_advice(path: Path) -> str | None:
    """How to make a model readable, if it is not."""
    suffix = path.suffix.lower()
    if suffix in READABLE:
        return None
    if suffix in _NATIVE_CAD:
        return "Open it in FreeCAD or your CAD program, and export STEP."
    return "Convert it to glTF, GLB, PLY, OBJ or STL first, in Blender for example."


def read_model(path: Path, variant: str | None = None) -> Model:
    if path.suffix.lower() in GLTF:
        return without_shadows(read_gltf(path, variant))
    if path.suffix.lower() in CAD:
        return read_cad(path)
    # trimesh is slow to load.
    from nameframe_core.world.models.meshfiles.model import read_mesh_file

    return without_shadows(read_mesh_file(path))


def read_hdri(reading: CompileContext, name: str) -> Files:
    field = ("environment", "hdri")
    path = locate(reading, name, field)
    if path.suffix.lower() not in _HDRIS:
        raise reading.error(field, f"names {path}. Give an equirectangular .hdr or .exr file.")
    return Files(hash=hash_file(path), folder=path.parent, names=(path.name,))
