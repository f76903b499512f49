"""A program that converts a CAD file to GLB: `tessellate.py step|iges IN OUT`.

It runs apart, since OpenCASCADE prints to the terminal, ignores Ctrl-C and can crash on bad input.
"""

import io
import sys
from pathlib import Path

_DEVIATION = 1 / 2000  # of the triangles from the true surface, over the model's diagonal
_ANGLE_RAD = 0.35


def main(kind: str, source: str, target: str) -> None:
    import cascadio
    import trimesh

    data = Path(source).read_bytes()
    if rough := cascadio.load(data, kind, tol_linear=1e6, use_parallel=False):
        # Tolerances are in millimetres. A STEP file comes out in metres, and IGES in millimetres.
        diagonal_mm = trimesh.load_scene(io.BytesIO(rough), "glb").scale
        diagonal_mm *= 1000 if kind == "step" else 1
        fine = cascadio.load(data, kind, diagonal_mm * _DEVIATION, _ANGLE_RAD, use_parallel=False)
        Path(target).write_bytes(fine)


if __name__ == "__main__":
    main(*sys.argv[1:])
