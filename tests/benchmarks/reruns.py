"""What a page reload costs after an explorer's cell has been run a hundred times, in real JupyterLab."""

import shutil
import tempfile
from statistics import median

from tests.lab import jupyter_lab, reload, run_cell, run_notebook, slider, write_notebook

from .browser import REPAINT_MS
from .common import installed, report

RERUNS = 100
# From 500 ms on, a move lands while the last one's picture is being drawn or sent.
PAUSES_MS = {"before a picture is begun": range(250, 450, 10), "while one is drawn": range(520, 1120, 30)}


def repaints_ms(page, pauses_ms):
    handle = slider(page, "blocks/CU")
    for pause_ms in pauses_ms:
        handle.press("ArrowLeft")
        page.wait_for_timeout(pause_ms)
        yield handle.evaluate(REPAINT_MS, "ArrowRight")


def main():
    if not (shutil.which("chromium") and installed("playwright")):
        return print("(this needs Chromium and Playwright)")
    with tempfile.TemporaryDirectory() as folder:
        path = write_notebook(folder, "reruns.ipynb", "import toolkit as tk\ntk.explore(tk.reduction(1000))")
        with jupyter_lab(folder) as (page, server):
            run_notebook(page, server, path.name)
            for _ in range(RERUNS):
                run_cell(page, 0)
            page.locator(".toolkit-still", has_text="right answer").wait_for(state="attached")
            sizes_bytes = reload(page)
            page.locator(".toolkit-chart svg").wait_for()
            sent_mb, file_mb = sum(sizes_bytes) / 1e6, path.stat().st_size / 1e6
            report(f"a reload after {RERUNS} reruns", sent_mb + file_mb, "MB", 5, widgets=sent_mb, notebook=file_mb)
            for when, pauses_ms in PAUSES_MS.items():
                times_ms = list(repaints_ms(page, pauses_ms))
                report(f"then slider to repaint, {when}", median(times_ms), "ms", 100, slowest=max(times_ms))
