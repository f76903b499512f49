"""Have glibc reuse the memory of one frame's arrays for the next."""

import ctypes
import os
import platform

# By mallopt's number for it: a setting's variable, and its value in bytes.
_SETTINGS = {-1: ("MALLOC_TRIM_THRESHOLD_", 128 << 20), -3: ("MALLOC_MMAP_THRESHOLD_", 32 << 20)}


def keep_freed_memory() -> None:
    """By default a large array goes back to the system, and every page of the next one faults.

    This is for the whole process and its children, so only a program may call it, not a library.
    """
    if platform.libc_ver()[0] == "glibc":
        for number, (variable, value) in _SETTINGS.items():
            if variable not in os.environ:
                os.environ[variable] = str(value)
                ctypes.CDLL(None).mallopt(number, value)
