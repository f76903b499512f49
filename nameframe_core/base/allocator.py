"""Spend less on memory: glibc reuses one frame's arrays for the next, and Python collects less."""

import ctypes
import gc
import os
import platform

# By mallopt's number for it: a setting's variable, and its value in bytes.
_SETTINGS = {-1: ("MALLOC_TRIM_THRESHOLD_", 128 << 20), -3: ("MALLOC_MMAP_THRESHOLD_", 32 << 20)}


def collect_rarely() -> None:
    """A frame's records are tens of thousands of objects, and by default every 700 start a search
    for cycles, of which they have none."""
    gc.set_threshold(100_000, 5, 5)


def keep_freed_memory() -> None:
    """By default a large array goes back to the system, and every page of the next one faults.

    This is for the whole process and its children, so only a program may call it, not a library.
    """
    collect_rarely()
    if platform.libc_ver()[0] == "glibc":
        for number, (variable, value) in _SETTINGS.items():
            if variable not in os.environ:
                os.environ[variable] = str(value)
                ctypes.CDLL(None).mallopt(number, value)
