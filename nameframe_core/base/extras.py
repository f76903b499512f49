"""Import a library that comes with one of the package's extras."""

from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from nameframe_core.base.errors import InputError


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{needed_by} needs {module}. Install it with: pip install 'nameframe[{extra}]'"
        ) from None


def require_extra(modules: Iterable[str], extra: str, needed_by: str) -> None:
    """Refuse now what would fail later, without the time that an import takes."""
    for module in modules:
        if not find_spec(module):
            import_extra(module, extra, needed_by)
