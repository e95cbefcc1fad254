import shutil

import pytest

from tests.lab import jupyter_lab, run_notebook, slider


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_sliders_in_real_jupyterlab_rerun_the_kernel_and_redraw_the_chart_in_place(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=120_000)
    with jupyter_lab(tmp_path) as (page, server):
        assert (server["hostname"], len(server["token"]) > 20) == ("127.0.0.1", True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        run_notebook(page, server, "01-tour.ipynb")
        charts = page.locator(".toolkit-chart svg")
        expect(page.get_by_text("right answer")).to_have_count(2)
        charts.first.evaluate("svg => svg.dataset.original = 'yes'")
        for label, number in (("blocks/CU", 0), ("wave size", 0), ("vcoresPerWgp", 1)):
            before = charts.nth(number).inner_html()
            handle = slider(page, label)
            handle.press("ArrowRight" if handle.get_attribute("aria-valuenow") == "0.0" else "ArrowLeft")
            page.wait_for_function(
                "([n, before]) => document.querySelectorAll('.toolkit-chart svg')[n].innerHTML !== before",
                arg=[number, before],
            )
        expect(page.get_by_text("right answer")).to_have_count(2)
        expect(charts.first).to_have_attribute("data-original", "yes")
        assert [url for url in requests if not url.startswith((server["url"], "blob:", "data:"))] == []
