"""This device's limits, as a table."""

import uuid

import pandas as pd

from ...worker.handle import Worker, worker_for
from ...worker.kernel.runner import KernelRunner
from ...worker.measuring.limits import DeviceLimits

_COLUMNS = ["limit_name", "data_bytes", "limit_per_s"]


def _table(worker: Worker, again: bool) -> pd.DataFrame:
    worker.work_for(uuid.uuid4().hex)
    machine = worker.machine()
    found = worker.call(DeviceLimits(machine, again))
    rows: list[tuple[str, int | None, float]] = [("memory", None, found.memory_bytes_per_s)]
    rows += [(name, None, per_s) for name, per_s in found.flops_per_s.items()]
    for size, _ in found.rereading:
        name, per_s = found.for_data(size, "warm")
        if name == "cache":
            rows.append((name, size, per_s))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"data_bytes": "Int64"})
    return table.assign(device=machine.name, driver=machine.driver)


def limits(*, again: bool = False) -> pd.DataFrame:
    """This GPU's limits, in bytes or operations a second: its memory's, its arithmetic's, and its cache's by size.

    They are measured once and kept. It raises `RuntimeError`, with the reason, on the emulator or a busy GPU.

    Args:
        again: Whether to measure them anew, as after changing the clocks or the power cap; False by default.
    """
    worker = worker_for(KernelRunner)
    return worker.executor.submit(_table, worker, again).result()
