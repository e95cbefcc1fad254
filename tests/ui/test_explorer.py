import html
import json
import re
import threading
import time
import uuid
from pathlib import Path

import altair as alt
import nbformat
import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances

import toolkit as tk
from toolkit.results import store


def settled(explorer):
    explorer.wait()
    return explorer


def test_a_move_reruns_and_a_sweep_fills_in_the_curve(saxpy):
    explorer = settled(tk.explore(saxpy(), block_size=[64, 128, 2048], blocks_per_cu=[None, 2]))
    spec = explorer.chart.state["spec"]
    explorer.controls["blocks_per_cu"].value = 2
    assert "right answer" in settled(explorer).message.value
    explorer.sweep("block_size")
    assert settled(explorer).history.status.value_counts().to_dict() == {"ok": 4, "infeasible": 1}
    curve = {mark["x"]: mark for mark in explorer.chart.datasets["knob0"]}
    assert (set(curve), curve["64"]["role"], curve["2048"]["y"]) == ({"64", "128", "2048"}, "current", None)
    assert curve["64"]["low"] <= curve["64"]["y"] <= curve["64"]["high"]
    assert explorer.chart.state["spec"] == spec
    emulated = tk.device().vendor == "emulator"
    assert ("not GPU times" in explorer.chart.datasets["origin"][0]["text"]) == emulated
    assert bool(explorer.chart.datasets["best"]) != emulated
    explorer.controls["blocks_per_cu"].index = 0
    assert settled(explorer).config["blocks_per_cu"] is None


def test_a_drag_runs_only_the_latest_position(saxpy):
    entered, release = threading.Event(), threading.Event()
    job = saxpy(constraints=lambda c: entered.set() or release.wait(60))
    explorer = tk.explore(job, blocks=range(1, 61))
    entered.wait(60)
    for blocks in range(2, 61):
        explorer.controls["blocks"].value = blocks
    release.set()
    assert settled(explorer).history.blocks.tolist() == [1, 60]


def test_stop_ends_a_kernel_that_never_would():
    source = 'extern "C" __global__ void k(volatile int* y) { while (*y == HANG) {} *y = 1; }'
    started = threading.Event()
    job = tk.Workload(
        source, "k", {"y": np.zeros(1, "i")}, size=1, expect={"y": 1}, constraints=lambda c: not started.set()
    )
    explorer = tk.explore(job, HANG=[0, 5], timeout=1000)
    started.wait(60)
    explorer.stop_button.click()
    assert settled(explorer).history.empty
    explorer.controls["HANG"].value = 5
    assert settled(explorer).history.status.tolist() == ["ok"]


def test_errors_appear_in_the_widget_as_text(saxpy):
    broken = settled(tk.explore(saxpy(source=saxpy.source + "\n#error <img src=x onerror=y>")))
    assert "compile_error" in broken.message.value
    assert "&lt;img" in broken.message.value
    assert "<img" not in broken.message.value
    assert "TypeError: x holds float64" in settled(tk.explore(saxpy(args={"x": np.ones(1003)}))).message.value


@pytest.mark.gpu
def test_the_wave_slider_is_disabled_where_it_would_do_nothing(saxpy):
    explorer = settled(tk.explore(saxpy()))
    assert explorer.controls["wave_size"].disabled != tk.device().arch.startswith("gfx1")


@pytest.mark.emulator
def test_with_no_gpu_the_kernel_is_emulated_and_the_chart_recorded(monkeypatch):
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    explorer = settled(tk.explore(tk.reduction()))
    assert explorer.history.backend.tolist() == ["emulator"]
    assert explorer.chart.datasets["origin"][0]["text"].startswith("Recorded on NVIDIA H100")
    recorded = tk.recorded("reduction").query("block_size == 128 and wave_size == 32")
    assert [mark["y"] for mark in explorer.chart.datasets["knob0"]] == recorded.time_us.tolist()
    assert "Recorded on NVIDIA H100 80GB HBM3: 528 blocks ran" in explorer.chart.datasets["placement"][0]["text"]
    assert len(explorer.chart.datasets["cus"]) == 132


def test_a_program_has_sliders_too():
    job = tk.Program(["sh", "-c", "echo rate $N"], figure=r"rate (\d+)", goal="max")
    explorer = settled(tk.explore(job, N=[3, 7]))
    explorer.sweep("N")
    assert settled(explorer).chart.datasets["best"] == [{"y": 7}]


def test_the_picture_follows_the_time_and_is_never_of_another_setting(saxpy):
    def text(explorer):
        return explorer.chart.datasets["placement"][0]["text"].replace("\n", " ")

    explorer, shown = settled(tk.explore(saxpy(), blocks=[3, 5], block_size=[64, 2048])), []
    assert "3 blocks ran" in text(explorer)
    explorer.chart.observe(lambda _: shown.append(text(explorer)), "state")
    explorer.controls["blocks"].value = 5
    assert sum(cu["blocks"] for cu in settled(explorer).chart.datasets["cus"]) == 5
    assert set(shown[:-2]) <= {""}
    assert shown[-2] == "watching the blocks…"
    assert "5 blocks ran" in shown[-1]
    assert len(explorer.history) == 2
    explorer.controls["block_size"].value = 2048
    assert (text(settled(explorer)), explorer.chart.datasets["waves"]) == ("Only a launch that is ok is watched.", [])


HANGS = 'extern "C" __global__ void k(volatile int* y) { while (*y == HANG) {} *y = 1; }'


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def messages_of(explorer):
    said = [explorer.message.value]
    explorer.message.observe(lambda change: said.append(change.new), "value")
    return said


def gated(folder, **knobs):
    """A program of which each run notes its start, and then waits for the file `go`. It prints (A - 3)² + B + N."""
    script = 'echo "$A $B" >> started; until [ -e go ]; do sleep 0.01; done; echo $(((A - 3) * (A - 3) + B + N))'
    knobs = {"A": [1, 2, 3, 4], "B": [9, 7, 8], "N": tk.Knob([100, 0], macro=False)} | knobs
    (folder / "go").touch()
    return settled(tk.explore(tk.Program(["sh", "-c", script], figure=r"(\d+)", unit="ms", knobs=knobs, cwd=folder)))


def test_a_setting_that_hangs_says_so_shows_nothing_old_and_is_replaced_by_the_next_move():
    source = HANGS + f"\n// {uuid.uuid4()}"  # so that it is not compiled yet
    job = tk.Workload(source, "k", {"y": np.zeros(1, "i")}, size=1, expect={"y": 1})
    explorer = settled(tk.explore(job, HANG=[5, 6, 7, 0], timeout=1000))
    said = messages_of(explorer)
    explorer.controls["HANG"].value = 0
    eventually(lambda: "running… 2 s" in explorer.message.value)
    phases = [re.search(r"waiting|compiling|running|✓", text)[0] for text in said[1:]]
    assert list(dict.fromkeys(phases)) == ["waiting", "compiling", "running"]
    data = explorer.chart.datasets
    assert not any(mark["is_current"] for name in data if name.startswith("knob") for mark in data[name])
    assert (data["cus"], data["placement"]) == ([], [{"text": ""}])
    explorer.controls["HANG"].value = 6
    assert settled(explorer).history.HANG.tolist() == [5, 6]


def test_sweeps_queue_count_their_rows_and_give_way_to_a_move(tmp_path):
    explorer = gated(tmp_path)
    said = messages_of(explorer)
    (tmp_path / "go").unlink()
    for name in "A", "B", "B", "N":
        explorer.sweep(name)
    eventually(lambda: "Sweep of A: 0 of 4, running" in explorer.message.value)
    assert explorer.message.value.count("queued") == 2
    explorer.controls["B"].value = 8
    assert "Sweep of A at B 9" in explorer.message.value
    (tmp_path / "go").touch()
    history = settled(explorer).history
    assert (len(history), history.B.tolist()[:3]) == (1 + 1 + 4 + 3 + 2, [9, 9, 8])
    assert any("3 of 4" in text for text in said)
    assert explorer.message.value.count("none failed") == 3
    explorer.controls["B"].value = 9
    assert "Sweep" not in explorer.message.value


def test_a_move_waits_for_one_row_of_a_sweep_of_kernels_and_stop_ends_them_all():
    job = tk.Workload(HANGS, "k", {"y": np.zeros(1, "i")}, size=1, expect={"y": 1})
    explorer = tk.explore(job, HANG=[0, 5], blocks=range(1, 30), timeout=1)
    settled(explorer).sweep("blocks")
    explorer.sweep("HANG")
    eventually(lambda: "0 of 29, running" in explorer.message.value)
    before = len(explorer.history)
    explorer.controls["HANG"].value = 5
    eventually(lambda: "✓" in explorer.message.value)
    explorer.stop()
    assert settled(explorer).history.HANG.tolist()[before:].index(5) <= 1
    assert re.search(r"stopped after (\d) of 29, \1 of \1 failed \(\1 timeout\)", explorer.message.value)
    assert "stopped after 0 of 2." in explorer.message.value


def test_a_summary_counts_the_failures(saxpy):
    explorer = tk.explore(saxpy(), block_size=[64, 2048, 4096])
    explorer.sweep("block_size")
    assert "2 of 3 failed (2 infeasible)" in settled(explorer).message.value


def test_a_search_moves_the_controls_to_the_best_of_the_same_problem(tmp_path):
    explorer = gated(tmp_path)
    explorer.search_button.click()
    assert settled(explorer).config == {"A": 3, "B": 7, "N": 100}
    assert (len(explorer.history), set(explorer.history.N)) == (13, {100})
    assert "12 settings, none failed" in explorer.message.value
    assert html.escape(tk.advice(tk.best(explorer.history)).partition("\n")[0]) in explorer.message.value


def test_a_search_leaves_controls_that_were_moved_meanwhile(tmp_path):
    explorer = gated(tmp_path)
    (tmp_path / "go").unlink()
    explorer.search()
    explorer.controls["A"].value = 4
    (tmp_path / "go").touch()
    assert settled(explorer).config["A"] == 4
    assert "The best is A 3, B 7" in explorer.message.value


def test_a_search_in_which_all_fail_names_no_best(saxpy):
    explorer = tk.explore(saxpy(expect={"y": -1}), block_size=[64, 128])
    explorer.search()
    assert "none is best" in settled(explorer).message.value


@pytest.mark.emulator
def test_with_no_gpu_the_users_runs_are_apart_from_the_recording(monkeypatch):
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    explorer = settled(tk.explore(tk.reduction(), blocks_per_cu=[4, 1, 2]))
    assert "528" in explorer.message.value  # the launch of the picture
    assert all("recorded" in mark["role"] for mark in explorer.chart.datasets["knob2"])
    assert [mark["x"] for mark in explorer.chart.datasets["runs2"]] == ["4"]
    explorer.sweep("blocks_per_cu")
    assert {mark["x"] for mark in settled(explorer).chart.datasets["runs2"]} == {"1", "2", "4"}
    explorer.search()
    best = tk.best(tk.recorded("reduction").query("blocks_per_cu in (1, 2, 4)"))
    assert settled(explorer).config == tk.knobs_of(best)
    assert html.escape(best.launch) in explorer.message.value
    assert "measured on" not in explorer.message.value.lower()
    explorer.controls["blocks_per_cu"].value = 5
    assert "ecorded on" not in settled(explorer).message.value + explorer.chart.datasets["placement"][0]["text"]


def test_the_history_is_saved_and_no_file_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "history-1.jsonl").write_text("mine")
    explorer = gated(tmp_path)
    explorer.save_button.click()
    assert "history-2.jsonl" in explorer.message.value
    assert tk.load("history-2.jsonl").equals(explorer.history)
    with pytest.raises(FileExistsError):
        explorer.save_history(mine)
    assert mine.read_text() == "mine"


def test_a_move_reads_only_what_the_store_has_gained(saxpy, tmp_path, monkeypatch):
    job, path = saxpy(), tmp_path / "rows.jsonl"
    tk.sweep(job, blocks=[1, 2, 3], store=path)
    explorer, read = settled(tk.explore(job, blocks=[1, 4, 5], store=path)), []
    other = tk.measure(job, blocks=4, store=path)
    monkeypatch.setattr(store, "_row_of", lambda record, real=store._row_of: read.append(1) or real(record))
    explorer.controls["blocks"].value = 4
    assert (settled(explorer).history.time_us.iloc[-1], len(read)) == (other.time_us, 1)
    path.unlink()
    explorer.controls["blocks"].value = 1
    settled(explorer)
    assert tk.load(path).blocks.tolist() == [1]


def test_closing_ends_the_work_and_frees_every_part(tmp_path):
    tk.LiveChart().close()  # the first chart makes a widget that all share
    before = set(_instances)
    explorer = gated(tmp_path)
    (tmp_path / "go").unlink()
    explorer.sweep("A")
    eventually(lambda: "running" in explorer.message.value)
    explorer.close()
    assert len(settled(explorer).history) == 1
    assert set(_instances) <= before


def test_the_lower_picture_names_its_unit(saxpy):
    explorer = settled(tk.explore(saxpy(), blocks=[3]))
    unit = tk.placement(saxpy(), blocks=3).attrs["unit"]
    assert set(re.findall(r'"title": "(CU|WGP)"', explorer.chart.state["spec"])) == {unit}


def test_a_shown_placement_keeps_its_fields(saxpy):
    chart = tk.show(tk.placement_chart(tk.placement(saxpy(), blocks=3)))
    assert '"field": "waves"' in chart.state["spec"]
    assert '{"time_us": 0.0, "waves": ' in chart.state["spec"]


def test_the_failure_that_the_notebook_suggests_is_wrong_and_its_typed_tile_right():
    cells = nbformat.read(Path(__file__).parents[2] / "notebooks" / "03-tune-your-kernel.ipynb", 4).cells
    assert (cells[1].source.count('"nearest"'), '`"nearest"` to `"wrap"`' in cells[2].source) == (1, True)
    for mode, status in ("nearest", "ok"), ("wrap", "wrong"):
        exec(cells[1].source.replace("nearest", mode), names := {})
        assert tk.measure(names["job"], TILE=24).status == status


@pytest.mark.parametrize("n", [None, 1000])
def test_the_charts_that_are_written_without_altair_meet_its_schema(n):
    explorer = tk.explore(tk.reduction(n))
    explorer.wait()
    chart = alt.VConcatChart.from_dict(json.loads(explorer.chart.state["spec"]))
    assert set(re.findall(r'"name": "(\w+)"', chart.to_json())) == set(explorer.chart.datasets)
    placed = tk.placement_chart(tk.placement(tk.reduction(1000), blocks=3))
    assert "3 blocks ran" in (placed | placed).to_json()


def test_the_best_time_is_not_ruled_across_other_problems():
    explorer = tk.explore(tk.openmp_loop(), items=[1000, 100_000])
    explorer.wait()
    curves = json.loads(explorer.chart.state["spec"])["vconcat"][1]["concat"]
    unruled = [name for name, curve in zip(explorer.controls, curves, strict=True) if '"false"' in json.dumps(curve)]
    assert unruled == ["items"]
