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
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
TUTORIAL = ROOT / "docs" / "tutorial.md"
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


@pytest.fixture(scope="module")
def with_the_wheel(tmp_path_factory):
    """The environment of a Python that imports the toolkit from an unpacked wheel."""
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return os.environ | {"PYTHONPATH": str(folder / "site")}


def output_of(script, folder, env):
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=env, text=True)


def test_the_wheel_works_outside_the_checkout(with_the_wheel, tmp_path):
    script = """
import pathlib, toolkit as tk, toolkit.__main__ as main
assert pathlib.Path(tk.__file__).with_name("py.typed").exists() and "site" in tk.data_path()
main.copy_notebooks(pathlib.Path("mine"))
explorer = tk.explore(tk.reduction())
explorer.wait()
print(explorer.history.status[0], tk.spec("MI300X").compute_units, len(tk.recorded("rccl")) > 0)"""
    assert output_of(script, tmp_path, with_the_wheel) == "ok 304 True\n"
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


def examples_on(page):
    """Each example's code, and any output that is shown under it.

    One that is fenced as `py` is left out: it needs something that is not here, such as a cluster.
    """
    return re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)


def words_of(output):
    """Without the numbers, since times and the winners that they choose change from run to run."""
    return re.sub(r"\d+", "0", output).split()


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_on(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_examples_run(page, tmp_path, monkeypatch, capsys):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_on(target), f"{file}#{anchor}"

    monkeypatch.chdir(tmp_path)
    shows_this_device = tk.device().vendor == "emulator"
    variables = {}
    for code, shown in examples_on(page):
        exec(code, variables)
        printed = capsys.readouterr().out
        if shown and shows_this_device:
            assert words_of(printed) == words_of(shown)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text())
    assert sorted(listed) == [page.name for page in MANUAL]


def test_the_manual_names_nothing_that_is_gone():
    for page in PAGES:
        assert set(re.findall(r"\btk\.(\w+)", page.read_text())) <= set(tk.__all__), page.name
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(first_cells))) <= set(tk.__all__)


@pytest.mark.emulator
def test_the_tutorial_runs_from_the_wheel_and_prints_what_it_shows(with_the_wheel, tmp_path):
    script, shown = map("".join, zip(*examples_on(TUTORIAL), strict=True))
    printed = output_of(script, tmp_path, with_the_wheel | {"TOOLKIT_BACKEND": "cpu"})
    assert words_of(printed) == words_of(shown)


def test_the_tutorials_line_to_paste_fits_its_file():
    step = {}
    exec("".join(code for code, _ in examples_on(TUTORIAL)), step)
    assert f"\n  {step['row'].launch}\n" in Path(step["path"]).read_text()

    line = r"histogram<<<(\d+), (\d+)>>>\(counts, bytes, n\);  // with -DCOPIES=(\d+)"
    blocks, block_size, copies = map(int, re.fullmatch(line, step["best"].launch).groups())
    assert tk.measure(step["job"], blocks=blocks, block_size=block_size, COPIES=copies).status == "ok"
