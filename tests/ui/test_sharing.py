"""What is left of a chart after an export, a restart or a rerun, as a browser shows it."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.lab import chromium, command, jupyter_lab, reload, run_cell, run_notebook, slider, write_notebook

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")

LIVE = """import toolkit as tk
cliffs = tk.live(lambda registers: tk.occupancy_chart(["MI300X"], 256, registers), registers=[32, 72, 128])
cliffs"""
OTHERS = (
    "tk.explore(tk.reduction(1000))",
    "tk.explore_trace()",
    "import ipywidgets\nipywidgets.HBox([tk.show(tk.occupancy_chart(['H100'], 256, 32)[0])])",
)


@pytest.fixture
def expect():
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=120_000)
    return expect


def visible_text(page, text):
    return page.get_by_text(text).filter(visible=True)


def pictures(page):
    return page.locator(".jp-OutputArea img").filter(visible=True)


def charts(page):
    return page.locator(".toolkit-chart svg").filter(visible=True)


def export(path, *options):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([sys.executable, "-m", "nbconvert", "--to", "html", *options, path], env=env, check=True)
    return path.with_suffix(".html")


def assert_only_stills(page, expect, registers):
    expect(pictures(page)).to_have_count(4)
    assert min(pictures(page).evaluate_all("all => all.map(each => each.naturalWidth)")) > 1000
    for words in (f"registers: {registers}", "right answer", "Selected: 1."):
        expect(page.locator(".toolkit-still", has_text=words)).to_be_visible()
    for leftover in ("model not found", "Run this cell", "before its picture"):
        expect(visible_text(page, leftover)).to_have_count(0)


def test_nbconvert_runs_a_notebook_into_a_page_that_needs_no_network(tmp_path, expect):
    path = write_notebook(tmp_path, "a.ipynb", LIVE, *OTHERS, "cliffs.controls['registers'].value = 97")
    exported = export(path, "--execute")
    with chromium(offline=True) as page:
        page.goto(exported.as_uri())
        assert_only_stills(page, expect, 97)


def test_the_latest_state_outlives_a_reload_a_restart_and_an_export(tmp_path, expect):
    path = write_notebook(tmp_path, "a.ipynb", LIVE, *OTHERS)

    def move_and_save(registers):
        picture = page.locator(".jp-OutputArea img").first
        expect(page.locator(".jp-OutputArea img")).to_have_count(4)
        before = picture.get_attribute("src")
        slider(page, "registers").press("ArrowRight")
        expect(page.locator(".toolkit-still").first).to_contain_text(f"registers: {registers}")
        expect(picture).not_to_have_attribute("src", before)
        expect(pictures(page)).to_have_count(0)
        command(page, "docmanager:save")
        widget, words, saved = nbformat.read(path, 4).cells[0].outputs
        assert "32" not in widget.data["text/plain"]
        assert words.data["text/plain"].startswith(f"registers: {registers}\nMI300X")
        assert picture.get_attribute("src").endswith(saved.data["image/png"].strip())

    with jupyter_lab(tmp_path, "Dark") as (page, server):
        run_notebook(page, server, path.name)
        expect(charts(page)).to_have_count(4)
        expect(page.locator(".toolkit-still", has_text="right answer")).to_have_count(1)
        move_and_save(72)
        with page.expect_download() as download:
            page.get_by_role("button", name="SVG").first.click()
        assert ">registers: 72<" in download.value.path().read_text()
        reload(page)
        expect(charts(page)).to_have_count(4)
        move_and_save(128)
        page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        reload(page)
        assert_only_stills(page, expect, 128)
    with chromium(offline=True) as page:
        page.goto(export(path).as_uri())
        assert_only_stills(page, expect, 128)


def test_after_reruns_a_reload_is_small_and_the_chart_is_live(tmp_path, expect):
    path = write_notebook(tmp_path, "a.ipynb", LIVE, "kept = globals().get('kept', cliffs)\nkept")
    with jupyter_lab(tmp_path) as (page, server):
        run_notebook(page, server, path.name)
        expect(charts(page)).to_have_count(2)
        for _ in range(10):
            run_cell(page, 0)
        sizes_bytes = reload(page)
        expect(charts(page)).to_have_count(2)
        for number in (0, 1):  # the new one, and the first, which the second cell still shows
            before = charts(page).nth(number).inner_html()
            slider(page, "registers", number).press("ArrowRight")
            page.wait_for_function(
                "([n, before]) => document.querySelectorAll('.toolkit-chart svg')[n].innerHTML !== before",
                arg=[number, before],
            )
        assert 500_000 < sum(sizes_bytes) < 2_000_000, "Vega, once"
