import os
import signal
import threading
import time

import pytest

import toolkit as tk
from toolkit.experiment.loop import run_points
from toolkit.experiment.session import Session
from toolkit.worker import handle as worker


@pytest.mark.emulator
def test_a_dask_worker_killed_mid_sweep_loses_and_doubles_no_row(saxpy, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    store = tmp_path / "rows.results"
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        rows_at_kill = []

        def kill_one():
            while not store.exists() or store.read_text().count("\n") < 5:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            rows_at_kill.append(store.read_text().count("\n"))

        threading.Thread(target=kill_one, daemon=True).start()
        table, again = (
            tk.sweep(saxpy(check=lambda c: c.y.min() > 0), blocks=range(1, 61), client=client, store=store)
            for _ in range(2)
        )
    assert again.time_us.equals(table.time_us)
    assert rows_at_kill[0] < 60
    assert table.blocks.tolist() == list(range(1, 61))
    assert set(table.status) == {"ok"}
    assert store.read_text().count("\n") == len(tk.load(store)) == 60


@pytest.mark.emulator
def test_rows_are_shared_among_a_nodes_devices(saxpy, monkeypatch):
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    monkeypatch.setattr(worker, "_workers", {})
    session, rows = Session(saxpy(metrics={"pid": lambda c: os.getpid()})), {}
    session.machine = session.machine._replace(twins=(0, 1))
    run_points(session, [{"blocks": blocks} for blocks in range(1, 9)], rows.__setitem__)
    worker._kill_workers()
    assert sorted(rows) == list(range(8))
    assert len({row["pid"] for row in rows.values()}) == 2
