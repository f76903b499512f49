import shutil
from dataclasses import replace

import pytest

import nameframe_core as nf
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime
from nameframe_core.scenario.compiler import compile_file
from tests.support.gltf import Gltf, cuboid, puppet

PLAIN = """\
name: yard
camera:
  resolution: [64, 48]
actors:
  - {class: crate, model: "builtin:box"}
  - class: ball
    model: builtin:sphere
    height: 0.5
"""


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    puppet(tmp_path / "m.glb")

    def of(text):
        (tmp_path / "yard.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return nf.compile_scenario("yard.yaml")

    return of


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "height",
            "hieght",
            'yard.yaml:8: actors[1].hieght is not a field. Did you mean "height"?',
        ),
        ("camera", "camrea", 'yard.yaml:2: camrea is not a field. Did you mean "camera"?'),
        (
            "builtin:sphere",
            "fox.glb",
            "yard.yaml:7: actors[1].model names fox.glb, which does not exist",
        ),
        ("builtin:sphere", "builtin:spere", 'Did you mean "builtin:sphere"?'),
        (
            "0.5",
            "0,5",
            "yard.yaml:8: actors[1].height: '0,5' is not a number; use a decimal point.",
        ),
        ("0.5", "-1", "actors[1].height: -1 is outside the range"),
        ("0.5", ".nan", "actors[1].height: nan is outside the range"),
        ("0.5", "{uniform: [2, 1]}", "uniform takes [low, high]"),
        ("0.5", "{unifrom: [1, 2]}", 'Did you mean "uniform"?'),
        ("0.5", "{choice: []}", "choice takes a list"),
        ("height: 0.5", "count: 2.5", "2.5 is not a whole number"),
        ("height: 0.5", "color: [0.8, 0.1, 0.1]", "not a whole number from 0 to 255"),
        ("height: 0.5", "color: #ff0000", "yard.yaml:8: actors[1].color: it has no value"),
        (
            "0.5",
            "1\n    size: [1, 1, 1]",
            "yard.yaml:8: actors[1].height has no effect beside `size`",
        ),
        ("height: 0.5", "animation: Walk", "has no effect on a built-in shape"),
        (
            "builtin:sphere",
            "m.glb\n    animation: Wavy",
            'no clip of the model. Did you mean "Wave"?',
        ),
        (
            "builtin:sphere",
            "m.glb\n    keypoints: {a: Spin}",
            'no bone of the model. Did you mean "Spine"?',
        ),
        ("ball", "Crate", 'is "Crate", but "crate" exists'),
        ("ball", "sky", "which the scene uses"),
        ("[64, 48]", "[64, 48, 3]", "camera.resolution should have at most 2 items"),
        ("[64, 48]", "[16000, 16000]", "256,000,000 pixels; the limit is 64,000,000"),
        ("[64, 48]", "[64, 48]\n  look_at: [-8, 0, 3]", "is the camera's own position"),
        ("name: yard", "scene: stret", 'which is no scene. Did you mean "street"?'),
        ("name: yard", "scene: gone.glb", "scene names gone.glb, which does not exist"),
        ("name: yard", "ambient: {people: 3}", "ambient has no effect except in the `street`"),
        ("name: yard", "scene: street\nground: {surface: grass}", "ground has no effect"),
        ("name: yard", "scene: street\nambient: {vehicles: 999}", "can be over 300"),
        ("name: yard", "scene: street\nambient: {models: {taxy: m.glb}}", 'mean "taxi"?'),
        ("name: yard", "scene: track\nambient: {people: 3}", "needs pavements"),
        ("name: yard", "scene: street\nsequence: {step_s: 1e6}", "s between frames; the limit"),
        ("name: yard", "scene: track\nframes: 500", "more than the 80 of a lap"),
        ("name: yard", "scene: track\nsequence: {count: 2}", "`track.loops` counts"),
        ("name: yard", "cameras: [{name: main}]", 'cameras[0].name is "main", which is taken'),
        ("height: 0.5", "autopilot: true", "autopilot needs a scene with lanes"),
        ("height: 0.5", "route: [left]", "route has no effect except on a vehicle"),
        ("height: 0.5", "route: [lfet]", 'Did you mean "left"?'),
        ("0.5", "1\n    name: a\n    count: 2", "names one actor"),
        ("name: yard", "name: ../up", "cannot be a name"),
        ("name: yard", "frames: true", "frames should be a valid integer"),
        ("name: yard", "seed: 1\nseed: 2", "yard.yaml:2: not valid YAML"),
        ("name: yard", "seed: 1\nSeed: 2", "seed is given twice"),
        ("  resolution", "\tresolution", "Indent with spaces"),
        (PLAIN, "camera: {}", "needs a `scene`, or some `actors`"),
        (PLAIN, "", "camera is required"),
        (PLAIN, "just words", "should be a set of `field: value` pairs"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(compiled, old, new, message):
    with pytest.raises(nf.InputError) as raised:
        compiled(PLAIN.replace(old, new))
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_aliases_that_explode_are_refused_at_once(compiled):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    with pytest.raises(nf.InputError, match="expands to over"):
        compiled("\n".join(["a0: &a0 [1]", *lines]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-16"),
        "# A comment\n\n" + PLAIN.replace("\n", "  \n\n"),
        PLAIN.replace("camera", "Camera").replace("builtin:box", "Builtin:Box"),
        PLAIN.replace("0.5", "5e-1").replace("name: yard", "name: Hof 2"),
        PLAIN + "seed: 0\nscene: Ground\nenvironment: {rain: 0, time_of_day: DAY}\nground:\n",
        PLAIN + "modalities: [amodal, depth, rgb]\n",
    ],
)
def test_how_a_scenario_is_typed_does_not_change_the_job(compiled, text):
    assert compiled(text).job_hash == compiled(PLAIN).job_hash


def test_the_hash_of_a_job_never_changes(compiled):
    """If this fails, every stored dump would be rendered again. See the note in world/plan.py."""
    assert (
        compiled(PLAIN).job_hash
        == "cd8b8c19edd1a2e64ce748bc284133ed89b4eaff3e666e5517515be72fd035fb"
    )


def test_a_model_counts_by_its_content_and_not_its_place(compiled, tmp_path):
    first = compiled(PLAIN.replace("builtin:sphere", "m.glb"))
    (tmp_path / "my models").mkdir()
    shutil.copy(tmp_path / "m.glb", tmp_path / "my models/é.GLB")
    moved = compiled(PLAIN.replace("builtin:sphere", r"my models\é.GLB"))
    model = Gltf()
    model.save(tmp_path / "m.glb", {"mesh": model.mesh()})
    edited = compiled(PLAIN.replace("builtin:sphere", "m.glb"))
    assert first.job_hash == moved.job_hash != edited.job_hash
    assert first.inputs["m.glb"] != edited.inputs["m.glb"]


def test_the_runtime_is_part_of_the_job_and_bounds_it(compiled, tmp_path):
    job, other = compiled(PLAIN), replace(BuiltinRuntime.capabilities, name="other")
    assert compile_file(tmp_path / "yard.yaml", other).job_hash != job.job_hash
    with pytest.raises(nf.InputError, match="amodal, which the other runtime cannot make"):
        compile_file(tmp_path / "yard.yaml", replace(other, modalities=frozenset({"identity"})))


def test_a_runtime_refuses_the_scenes_and_the_rain_that_it_lacks(compiled, tmp_path):
    plain = replace(BuiltinRuntime.capabilities, scenes=frozenset({"ground"}), rain=False)
    for line, words in (("scene: street", "street"), ("environment: {rain: 0.1}", "rain")):
        compiled(PLAIN + line)
        with pytest.raises(nf.InputError, match=f"asks for {words}"):
            compile_file(tmp_path / "yard.yaml", plain)


def test_doubtful_values_are_warnings(compiled, tmp_path):
    model = Gltf()
    model.save(tmp_path / "big.glb", {"mesh": model.mesh(*cuboid((0, 0, 0), 80))})
    job = compiled(
        "camera: {position: [0, 5, -8]}\n"
        "actors: [{class: a, model: big.glb, color: [1, 0, 0], count: 2, position: [0, 0, 0]}]"
    )
    fields = ["actors[0].model", "actors[0].color", "actors[0].count", "camera.position"]
    assert [diagnostic.field for diagnostic in job.diagnostics] == fields
    assert compiled(PLAIN).diagnostics == ()
