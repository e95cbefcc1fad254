"""From a key press on a slider to the repainted chart, in real JupyterLab, with the kernel's own time left out."""

import shutil
import tempfile
from statistics import median

import toolkit as tk
from tests.lab import jupyter_lab, run_notebook, slider

from .common import installed, report

REPAINT_MS = """(handle, key) => new Promise(done => {
  const start = performance.now(), watcher = new MutationObserver(() => {
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  });
  watcher.observe(document.querySelector('.toolkit-chart svg'), {subtree: true, childList: true, attributes: true});
  handle.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
})"""


def main():
    if not (shutil.which("chromium") and installed("playwright")):
        return print("(this needs Chromium and Playwright)")
    rows = tk.sweep(tk.reduction(), blocks_per_cu=[3, 4])
    kernel_ms = (rows.time_us * (rows.samples + 1)).mean() / 1e3
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(folder) as (page, server):
        run_notebook(page, server, "01-tour.ipynb")
        (handle := slider(page, "blocks/CU")).scroll_into_view_if_needed()
        times_ms = []
        for key in ["ArrowLeft", "ArrowRight"] * 15:
            page.wait_for_timeout(300)
            times_ms.append(handle.evaluate(REPAINT_MS, key))
    report(
        f"slider to repaint, on {tk.device().name}",
        median(times_ms) - kernel_ms,
        "ms",
        100,
        with_kernel=median(times_ms),
    )
