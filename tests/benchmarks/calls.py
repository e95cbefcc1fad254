"""What a script waits for each call that no other group times, on a small input and a large one."""

import tempfile
import uuid
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import toolkit as tk
from toolkit.results.store import save

from .common import SAXPY, report, saxpy, saxpy_data, seconds


def time(what, action, repeats=5):
    """The first call may start a worker or compile, so it is given apart."""
    first_s = seconds(action)
    report(what, 1e3 * median(seconds(action) for _ in range(repeats)), "ms", first_ms=1e3 * first_s)


def kernels(n):
    x, y, expected = saxpy_data(n)
    time(f"Workload of {n:,}", partial(saxpy, x, y, expected))
    job = saxpy(x, y, expected)
    unchecked = tk.Workload(SAXPY, "saxpy", {"y": y, "x": x, "a": 0.5, "n": n}, size=n)
    time(f"measure of {n:,}", partial(tk.measure, job))
    time(f"measure of {n:,}, against the covering launch", partial(tk.measure, unchecked, blocks_per_cu=4))
    time(f"run of {n:,}", partial(tk.run, job))
    time(f"suggest for {n:,}", partial(tk.suggest, job))
    time(f"placement of {n:,}", partial(tk.placement, job))
    function = tk.Function(lambda c: c.y + c.x / 2, {"x": x, "y": y}, expect={"return": expected})
    time(f"measure of a Function of {n:,}", partial(tk.measure, function))


def programs():
    job = tk.Program(["true"], repeats=1)
    time("measure of a Program that does nothing", partial(tk.measure, job))
    time("a sweep of 100 of those", partial(tk.sweep, job, COPY=range(100)))


def tracing(tasks, folder):
    job = tk.scheduler(n=tasks)
    time(f"trace of {tasks:,} tasks", partial(tk.trace, job), 1)
    traced = tk.trace(job)
    time(f"profile of {len(traced.regions):,} regions", traced.profile)
    time(f"save_perfetto of {len(traced.regions):,} regions", partial(traced.save_perfetto, folder / "trace"), 1)


def made_up_results(count):
    """A recorded row, as if for ten problems and many settings of a macro."""
    table = tk.recorded("reduction").take(np.zeros(count, int)).reset_index(drop=True)
    return table.assign(
        N=table.index % 10,
        TILE=table.index // 10,
        time_us=np.random.default_rng(0).uniform(10, 100, count),
        knob_names="N TILE",
        problem_knobs="N",
    )


def results(count, folder):
    table, path = made_up_results(count), folder / f"{count}.results"
    save(table, path)
    time(f"load of {count:,} rows", partial(tk.load, path), 1)
    time(f"best of one problem in {count:,} rows", partial(tk.best, table, N=3))
    one = table.assign(N=0)
    time(f"advice from {count:,} rivals", partial(tk.advice, one))
    job = tk.Program(["true"], repeats=1)
    time(f"measure with a store of {count:,}", partial(tk.measure, job, store=path), 1)


def compiling(targets, tiles):
    text = Path(tk.data_path("examples", "blur.hip")).read_text()
    name = f"blur_{uuid.uuid4().hex}"  # which no cache has seen
    compile_all = partial(tk.compile_for, text.replace("blur", name), name, targets=targets, TILE=tiles)
    try:
        time(f"compile_for {len(tiles)} tiles on {targets}", compile_all)
    except FileNotFoundError as error:
        print(f"({error})")
    else:
        assert (compile_all().status == "ok").all()


def main():
    device = tk.device()
    print(f"on {device.name}")
    with tempfile.TemporaryDirectory() as folder:
        for n in (1001, 300_007 if device.is_small else 50_000_017):
            kernels(n)
        programs()
        for tasks in (100, 30_000):
            tracing(tasks, Path(folder))
        for count in (100, 100_000):
            results(count, Path(folder))
    compiling(["gfx942"], [16])
    compiling(["gfx942", "gfx1100", "sm_90"], [4, 8, 16, 32])
