"""Make a folder read-only for a time."""

import stat
from contextlib import contextmanager


@contextmanager
def read_only(folder):
    """All but the files that uv linked from its cache, which share their permissions with it."""
    own = (p for p in (folder, *folder.rglob("*")) if p.is_dir() or p.lstat().st_nlink == 1)
    modes = {path: path.stat().st_mode for path in own if not path.is_symlink()}
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
