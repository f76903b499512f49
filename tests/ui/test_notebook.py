"""The example notebook, in a real Jupyter kernel."""

import nbclient
import nbformat

from tests.support.docs import ROOT


def test_it_goes_from_a_dict_to_a_grade_and_each_step_shows_itself(tmp_path):
    notebook = nbformat.read(ROOT / "docs/examples/first_dataset.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {output.output_type for output in outputs} == {"execute_result"}
    preview, dump, frame, _, grade, loader = (output.data for output in outputs)
    assert "image/png" in preview.keys() & frame.keys()
    assert (dump["text/html"].count("<img"), "Grade A" in grade["text/html"]) == (6, True)
    assert loader["text/plain"].startswith("(32, ['crate', 'cone'], (3, 180, 320)")
