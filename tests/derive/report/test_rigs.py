import nameframe_core as nf
from tests.support import scenes


def test_the_cameras_of_a_stereo_pair_are_no_duplicates(tmp_path):
    scenario = scenes.yard(4, (128, 72))
    scenario["cameras"] = [{"attach_to": "main", "position": [0, -0.02, 0]}]
    gates = nf.report(scenes.captured(tmp_path, scenario), tmp_path / "report").gates
    assert gates["max_duplicates"].value == 0
