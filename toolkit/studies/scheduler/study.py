"""A hipThreads-style scheduler, around the user's task or one of ours."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...experiment.trace import trace_buffer
from ...geometry.hipthreads import DEFAULT_VCORES_PER_WGP, hipthreads_vcores
from ...geometry.validate import one_of, whole
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.launches import Launch
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob, declare
from ...runtime.emulator.backend import EMULATED_DEVICE
from ...runtime.source.files import shipped, without_comments
from ...worker.data.config import Config, Derived, value_for
from ...worker.data.values import Scratch
from ..sizes import SizedWorkload
from ..study import Exhibit, Study
from .parameters import parameters
from .work import WORK

VCORES_PER_WGP = [1, 2, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128]
UPSTREAM_QUEUE_SLOTS = 4096
Count = int | Callable[[Config], int]


def _spawns(body: str) -> bool:
    return bool(re.search(r"\bspawn\s*\(", without_comments(body)))


def _ring_size(body: str, queue_slots: int) -> int:
    if whole("queue_slots", queue_slots, 1).bit_count() != 1:
        raise ValueError(f"queue_slots={queue_slots} must be a power of two")
    return queue_slots if _spawns(body) else 1


def _source(body: str, args: Mapping[str, Any], declarations: str, width: int | str) -> str:
    """The scheduler's kernel, with one task's code and arguments in it."""
    arguments = "".join(f", {name}" for name in args)
    macros = {"TASK_PARAMETERS": declarations, "TASK_ARGUMENTS": arguments, "TASK_SPAWNS": int(_spawns(body))}
    defines = "".join(f"#define {name} {text}\n" for name, text in macros.items())
    kernel = shipped("studies/scheduler/scheduler.cu").replace("/* WIDTH */", str(width))
    before, after = kernel.split("/* BODY */")
    # So that a fault's lines in the user's task stand apart from the scheduler's.
    ours = '#line {} "toolkit/scheduler.cu"\n'.format
    return "".join([defines, ours(1), before, f'#line 1 "task"\n{body}\n', ours(len(before.splitlines()) + 1), after])


def _default_vcores() -> int:
    """As the real library would read its variable, unless that is beyond the slider."""
    setting = hipthreads_vcores(EMULATED_DEVICE).vcores_per_wgp
    return min(setting, VCORES_PER_WGP[-1]) or DEFAULT_VCORES_PER_WGP


def _ran_exactly_once(c: Config) -> None:
    """Each task ran once."""
    done, checksum, _, lost, _ = c.tk_ledger.tolist()
    tasks = int(c.tk_tasks)
    assert not lost, f"more tasks were spawned than spawned={c.size - tasks} allows"
    assert done == c.size, f"{done} tasks ran, where tasks + spawned is {c.size}"
    sum_of_squares = (tasks - 1) * tasks * (2 * tasks - 1) // 6
    assert checksum == sum_of_squares % 2**64, "a task ran twice, and another never"


def _also_checking(check: Callable[[Config], Any]) -> Callable[[Config], Any]:
    def both(c: Config) -> Any:
        """Each task ran once, and your own check holds."""
        _ran_exactly_once(c)
        return check(c)

    return both


def _with_users(parts: dict[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """The scheduler's keywords of `Workload` and the user's, whose check, knobs and metrics are added to its own."""
    if taken := more.keys() & {"source", "name", "size"}:
        raise TypeError(f"task_scheduler sets {taken.pop()}= itself: give the body, and tasks= for their number")
    merged = {"title": "task scheduler", **more, **parts}
    for name in ("knobs", "metrics"):
        merged[name] = parts[name] | dict(more.get(name) or {})
    if check := more.get("check"):
        merged["check"] = _also_checking(check)
    return merged


def _parts(args: Mapping[str, Any], tasks: Count, size: Count, ring_size: int) -> dict[str, Any]:
    """The keywords of `Workload` that put the scheduler around a task's `args`. `size` counts spawned tasks too."""

    def spill_size(c: Config) -> int:
        spawned = c.size - value_for(tasks, c)
        return 1 << spawned.bit_length()

    engine = {
        "tk_queues": lambda c: Scratch(128 * (c.device.multiprocessors + 1), np.uint8),
        "tk_slots": lambda c: Scratch(c.device.multiprocessors * ring_size + spill_size(c), np.uint64),
        "tk_ledger": Scratch(5, np.uint64),
        "tk_trace": trace_buffer(lambda c: c.blocks),
        "tk_tasks": tasks,
        "tk_count": lambda c: min(c.device.multiprocessors, c.blocks),  # of queues, each with a vcore at home
        "tk_ring_size": ring_size,
        "tk_spill_size": spill_size,
    }
    return {
        "name": Launch("scheduler", block_size=lambda c: c.wave_size),
        "args": engine | dict(args),
        "size": size,
        "check": _ran_exactly_once,
        "knobs": {
            "vcores_per_wgp": Knob(VCORES_PER_WGP, _default_vcores()),
            "QUEUE": ["stealing", "shared"],
            "wave_size": USUAL_VALUES["wave_size"],
        },
        "metrics": {"spilled": lambda c: c.tk_ledger[2]},
    }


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
    """A workload that runs your C++ as tasks on vcores, which are resident blocks of 32 threads, called fibers.

    The knobs are `vcores_per_wgp`, `QUEUE` (`"stealing"` or `"shared"`) and `wave_size`. Besides `expect`, every run
    checks that each task ran exactly once.

    Args:
        body: The C++ statements of a task. They see `args` by name, `task` (its number), `fiber`, `width`, and
            `spawn(number, width=1)`, which adds a task.
        args: Numbers, arrays and `Scratch`, by name, or functions of the knobs that give one of a fixed type. The body
            may write any array. A float16 is a `__half`, and a complex number a `float2` or `double2`.
        tasks: How many tasks are queued before the launch. They are numbered from 0.
        expect: What arrays must hold after a run, by name; none by default.
        width: The fibers that run each of those tasks, from 1 to 32, the default; or a C++ expression of `task`.
        spawned: Exactly how many tasks `spawn` adds in a run; 0 by default.
        queue_slots: The spawned tasks that a queue holds before it spills, as a power of two; 4096 by default.
        **more: Other keywords of `Workload`, such as `outputs` or `rtol`. A `check`, `knobs` and `metrics` are added
            to the scheduler's own.

    Example:
        >>> args, squares = {"y": tk.Scratch(50, "int32")}, np.arange(50) ** 2
        >>> job = tk.task_scheduler("y[task] = task * task;", args, tasks=50, width=1, expect={"y": squares})
        >>> tk.measure(job, vcores_per_wgp=2).status
        'ok'
    """
    tasks, spawned = whole("tasks", tasks, 1), whole("spawned", spawned)
    if not isinstance(width, str) and whole("width", width, 1) > 32:
        raise ValueError(f"width={width} is above the limit of 32, a vcore's fibers")
    parts = _with_users(_parts(args, tasks, tasks + spawned, _ring_size(body, queue_slots)), more)
    defaults = {name: knob.default for name, knob in declare(parts["knobs"]).items()}
    declarations = parameters(args, (), defaults | {"device": EMULATED_DEVICE, "size": tasks + spawned})
    return Workload(_source(body, args, declarations, width), **parts, expect=expect)


def scheduler(
    work: str = "uneven", n: int | None = None, queue_slots: int = UPSTREAM_QUEUE_SLOTS, **shape: Any
) -> Workload:
    """A `task_scheduler` workload with one of the shipped kinds of task.

    Args:
        work: `"uneven"` (the default) for chains of multiply-adds of differing length, `"saxpy"`, `"sparse"` for a
            matrix times a vector, `"tree"` for tasks that spawn their children, or `"empty"`.
        n: The number of tasks, or for `"saxpy"` of elements, 128 to a task. By default, enough to fill a GPU, or on
            a small device such as the emulator few enough to finish at once.
        queue_slots: The spawned tasks that a queue holds before it spills, as a power of two; 4096 by default.
        **shape: For `"uneven"` only: `spread`, the standard deviation of the log of a task's length (1 by default),
            and `mean_steps`, its mean length in multiply-adds (1000, or 20 on a small device).

    Example:
        >>> tk.measure(tk.scheduler("tree", n=63), vcores_per_wgp=2).status
        'ok'
    """
    make = partial(WORK[one_of("work", work, WORK)], n=n, **shape)
    model = make(EMULATED_DEVICE)  # every device's task has this one's code and types
    task = Derived(lambda c: make(c.device))

    def for_device(part: str) -> dict[str, Any]:
        return {name: lambda c, name=name: task(c)[part][name] for name in model.get(part, ())}

    declarations = parameters(model["args"], model["args"].keys() - model.get("expect", {}).keys(), {})
    source = _source(model["body"], model["args"], declarations, model.get("width", 32))
    parts = _parts(
        for_device("args"),
        tasks=lambda c: task(c)["tasks"],
        size=lambda c: task(c)["tasks"] + task(c).get("spawned", 0),
        ring_size=_ring_size(model["body"], queue_slots),
    )
    as_recorded = n is None and not shape and queue_slots == UPSTREAM_QUEUE_SLOTS
    recording = f"scheduler-{work}" if as_recorded else None
    return SizedWorkload(source, **parts, expect=for_device("expect"), title=f"scheduler ({work})", recording=recording)


def _exhibit(work: str) -> Exhibit:
    traced_with = {"QUEUE": "stealing"} if work == "tree" else None
    return Exhibit(f"scheduler-{work}", partial(scheduler, work), {"QUEUE": ...}, traced_with=traced_with)


STUDY = Study(tuple(map(_exhibit, WORK)))
