"""Every notebook runs from top to bottom, and then every control goes to both of its ends."""

import os
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
DRIVE = """
for widget in [each for each in globals().values() if isinstance(getattr(each, "controls", None), dict)]:
    for name, control in widget.controls.items():
        start = control.index
        for index in () if control.disabled else (0, len(control.options) - 1, start):
            control.index = index
            widget.wait()
            text, at = widget.message.value, {name: each.value for name, each in widget.controls.items()}
            assert "Error" not in text and ("✗" not in text or "infeasible" in text), (at, text)
            assert any(widget.chart.datasets.values()), at
"""


ANOTHER_KERNEL = """
import numpy as np, toolkit as tk
source = "__global__ void k(int* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 1; }"
job = tk.Workload(source, "k", {"y": np.zeros(2048, "i")}, size=2048, expect={"y": 1})
"""


@pytest.mark.parametrize(
    ("path", "first_cell"),
    [
        *(pytest.param(path, None, id=path.stem) for path in NOTEBOOKS),
        pytest.param(NOTEBOOKS[2], ANOTHER_KERNEL, id="03-another"),
    ],
)
def test_a_notebook(path, first_cell, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    notebook = nbformat.read(path, 4)
    notebook.cells[1].source = first_cell or notebook.cells[1].source
    assert notebook.cells[0].source.partition("\n")[0].endswith("?")
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear the outputs before committing"
    notebook.cells.append(nbformat.v4.new_code_cell(DRIVE))
    NotebookClient(notebook, timeout=300, store_widget_state=False).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pictures = [output.data for output in outputs if "toolkit_still" in output.get("metadata", {})][1::2]
    assert pictures
    assert [each["text/plain"] for each in pictures if "image/png" not in each] == []
    conclusion = "".join(output.get("text", "") for output in notebook.cells[-2].get("outputs", []))
    print(conclusion)
    assert "nan" not in conclusion.split()
