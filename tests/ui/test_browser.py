import shutil

import pytest

from tests.lab import jupyter_lab, run_notebook, slider, write_notebook

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")

# MODE 1 hangs, 2 is wrong and 3 does not compile.
MOODY = '''
import numpy as np, toolkit as tk
source = """__global__ void k(volatile int* y) {
  static_assert(MODE != 3, "three");
  while (MODE == 1 && *y == 0) {}
  *y = MODE == 2 ? 7 : 1;
}"""
job = tk.Workload(source, "k", {"y": np.zeros(1, "i")}, size=1, expect={"y": 1})
tk.explore(job, MODE=[0, 1], blocks=[1], block_size=[1], timeout=1000)
'''
BARS = """
import pathlib, time, altair as alt, pandas as pd, toolkit as tk
def draw(count):
    while count == 1000 and not pathlib.Path("go").exists():
        time.sleep(0.05)
    if count < 0:
        raise ValueError("count must be 0 or more")
    return alt.Chart(pd.DataFrame({"n": [count]})).mark_text().encode(text="n:Q"), f"drew {count}"
tk.live(draw, count=[64, 128])
"""


@pytest.fixture
def expect():
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=120_000)
    return expect


def shown(page, text):
    return page.locator(".widget-html-content").get_by_text(text).filter(visible=True)


def box(page, label):
    return page.locator(".widget-hbox", has_text=label).last.locator("input")


def type_in(page, label, text):
    box(page, label).fill(text)
    box(page, label).press("Enter")


def test_sliders_in_real_jupyterlab_rerun_the_kernel_and_redraw_the_chart_in_place(tmp_path, expect):
    with jupyter_lab(tmp_path) as (page, server):
        assert (server["hostname"], len(server["token"]) > 20) == ("127.0.0.1", True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        run_notebook(page, server, "01-tour.ipynb")
        charts = page.locator(".toolkit-chart svg")
        expect(shown(page, "right answer")).to_have_count(2)
        charts.first.evaluate("svg => svg.dataset.original = 'yes'")
        for label, number in (("blocks/CU", 0), ("wave size", 0), ("vcoresPerWgp", 1)):
            before = charts.nth(number).inner_html()
            handle = slider(page, label)
            handle.press("ArrowRight" if handle.get_attribute("aria-valuenow") == "0.0" else "ArrowLeft")
            page.wait_for_function(
                "([n, before]) => document.querySelectorAll('.toolkit-chart svg')[n].innerHTML !== before",
                arg=[number, before],
            )
        expect(shown(page, "right answer")).to_have_count(2)
        expect(charts.first).to_have_attribute("data-original", "yes")
        assert [url for url in requests if not url.startswith((server["url"], "blob:", "data:"))] == []


def test_a_busy_explorer_says_so_and_its_failures_are_legible(tmp_path, expect):
    write_notebook(tmp_path, "busy.ipynb", MOODY)
    with jupyter_lab(tmp_path) as (page, server):
        page.set_viewport_size({"width": 960, "height": 1200})
        run_notebook(page, server, "busy.ipynb")
        expect(shown(page, "✓")).to_have_count(1)
        slider(page, "MODE").press("ArrowRight")
        expect(shown(page, "running… 2 s").or_(shown(page, "running… 3 s"))).to_be_visible()
        assert shown(page, "✓").count() == page.locator(".toolkit-chart svg").get_by_text("block ran").count() == 0
        type_in(page, "MODE", "3")
        expect(shown(page, "✗ compile_error")).to_be_visible()
        assert "monospace" in shown(page, "three").evaluate("text => getComputedStyle(text).fontFamily")
        page.get_by_role("button", name="sweep this knob").nth(1).click()
        expect(shown(page, "1 of 1 failed (1 compile_error)")).to_be_visible()
        type_in(page, "MODE", "1")
        expect(shown(page, "running…")).to_be_visible()
        page.locator(".jupyter-button", has_text="stop").click()
        expect(shown(page, "stopped")).to_be_visible()
        too_wide = "parts => parts.filter(part => part.scrollWidth > part.clientWidth + 1).map(part => part.className)"
        assert page.locator(".toolkit-chart, .widget-hbox, .jupyter-button").evaluate_all(too_wide) == []


def test_a_typed_number_is_used_or_refused_and_never_stands_above_anothers_answer(tmp_path, expect):
    write_notebook(tmp_path, "typed.ipynb", BARS)
    with jupyter_lab(tmp_path) as (page, server):
        run_notebook(page, server, "typed.ipynb")
        chart = page.locator(".toolkit-chart svg")
        for text, number, place in (("97", "97", "1.0"), ("2e4", "20000", "3.0")):
            type_in(page, "count", text)
            expect(chart).to_have_text(number)
            expect(box(page, "count")).to_have_value(number)
            expect(slider(page, "count")).to_have_attribute("aria-valuenow", place)
        for text, reason in (("-1", "must be 0 or more"), ("many", "is not a number")):
            type_in(page, "count", text)
            expect(shown(page, reason)).to_be_visible()
            expect(chart).to_have_text("")
        slider(page, "count").press("ArrowRight")
        expect(box(page, "count")).to_have_value("64")
        expect(shown(page, "drew 64")).to_be_visible()
        type_in(page, "count", "1000")
        expect(page.locator(".toolkit-stale > .widget-html")).to_have_css("opacity", "0")
        (tmp_path / "notebooks" / "go").touch()
        expect(chart).to_have_text("1000")
        expect(page.locator(".toolkit-stale")).to_have_count(0)


def test_the_printed_link_opens_the_tour(tmp_path, expect):
    with jupyter_lab(tmp_path) as (page, server):
        page.goto(f"{server['url']}?token={server['token']}")
        expect(page.get_by_role("heading", name="How should this kernel be launched")).to_be_visible()
