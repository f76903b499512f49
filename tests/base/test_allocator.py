import os
import platform
import subprocess
import sys

import pytest

FAULTS = """
import resource, sys
from nameframe_core.base.allocator import keep_freed_memory
if sys.argv[1:]:
    keep_freed_memory()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(50):
    frame = [b"x" * 1_000_000 for _ in range(8)]
    del frame
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it tunes glibc alone")
def test_later_frames_fault_no_pages():
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    default, kept = (
        int(subprocess.check_output([sys.executable, "-c", FAULTS, *flag], env=plain))
        for flag in ([], ["keep"])
    )
    assert kept < default / 10
