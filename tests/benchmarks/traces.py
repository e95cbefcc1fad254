"""Reading and diagnosing long traces, each in a process of its own so that its peak memory shows."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.readers import writers

from .common import report

# The peak comes from the kernel's own record, since `getrusage` inherits the parent's.
SCRIPT = """
import re, sys, time, toolkit as tk
diagnose = tk.diagnose
start = time.process_time()
try:
    diagnose(sys.argv[1], sys.argv[2])
except ValueError as error:
    assert "expands past" in str(error), error
print(time.process_time() - start, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e6)
"""
NAMES = [f"void solver::step_{i}<float, 256, true>(float*, float const*, int, int)" for i in range(300)]


def launches(count):
    """300 kernels in 30,000 shapes."""
    return [
        writers.Launch(
            NAMES[i % 300], 1 + i // 300 % 100, 256, 10**15 + 20_011 * i, 999 + i % 7777, 8 + i % 300 // 8 * 4
        )
        for i in range(count)
    ]


def gzipped_pytorch(path, some):
    writers.pytorch_cuda(plain := path.with_name("plain"), some)
    with open(plain, "rb") as source, gzip.open(path, "wb", 1) as packed:
        shutil.copyfileobj(source, packed)


def cost(path, device):
    """CPU seconds, and peak gigabytes."""
    return map(float, subprocess.check_output([sys.executable, "-c", SCRIPT, path, device]).split())


def main(*only):
    million = launches(10**6)
    for write in (*writers.TIMED, gzipped_pytorch, writers.openmp_log, writers.t4, writers.tuner_cache):
        if only and write.__name__ not in only:
            continue
        figures = []
        for some in (million[: 10**5], million):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, "trace"), some)
                figures += cost(path, "H100" if write in (*writers.NVIDIA, gzipped_pytorch) else "MI300X")
        tenth_s, _, whole_s, peak_gb = figures
        report(f"{write.__name__}, a million launches", whole_s, "s of CPU", 10, a_tenth_s=tenth_s)
        report(f"{write.__name__}, peak memory", peak_gb, "GB", 2)
    with tempfile.TemporaryDirectory() as folder:
        for what, unit in (("zeros", b"\0"), ("one row repeated", b'0,"kernel",2,7,256,64,0,0,8,0,16,64,1000,2000\n')):
            (path := Path(folder, "bomb.gz")).write_bytes(gzip.compress(unit * (2**26 // len(unit))) * 160)
            report(f"refusing a gzip of 10 GiB of {what}", next(cost(path, "MI300X")), "s of CPU", 10)
