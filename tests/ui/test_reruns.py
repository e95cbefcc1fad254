"""Cells run again in a real kernel, named as JupyterLab names them."""

import os
import sys

import pytest
from jupyter_client.manager import start_new_kernel

SET_UP = """
import gc, time, weakref, ipywidgets as widgets, pandas as pd, toolkit as tk
from ipywidgets.widgets.widget import _instances as open_widgets
def curve(n=3): return tk.curve(pd.DataFrame({"x": range(n), "y": 1.0}), "x", "y")
"""
# The thread that was to draw its picture holds it for a moment.
UNTIL_FREED = """
for _ in range(100):
    gc.collect()
    if old() is None:
        break
    time.sleep(0.1)
assert old() is None
"""


@pytest.fixture(scope="module")
def client():
    manager, client = start_new_kernel(env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))})
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def run(client, request):
    """Runs code as the cell of a name, or of none, and gives the kinds of data that it showed."""

    def run(code, cell=None):
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": True}
        named = {"cellId": f"{request.node.name}-{cell}"} if cell else {}
        sent = client.session.msg("execute_request", content, metadata=named)
        client.shell_channel.send(sent)
        shown = []
        while True:
            message = client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") != sent["header"]["msg_id"]:
                continue
            assert message["msg_type"] != "error", message["content"]
            assert "Error in callback" not in message["content"].get("text", "")
            if message["msg_type"] in ("display_data", "execute_result"):
                shown += message["content"]["data"]
            if message["content"].get("execution_state") == "idle":
                return shown

    run(SET_UP)
    return run


def is_live(shown):
    return any("widget-view" in kind for kind in shown)


@pytest.mark.parametrize(
    "maker",
    ["tk.show(curve())", "tk.live(curve, n=[2, 3])", "tk.explore_trace()", "tk.explore(tk.reduction(1000))"],
)
def test_a_rerun_closes_and_frees_all_that_the_last_run_made(run, maker):
    code = f"made = {maker}\nmade.wait()\nmade"
    run(code, "a")
    run("old, count = weakref.ref(made), len(open_widgets)")
    for _ in range(4):  # IPython holds the last three values as _, __ and ___
        assert is_live(run(code, "a"))
    run("assert len(open_widgets) == count and made.comm")
    run(UNTIL_FREED)


def test_old_work_ends_before_the_new_cell_starts(run):
    run("ended = []\nchart = tk.show(curve())\nchart._end_work = lambda: ended.append(1)\nchart", "a")
    run("assert not ended", "b")
    run("assert ended == [1]", "a")


def test_rerunning_a_cell_that_only_shows_a_widget_leaves_it_open(run):
    run("kept = tk.live(curve, n=[2, 3])", "a")
    assert is_live(run("kept", "b"))
    run("pass", "b")
    assert is_live(run("kept", "b"))


@pytest.mark.parametrize("shown", ["kept", "kept.chart", "widgets.Tab([widgets.HBox([kept.controls['n']])])"])
def test_a_widget_lives_while_another_cell_shows_any_part_of_it(run, shown):
    run("kept = tk.live(curve, n=[2, 3])\nkept", "a")
    run(shown, "b")
    run("pass", "a")
    run(shown, "b")
    run("assert kept.comm and kept.chart.comm and kept.controls['n'].comm")
    run("pass", "b")
    run("assert not (kept.comm or kept.chart.comm or kept.controls['n'].comm)")


def test_a_chart_added_to_a_box_on_show_stays(run):
    run("tk.show(curve())\nbox = widgets.VBox()\nbox", "a")
    for _ in range(2):
        run("box.children += (tk.show(curve()),)", "b")
    run("assert [bool(chart.comm) for chart in box.children] == [True, True]")


def test_a_cell_may_show_what_it_made_last_time(run):
    run("kept = tk.show(curve())\nkept", "a")
    assert is_live(run("kept", "a"))
    run("assert kept.comm")


def test_a_run_within_a_cell_is_no_rerun(run):
    run("kept = tk.show(curve())\nget_ipython().run_cell('pass')", "a")
    run("assert kept.comm")


def test_a_closed_widget_shows_as_its_picture(run):
    run("kept = tk.show(curve())", "a")
    run("pass", "a")
    shown = run("kept", "b")
    assert not is_live(shown)
    assert "text/html" in shown


def test_a_box_with_no_chart_shows_as_usual(run):
    run("tk.show(curve())")
    assert sorted(run("widgets.HBox()", "a")) == ["application/vnd.jupyter.widget-view+json", "text/plain"]
