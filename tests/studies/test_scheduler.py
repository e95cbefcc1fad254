import numpy as np
import pytest

import toolkit as tk


@pytest.mark.parametrize("work", ["uneven", "saxpy", "sparse", "tree", "empty"])
def test_every_task_runs_once_from_1_to_128_vcores(work):
    table = tk.sweep(tk.scheduler(work, 1013), vcores_per_wgp=[1, 16, 128], QUEUE=..., wave_size=...)
    assert set(table.status) == {"ok"}, table.reason.tolist()
    assert (table.blocks == table.vcores_per_wgp * tk.device().multiprocessors).all()


def test_a_full_queue_spills_and_never_hangs():
    body = (
        "atomicAdd(seen + task, width); if (task == 0) for (int i = 1 + fiber; i < 2001; i += width) "
        "spawn(i, 1 + i % 32);"
    )
    expected = (1 + np.arange(2001) % 32) ** 2
    expected[0] = 32**2
    job = tk.task_scheduler(
        body, {"seen": np.zeros(2001, "i")}, tasks=1, spawned=2000, queue_slots=2, expect={"seen": expected}
    )
    table = tk.sweep(job, vcores_per_wgp=[1, 128], QUEUE=...)
    assert set(table.status) == {"ok"}, table.reason.tolist()
    assert table.spilled.max() > 0


def test_spawning_more_than_declared_is_wrong():
    job = tk.task_scheduler("if (task == 0) for (int i = 1; i < 50; i++) spawn(i);", {}, tasks=1, width=1, spawned=3)
    assert "50 tasks ran, where tasks + spawned is 4" in tk.measure(job).reason


@pytest.mark.parametrize(("text", "default"), [("20", 20), ("7", 7), ("20 ", 16), ("-1", 128), ("4294967296", 16)])
def test_the_default_follows_the_librarys_variable(text, default, monkeypatch):
    monkeypatch.setenv("HIPTHREADS_VCORES_PER_WGP", text)
    assert tk.scheduler(n=4).knobs["vcores_per_wgp"].default == default


@pytest.mark.parametrize(("bad", "message"), [({"width": 33}, "limit of 32"), ({"queue_slots": 3}, "power of two")])
def test_bad_input(bad, message):
    with pytest.raises(ValueError, match=message):
        tk.task_scheduler("", {}, tasks=1, **bad)


def test_a_task_takes_a_check_knobs_and_metrics_besides_the_schedulers_own():
    job = tk.task_scheduler(
        "y[task] = task * FACTOR + offset;",
        {"y": np.zeros(50, "i"), "offset": lambda c: np.int32(c.shift)},
        tasks=50,
        width=1,
        check=lambda c: c.y[49] == 49 * 2 + c.shift,
        knobs={"FACTOR": [2, 3], "shift": tk.Knob([5], macro=False), "vcores_per_wgp": [3]},
        metrics={"last": lambda c: c.y[49]},
    )
    table = tk.sweep(job, FACTOR=...)
    assert table.status.tolist() == ["ok", "wrong"]
    assert table.loc[0, ["last", "spilled", "vcores_per_wgp", "QUEUE"]].tolist() == [103, 0, 3, "stealing"]
    assert "each task ran once, and your own check" in table.compared[0]


def test_a_users_check_does_not_replace_the_count_of_tasks():
    job = tk.task_scheduler("if (task == 0) spawn(1);", {}, tasks=1, width=1, check=lambda c: True)
    assert "2 tasks ran" in tk.measure(job).reason


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64", "complex128", "bool", "uint8"])
def test_a_task_takes_arrays_of_any_numbers(dtype):
    x = np.arange(1, 41).astype(dtype)
    job = tk.task_scheduler("y[task] = x[task];", {"y": np.zeros_like(x), "x": x}, tasks=40, width=1, expect={"y": x})
    row = tk.measure(job, vcores_per_wgp=1)
    assert row.status == "ok", row.reason


@pytest.mark.parametrize("more", [{}, {"outputs": ["y"]}])
def test_a_task_may_write_an_array_that_nothing_is_expected_of(more):
    args = {"y": np.zeros(40, "float16"), "a": np.float16(0.5)}
    job = tk.task_scheduler("y[task] = __float2half(__half2float(a) * task);", args, tasks=40, width=1, **more)
    _, arrays = tk.run(job, vcores_per_wgp=1)
    assert arrays["y"].tolist() == [task / 2 for task in range(40)]


@pytest.mark.parametrize(
    ("args", "more", "message"),
    [
        ({"x": np.array(["a"])}, {}, "x is of <U1"),
        ({"x": [1, 2]}, {}, "must be a number, an array"),
        ({"tk_trace": 1}, {}, "cannot name"),
        ({}, {"size": 5}, "sets size= itself"),
    ],
)
def test_what_a_task_cannot_take_is_named(args, more, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tk.task_scheduler("", args, tasks=1, **more)


@pytest.mark.emulator
def test_a_fault_in_a_task_is_placed_by_its_own_lines_alone():
    job = tk.task_scheduler("\ny[task + 10000] = 1;", {"y": np.zeros(4, np.int32)}, tasks=4, width=1)
    assert tk.measure(job).reason.endswith("task line 2)")
