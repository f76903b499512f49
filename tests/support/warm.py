"""Loaded by the server that forks each command, so that none pays for imports or the tracer."""

import gc
import math
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cv2
import pytest  # noqa: F401 (each process imports the script that started the tests)

import nameframe_assets.api
import nameframe_assets.main  # noqa: F401
import nameframe_core as nf
from nameframe_core.base import work
from nameframe_core.runtimes import capture
from tests.support import scenes

work._LOG_EVERY_S = math.inf  # or a slow machine would add lines of progress to the errors
capture.time = SimpleNamespace(perf_counter=lambda: 0.0)  # or reports would chart other timings
for name in nf.__all__:
    getattr(nf, name)
with TemporaryDirectory() as scratch:
    scenes.captured(Path(scratch), scenes.yard(1, (32, 18)), workers=1)
cv2.setNumThreads(1)  # its pool's threads would not survive a fork, and be waited for
gc.freeze()
