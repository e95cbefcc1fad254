"""Reading and diagnosing long traces, each in a process of its own so that its peak memory shows."""

import subprocess
import sys
import tempfile
from pathlib import Path

import toolkit as tk

from .common import report

SCRIPT = """
import resource, sys, time, toolkit as tk
read, diagnose, chart = getattr(tk, sys.argv[1]), tk.diagnose, tk.diagnosis_chart
start = time.perf_counter()
table = diagnose(read(sys.argv[2]), "MI300X")
middle = time.perf_counter()
chart(table).to_dict(validate=False)
print(middle - start, time.perf_counter() - middle, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
"""


def csv_lines(count):
    yield Path(tk.data_path("examples", "kernel_trace.csv")).read_text().partition("\n")[0] + "\n"
    for i in range(count):
        name, start = (
            f"void solver::step_{i % 300}<float, 256, true>(float*, float const*, int, int)",
            10**15 + 20_000 * i,
        )
        yield (
            f'"KERNEL_DISPATCH","Agent 2",1,{i},"{name}",{start},{start + 999 + i % 7777},0,0,'
            f"{8 + i % 300 // 2},0,32,256,1,1,{256 * (1 + i % 997)},1,1\n"
        )


def log_lines(count):
    for i in range(count):
        blocks = 1 + i % 900
        yield (
            f"DEVID:  0 SGN:2 ConstWGSize:256  args: 4 teamsXthrds:({blocks:4}X 256) reqd:(   0X   0) lds_usage:0B "
            f"sgpr_count:29 vgpr_count:17 tripcount:{256 * blocks} rpc:0 n:__omp_offloading_1_2_step_l{i % 300}\n"
        )


def main():
    with tempfile.TemporaryDirectory() as folder:
        for reader, lines in (("read_rocprof", csv_lines), ("read_openmp_log", log_lines)):
            for count in (10**5, 10**6):
                with open(path := Path(folder, "trace"), "w") as file:
                    file.writelines(lines(count))
                read_s, chart_s, peak_mb = map(
                    float, subprocess.check_output([sys.executable, "-c", SCRIPT, reader, path]).split()
                )
                report(f"{reader} and diagnose, {count} launches", read_s, "s", 5, chart_s=chart_s, peak_mb=peak_mb)
