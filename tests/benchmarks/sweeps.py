"""A checked sweep of 50 saxpy configurations beside Kernel Tuner, recovery from a fault, and occupancy."""

import time
import uuid
from functools import partial
from itertools import product

import numpy as np

import toolkit as tk

from .common import SAXPY, installed, report, saxpy, saxpy_data, seconds

BLOCK_SIZES, BLOCKS_PER_CU = [64, 128, 256, 512, 1024], [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]


def ours(source, data):
    table = tk.sweep(saxpy(*data, source), block_size=BLOCK_SIZES, blocks_per_cu=BLOCKS_PER_CU)
    assert set(table.status) == {"ok"}


def theirs(source, data, checked=True):
    from kernel_tuner import tune_kernel

    x, y, expected = data
    cus = tk.device().compute_units
    results, _ = tune_kernel(
        "saxpy",
        source,
        lambda knobs: knobs["per_cu"] * cus,
        [y, x, np.float32(0.5), np.int64(x.size)],
        {"block_size_x": BLOCK_SIZES, "per_cu": BLOCKS_PER_CU},
        grid_div_x=[],
        answer=[expected, None, None, None] if checked else None,
        lang="cupy",
        quiet=True,
    )
    assert len(results) == 50


def fresh_source():
    """No compile cache has seen this."""
    return SAXPY.replace("{", f"{{ int unique_{uuid.uuid4().hex};", 1)


def against_kernel_tuner():
    for run in (ours, theirs):
        run(SAXPY, saxpy_data(1000))
    for power, cold_target in ((20, 20), (26, 10)):
        data, source = saxpy_data(2**power), fresh_source()
        for caches, target in (("cold", cold_target), ("warm", 2)):
            our_s = np.median(
                [seconds(partial(ours, fresh_source() if caches == "cold" else SAXPY, data)) for _ in range(3)]
            )
            their_s = seconds(partial(theirs, source, data))
            report(
                f"2^{power}, {caches} compile caches",
                their_s / our_s,
                "x",
                at_least=target,
                ours_s=our_s,
                theirs_s=their_s,
            )
        our_s, their_s = (
            np.median([seconds(run) for _ in range(9 if power == 20 else 1)])
            for run in (partial(ours, SAXPY, data), partial(theirs, source, data, False))
        )
        what, at_most = f"2^{power}, warm, over Kernel Tuner's unchecked", 1.5 if power == 20 else None
        report(what, our_s / their_s, "x", at_most, ours_s=our_s, theirs_s=their_s)


def recovery():
    source = 'extern "C" __global__ void k(int* y) { y[AT] = 1; }'
    job = tk.Workload(source, "k", {"y": np.zeros(1, "i")}, size=1, expect={"y": 1})
    assert tk.measure(job, AT=0).status == "ok"
    start = time.perf_counter()
    assert [tk.measure(job, AT=at).status for at in (2**40, 0)] == ["crashed", "ok"]
    report("a faulting row and the next one", time.perf_counter() - start, "s", 2)


def occupancy_against_the_driver():
    import cupy

    from toolkit.jobs.kernel.describe import residency
    from toolkit.runtime.choice import select_backend
    from toolkit.studies.compiled import shipped_variants

    backend, agreed = select_backend(), []
    for wave_size in (32, 64):
        variants = shipped_variants(backend.device, wave_size)
        labels = [
            "sum reduction",
            "OpenMP reduction PAYLOAD_BYTES=64",
            *(f"RCCL reduce-copy UNROLL={u}" for u in (1, 4, 8)),
        ]
        for label in labels[: 5 if wave_size == 32 else 2]:
            kernel = backend.compile(variants[label])[0]
            for threads, dynamic_bytes in product(
                (32, 64, 100, 256, 448, 640, 1024), (0, 1000, 20_000, 44_000, 120_000)
            ):
                backend.allow_shared(kernel, dynamic_bytes)
                driver = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                    kernel.launch.ptr, threads, dynamic_bytes
                )
                model = residency(variants[label], kernel.resources, threads, dynamic_bytes, backend.device)
                agreed.append(model.blocks_per_unit == driver)
    report("occupancies equal to the driver's", sum(agreed), f"of {len(agreed)}", at_least=len(agreed))


def main():
    recovery()
    if tk.device().vendor == "nvidia":  # CuPy cannot ask HIP
        occupancy_against_the_driver()
    if installed("kernel_tuner"):
        against_kernel_tuner()
