"""Versions never change, and what a person has edited is neither trusted nor overwritten."""

import json
import shutil
from pathlib import Path

import pytest

import nameframe_core as nf
from nameframe_core.cli.status import show_warnings
from nameframe_core.derive.contract import NotReady
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from tests.support.archive import add_dump, configure, splits_of, states
from tests.support.foreign import tree_bytes

pytestmark = pytest.mark.usefixtures("history_in_memory")
ONE = ("backfill", "--workers", "1")


@pytest.fixture
def root(nameframe, tmp_path):
    add_dump(tmp_path / "_out", 0)
    assert nameframe(*ONE).code == 0
    return tmp_path / "_out"


def test_each_publication_is_a_folder_that_only_prune_deletes(nameframe, root):
    seen = {(root / "published").resolve(): tree_bytes(root / "published")}
    for change in (lambda: add_dump(root, 1), lambda: configure(root, label={"min_size": 14})):
        change()
        done, folder = nameframe(*ONE), (root / "published").resolve()
        assert f"Published version {folder.name}" in done.out
        seen[folder] = tree_bytes(folder)
    first, second, third = seen
    for folder, content in seen.items():
        assert tree_bytes(folder) == content
        assert json.loads(content["dataset.json"])["version"] == folder.name
    image = next(first.glob("yolo/images/train/*"))
    assert image.samefile(third / image.relative_to(first))

    listed = json.loads(nameframe("versions", "--json").out)
    assert [(v["version"], v["is_published"], v["counts"]["train"]["images"]) for v in listed] == [
        (first.name, False, 4),
        (second.name, False, 8),
        (third.name, True, 8),
    ]
    assert listed[2]["grade"] in nameframe("versions").out.splitlines()[3].split()
    assert nf.diff(first.name[:6], second.name).added == tuple(
        sorted(splits_of(root / "d01/dataset"), key=[*splits_of(second)].index)
    )
    lost = sum(len(f.read_text().splitlines()) for f in second.glob("yolo/labels/*/*"))
    lost -= sum(len(f.read_text().splitlines()) for f in third.glob("yolo/labels/*/*"))
    found = nf.diff(second.name, "published")
    assert sum(counts["removed"] for counts in found.labels.values()) == lost > 0
    assert "settings  label.min_size: 3 -> 14" in nameframe("diff", second.name, "published").out
    assert nameframe("diff", "nothing", "published").code == 2

    configure(root)  # the second's content again, and so its name
    nameframe(*ONE)
    assert (root / "published").resolve() == second
    assert "Deleted 1 of 1" in nameframe("prune", "--yes", "--keep-versions", "1").out
    assert [version.path.resolve() for version in nf.versions(root)] == [second, third]
    assert tree_bytes(root / "published") == seen[second]


def test_an_edited_export_passes_no_gate_and_is_set_aside(nameframe, root):
    original = tree_bytes(root / "d00/dataset")
    label = next(root.glob("d00/dataset/yolo/labels/train/*"))
    label.write_text("")
    edited, now = tree_bytes(root / "d00/dataset"), states(nameframe)["d00"]
    assert (now["state"], now["grade"]) == ("stale", None)
    assert f"edited by hand: yolo/labels/train/{label.name} was changed" in now["reason"]
    with pytest.raises(NotReady, match="was changed"):
        materialize(Workspace(root), "validation", "d00")
    done = nameframe(*ONE)
    assert (done.code, "kept in dataset.edited-1" in done.out) == (0, True)
    assert tree_bytes(root / "d00/dataset.edited-1") == edited
    assert label.read_bytes() == original[f"yolo/labels/train/{label.name}"]


def test_an_edited_version_is_named_restored_and_never_pruned(nameframe, root):
    original = tree_bytes(root / "published")
    label = next(root.glob("published/yolo/labels/train/*"))
    label.write_text("0 0.5 0.5 0.1 0.1\n")
    assert "published is stale: it was edited by hand" in nameframe("status").out
    assert "EDITED: yolo/labels/train/" in nameframe("versions").out
    assert nameframe(*ONE).code == 0
    assert tree_bytes(root / "published") == original
    nameframe("prune", "--yes")
    [kept] = root.glob(f".published/*.edited-1/yolo/labels/train/{label.name}")
    assert kept.read_text() == "0 0.5 0.5 0.1 0.1\n"


def test_a_corrected_label_in_a_plain_folder_is_kept(tmp_path):
    dump = add_dump(tmp_path, 0)
    nf.dataset(dump, tmp_path / "out")
    label = next(tmp_path.glob("out/yolo/labels/val/*"))
    label.write_text(label.read_text().replace("0 ", "1 ", 1))
    edited = tree_bytes(tmp_path / "out")
    nf.dataset(dump, tmp_path / "out")
    assert tree_bytes(tmp_path / "out.edited-1") == edited
    assert nf.diff(tmp_path / "out", tmp_path / "out.edited-1").relabelled == (label.stem,)


def test_a_copy_that_followed_links_works_on_its_own_files(nameframe, root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    original = tree_bytes(root)
    assert "fresh, and published" in nameframe("status", "--workspace", copy).out
    add_dump(copy, 1)
    assert nameframe(*ONE, "--workspace", copy).code == 0
    assert (copy / "published").resolve().parent == copy / ".published"
    assert [version.is_published for version in nf.versions(copy)] == [False, True]
    assert splits_of(copy / "published").items() > splits_of(root / "published").items()
    assert tree_bytes(root) == original


def test_diff_warns_of_a_trained_frame_but_not_of_another_under_its_name(nameframe, tmp_path):
    def export(name, first_seed, val_frac):
        dump = add_dump(tmp_path / f"{name}-dump", 0, seeds=range(first_seed, first_seed + 5))
        settings = nf.DatasetSettings(split_strategy="sequential", val_frac=val_frac)
        nf.dataset(dump, tmp_path / name, settings)
        return tmp_path / name

    first = export("first", 1, 0.2)
    same, others = (nameframe("diff", first, export(f"{n}", n, 0.6)).out for n in (1, 50))
    assert "warning: 2 frame(s) that the first trains on are held out" in same
    assert ("5 with other pixels" in others, "warning" in others) == (True, False)


def test_diff_takes_no_setting_for_changed_that_an_earlier_release_lacked(tmp_path):
    old = Path(__file__).parents[1] / "frozen/published_workspace"
    made = json.loads((old / "published/dataset.json").read_text())["settings"]
    nf.dataset(old / "tiny/dump", tmp_path / "new", nf.DatasetSettings(**made | {"masks": "rle"}))
    found = nf.diff(old / "published", tmp_path / "new").settings
    assert [name for name in found if name.startswith("dataset.")] == ["dataset.masks"]


def test_a_scenario_that_was_never_rendered_is_no_loss_to_the_collection(nameframe, root):
    assert nameframe("init", root).code == 0
    configure(root, label={"min_size": 14})
    assert "Collection of 1: " in nameframe("status").out
    done = nameframe(*ONE)
    assert (done.code, "Published version" in done.out, "left out" in done.out) == (0, True, False)
    assert states(nameframe)["yard"]["state"] == "waiting"


def test_a_dump_that_ran_twice_is_named_once_in_a_warning(capsys):
    show_warnings([("a", ["Late.", "Late."]), ("collection", ["Late."]), ("a", ["Late."])])
    assert capsys.readouterr().out == "warning: a, collection: Late.\n"
