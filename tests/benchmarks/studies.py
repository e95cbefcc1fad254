"""The scheduler, the locks and the cost of tracing."""

import toolkit as tk

from .common import report


def main():
    rates = tk.sweep(tk.scheduler("empty"), vcores_per_wgp=16, QUEUE=["stealing", "shared"]).items_per_s / 1e9
    report("empty tasks at 16 vcores per WGP", rates[0], "G/s", at_least=max(5, 3 * rates[1]), shared=rates[1])
    uneven, even = (tk.measure(tk.scheduler("uneven", spread=spread), vcores_per_wgp=16).time_us for spread in (1, 0))
    report("uneven tasks, over even ones of the same total", 100 * (uneven / even - 1), "%", 10)
    locks = tk.sweep(tk.overhead(), blocks_per_cu=16, SHARING=["queue_lock", "spin_lock"])
    rates = locks.items_per_s / locks.block_size / 1e6  # a wave takes the lock once for all its lanes
    report("queue lock at 16 blocks/CU", rates[0], "M/s", at_least=max(0.8, 3 * rates[1]), spin_lock=rates[1])
    job = tk.scheduler("uneven", 100_000, spread=0, mean_steps=2300)
    task_us = tk.trace(job).profile().set_index("path").mean_us["worker > task"]
    off, regions, samples = tk.sweep(job, TRACE=[0, 1, 2], precision_us=0.01).time_us
    report(f"tracing tasks of {task_us:.1f} µs", 100 * (regions / off - 1), "%", 5, sampling=100 * (samples / off - 1))
