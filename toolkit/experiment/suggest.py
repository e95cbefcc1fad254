"""A launch chosen from occupancy and size, with no timing. docs/studies.md says how it was fitted and scored."""

import re
from math import ceil, log2, prod, sqrt
from typing import Any

from ..jobs.describe import residency
from ..jobs.knobs import extent
from ..jobs.workload import Workload
from ..runtime.errors import CompileError
from ..runtime.kernel import Resources
from ..runtime.variant import Variant, without_comments
from ..schema import GRID_KNOBS
from ..worker.handle import Worker
from .lanes import local_lane
from .session import Session

# Fitted on the OpenMP study's kernels, on an H100. Threads per CU are these times the root of items per CU.
THREADS_PER_ROOT, THREADS_PER_ROOT_SHARING = 16, 8
ITEMS_PER_ROUND, MOST_ROUNDS = 4, 8
BLOCK_SIZES: dict[int, list[Any]] = {
    1: [64, 128, 256, 512, 1024],
    2: [(16, 4), (32, 4), (32, 8), (32, 16)],
    3: [(16, 2, 2), (16, 4, 2), (16, 4, 4)],
}


def _resources(job: Workload, worker: Worker, stop: Any, variant: Variant) -> Resources:
    reply = worker.call("resources", variant)
    if "resources" not in reply:
        raise CompileError(reply["reason"])
    return reply["resources"]


def launch_for(items: int, cus: int, resident: dict[int, float], shares: bool) -> tuple[int, int]:
    """Blocks and block size, given the blocks per CU that fit at each block size.

    More threads shorten each one's loop, and each adds a fixed cost, so the best number grows with the square
    root of the items. That fixed cost is larger in a kernel that `shares` results through LDS.
    """
    wanted = (THREADS_PER_ROOT_SHARING if shares else THREADS_PER_ROOT) * sqrt(items / cus)
    wanted = min(wanted, items / cus)
    preferred = min(max(wanted, 256), 1024) if shares else 256  # fewer blocks have fewer results to combine
    # Enough threads first, then the size nearest the preferred one.
    size = max(resident, key=lambda size: (min(resident[size] * size, max(wanted, 1)), -abs(log2(size / preferred))))
    per_cu = min(max(1, ceil(wanted / size)), resident[size])
    # Several rounds of blocks even out the CUs' finishing times, if a block costs little to start and end.
    rounds = 1 if shares else min(MOST_ROUNDS, max(1, int(items / (cus * resident[size] * size * ITEMS_PER_ROUND))))
    return max(1, min(int(per_cu * rounds * cus), -(-items // size))), size


def suggest(job: Workload, /, **knobs: Any) -> dict[str, Any]:
    """Launch knobs for `tk.measure`, from the compiled kernel's occupancy and the workload's `size`.

    `knobs`, such as macros, are held fixed and returned with the rest. A kernel that never reads the grid's size
    cannot stride over it, so its grid covers `size`.
    """
    if not isinstance(job, Workload):
        raise TypeError(f"suggest takes a tk.Workload, not {type(job).__name__}")
    machine = Session(job).machine
    device, launch = machine.device, job.launches[0]
    assert device
    for name, value in knobs.items():
        job.check_knob(name, value)
    size = job.size_of(job.with_defaults(knobs, machine), device)
    if size is None or launch.blocks is not None or launch.block_size is not None or set(knobs) & set(GRID_KNOBS):
        raise ValueError("suggest chooses the grid from size=, so it needs that, and a grid that is not set already")

    resident, shares, shapes = {}, False, {}
    sizes = [knobs["block_size"]] if "block_size" in knobs else BLOCK_SIZES[len(size)]
    for block in sizes:
        config = job.with_defaults(knobs | {"block_size": block, "blocks": None}, machine)
        if job.unmet_constraint(config, machine):
            continue
        variant, threads = job.variant(config, device), prod(extent("block_size", block))
        used = local_lane(job)(_resources, variant).result()
        dynamic_bytes = job.shared_bytes_of(config, device)
        found = residency(variant, used, threads, dynamic_bytes, device)
        # With no rules for the device, go by the 2048 threads that most CUs hold.
        per_cu = found.blocks_per_cu if found else 2048 // threads
        if per_cu and threads <= min(used.max_block_size, variant.wave.max_block_size):
            resident[threads], shapes[threads] = per_cu, block
            shares |= used.shared_bytes + dynamic_bytes > 0
    if not resident:
        raise ValueError(f"{job.title} cannot launch on {device.name} with a block size of any of {sizes}")
    blocks, threads = launch_for(prod(size), device.count(), resident, shares)
    strides = len(size) == 1 and re.search(r"\b(gridDim|grid_threads)\b", without_comments(job.source))
    return knobs | {"block_size": shapes[threads], "blocks": blocks if strides else None}
