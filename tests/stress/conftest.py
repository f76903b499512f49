import pytest

from tests.support import import_writers as writers
from tests.support import scenes
from tests.support.augment import flat_video
from tests.support.child import succeed
from tests.support.foreign import rectangles, write_dump


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A scenario, a capture, a video, two dumps and their export. Commands run in a folder here."""
    root = tmp_path_factory.mktemp("inputs")
    scenes.write(root / "yard.yaml", scenes.yard(3, (64, 36)))
    writers.solo(root / "solo")
    flat_video(root / "clip.mp4")
    for name, seeds in (("a", range(3)), ("b", range(3, 8))):
        write_dump(root / name, [rectangles(seed) for seed in seeds], ("cat", "dog"), name)
    succeed(root, "dataset a b ab")
    return root
