"""`capture`'s chain holds its stages to the same rules as their own commands."""

from tests.support import scenes


def test_a_chosen_class_that_gets_no_boxes_is_an_error(nameframe, tmp_path):
    ghost = scenes.box([0, 500, 0]) | {"class": "ghost"}
    content = scenes.staged(scenes.box([0, 0, 0]) | {"class": "crate"}, ghost, modalities=["rgb"])
    file = scenes.write(tmp_path / "s.yaml", content)
    done = nameframe("capture", file, "dump", "--dataset-out", "out", "--classes", "crate,ghost")
    assert (done.code, '"ghost", which gets no boxes' in done.err) == (2, True), done
