import numpy as np
import pytest

import nameframe_core as nf
from tests.support.foreign import edit_json, rehash, write_dump

K = [[100, 0, 48], [0, 100, 32], [0, 0, 1]]


def depth_errors(tmp_path, factor, known, height_m, class_name="part"):
    """A camera looks straight down at the ground, and at a plate a fifth of its height wide."""
    ids = np.zeros((64, 96), int)
    ids[22:42, 38:58] = 1
    dump = write_dump(tmp_path / "dump", [ids], (class_name,), images=False)
    depth = np.where(ids, 0.95, 1) * height_m * factor
    np.save(dump / "frames/f0000/depth.npy", depth.astype(np.float32))
    ground_z = 7 if known == "poses" else 0  # so that only the poses can tell
    downwards = [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, ground_z + height_m], [0, 0, 0, 1]]

    def describe(record):
        record["camera"] = {"K": K} if known == "K" else {"K": K, "world_to_camera": downwards}
        if known == "poses":
            pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, ground_z], [0, 0, 0, 1]]
            record["actors"][0]["actor_to_world"] = pose

    edit_json(dump / "frames/f0000/frame.json", describe)
    rehash(dump)
    return [f.message for f in nf.verify(dump).findings if f.severity == "error"]


@pytest.mark.parametrize(("factor", "unit"), [(100, "centimetres"), (1000, "millimetres")])
@pytest.mark.parametrize(("known", "height_m"), [("poses", 0.4), ("extrinsics", 0.4), ("K", 3)])
def test_depth_in_another_unit_is_found_without_boxes(tmp_path, known, height_m, factor, unit):
    assert depth_errors(tmp_path / "valid", 1, known, height_m) == []
    [message] = depth_errors(tmp_path, factor, known, height_m)
    assert unit in message


@pytest.mark.parametrize(
    ("known", "class_name"), [("poses", "part"), ("extrinsics", "part"), ("K", "Building")]
)
def test_things_may_be_large_and_far_away(tmp_path, known, class_name):
    assert depth_errors(tmp_path, 1, known, 500, class_name) == []


@pytest.mark.parametrize(("name", "height_m"), [("street_sign", 1), ("strainer", 1), ("tree", 20)])
def test_no_class_name_excuses_millimetres(tmp_path, name, height_m):
    assert depth_errors(tmp_path, 1000, "K", height_m, name)
