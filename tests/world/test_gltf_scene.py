import json

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from tests.support.foreign import read_index
from tests.support.gltf import Gltf, cuboid
from tests.support.scenes import captured


def test_a_file_is_a_scene_with_ground_weather_and_an_attached_camera(tmp_path):
    """A cube whose top is 0.5 m up, and which lies towards glTF's +x and -z."""
    model = Gltf()
    model.save(tmp_path / "Site.glb", {"mesh": model.mesh(*cuboid((20, -9.5, -20), 10))})
    crate = {"class": "crate", "model": "builtin:box", "name": "c", "region": [[15, 15], [25, 25]]}
    camera = {"attach_to": "c", "position": [0, 2, 3], "look_at": [0, 2, 0], "resolution": [48, 48]}
    scenario = {"scene": "Site.glb", "frames": 1, "camera": camera, "actors": [crate]}
    dry, wet = (
        captured(tmp_path, scenario | {"environment": {"rain": r}}, f"r{r}") for r in (0, 1)
    )
    frame = wet / "frames/plugin_000000"
    scenery, carrier = json.loads((frame / "frame.json").read_text())["actors"]
    assert (scenery["class"], carrier["ego"]) == ("scenery", True)
    assert carrier["actor_to_world"][2][3] == pytest.approx(0.5)
    assert np.load(frame / "depth.npy")[24, 24] == pytest.approx(3)
    before, after = (read_index(dump)[0]["files"] for dump in (dry, wet))
    assert before["seg.png"] == after["seg.png"] and before["rgb.png"] != after["rgb.png"]
    assert nf.verify(wet).ok


@pytest.mark.parametrize("kind", ["point", "spot"])
def test_a_files_lamp_lights_the_floor_under_it_after_dark(tmp_path, kind):
    model, lights = Gltf(), "KHR_lights_punctual"
    model.document["extensions"] = {lights: {"lights": [{"type": kind, "intensity": 900}]}}
    lamp = {
        "translation": [5, 3, -5],
        "rotation": [-1, 0, 0, 1],
        "extensions": {lights: {"light": 0}},
    }
    matt = model.add("materials", {"pbrMetallicRoughness": {"metallicFactor": 0}})
    floor = model.mesh(*cuboid((0, -20, 0), 20), material=matt)
    model.save(tmp_path / "hall.glb", {"mesh": floor, "children": [1]}, lamp)
    above = {"position": [0, 0, 10], "look_at": [0, 0, 0], "resolution": [40, 40], "fov_deg": 90}
    scenario = {"scene": "hall.glb", "frames": 1, "camera": above}
    dump = captured(tmp_path, scenario | {"environment": {"time_of_day": "night"}})
    grey = np.array(Image.open(dump / "frames/plugin_000000/rgb.png")).mean(axis=2)
    assert np.unravel_index(grey.argmax(), grey.shape) == pytest.approx((9.5, 29.5), abs=2.5)
    assert grey[10, 30] > 2 * grey[30, 10]
