import os

import pytest

import nameframe_core as nf
from tests.support import scenes
from tests.support.gltf import PUPPET_BONES, puppet


@pytest.fixture(scope="session", autouse=True)
def offline_ultralytics(tmp_path_factory):
    """No telemetry and no download. Ultralytics fetches a font unless it finds one by that name."""
    home = tmp_path_factory.mktemp("ultralytics")
    os.environ.update(YOLO_CONFIG_DIR=str(home), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    from ultralytics import settings
    from ultralytics.utils import USER_CONFIG_DIR

    settings.update(sync=False)
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (USER_CONFIG_DIR / font).touch()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Sequences of puppets in the yard, in every format, moved after it was written."""
    folder = tmp_path_factory.mktemp("peers")
    puppet(folder / "puppet.glb")
    puppets = {"class": "person", "model": "puppet.glb", "count": 2, "animation": "Wave"}
    actors = [puppets | {"keypoints": PUPPET_BONES}, *scenes.yard()["actors"]]
    scenario = scenes.yard(2, (640, 360), sequence={"count": 10, "step_s": 0.3}, actors=actors)
    formats = nf.DatasetSettings(format="yolo,yolo-seg,yolo-pose,yolo-obb,coco,mot,semantic")
    nf.dataset(scenes.captured(folder, scenario), folder / "written", formats)
    return (folder / "written").rename(folder / "moved here")
