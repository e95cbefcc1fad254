"""What sharing and tracing cost, each as a multiple of the time without."""

import pandas as pd

from ...experiment.judging.compare import compare
from ...experiment.trace import TRACE_MODES
from ...geometry.validate import one_of, whole
from ...jobs.program import Program
from ...results.problems import chosen
from .study import GPU_SHARING, HOST_SHARING, host_threads, overhead, overhead_program

_FREE = 1.05  # a cost within this multiple counts as none
_SECONDS = 1  # for a comparison to go on narrowing its intervals, short enough for a slider
# A comparison makes some 40 runs. This much is about a second of one CPU's time for each.
_MOST_CALLS, _CALLS_AT_10, _LEAST_CALLS, _GOLDEN_RATIO = 5 * 10**8, 221, 25, 1.618
_GPU_CAPACITY = 8192  # ample, since dropping a record would be cheaper than writing it
_NOUNS = {
    "atomic_per_worker": "An atomic for each worker",
    "atomic_per_wave": "An atomic for each wave",
    "atomic_per_iteration": "An atomic for each iteration",
    "queue_lock": "The queue lock",
    "spin_lock": "The spin lock",
}


def sharing_ratios(table: pd.DataFrame, grain: int) -> pd.DataFrame:
    """The rows of one grain at the native wave size, with `times_as_long` as the same launch takes sharing nothing.

    Args:
        table: A sweep of `overhead` on one device that includes `SHARING="none"`, such as `tk.study("overhead")`.
        grain: One of the table's grains.

    Example:
        >>> ratios = tk.sharing_ratios(tk.recorded("overhead", "H100"), grain=10)
        >>> set(ratios.query("SHARING == 'none'").times_as_long)
        {1.0}
    """
    rows = chosen(table, {"wave_mode": "native", "grain": grain})
    times_us = rows["time_us"].where(rows["status"] == "ok")
    unshared = chosen(rows.assign(time_us=times_us), {"SHARING": "none"})
    baselines_us = unshared.groupby("blocks")["time_us"].median()
    return rows.assign(times_as_long=times_us / rows["blocks"].map(baselines_us))


def _multiple(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2f}"


def _cost(rows: pd.DataFrame) -> str:
    """Of one way of sharing, with the launches at both ends of its range."""
    ordered = rows.sort_values("times_as_long")
    ends = ordered.iloc[[0, -1]].to_dict("records")
    least, most = (f"{_multiple(row['times_as_long'])} (blocks/CU {row['blocks_per_cu']})" for row in ends)
    is_free = ordered["times_as_long"] <= _FREE
    verdict = "is free" if is_free.all() else "costs at some grids" if is_free.any() else "costs at every grid"
    return f"{verdict}: {least} to {most}."


def sharing_conclusion(table: pd.DataFrame, grain: int) -> str:
    """A line for each way of sharing: whether it is free at this grain, and its least and most cost over the grids.

    Args:
        table: As for `sharing_ratios`.
        grain: One of the table's grains.

    Example:
        >>> tk.sharing_conclusion(tk.recorded("overhead", "H100"), grain=2).splitlines()[-1].partition(":")[0]
        'The spin lock costs at every grid'
    """
    rows = sharing_ratios(table, grain).dropna(subset="times_as_long")
    if (rows["backend"] == "emulator").all():
        return "No time here is a GPU's, so they say nothing of what sharing costs on one."
    each = rows["iterations_per_worker"]
    lines = [
        f"Grain {grain}, with {each.min():,.0f} to {each.max():,.0f} iterations for each worker.",
        f"Times as long as sharing nothing, where free is within {_FREE - 1:.0%}:",
    ]
    for sharing, noun in _NOUNS.items():
        own = rows[rows["SHARING"] == sharing]
        lines.append(f"{noun} {_cost(own)}" if len(own) else f"{noun} has no time.")
    return "\n".join(lines)


def _host_program(n: int, threads: int, iterations: int, trace: str = "off") -> Program:
    """For a comparison, whose rounds are the repeats."""
    iterations_in_all = threads * whole("iterations", iterations, 1)
    growth = _GOLDEN_RATIO ** (min(whole("n", n), 100) - 10)  # any deeper is refused too, and would overflow
    most_iterations = int(_MOST_CALLS / max(_CALLS_AT_10 * growth, _LEAST_CALLS))
    if iterations_in_all > most_iterations:
        raise ValueError(
            f"{threads} threads x {iterations:,} iterations would take too long to compare at n={n}, where the limit "
            f"is {most_iterations:,} in all: lower one of them, or time it once with tk.overhead_program"
        )
    program = overhead_program(n, threads, iterations, trace)
    program.repeats = 1
    return program


def _host_case(n: int, threads: int, iterations: int) -> str:
    return f"n {n}, threads {threads}, iterations for each {iterations:,}"


def compare_sharing(n: int = 10, threads: int | None = None, iterations: int = 50_000) -> pd.DataFrame:
    """`compare`'s table for each way of sharing on the host, against sharing nothing. `case` says what was run.

    Args:
        n: As for `overhead_program`; 10 by default. Work that would take a CPU over a second a run is refused.
        threads: The workers. By default one for each CPU, up to 16.
        iterations: The iterations for each worker; 50,000 by default.
    """
    threads = host_threads(threads)
    program = _host_program(n, threads, iterations)
    table = compare({name: (program, {"SHARING": name}) for name in HOST_SHARING}, seconds=_SECONDS)
    return table.assign(case=_host_case(n, threads, iterations))


def compare_tracing(sharing: str, n: int = 10, on: str = "host") -> pd.DataFrame:
    """`compare`'s table for each mode of tracing, against none. `case` says what was run.

    Args:
        sharing: A value of `SHARING` for `overhead_program`, or on the GPU for `overhead`.
        n: The work in an iteration, as for those; 10 by default. The rest are their defaults.
        on: `"host"`, the default, or `"GPU"`. With no GPU, that gives no ratios.
    """
    if one_of("on", on, ("host", "GPU")) == "host":
        one_of("sharing", sharing, HOST_SHARING)
        threads, iterations = host_threads(None), 50_000
        programs = {mode: _host_program(n, threads, iterations, mode) for mode in TRACE_MODES}
        table, case = compare(programs, seconds=_SECONDS, SHARING=sharing), _host_case(n, threads, iterations)
    else:
        one_of("sharing", sharing, GPU_SHARING)
        job = overhead(n)
        kernels = {mode: (job, {"TRACE": number}) for mode, number in TRACE_MODES.items()}
        table = compare(kernels, seconds=_SECONDS, SHARING=sharing, TRACE_CAPACITY=_GPU_CAPACITY)
        case = f"grain {n}, blocks/CU {job.defaults['blocks_per_cu']}"
    return table.assign(case=f"SHARING {sharing}, {case}")
