"""The grade warns when train and val were rendered under wholly different conditions."""

import pytest

import nameframe_core as nf
from tests.support import scenes


@pytest.mark.parametrize(
    ("held_out", "said"),
    [
        ({"time_of_day": "night"}, '`time_of_day` "day" in train and "night" in val'),
        ({"rain": 0.8}, "`rain` 0 in train and 0.8 in val"),
        ({"clouds": 0.35}, None),
    ],
)
def test_a_wholesale_difference_is_named(tmp_path, held_out, said):
    dumps = [
        scenes.captured(tmp_path, scenes.yard(frames, (48, 27), name=name, **more), name)
        for name, frames, more in (
            ("a", 8, {"environment": {}}),
            ("b", 2, {"seed": 9, "environment": held_out}),
        )
    ]
    nf.dataset(dumps, tmp_path / "out", nf.DatasetSettings(split_strategy="by_dump"))
    found = {f.check: f.message for f in nf.validate(tmp_path / "out").findings}
    assert said in found["condition_shift"] if said else "condition_shift" not in found
