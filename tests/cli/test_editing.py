"""Schemas for editors, `preview --watch`, the help and shell completion."""

import json
import os
import re
import subprocess
import sys

import pytest
import typer
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import nameframe_core as nf
from nameframe_assets.main import app
from nameframe_core.pipeline.watch import watch
from tests.support import docs, scenes
from tests.support.meshfiles import text_stl

read = YAML(typ="safe").load


def test_all_that_init_writes_and_the_manual_shows_fits_its_schema(nameframe, tmp_path):
    (tmp_path / "part.stl").write_bytes(text_stl())
    written = nf.init("w")
    for scene in ("table", "bin", "conveyor"):
        written += nf.init("w", model="part.stl", units="mm", scene=scene)
    for file in written:
        [place] = re.findall(r"\A# yaml-language-server: \$schema=(.*)", file.read_text())
        Draft7Validator.check_schema(schema := json.loads((file.parent / place).read_text()))
        Draft7Validator(schema).validate(read(file))
    for kind, pages in (("scenario", "scenarios cameras bin-picking"), ("workspace", "dagster")):
        check = Draft7Validator(json.loads(nameframe("schema", kind).out))
        for page in pages.split():
            check.validate(read(docs.blocks(f"{page}.md", "yaml")[0]))
    assert (
        "field of view"
        in nf.schema()["properties"]["camera"]["properties"]["fov_deg"]["description"]
    )


@pytest.mark.parametrize(
    "wrong",
    [
        "frame: 3",
        "frames: 0",
        "modalities: [rgb, colour]",
        "environment: {time_of_day: {choice: [day, noon]}}",
        "environment: {clouds: {uniform: [0, 2]}}",
        "ground: {color: red}",
        "actors: [{class: a}]",
        "actors: [{class: a, model: 'builtin:box', position: [0, 0]}]",
        "cameras: [{fov_deg: {between: [30, 40]}}]",
    ],
)
def test_the_schema_refuses_what_the_compiler_does(wrong):
    good = {"camera": {"K": [[500, 0, 320], [0, 500, 180], [0, 0, 1]]}, "scene": "ground"}
    check = Draft7Validator(nf.schema())
    assert (check.is_valid(good), check.is_valid(good | read(wrong))) == (True, False)
    with pytest.raises(nf.InputError):
        nf.compile_scenario(good | read(wrong))


def test_a_watch_follows_the_scenario_and_its_model_and_outlives_a_mistake(tmp_path):
    def save(**fields):
        part = {"class": "part", "model": "part.stl", "height": 2, "position": [0, 0, 0]}
        scenario = {"frames": 2, "camera": {"resolution": [48, 32]}, "actors": [part | fields]}
        return scenes.write(tmp_path / "s.yaml", scenario)

    (tmp_path / "part.stl").write_bytes(text_stl())
    out = tmp_path / "out.png"
    results, pictures = watch(save(), out, "builtin", 1), set()
    for edit in (
        lambda: None,
        lambda: (tmp_path / "part.stl").write_bytes(text_stl().replace(b"vertex 40", b"vertex 9")),
        lambda: save(color=[255, 0, 0]),
    ):
        edit()
        assert next(results).name == "s"
        pictures.add(out.read_bytes())
    save(colour=1)
    assert "colour is not a field" in str(next(results))
    save(height=1)
    next(results)
    assert len(pictures | {out.read_bytes()}) == 4


def test_the_help_lists_every_command_by_job_and_cuts_nothing(nameframe):
    said = nameframe("--help").out
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", said, re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert ("Make a dump:" in said, "..." in said.partition("\n")[2]) == (True, False)


@pytest.mark.parametrize(
    ("line", "offered"),
    [("nameframe va", ["validate"]), ("nameframe dataset a --workers 1 --val", ["--val-frac"])],
)
def test_bash_completes_commands_and_flags(line, offered):
    asked = {"_NAMEFRAME_COMPLETE": "complete_bash", "COMP_WORDS": line}
    asked["COMP_CWORD"] = str(line.count(" "))
    program = [sys.executable, "-c", "from nameframe_assets.main import main; main()"]
    done = subprocess.run(program, env=os.environ | asked, capture_output=True, check=True)
    assert done.stdout.decode().split() == offered
