"""In real JupyterLab: the first chart, and from a key press to the repainted chart, less the kernel's own time."""

import shutil
import tempfile
from statistics import median

import toolkit as tk
from tests.lab import jupyter_lab, run_notebook, slider

from .common import installed, report

# To the last repaint, since a slow run is also drawn as it starts.
REPAINT_MS = """(handle, key) => new Promise(done => {
  let painted;
  const start = performance.now(), watcher = new MutationObserver(() => {
    requestAnimationFrame(() => setTimeout(() => painted = performance.now()));
  });
  setTimeout(() => { watcher.disconnect(); done(painted - start) }, 1000);
  watcher.observe(document.querySelector('.toolkit-chart svg'), {subtree: true, childList: true, attributes: true});
  handle.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
})"""
# From the moment that a cell's prompt shows it to be running.
NOTE_FIRST_CHART = """let started;
new MutationObserver((_, watcher) => {
  const prompts = [...document.querySelectorAll('.jp-InputPrompt')];
  if (prompts.some(prompt => prompt.textContent.includes('*'))) started ??= performance.now();
  if (!document.querySelector('.toolkit-chart svg')) return;
  window.firstChartMs = performance.now() - started;
  watcher.disconnect();
}).observe(document, {subtree: true, childList: true});"""


def main():
    if not (shutil.which("chromium") and installed("playwright")):
        return print("(this needs Chromium and Playwright)")
    rows = tk.sweep(tk.reduction(), blocks_per_cu=[3, 4])
    kernel_ms = (rows.time_us * (rows.samples + 1)).mean() / 1e3
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(folder) as (page, server):
        page.add_init_script(NOTE_FIRST_CHART)
        run_notebook(page, server, "01-tour.ipynb")
        first_chart_ms = page.wait_for_function("window.firstChartMs").json_value()
        report("Run All in a new kernel, to the first chart on the page", first_chart_ms / 1e3, "s", 2)
        (handle := slider(page, "blocks/CU")).scroll_into_view_if_needed()
        page.wait_for_function("window.jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'idle'")
        page.wait_for_timeout(3000)
        times_ms = []
        for key in ["ArrowLeft", "ArrowRight"] * 15:
            times_ms.append(handle.evaluate(REPAINT_MS, key))
    report(
        f"slider to repaint, on {tk.device().name}",
        median(times_ms) - kernel_ms,
        "ms",
        100,
        with_kernel=median(times_ms),
    )
