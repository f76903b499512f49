"""Start a workspace."""

import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.names import to_name
from nameframe_core.base.outputs import write_atomically
from nameframe_core.pipeline.schemas import KINDS, schema
from nameframe_core.pipeline.settings import commented_defaults
from nameframe_core.pipeline.workspace import RESERVED, SETTINGS, Workspace
from nameframe_core.scenario.catalogues import is_catalogue
from nameframe_core.scenario.starter import TAKEN_NAMES, starter_scenario

Paths = Path | str | Sequence[Path | str]
_SCHEMAS = ".schemas"
# A box round an object that hardly shows would teach a detector to find the clutter before it.
_DETECTOR_VISIBILITY = b"# min_visibility: 0.0", b"min_visibility: 0.1  "
_DETECTOR_VAL = b"# val_frac: 0.2", b"val_frac: 0.1  "  # photographs judge it better than frames


def init(
    folder: Path | str | None = None,
    *,
    model: Paths | None = None,
    units: str | None = None,
    up: str | None = None,
    backgrounds: Path | str | None = None,
    scene: str | None = None,
    clutter: Paths | None = None,
) -> list[Path]:
    """Create a workspace, with nameframe.yaml and scenarios to edit. Nothing is overwritten.

    Their JSON Schemas go in `.schemas`, where an editor finds them.

    Parameters
    ----------
    folder : path, optional
        The workspace. By default `$NAMEFRAME_WORKSPACE`, or else `_out`.
    model : path or list of paths, optional
        A mesh or a CAD file, a folder of them, or a glob. One scenario, with a class for each
        file, is written instead of the examples.
    units, up : str, optional
        The model's length unit ("m", "cm", "mm", "in" or "ft"), and its up axis, such as "z".
        A PLY, OBJ or STL file that is over 3 units long needs `units`.
    backgrounds : path, optional
        A folder of photos, for the backdrops and textures of the model's scenario.
    scene : str, optional
        Where the model is: on a "table" among clutter (the default), piled in a "bin", or on a
        "conveyor".
    clutter : path or list of paths, optional
        Other models, which stand on the table unlabelled.

    Returns
    -------
    list of Path
        The files that were created.

    Raises
    ------
    InputError
        If the model is unreadable or has an implausible size, a different scenario has its name,
        or another option is given without `model`.

    Examples
    --------
    >>> [file.name for file in init("work", model="part.stl", units="mm")]
    ['nameframe.yaml', 'part.yaml']
    """
    root = Workspace.at(folder).root
    contents = {root / SETTINGS: "".join(f"{line}\n" for line in commented_defaults()).encode()}
    if model:
        for change in (_DETECTOR_VISIBILITY, _DETECTOR_VAL):
            contents[root / SETTINGS] = contents[root / SETTINGS].replace(*change)
        photos = Path(backgrounds) if backgrounds else None
        contents |= _for_models(root, _listed(model), _listed(clutter), units, up, photos, scene)
    elif units or up or backgrounds or scene or clutter:
        raise InputError(
            "--units, --up, --backgrounds, --scene and --clutter go with a model. Give --model too."
        )
    else:
        for example in files("nameframe_core.scenario").joinpath("examples").iterdir():
            contents[root / "scenarios" / example.name] = example.read_bytes()
    new = sorted(path for path in contents if not path.exists())
    for path in new:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _with_schema(path, contents[path]))
    (root / _SCHEMAS).mkdir(exist_ok=True)
    for kind in KINDS:  # these are ours, and follow the installed release
        write_atomically(root / _SCHEMAS / f"{kind}.json", to_json(schema(kind), indent=True))
    return new


def _with_schema(path: Path, content: bytes) -> bytes:
    """With the line by which an editor finds the file's schema."""
    place = f"{_SCHEMAS}/workspace" if path.name == SETTINGS else f"../{_SCHEMAS}/scenario"
    return f"# yaml-language-server: $schema={place}.json\n".encode() + content


def _listed(given: Paths | None) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else given or ()
    return [Path(path).expanduser() for path in paths]


def _name(models: list[Path]) -> str:
    """That of the one file, or of the folder that holds them."""
    if len(models) == 1 and not is_catalogue(models[0]):
        return to_name(models[0].stem)
    shared = Path(os.path.commonpath([absolute_path(path) for path in models]))
    return to_name(next(each for each in (shared, *shared.parents) if each.is_dir()).name)


def _for_models(
    root: Path,
    models: list[Path],
    clutter: list[Path],
    units: str | None,
    up: str | None,
    backgrounds: Path | None,
    scene: str | None,
) -> dict[Path, bytes]:
    def scenario_path(path: Path) -> str:
        """Relative to scenarios/. Joining ".." to an absolute path gives that path."""
        return (".." / Workspace(root).portable(path)).as_posix()

    name = _name(models)
    name += "-model" if name.lower() in RESERVED + TAKEN_NAMES else ""
    path = root / "scenarios" / f"{name}.yaml"
    content = starter_scenario(
        name, models, clutter, units, up, backgrounds, scenario_path, scene
    ).encode()
    if scene and _differs(path, content):  # the same part, in another scene
        own = f"{name}-{scene.strip().lower()}"
        path, content = (
            path.with_stem(own),
            content.replace(f'"{name}"'.encode(), f'"{own}"'.encode(), 1),
        )
    if _differs(path, content):
        raise InputError(f"{path} exists, and is never overwritten. Edit it, or remove it first.")
    return {path: content}


def _differs(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() != _with_schema(path, content)
