"""The manual's command lines run as they are written.

Those that train, or need an engine, a server or a plug-in, are run by the tests of their subjects.
"""

import re
import shlex
import shutil

import numpy as np
import pytest
import typer
from PIL import Image

from nameframe_assets.main import app
from tests.support import import_writers as writers
from tests.support import scenes
from tests.support.augment import flat_video
from tests.support.datasets import write_yolo
from tests.support.docs import PAGES, text
from tests.support.meshfiles import text_stl
from tests.support.plates import CLASSES, write_plates

pytestmark = pytest.mark.slow

STAGES = ("formats", "labels", "metadata", "overlays", "report", "splits", "validation")
VALUES = {"PX": "2", "R": "9", "F": "0.1", "N": "2", "SCORE": "1", "DUMP...": "DUMP"}


def commands(page):
    """The words of each. Every option in brackets is taken, and prose in brackets is left out."""
    lines = re.findall(r"^nameframe ([^#\n]*)", text(page), re.MULTILINE)
    assert lines
    plain = (re.sub(r"\[(--[^]]*)\]|\[[^]]*\]", r"\1", line) for line in lines)
    return [[VALUES.get(word, word) for word in shlex.split(line)] for line in plain]


@pytest.mark.parametrize("page", [*STAGES, "verification"])
def test_a_stages_synopsis(nameframe, tmp_path, page):
    write_plates(tmp_path / "DUMP", 4)
    write_yolo(tmp_path / "DATASET")
    (tmp_path / "videos").mkdir()
    flat_video(tmp_path / "videos/clip.mp4")
    (tmp_path / "photos").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8)).save(
        tmp_path / "photos/a.jpg"
    )
    (tmp_path / "photos/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "photos/classes.txt").write_text("\n".join(CLASSES))
    for words in commands(f"{page}.md"):
        assert (ended := nameframe(*words)).code == 0, ended.err
        for out in {"OUT", "NEW_DUMP", "DIR"} & set(words):
            shutil.rmtree(tmp_path / out)


def test_the_guide_to_datasets(nameframe, tmp_path):
    write_yolo(tmp_path / "photos")
    write_plates(tmp_path / "dumps/yard", 4)
    for words in commands("datasets.md"):
        assert (ended := nameframe(*words)).code == 0, ended.err


def test_the_importers(nameframe, tmp_path):
    writers.solo(tmp_path / "solo_3")
    writers.carla(tmp_path / "out")
    writers.coco_panoptic(tmp_path / "coco")
    writers.masks(tmp_path / "unreal")
    for written, named in {
        "coco/pan.json": "panoptic_val2017.json",
        "coco/pan": "panoptic_val2017",
        "coco/images": "val2017",
        "unreal/masks": "masks",
        "unreal/images": "lit",
        "unreal/table.csv": "actors.csv",
    }.items():
        (tmp_path / written).rename(tmp_path / named)
    shutil.copytree(tmp_path / "masks", tmp_path / "Annotations/480p/bear")
    shutil.copytree(tmp_path / "lit", tmp_path / "JPEGImages/480p/bear")
    for words in commands("importers.md"):
        assert (ended := nameframe(*words)).code == 0, ended.err
        assert len(list((tmp_path / words[2] / "frames").iterdir())) == 3


def test_the_readme_and_a_workspace(nameframe, tmp_path):
    """`init` is what `make demo` begins with. Its scenarios are cut down to a few small frames."""
    nameframe("init")
    street = scenes.example("street", (96, 54)) | {"frames": 2, "sequence": {}}
    scenes.write(tmp_path / "_out/scenarios/street.yaml", street)
    writers.solo(tmp_path / "path/to/unity/solo")
    write_yolo(tmp_path / "path/to/any/dataset")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/part.stl").write_bytes(text_stl())
    elsewhere = {"ui", "work/scenarios/parts.yaml", "train", "evaluate", "--seeds", "--pieces"}
    for words in commands("README.md") + commands("dagster.md"):
        if not elsewhere & set(words):
            assert (ended := nameframe(*words)).code == 0, ended.err + ended.out
    assert (tmp_path / "work/scenarios/parts.yaml").is_file()
    assert (tmp_path / "_out/published").is_dir()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_flag_that_the_prose_names_exists(page):
    group = typer.main.get_command(app)
    known = {
        flag
        for command in (group, *group.commands.values())
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
    }
    named = re.findall(r"`(?:nameframe )?(?:[a-z-]+ )?(--[a-z0-9-]+)", page.read_text())
    assert set(named) - known <= {"--help", "--tuning", "--pedestrians"}  # of other programs
