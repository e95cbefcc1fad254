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
