"""A hipThreads-style scheduler, around the user's task or one of ours."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays.inputs import C_TYPES
from ...experiment.trace import trace_buffer
from ...geometry.hipthreads import DEFAULT_VCORES_PER_WGP, VARIABLE, hipthreads_vcores
from ...geometry.validate import one_of, whole
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.launches import Launch
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...results.ranking import best
from ...results.rows import device_of
from ...runtime.emulator.backend import EMULATED_DEVICE
from ...runtime.source.files import shipped, without_comments
from ...worker.data.config import Config
from ...worker.data.snapshots import host_array, is_array
from ...worker.data.values import Scratch
from ..study import Exhibit, Study
from .work import WORK

VCORES_PER_WGP = [1, 2, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128]
UPSTREAM_QUEUE_SLOTS = 4096


def _declaration(name: str, value: Any, written: bool) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or name in ("task", "fiber", "width", "spawn"):
        raise ValueError(f"{name!r} cannot name a task's argument")
    if not (isinstance(value, Scratch) or is_array(value)):
        return f"{C_TYPES[np.asarray(value).dtype]} {name}"
    dtype = np.dtype(value.dtype) if isinstance(value, Scratch) else host_array(value).dtype
    return f"{'' if written or isinstance(value, Scratch) else 'const '}{C_TYPES[dtype]}* {name}"


def _default_vcores() -> int:
    """As the real library would read its variable, unless that is beyond the slider."""
    setting = hipthreads_vcores(EMULATED_DEVICE).vcores_per_wgp
    return min(setting, VCORES_PER_WGP[-1]) or DEFAULT_VCORES_PER_WGP


def task_scheduler(
    body: str,
    args: Mapping[str, Any],
    *,
    tasks: int,
    expect: Mapping[str, Any] | None = None,
    width: int | str = 32,
    spawned: int = 0,
    queue_slots: int = UPSTREAM_QUEUE_SLOTS,
    **more: Any,
) -> Workload:
    """A workload whose vcores run `body` for each of `tasks` tasks, and for the `spawned` that those add.

    `body` is C++ statements that see `args` by name, `task` (its number), `fiber`, `width`, and
    `spawn(number, width=1)`. It may write the arrays in `expect`, and any `Scratch`. `width` is 1 to 32, or a
    C++ expression of `task`. Besides `expect`, every run checks that each task ran exactly once.
    """
    tasks, spawned = whole("tasks", tasks, 1), whole("spawned", spawned)
    if not isinstance(width, str) and whole("width", width, 1) > 32:
        raise ValueError(f"width={width} is above the limit of 32, a vcore's fibers")
    if whole("queue_slots", queue_slots, 1).bit_count() != 1:
        raise ValueError(f"queue_slots={queue_slots} must be a power of two")
    spawns = bool(re.search(r"\bspawn\s*\(", without_comments(body)))
    parameters = "".join(f", {_declaration(name, value, name in (expect or {}))}" for name, value in args.items())
    source = (
        f"#define TASK_PARAMETERS {parameters}\n"
        f"#define TASK_ARGUMENTS {''.join(f', {name}' for name in args)}\n"
        f"#define TASK_SPAWNS {int(spawns)}\n"
    ) + shipped("studies/scheduler/scheduler.cu").replace("/* WIDTH */", str(width)).replace(
        "/* BODY */", f'#line 1 "task"\n{body}'
    )
    ring_size, spill_size = (queue_slots, 1 << spawned.bit_length()) if spawns else (1, 1)

    def ran_exactly_once(c: Config) -> None:
        done, checksum, _, lost, _ = c.tk_ledger.tolist()
        assert not lost, f"more tasks were spawned than spawned={spawned} allows"
        assert done == tasks + spawned, f"{done} tasks ran, where tasks + spawned is {tasks + spawned}"
        assert checksum == (tasks - 1) * tasks * (2 * tasks - 1) // 6 % 2**64, "a task ran twice, and another never"

    engine = {
        "tk_queues": lambda c: Scratch(128 * (c.device.multiprocessors + 1), np.uint8),
        "tk_slots": lambda c: Scratch(c.device.multiprocessors * ring_size + spill_size, np.uint64),
        "tk_ledger": Scratch(5, np.uint64),
        "tk_trace": trace_buffer(lambda c: c.blocks),
        "tk_tasks": tasks,
        "tk_count": lambda c: c.device.multiprocessors,
        "tk_ring_size": ring_size,
        "tk_spill_size": spill_size,
    }
    return Workload(
        source,
        Launch("scheduler", block_size=lambda c: c.wave_size),
        engine | dict(args),
        size=tasks + spawned,
        expect=expect,
        check=ran_exactly_once,
        knobs={
            "vcores_per_wgp": Knob(VCORES_PER_WGP, _default_vcores()),
            "QUEUE": ["stealing", "shared"],
            "wave_size": USUAL_VALUES["wave_size"],
        },
        metrics={"spilled": lambda c: c.tk_ledger[2]},
        **{"title": "task scheduler", **more},
    )


def scheduler(
    work: str = "uneven", n: int | None = None, queue_slots: int = UPSTREAM_QUEUE_SLOTS, **shape: Any
) -> Workload:
    """The scheduler with one of our workloads: `uneven`, `saxpy`, `sparse`, `tree` or `empty`, of size `n`."""
    task = WORK[one_of("work", work, WORK)](n, **shape)
    as_recorded = n is None and not shape and queue_slots == UPSTREAM_QUEUE_SLOTS
    recording = f"scheduler-{work}" if as_recorded else None
    return task_scheduler(**task, queue_slots=queue_slots, title=f"scheduler ({work})", recording=recording)


def vcore_limits(table: pd.DataFrame) -> dict[str, int]:
    """The settings to mark on a sweep of the scheduler: hipThreads' default, residency and the clamped rule."""
    device, limits = device_of(table), {"default": DEFAULT_VCORES_PER_WGP}
    per_cu = table.loc[~table["wave_mode"].isin(["split", "paired"]), "resident_blocks_per_cu"].min()
    if per_cu > 0:
        resident = int(per_cu * device.count() // device.count(wgps=True))
        most = hipthreads_vcores(device, "clamped", max_blocks_per_multiprocessor=resident, env={VARIABLE: "8192"})
        limits |= {"residency limit": resident, "clamped ceiling": most.vcores // device.count(wgps=True)}
    return limits


def vcore_advice(table: pd.DataFrame) -> str:
    """The best vcoresPerWgp in a sweep of the scheduler, as a setting only where it is safe for the real library.

    That takes the shared queue, measured just now on an AMD GPU, at or below the clamped rule's ceiling.
    """
    limits, live_amd = vcore_limits(table), (table["backend"] == "rocm").all() and "recorded" not in table
    faithful = (table["QUEUE"] == "shared") & (table["wave_mode"] == "native") & (table["status"] == "ok")
    safe = table[faithful & (table["vcores_per_wgp"] <= limits.get("clamped ceiling", 0))]
    if live_amd and len(safe):
        value = (row := best(safe))["vcores_per_wgp"]
        return (
            f"export {VARIABLE}={value}  # or build with -DHIPTHREADS_DEFAULT_VCORES_PER_WGP={value}; measured on "
            f"{row['device']} with the shared queue, up to the clamped ceiling of {limits['clamped ceiling']}"
        )
    row = best(table)
    if row["backend"] == "emulator":
        return "These times are emulated, so they name no best value."
    return (
        f"The model's optimum on {row['device']} is {row['vcores_per_wgp']} vcores per WGP, with the {row['QUEUE']} "
        "queue. That is no setting for hipThreads, which can hang where the model does not: sweep a tk.Program."
    )


def _exhibit(work: str) -> Exhibit:
    traced_with = {"QUEUE": "stealing"} if work == "tree" else None
    return Exhibit(f"scheduler-{work}", partial(scheduler, work), {"QUEUE": ...}, traced_with=traced_with)


STUDY = Study(tuple(map(_exhibit, WORK)))
