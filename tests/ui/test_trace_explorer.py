"""The trace explorer, with the browser's part played by sending its messages, and then in a real one."""

import shutil

import pytest

import toolkit as tk
from tests.lab import jupyter_lab, run_notebook
from tests.readers import writers
from tests.readers.writers import Launch
from toolkit.ui.charts.kernel_names import short_names
from toolkit.ui.traces import explorer

MARKUP = "<img src=x onerror=alert(1)> $x^2$"
PADDING = "at::native::TensorInfo<float, int>, " * 6
LONG_NAMES = [f"void ns::each<{PADDING}Op{i % 40}, {PADDING}Way{i // 40}>(int)".ljust(500, "_") for i in range(79)]


@pytest.fixture(autouse=True)
def _nothing_picked_yet(monkeypatch):
    monkeypatch.setattr(explorer, "_LAST", explorer._Choices())


def send(widget, kind, *buffers, **fields):
    widget._receive(None, {"kind": kind, **fields}, list(buffers))
    return widget._panel.state


def upload(widget, name, content, piece_bytes=100):
    send(widget, "upload", id=name, name=name, size=len(content))
    for first in range(0, len(content) or 1, piece_bytes):
        send(widget, "piece", content[first : first + piece_bytes], id=name)
    return widget._panel.state


@pytest.fixture
def written(tmp_path):
    def write_with(write, *launches):
        write(path := tmp_path / write.__name__, launches)
        return path

    return write_with


def test_an_upload_asks_for_its_gpu_and_outlives_its_cell(written):
    widget = tk.explore_trace()
    assert "made-up example" in widget.name
    state = upload(widget, "mine.csv", written(writers.rocprof_v1, Launch("k")).read_bytes())
    assert (state["name"], state["rows"]) == ("mine.csv", [])
    assert "choose it from the menu" in state["problem"]
    assert "1 launch of 1 kernel" in state["notes"][0]
    assert "another GPU" in send(widget, "gpu", name="RX 7900 XTX")["problem"]
    assert send(widget, "gpu", name="MI210")["rows"][0]["grid"] == "608 \N{MULTIPLICATION SIGN} 256"
    again = tk.explore_trace()
    assert (again.name, again.diagnosis.modelled_for[0]) == ("mine.csv", "MI210, waves of 64")
    state = upload(again, "named.json", written(writers.pytorch_cuda, Launch("k")).read_bytes())
    assert (state["gpu"], state["gpus"][0][1]) == ("", "from the file: NVIDIA H100 80GB HBM3")


@pytest.mark.parametrize(
    ("pick", "said"),
    [
        (lambda widget: upload(widget, "mine", b"Dear diary"), "not a trace"),
        (lambda widget: upload(widget, "mine", b""), "not a trace"),
        (lambda widget: send(widget, "upload", id="a", name="mine", size=5 * 2**30), "limit of 4 GiB"),
        (lambda widget: send(widget, "upload", id="a", name="mine", size=500), "has not finished"),
        (lambda widget: send(widget, "path", path="mine"), "No such file"),
    ],
)
def test_a_file_that_fails_is_named_and_no_other_takes_its_place(pick, said):
    pick(first := tk.explore_trace())
    again = tk.explore_trace()
    for widget in (first, again):
        assert (widget.name, widget.diagnosis, widget._panel.detail) == ("mine", None, {})
        assert said in widget.problem
    assert again._panel.state["rows"] == []


def test_pieces_of_an_upload_that_was_replaced_are_dropped(written):
    widget, content = tk.explore_trace(), written(writers.rocprof_json, Launch("second")).read_bytes()
    send(widget, "upload", id="old", name="old", size=50)
    send(widget, "upload", id="new", name="new", size=len(content))
    send(widget, "piece", bytes(50), id="old")
    send(widget, "piece", content, id="new")
    assert widget.diagnosis.kernel.tolist() == ["second"]


def test_the_rings_are_at_the_tables_occupancy_and_what_was_not_recorded_has_no_cliff(written):
    def rings(widget):
        (rows,) = widget.chart.datasets.values()
        return [(row["resource"], row["value"], row["occupancy"]) for row in rows if row["current"]]

    widget = tk.explore_trace(written(writers.rocpd, Launch("k", vgprs=128, agprs=384)))
    assert rings(widget) == [
        ("block size (threads)", 256, 0.125),
        ("registers", 512, 0.125),
        ("LDS (bytes)", 4096, 0.125),
    ]
    assert widget._panel.state["rows"][0]["occupancy"] == "12.5%"
    widget = tk.explore_trace(written(writers.pytorch_rocm, Launch("k", lds=40_000), Launch("graphed", 0)))
    assert [resource for resource, _, _ in rings(widget)] == ["block size (threads)", "LDS (bytes)"]
    assert [row["occupancy"] for row in widget._panel.state["rows"]] == ["≤ 12.5%", "unknown"]
    widget.select(1)
    assert widget.chart.layout.display == "none"


def test_long_names_are_told_apart_by_short_labels():
    labels = short_names([*LONG_NAMES, "void a::b::alone<int>(int)", ""])
    assert len(set(labels)) == 81
    assert max(map(len, labels)) < 80
    assert labels[-2] == "alone"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_a_long_trace_in_real_jupyterlab(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=120_000)
    names = [*LONG_NAMES, MARKUP]
    launches = [Launch(name, duration_ns=9000 - rank) for rank, name in enumerate(names)]
    writers.rocprof_v1(path := tmp_path / "mine.csv", launches * 300)
    assert path.stat().st_size > 12e6  # past the websocket's limit
    with jupyter_lab(tmp_path) as (page, server):
        page.set_viewport_size({"width": 960, "height": 1000})
        run_notebook(page, server, "09-diagnose.ipynb")
        panel, rows = page.locator(".toolkit-trace"), page.locator(".toolkit-trace tbody tr")
        expect(rows).to_have_count(6)
        panel.locator("input[type=file]").set_input_files(path)
        expect(panel).to_contain_text("24,000 launches of 80 kernels")
        expect(rows).to_have_count(0)
        panel.get_by_label("GPU").select_option("MI300X")
        expect(rows).to_have_count(80)
        assert panel.locator(".ranking").evaluate("table => table.scrollWidth <= table.clientWidth")
        assert rows.first.bounding_box()["height"] < 70
        expect(panel.locator("code")).to_have_text(names[0])
        rows.last.click()
        expect(panel.locator("code")).to_have_text(MARKUP)
        expect(panel.locator("img, mjx-container")).to_have_count(0)
        expect(page.locator(".toolkit-chart svg")).to_be_visible()

        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.get_by_text("In mine.csv:")).to_be_visible()
        expect(rows).to_have_count(80)

        panel.get_by_label("path").fill("absent.csv")
        panel.get_by_label("path").press("Enter")
        expect(panel).to_contain_text("No such file")
        expect(rows).to_have_count(0)
        expect(page.locator(".toolkit-chart svg")).to_be_hidden()
