import json
import subprocess
import sys

import pytest

from tests.support import scenes
from tests.support.foreign import rectangles, write_dump


def test_capture_chains_every_stage_by_its_flags(nameframe, tmp_path):
    scenes.write(tmp_path / "my yard.yaml", scenes.yard(10))
    outputs = [
        part
        for stage in ("label", "report", "dataset", "validate")
        for part in (f"--{stage}-out", stage)
    ]
    done = nameframe(
        "capture",
        "my yard.yaml",
        "dump",
        "--verify",
        *outputs,
        "--format",
        "COCO",
        "--min-size",
        "9",
    )
    assert done.code == 0
    assert "Verification passed" in done.out
    for file in ("label/instances/part-00000.parquet", "report/index.html", "validate/index.html"):
        assert (tmp_path / file).is_file()
    assert "Verification passed" in (tmp_path / "report/index.html").read_text()
    summary = json.loads((tmp_path / "dataset/dataset.json").read_text())
    assert (summary["formats"], summary["sources"][0]["rules"]["min_size"]) == (["coco"], 9)
    assert "(0 new)" in nameframe("capture", "my yard.yaml", "dump").out


def test_fail_under_exits_1_below_the_threshold(nameframe, tmp_path):
    write_dump(tmp_path / "dump", [rectangles(seed % 5) for seed in range(10)])
    nameframe("dataset", "dump", "leaky", "--split-strategy", "sequential")
    nameframe("dataset", "dump", "clean")
    assert [
        nameframe("validate", out, "--fail-under", "80").code for out in ("leaky", "clean")
    ] == [1, 0]
    assert nameframe("validate", "leaky").code == 0


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("compile typo.yaml", 'actors[0].hieght is not a field. Did you mean "height"?'),
        ("run typo.yaml", "hieght"),
        ("capture lost.yaml new", "lost.glb, which does not exist"),
        ("capture absent.yaml new", "absent.yaml cannot be read"),
        ("capture good.yaml new --validate-out v", "needs --dataset-out"),
        ("capture good.yaml new --label-out new/labels", "overlap"),
        ("capture good.yaml new --report-out folder", "did not write"),
        ("capture good.yaml new --runtime povray", "is not a runtime"),
        ("capture good.yaml new --dataset-out d --format voc", "is not an export format"),
        ("compile good.yaml --out good.yaml", "is not a job"),
        ("verify folder", "folder is not a dump: it has no dump.json"),
        ("label folder new", "is not a dump"),
        ("report nowhere new", "does not exist"),
        ("dataset folder new", "is not a dump"),
        ("run folder", "is not a dump"),
        ("run good.yaml --seeds 8-1", "--seeds takes"),
        ("import folder new", "folder"),
        ("validate folder", "folder"),
        ("label dump new --min-size -1", "--min-size should be greater than or equal to 0"),
        ("dataset dump new --val-frac 0.7 --test-frac 0.3", "nothing to train on"),
        ("dataset dump new --split-strategy random", "--split-strategy should be 'grouped'"),
        ("label dump good.yaml/labels", "good.yaml"),
    ],
)
def test_bad_input_gets_one_line_exit_2_and_writes_nothing(nameframe, tmp_path, command, words):
    scenes.write(tmp_path / "good.yaml", scenes.staged())
    scenes.write(tmp_path / "typo.yaml", scenes.staged(scenes.box([0, 0, 0], hieght=1)))
    scenes.write(tmp_path / "lost.yaml", scenes.staged(scenes.box([0, 0, 0], model="lost.glb")))
    scenes.write(tmp_path / "folder/notes.txt", "mine")
    write_dump(tmp_path / "dump", [rectangles(0)])
    before = sorted(tmp_path.rglob("*"))
    done = nameframe(*command.split())
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert words in done.err
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "arguments", [["--help"], ["label", "dump", "labels"], ["compile", "s.yaml"]]
)
def test_light_commands_load_neither_dagster_nor_numba(tmp_path, arguments):
    write_dump(tmp_path / "dump", [rectangles(0)])
    scenes.write(tmp_path / "s.yaml", scenes.staged())
    code = "from nameframe_assets.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"dagster", "numba"}
    assert arguments != ["--help"] or "numpy" not in loaded


def test_lists_and_maps_add_up_when_their_flags_repeat(nameframe, tmp_path):
    write_dump(tmp_path / "dump", [rectangles(0, 3)], classes=("a", "b", "c"))
    flags = "--format coco --format=yolo --rename a=x --rename b=y --classes y --classes x,c"
    assert nameframe("dataset", "dump", "out", "--val-frac", 0, *flags.split()).code == 0
    summary = json.loads((tmp_path / "out/dataset.json").read_text())
    assert (summary["formats"], summary["classes"]) == (["coco", "yolo"], ["y", "x", "c"])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("init --units m --units=cm", "--units is given 2 times"),
        ("status --workspace a --workspace b", "--workspace is given 2 times"),
        ("label --min-size 1 dump out --min-size 2", "--min-size is given 2 times"),
        ("dataset dump out --rename a=x --rename a=y", "gives a two values, x and y"),
        ("run a.yaml --seeds x --seeds 2", 'found "x,2"'),
    ],
)
def test_a_repeated_flag_never_drops_a_value(nameframe, tmp_path, command, words):
    ended = nameframe(*command.split())
    assert (ended.code, words in ended.err, list(tmp_path.iterdir())) == (2, True, [])
