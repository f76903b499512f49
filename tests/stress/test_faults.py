"""Kill each command, fill its disk and press Ctrl-C. Run again, it must give the same bytes."""

import json
import random
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import child, scenes
from tests.support.child import FAULTS, succeed
from tests.support.foreign import rectangles, tree_bytes, write_dump
from tests.support.outside import needs
from tests.support.plates import write_plates

MOMENTS = child.moments_to_draw(4)
FORMATS = "--format yolo,yolo-seg,coco,semantic"
VIDEO = "--overlay-video-path ../clip.mp4"
# The command that is struck, and an earlier one whose output it has to replace.
COMMANDS = {
    "capture": ("capture ../yard.yaml out", None),
    "import": ("import ../solo out", None),
    "augment": (f"augment ../a out {VIDEO} --seed 1", f"augment ../a out {VIDEO} --seed 2"),
    "label": ("label ../a out", "label ../b out"),
    "metadata": ("metadata ../a out", "metadata ../b out"),
    "report": ("report ../a out", "report ../b out"),
    "analytics": ("analytics ../a ../b out", "analytics ../b out"),
    "dataset": (f"dataset ../a ../b out {FORMATS}", "dataset ../b out"),
    "validate": ("validate ../ab --out out", "validate ../ab/coco --out out"),
}
LANDINGS = (("os.rename", "out"), ("os.rename", "out/dump.json"))
OTHER_DISK = Path("/dev/shm")


def content(folder):
    """All that was written, scratch files included. Timings vary, and a lock holds nothing."""
    found = tree_bytes(folder, leave_out=("timings.jsonl", ".nameframe-lock"))
    return {name: data for name, data in found.items() if not name.startswith("tmp/")}


@dataclass
class Trial:
    line: str
    start: Path  # the folder as it is before the command
    done: Path  # and after an undisturbed run
    moments: list


@pytest.fixture(scope="module", params=COMMANDS)
def trial(request, inputs):
    line, earlier = COMMANDS[request.param]
    start, done = (inputs / f"{request.param} {state}" for state in ("start", "done"))
    start.mkdir()
    if earlier:
        succeed(start, earlier)
    shutil.copytree(start, done)
    line += " --workers 2"
    return Trial(line, start, done, succeed(done, line).moments)


def drawn(moments, seed):
    """Random moments, and always those around the rename by which the output lands."""
    last = max(n for n, moment in enumerate(moments) if moment in LANDINGS)
    chosen = random.Random(seed).sample(range(len(moments)), min(MOMENTS, len(moments)))
    return sorted({*chosen, last, min(last + 1, len(moments) - 1)})


def passes_for_whole(out):
    if (out / "dump.json").exists():
        return json.loads((out / "dump.json").read_text())["complete"]
    return (out / ".nameframe").exists()


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_second_run_gives_the_bytes_of_an_undisturbed_one(trial, inputs, fault):
    whole = [content(folder / "out") for folder in (trial.start, trial.done)]
    folder, struck = inputs / "struck", 0
    for moment in drawn(trial.moments, f"{trial.line} {fault.__name__}"):
        where = f"at moment {moment}: {trial.moments[moment]}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(trial.start, folder)
        ending = child.run(folder, trial.line, fault, moment)
        if not ending.code:  # it had nothing left to write
            assert content(folder / "out") == whole[1], where
            continue
        struck += 1
        assert ending.code == FAULTS[fault], f"{where}\n{ending.err}"
        if fault is child.fill_disk:
            assert "File too large" in ending.err and ending.err.count("\n") == 1, where
        if passes_for_whole(folder / "out"):
            found = content(folder / "out")
            assert {n: data for n, data in found.items() if ".nameframe-" not in n} in whole, where
        if ending.code > 0 and (trial.start / "out/.nameframe").exists():
            assert passes_for_whole(folder / "out"), f"the last output was lost {where}"
        succeed(folder, trial.line)
        assert content(folder) == content(trial.done), where
    assert struck


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_an_export_that_worker_processes_write_is_no_different(tmp_path, fault):
    write_plates(tmp_path / "dump", 24)
    done, folder = tmp_path / "done", tmp_path / "struck"
    done.mkdir()
    line = f"dataset ../dump out {FORMATS} --workers 2"
    succeed(done, line.replace("--workers 2", "--workers 1"))
    folder.mkdir()
    moments = child.run(folder, line, with_children=True).moments
    assert content(folder) == content(done)
    # The parent sees its own writes alone. By its second image, a child is at work.
    own = [n for n, (what, path) in enumerate(moments) if what == "write" and "/rgb/" in path]
    assert len({moments[n] for n in own}) < 24
    shutil.rmtree(folder)
    folder.mkdir()
    ending = child.run(folder, line, fault, own[2], with_children=True)
    assert ending.code == FAULTS[fault], ending.err
    assert not passes_for_whole(folder / "out")
    succeed(folder, line)
    assert content(folder) == content(done)


def test_a_command_writes_only_to_its_output_and_reads_a_read_only_dump(trial, inputs):
    folder = inputs / "obedient"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(trial.start, folder)
    for name in ("a", "b", "ab", "solo"):
        for path in (inputs / name, *(inputs / name).rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
    assert "Permission denied" in child.run(inputs, "init solo/new", child.obey_permissions).err
    ending = succeed(folder, trial.line, child.obey_permissions)
    assert content(folder) == content(trial.done)
    assert all(file.stat().st_mode & 0o200 for file in folder.rglob("*"))
    written = {path for what, path in ending.moments if what != "read"}
    assert not {path for path in written if path.startswith("..")}


def test_an_output_may_be_a_link_to_another_file_system(trial, inputs):
    folder = inputs / "linked"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    needs(OTHER_DISK.is_dir(), OTHER_DISK)
    with tempfile.TemporaryDirectory(dir=OTHER_DISK) as far:
        assert Path(far).stat().st_dev != folder.stat().st_dev
        shutil.copytree(trial.start, far, dirs_exist_ok=True)
        (folder / "out").symlink_to(Path(far, "out"))
        Path(far, "out").mkdir(exist_ok=True)
        succeed(folder, trial.line)
        assert content(Path(far)) == content(trial.done)
        if trial.line.startswith("dataset"):
            assert "on one file system" in child.run(folder, f"{trial.line} --link").err


def test_a_dump_a_place_in_one_and_a_users_folder_are_refused(trial, inputs):
    folder = inputs / "refused"
    shutil.rmtree(folder, ignore_errors=True)
    write_dump(folder / "dump", [rectangles(9)])
    scenes.write(folder / "mine/notes.json", "keep")
    (folder / "link").symlink_to("dump/frames")
    before = content(folder)
    for place in ("dump", "dump/frames/new", "link/new", "mine", "mine/notes.json"):
        ending = child.run(folder, trial.line.replace(" out ", f" {place} "))
        assert (ending.code, ending.err.count("\n")) == (2, 1), ending.err
        assert ending.err.startswith(f"error: {place} ")
        assert content(folder) == before


def test_editing_an_exported_image_in_place_changes_no_dump(inputs, tmp_path):
    dump = shutil.copytree(inputs / "a", tmp_path / "_out/a/dump")
    before = content(dump)
    succeed(tmp_path, f"dataset {dump} out {FORMATS}")
    succeed(tmp_path, "backfill --workers 1")
    for folder in ("out", "_out/a/dataset", "_out/collection/dataset", "_out/published"):
        images = list((tmp_path / folder).rglob("*.png"))
        assert images
        for image in images:
            with image.open("r+b") as file:
                file.write(b"edited")
    assert content(dump) == before
