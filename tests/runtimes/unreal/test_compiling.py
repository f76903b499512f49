"""What the compiler takes and refuses for Unreal. It needs no server."""

import sys

import pytest

import nameframe_core as nf
from tests.support.scenes import box, write
from tests.support.unreal_double import UnrealDouble

PLAIN = {"camera": {}, "actors": [box([0, 0, 0])]}


def compiled(tmp_path, fields, runtime="unreal"):
    return nf.compile_scenario(write(tmp_path / "s.yaml", PLAIN | fields), runtime=runtime)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scene": "street"}, "scene asks for street"),
        ({"modalities": ["amodal"]}, "modalities asks for amodal"),
        ({"environment": {"time_of_day": {"choice": ["day", "dusk"]}}}, "time_of_day sets light"),
        ({"environment": {"rain": 0.5}}, "rain sets light or weather"),
        ({"environment": {"indoor": {"lamps": 2}}}, "indoor sets light"),
        ({"actors": [box([0, 0, 0], model="builtin:sphere")]}, "names builtin:sphere, which"),
        ({"actors": [box([0, 0, 0], model="unreal:/Game/Car")]}, "a class and not its path"),
        ({"actors": [box([0, 0, 0], model="unreal:A B")]}, "a class and not its path"),
        ({"actors": [box([0, 0, 0]) | {"class": "scenery"}]}, "which the level uses"),
        ({"level": {"stuff": {"crate": "*"}}}, 'at odds with the thing class "crate"'),
        ({"level": {"things": {"Crate": "*"}}}, 'at odds with the thing class "crate"'),
        ({"level": {"things": {"sky": "*"}}}, 'at odds with the stuff class "sky"'),
        ({"level": {"things": {"car": []}}}, "level.things.car"),
    ],
)
def test_what_unreal_cannot_do_is_refused(tmp_path, fields, message):
    with pytest.raises(nf.InputError, match=message):
        compiled(tmp_path, fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"scene": "level"},
        {"level": {"things": {"car": "Car*"}}},
        {"actors": [box([0, 0, 0], model="unreal:BP_Car_C")]},
    ],
)
def test_another_runtime_refuses_what_needs_unreal(tmp_path, fields):
    with pytest.raises(nf.InputError, match="needs Unreal, and not the builtin runtime"):
        compiled(tmp_path, fields, "builtin")


def test_paint_is_warned_of_and_makes_no_other_job(tmp_path):
    plain = compiled(tmp_path, {"environment": {"time_of_day": "day", "rain": 0}})
    painted = compiled(tmp_path, {"actors": [box([0, 0, 0], color=[200, 0, 0])]})
    assert (plain.diagnostics, plain.plan.modalities) == ((), ("depth", "identity", "rgb"))
    assert [warning.field for warning in painted.diagnostics] == ["actors[0].color"]
    assert painted.job_hash == plain.job_hash


def test_patterns_keep_their_order_and_choose_the_level_as_the_scene(tmp_path):
    level = {"stuff": {"wall": "*"}, "things": {"van": "Van*, Bus*", "crate": ["Crate?"]}}
    plan = compiled(tmp_path, {"level": level}).plan
    assert plan.scene == "level"
    assert plan.level.patterns == (
        ("Van*", "van"),
        ("Bus*", "van"),
        ("Crate?", "crate"),
        ("*", "wall"),
    )
    assert [known.name for known in plan.classes] == ["scenery", "sky", "crate", "van", "wall"]


def test_without_the_extra_the_error_says_how_to_get_it(nameframe, monkeypatch):
    monkeypatch.setitem(sys.modules, "unrealcv", None)
    with UnrealDouble() as unreal:
        result = nameframe("check-unreal", *unreal.flags)
    assert result.code == 2
    assert "pip install 'nameframe[unreal]'" in result.err


def test_a_port_is_refused_where_it_would_have_no_effect(nameframe, tmp_path):
    with UnrealDouble() as unreal:
        result = nameframe("capture", write(tmp_path / "s.yaml", PLAIN), "dump", *unreal.flags)
    assert (result.code, unreal.commands) == (2, [])
    assert "need --runtime unreal" in result.err


def test_a_script_is_told_that_it_cannot_drive_unreal():
    with pytest.raises(nf.InputError, match="Only a scenario can drive Unreal"):
        nf.World("ground", runtime="unreal").camera((-8, 0, 2), (0, 0, 0)).read()
