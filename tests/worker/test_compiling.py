"""Compiling in processes of its own, and keeping what was compiled."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np
import pytest

import toolkit as tk
from toolkit.experiment.loop import run_points
from toolkit.experiment.session import Session
from toolkit.runtime.compilers import compiler as compilers
from toolkit.runtime.errors import CompileError
from toolkit.worker import compiling, process
from toolkit.worker.compiling import Compile, CompilePool
from toolkit.worker.handle import worker_for


def fresh_job(**more):
    """No cache has seen it."""
    name = f"fill_{uuid.uuid4().hex}"
    source = f"__global__ void {name}(int* y) {{ y[threadIdx.x] = VALUE; }}"
    return tk.Workload(source, name, {"y": np.zeros(64, "i")}, size=64, check=lambda c: (c.y == c.VALUE).all(), **more)


def is_kept(job, **knobs):
    session = Session(job)
    return session.machine.compiler.kept(session.variant(*session.configs([knobs]))) is not None


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def faulty_compiler(monkeypatch):
    """It crashes for a VALUE of 1, and hangs for 2."""

    class Faulty:
        def __init__(self, real):
            self.real = real

        def build(self, variant):
            if ("VALUE", "1") in variant.macros:
                os.kill(os.getpid(), signal.SIGSEGV)
            time.sleep(600 * (("VALUE", "2") in variant.macros))
            self.real.build(variant)

    Faulty.__module__ = "__main__"
    monkeypatch.setattr("toolkit.experiment.session.Compile", lambda real, variant: Compile(Faulty(real), variant))


def test_a_compiler_that_crashes_or_hangs_costs_its_row_and_spares_the_worker(faulty_compiler, monkeypatch):
    job = fresh_job()
    tk.measure(job, block_size=64, VALUE=3)
    pid = worker_for(job.runner)._process.pid
    monkeypatch.setattr(process, "COMPILE_TIMEOUT_S", 3)
    table = tk.sweep(job, block_size=64, VALUE=[1, 2, 3])
    assert table.status.tolist() == ["compile_error", "compile_error", "ok"]
    assert "SIGSEGV while compiling" in table.reason[0]
    assert "still compiling after 3 s" in table.reason[1]
    assert table.version_id.notna().all()
    assert worker_for(job.runner)._process.pid == pid


def test_rows_go_on_beside_a_hung_compiler_and_a_stop_does_not_wait_for_it(faulty_compiler):
    session, values = Session(fresh_job()), []

    def finished(_, row):
        values.append(row["VALUE"])
        if len(values) == 3:
            session.stop.set()

    run_points(session, [{"block_size": 64, "VALUE": value} for value in (2, 3, 4, 5)], finished)
    assert sorted(values) == [3, 4, 5]
    wait_until(lambda: not compiling.POOL._orders)


def test_what_was_compiled_is_used_again_without_reading_the_source(monkeypatch):
    job = fresh_job()
    assert not is_kept(job, VALUE=3)
    tk.measure(job, block_size=64, VALUE=3)
    session = Session(job)
    variant = session.variant(*session.configs([{"VALUE": 3}]))
    monkeypatch.setattr(compilers, "unit_for", None)
    built = session.machine.compiler.build(variant)
    assert not is_kept(job, VALUE=4)
    os.remove(built.path)
    assert not is_kept(job, VALUE=3)


def test_a_compile_is_shared_and_goes_on_while_anyone_wants_it(tmp_path):
    @dataclass(frozen=True)
    class Logging:
        def build(self, name):
            with open(tmp_path / name, "a") as log:
                log.write("x")
            while not (tmp_path / "go").exists():
                time.sleep(0.01)
            raise CompileError(name)

    pool, first, second = CompilePool(), threading.Event(), threading.Event()
    shared = [pool.compile(Compile(Logging(), "shared"), stop) for stop in (first, second)]
    own = pool.compile(Compile(Logging(), "own"), first)
    wait_until(lambda: len(list(tmp_path.iterdir())) == 2)  # side by side
    first.set()
    with pytest.raises(CancelledError):
        own.result(60)
    (tmp_path / "go").touch()
    assert [str(each.result(60)) for each in shared] == ["shared", "shared"]
    assert (tmp_path / "shared").read_text() == "x"


def test_a_resting_explorer_compiles_the_neighbouring_settings_alone():
    job = fresh_job(knobs={"VALUE": tk.Knob([1, 2, 3, 4], 2), "block_size": [64]})
    explorer = tk.explore(job)
    explorer.wait()
    wait_until(lambda: is_kept(job, VALUE=1) and is_kept(job, VALUE=3))
    assert not is_kept(job, VALUE=4)
    assert len(explorer.history) == 1


def test_workers_end_quietly_where_no_thread_can_start_at_exit():
    script = """
import atexit, threading, toolkit as tk
tk.measure(tk.Program(["true"], repeats=1))

def refuse(_):
    raise RuntimeError("can't create new thread at interpreter shutdown")

atexit.register(setattr, threading.Thread, "start", refuse)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""
