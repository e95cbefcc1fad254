"""Comparisons that time each way of sharing, or of tracing, in turn with none."""

import pandas as pd

from ...experiment.judging.compare import compare
from ...experiment.trace import TRACE_MODES
from ...geometry.validate import one_of, whole
from ...jobs.program import Program
from .study import GPU_SHARING, HOST_SHARING, host_threads, overhead, overhead_program

_SECONDS = 1  # for a comparison to go on narrowing its intervals, short enough for a slider
# A comparison makes some 40 runs. This much is about a second of one CPU's time for each.
_MOST_CALLS, _CALLS_AT_10, _LEAST_CALLS, _GOLDEN_RATIO = 5 * 10**8, 221, 25, 1.618
_GPU_CAPACITY = 8192  # ample, since dropping a record would be cheaper than writing it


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
