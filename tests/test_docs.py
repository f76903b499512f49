"""The manual's examples run, and its links lead somewhere."""

import inspect
import re

import pytest

import nameframe_core as nf
from nameframe_core.pipeline.workspace import Workspace
from tests.support import reference, scenes
from tests.support.docs import PAGES, blocks


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.write(tmp_path / "yard.yaml", scenes.yard(5))
    for page in ("architecture.md", "formats.md", "dump.md"):  # the first makes the dataset
        for code in blocks(page, "python"):
            if not re.search(
                "import (fiftyone|trackeval|webdataset)", code
            ):  # tests/peers runs those
                exec(code, {})


def test_the_example_scenarios_compile_without_a_warning(tmp_path):
    for text in blocks("scenarios.md", "yaml"):
        (tmp_path / "example.yaml").write_text(text)
        assert nf.compile_scenario(tmp_path / "example.yaml").diagnostics == ()


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_example_settings_are_read_however_they_are_saved(tmp_path, encoding, newline):
    text = blocks("dagster.md", "yaml")[0]
    (tmp_path / "nameframe.yaml").write_text(text, encoding, newline=newline)
    settings = Workspace(tmp_path).settings()
    assert (settings.sources[0].glob, settings.label.min_size) == ("incoming/*", 4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_generated_references_are_current():
    for path, content in reference.pages().items():
        assert path.read_text("utf-8") == content, "Run `make docs`."


@pytest.mark.parametrize("name", [name for name in nf.__all__ if name.islower()])
def test_a_public_function_documents_each_parameter_and_its_result(name):
    function = getattr(nf, name)
    heads = re.findall(r"^([\w, ]+?)(?: : .*)?$", inspect.getdoc(function), re.MULTILINE)
    expected = {*inspect.signature(function).parameters, "Returns", "Raises", "Examples"}
    assert expected <= {word for head in heads for word in head.split(", ")}
