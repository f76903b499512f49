"""A folder of PBR textures: find its sets, check them, and hash the files that are drawn."""

from nameframe_core.scenario.files import locate
from nameframe_core.scenario.photos import PHOTO_SUFFIXES, hashed_images, image_names
from nameframe_core.scenario.reading import CompileContext
from nameframe_core.world.environment.texture_sets import COLOR, texture_sets
from nameframe_core.world.plan import Files

_FIELD = ("textures",)
_EXR = ".exr"


def read_textures(reading: CompileContext) -> Files:
    if not (name := reading.scenario.textures):
        raise reading.error(_FIELD, "is required, since a surface can be `texture`. Name a folder.")
    folder = locate(reading, name, _FIELD, folder=True)
    names = image_names(folder, (*PHOTO_SUFFIXES, ".tga", _EXR))
    readable = [name for name in names if not name.lower().endswith(_EXR)]
    sets = texture_sets(readable)
    if not sets:
        raise reading.error(_FIELD, f"names {folder}, which holds no JPEG, PNG or WebP textures.")
    for files in sets.values():
        if COLOR not in files:
            raise reading.error(
                _FIELD,
                f"has {folder / min(files.values())}, but no colour map of the same name. "
                "Add one whose name ends in _color or _diff, or remove the file.",
            )
    # With the readable files first, an EXR file shows only where none stands in for it.
    offered = texture_sets([*readable, *sorted(set(names) - set(readable))])
    if unread := sorted({n for files in offered.values() for n in files.values()} - set(readable)):
        more = f" and {len(unread) - 1:,} more" * (len(unread) > 1)
        reading.warn(_FIELD, f"has {unread[0]}{more}, but EXR is not read. Use JPEG or PNG maps.")
    return hashed_images(folder, sorted(n for files in sets.values() for n in files.values()))
