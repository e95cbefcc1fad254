"""The package as a whole: its layers, its wheel, its commands and its manual."""

import ast
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import toolkit as tk
from toolkit.__main__ import copy_notebooks, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A layer may import those before it.
LAYERS = "__version__ paths geometry results readers runtime arrays worker jobs experiment studies ui".split()


def layers_imported_by(path, package):
    """The top-level names that a module's relative imports reach, from any depth."""
    folders = path.relative_to(package).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            start = [*folders[: len(folders) + 1 - node.level], *filter(None, (node.module or "").split("."))]
            yield from start[:1] or [alias.name for alias in node.names]


@pytest.mark.parametrize("layer", LAYERS[2:])
def test_imports_point_one_way(layer):
    paths = list((ROOT / "toolkit" / layer).rglob("*.py"))
    assert paths
    for path in paths:
        assert not re.search(r"^\s*(from|import) toolkit", path.read_text(), re.MULTILINE), path
        assert set(layers_imported_by(path, ROOT / "toolkit")) <= set(LAYERS[: LAYERS.index(layer) + 1]), path


def test_the_layering_test_sees_into_subfolders(tmp_path):
    (path := tmp_path / "runtime" / "source" / "deep.py").parent.mkdir(parents=True)
    path.write_text("from ...ui.charts import curve\nfrom ... import jobs\nfrom .. import kernel")
    assert list(layers_imported_by(path, tmp_path)) == ["ui", "jobs", "runtime"]


def test_every_folder_is_a_layer_of_a_size_to_take_in():
    folders = {path.parent for path in (ROOT / "toolkit").glob("*/**/*.py")}
    assert {folder.relative_to(ROOT / "toolkit").parts[0] for folder in folders} == set(LAYERS[2:])
    assert max(len(list(folder.glob("[a-z]*.py"))) for folder in folders) <= 13


def test_the_array_helpers_load_neither_pandas_nor_the_worker():
    script = """
import sys, numpy as np, toolkit as tk
assert tk.reduce_sum(np.ones(5, np.float32)) == 5 and tk.HashMap and tk.reduce_copy
print(*sorted({"pandas", "toolkit.worker", "toolkit.jobs"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == []


def test_every_public_name_loads_and_is_in_the_manual():
    manual = (ROOT / "docs" / "api.md").read_text()
    for name in tk.__all__:
        assert getattr(tk, name)
        assert re.search(rf"`(tk\.)?{name}\b", manual), name


def test_the_wheel_works_outside_the_checkout(tmp_path):
    pytest.importorskip("hatchling")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = """
import pathlib, toolkit as tk, toolkit.__main__ as main
assert pathlib.Path(tk.__file__).with_name("py.typed").exists() and "site" in tk.data_path()
main.copy_notebooks(pathlib.Path("mine"))
explorer = tk.explore(tk.reduction())
explorer.wait()
print(explorer.history.status[0], tk.spec("MI300X").compute_units, len(tk.recorded("rccl")) > 0)"""
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True) == "ok 304 True\n"
    assert len(list((tmp_path / "mine").iterdir())) == len(list((ROOT / "notebooks").glob("*.ipynb")))


def test_lab_never_copies_over_a_users_edits(tmp_path):
    (mine := tmp_path / "01-tour.ipynb").write_text("mine")
    copy_notebooks(tmp_path)
    assert mine.read_text() == "mine"
    assert (tmp_path / "02-occupancy.ipynb").exists()


@pytest.mark.parametrize(("words", "folder"), [([], "gpu-geometry-notebooks"), (["mine"], "mine")])
def test_lab_passes_options_and_their_values_to_jupyterlab(words, folder, monkeypatch):
    calls = []
    monkeypatch.setattr("toolkit.__main__.lab", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(sys, "argv", ["toolkit", "lab", *words, "--port", "8899"])
    assert main() == 0
    assert calls == [(Path(folder), ["--port", "8899"])]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    # An example fenced as `py` needs something that is not here, such as a cluster.
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
