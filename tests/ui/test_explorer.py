import threading

import numpy as np
import pytest

import toolkit as tk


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
    assert shown[0] == "watching the blocks…"
    assert "5 blocks ran" in shown[1]
    assert len(explorer.history) == 2
    explorer.controls["block_size"].value = 2048
    assert (text(settled(explorer)), explorer.chart.datasets["waves"]) == ("Only a launch that is ok is watched.", [])
