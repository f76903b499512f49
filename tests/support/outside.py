"""What tests need from outside the repository: real samples, and programs."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"


def needs(found, what):
    """Skip a test that lacks something from outside the repository. CI must have it all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
