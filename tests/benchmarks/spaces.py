"""Building a large space, from the job's knobs to the search's first row, beside Kernel Tuner's `Searchspace`."""

import re
import time
from functools import partial
from itertools import pairwise
from math import prod

import numpy as np

import toolkit as tk
from toolkit.experiment.search import Search
from toolkit.experiment.space import allowed_points, by_problem
from toolkit.worker.machine import Machine

from .common import installed, report

MACHINE = Machine("MI300X", "", "", tk.spec("MI300X"))
TEN = range(1, 11)


def powers_of_two(low, high):
    return [2**exponent for exponent in range(high.bit_length()) if 2**exponent >= low]


# For each space: the knobs, and the constraints as text. The last four have the ranges and the rules under which
# Kernel Tuner's authors tune those kernels, as in github.com/AutoTuningAssociation/benchmark_hub.
SPACES = {
    "pairs": (dict.fromkeys("abcdefg", TEN), ["a % b == 0", "c % d == 0", "e + f == 11"]),
    "chain": (dict.fromkeys("abcdefg", TEN), ["a % b == 0", "b * d <= 12", "d % e == 0", "e + f <= g + 3", "g != c"]),
    "sparse": (dict.fromkeys("abcdefgh", TEN), ["a == b", "b * c == d", "d + e == f", "f % g == 0", "g + h == 10"]),
    "dedispersion": (
        {"x": powers_of_two(1, 32), "y": range(32, 257, 8), "tx": range(1, 5), "ty": range(1, 9)}
        | dict.fromkeys(["sx", "sy"], (0, 1)),
        ["32 <= x * y <= 1024", "tx > 1 or sx == 0", "ty > 1 or sy == 0"],
    ),
    "gemm": (
        dict.fromkeys(["m", "n"], powers_of_two(16, 128))
        | {"k": (16, 32)}
        | dict.fromkeys(["mc", "nc", "ma", "nb"], (8, 16, 32))
        | dict.fromkeys(["vm", "vn"], (1, 2, 4, 8))
        | dict.fromkeys(["sm", "sn", "sa", "sb"], (0, 1)),
        [
            *("m % (mc * vm) == 0", "n % (nc * vn) == 0", "m % (ma * vm) == 0", "n % (nb * vn) == 0"),
            *("k % (mc * nc / ma) == 0", "k % (mc * nc / nb) == 0"),
            "not (m == 128 and n == 128 and mc == 8 and nc == 8)",
        ],
    ),
    "expdist": (
        {"x": powers_of_two(32, 1024), "y": powers_of_two(1, 32), "lds": (0, 1, 2), "column": (0, 1)}
        | dict.fromkeys(["tx", "ty", "ux", "uy"], range(1, 9))
        | {"rows": powers_of_two(1, 1024)},
        ["column != 0 or rows <= 1", "column != 0 or lds != 2", "tx % ux == 0", "ty % uy == 0", "x * y <= 1024"],
    ),
    "hotspot": (
        {"x": [1, 2, 4, 8, 16, *range(32, 1025, 32)], "y": powers_of_two(1, 32), "power": (0, 1), "resident": range(5)}
        | dict.fromkeys(["tx", "ty", "steps", "unroll"], TEN),
        [
            *("32 <= x * y <= 1024", "steps % unroll == 0"),
            "(x * tx + 2 * steps) * (y * ty + 2 * steps) * (2 + power) * 4 <= 49152",
            "(x * tx + 2 * steps) * (y * ty + 2 * steps) * (2 + power) * 4 * resident <= 102400",
        ],
    ),
}


def as_lambda(text, knobs):
    """The function that a user would write for this text."""
    return eval("lambda c: " + re.sub(r"[a-z]+", lambda word: f"c.{word[0]}" if word[0] in knobs else word[0], text))


def cpu_seconds(action):
    """The least of three, and what it gave."""
    times = []
    for _ in range(3):
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
    return min(times), result


def job_of(knobs, constraints):
    source = "__global__ void kernel(int* out) { *out = " + " + ".join(knobs) + "; }"
    args = {"out": np.zeros(1, np.int32)}
    return tk.Workload(source, "kernel", args, size=1, knobs=knobs, constraints=constraints)


def first_ask(job):
    (points,) = by_problem(job, allowed_points(job, job.knobs, MACHINE), MACHINE)
    assert points[Search(points.table()).ask()]
    return len(points)


def kernel_tuner_size(knobs, texts):
    from kernel_tuner.searchspace import Searchspace

    return Searchspace({name: list(values) for name, values in knobs.items()}, list(texts), 1024).size


def refuse(job):
    try:
        first_ask(job)
    except ValueError:
        return
    raise AssertionError("it was not refused")


def main():
    has_peer = installed("kernel_tuner")
    for name, (knobs, texts) in SPACES.items():
        peer_s, peer_size = cpu_seconds(partial(kernel_tuner_size, knobs, texts)) if has_peer else (None, None)
        forms = {
            "text": texts,
            "lambdas": [as_lambda(text, knobs) for text in texts],
            "one function": as_lambda(" and ".join(f"({text})" for text in texts), knobs),
        }
        for form, constraints in forms.items():
            taken_s, size = cpu_seconds(partial(first_ask, job_of(knobs, constraints)))
            assert peer_size in (size, None)
            what = f"{name}, {size} of {prod(map(len, knobs.values()))}, as {form}"
            report(what, taken_s, "s of CPU", None if form == "one function" else peer_s)
    eight = dict.fromkeys("abcdefgh", TEN)
    too_large = {
        "too many valid": [f"{first} != {second}" for first, second in pairwise(eight)],
        "a constraint on every knob": " + ".join(eight) + " == 10",
    }
    for cause, constraints in too_large.items():
        report(
            f"refusing 10^8 with {cause}", cpu_seconds(partial(refuse, job_of(eight, constraints)))[0], "s of CPU", 1
        )
