"""A timeline shows whole rows, marks those that were cut short, and says what it leaves out."""

import shutil

import numpy as np
import pandas as pd
import pytest

import toolkit as tk
from tests.lab import jupyter_lab, run_notebook, write_notebook
from toolkit.ui.charts.timeline import MOST_BARS
from toolkit.ui.style import CURRENT

ROW = pd.Series({"backend": "cuda", "device": "made up", "wave_mode": "native", "status": "ok", "checked": True})


def made_up(tasks_by_worker, capacity):
    """Each worker runs tasks of 2 µs one after another, from the time of its own number."""
    buffer = np.zeros((len(tasks_by_worker), 1 + capacity, 2), np.uint64)
    for worker, tasks in enumerate(tasks_by_worker):
        buffer[worker, 0, 0] = tasks
        buffer[worker, 1:, 0] = worker + 2 * np.arange(capacity)
        buffer[worker, 1:, 1] = 2 << 24 | 0x41
    return tk.RegionTrace(buffer, 1, False, [], ROW)


def bars(chart):
    return sorted(chart.data[["worker", "region", "start_us", "end_us"]].values.tolist())


def notes(chart):
    return " ".join(chart.title.subtitle)


def test_it_has_a_bar_from_start_to_end_for_evenly_spaced_workers():
    chart = tk.timeline(made_up([1] * 9, capacity=1), workers=3)
    assert bars(chart) == [[0, "task", 0, 2], [3, "task", 3, 5], [6, "task", 6, 8]]
    assert "3 of 9 workers" in notes(chart)


def test_a_row_that_was_cut_short_is_marked_to_the_end():
    chart = tk.timeline(made_up([5, 2, 2, 2], capacity=2))
    assert [bar for bar in bars(chart) if bar[1] != "task"] == [[0, "not recorded", 4, pytest.approx(7.14)]]
    assert "dropped 3 records of 1 worker" in notes(chart)


def test_many_regions_cost_workers_before_they_cost_time():
    chart = tk.timeline(made_up([400] * 100, capacity=400))
    assert chart.data.groupby("worker").size().tolist() == [400] * (MOST_BARS // 400)
    early = tk.timeline(made_up([1000] * 8, capacity=1000))
    assert (len(early.data), early.data.worker.nunique()) == (MOST_BARS, 8)
    assert "Only the first 1,00" in notes(early)


def test_the_few_workers_that_did_the_work_are_never_skipped():
    chart = tk.timeline(made_up([0] * 97 + [3, 0, 1], capacity=3))
    assert set(chart.data.worker) == {97, 99}
    assert "2 of 100 workers; 98 recorded no work" in notes(chart)


def test_a_trace_with_no_region_still_draws():
    assert tk.show(tk.timeline(made_up([0, 0], capacity=1))).datasets == {"table0": []}


def test_every_vcore_of_ones_own_task_has_a_row_and_the_launch_is_named():
    job = tk.task_scheduler("y[task] = task;", {"y": tk.Scratch(2000, "int32")}, tasks=2000, width=1)
    traced = tk.trace(job, vcores_per_wgp=1, QUEUE="shared")
    chart = tk.timeline(traced, workers=traced.row.blocks)
    assert (chart.data.region == "task").sum() == 2000
    assert chart.data.worker.nunique() == traced.row.blocks
    assert f"{traced.row.blocks} blocks of {traced.row.block_size} threads" in notes(chart)
    assert "QUEUE shared" in notes(chart)


LONG_AND_SHORT = """
import numpy as np, pandas as pd, toolkit as tk
buffer = np.array([[(2, 0), (0, 100_000 << 24 | 0x41), (50_000, 10 << 24 | 0x413)]], np.uint64)
row = pd.Series({"backend": "cuda", "device": "made up", "wave_mode": "native", "status": "ok", "checked": True})
tk.show(tk.timeline(tk.RegionTrace(buffer, 1, False, [], row)))
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_in_a_browser_a_short_region_shows_and_scrolling_zooms_in_on_it(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    write_notebook(tmp_path, "timeline.ipynb", LONG_AND_SHORT)
    with jupyter_lab(tmp_path) as (page, server):
        run_notebook(page, server, "timeline.ipynb")
        short = page.locator(f".toolkit-chart svg .mark-rect.role-mark path[stroke='{CURRENT}']")
        expect(short).to_have_attribute("stroke-width", "1", timeout=120_000)
        before_px = short.evaluate("bar => bar.getBBox().width")
        box = short.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.mouse.wheel(0, -3000)
        page.wait_for_function("([bar, px]) => bar.getBBox().width > 3 * px", arg=[short.element_handle(), before_px])
