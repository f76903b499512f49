import pytest

from tests.support.augment import busy_video, flat_video
from tests.support.foreign import rectangles, write_dump


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Three images: red, green and blue."""
    return flat_video(tmp_path_factory.mktemp("video") / "clip.mp4")


@pytest.fixture(scope="session")
def busy_clip(tmp_path_factory):
    return busy_video(tmp_path_factory.mktemp("video") / "busy.avi")


@pytest.fixture
def parent(tmp_path):
    """Seven frames of 96 x 64, with only the required fields."""
    return write_dump(tmp_path / "parent", [rectangles(seed) for seed in range(7)])
