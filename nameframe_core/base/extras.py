"""Import a library that comes with one of the package's extras."""

from importlib import import_module
from types import ModuleType

from nameframe_core.base.errors import InputError


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{needed_by} needs {module}. Install it with: pip install 'nameframe[{extra}]'"
        ) from None
