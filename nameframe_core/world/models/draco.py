"""Draco-compressed meshes, on their own or inside glTF."""

from pathlib import Path
from typing import Any

from nameframe_core.base.extras import import_extra


def decode_draco(data: bytes, path: Path) -> Any:
    """DracoPy's mesh. Raises ValueError if the data is damaged, or is a cloud of points."""
    draco = import_extra("DracoPy", "cad", f"{path}, which is compressed with Draco,")
    try:
        mesh = draco.decode(data)
    except Exception as error:  # it has no base class of its own
        raise ValueError(f"its Draco data cannot be decoded: {error}") from None
    if not isinstance(mesh, draco.DracoMesh):
        raise ValueError("its Draco data holds points, and no triangles")
    return mesh
