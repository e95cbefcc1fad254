"""Real JupyterLab, started as a user starts it, in headless Chromium."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def _server_details(runtime, process):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        for path in runtime.glob("jpserver-*.json"):
            if text := path.read_text():
                return json.loads(text)
        time.sleep(0.1)
    raise RuntimeError("JupyterLab did not start")


@contextmanager
def chromium(height=1000, offline=False):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1100, "height": height}, offline=offline)
        page.set_default_timeout(120_000)
        yield page


@contextmanager
def jupyter_lab(folder, theme="Light", height=1000):
    """Gives the page and the server's details. Everything that Jupyter writes stays in `folder`."""
    folder = Path(folder)
    settings = {
        "apputils-extension/themes": {"theme": f"JupyterLab {theme}"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }
    for name, values in settings.items():
        path = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = {
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "work",
    }
    env = os.environ | {name: str(folder / place) for name, place in places.items()}
    env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--no-browser", f"--port={port}", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command = [sys.executable, "-m", "toolkit", "lab", folder / "notebooks", *options]
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process, chromium(height) as page:
        try:
            yield page, _server_details(folder / "runtime", process)
        finally:
            process.terminate()


def run_notebook(page, server, name):
    page.goto(f"{server['url']}lab/tree/{name}?reset&token={server['token']}")
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
    page.wait_for_function(f"{session}?.kernel?.status === 'idle'")
    page.evaluate("window.jupyterapp.shell.collapseLeft()")
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")


def slider(page, label, number=0):
    return page.locator(".widget-slider", has_text=label).nth(number).locator(".noUi-handle")


def write_notebook(folder, name, *sources):
    """One of a code cell for each source, where `jupyter_lab(folder)` will find it."""
    path = Path(folder, "notebooks", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def command(page, name):
    """Returns when JupyterLab has carried it out."""
    page.evaluate("async name => { await window.jupyterapp.commands.execute(name) }", name)


def run_cell(page, number):
    """Returns when it has finished."""
    page.evaluate("number => { window.jupyterapp.shell.currentWidget.content.activeCellIndex = number }", number)
    command(page, "notebook:run-cell")


def reload(page):
    """Gives a list that grows by the size in bytes of each message that the kernel sends from then on."""
    sizes = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: sizes.append(len(frame))))
    command(page, "docmanager:save")
    page.reload()
    return sizes
