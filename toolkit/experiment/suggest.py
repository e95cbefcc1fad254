"""A launch chosen from occupancy and size, with no timing. docs/studies.md says how it was fitted and scored."""

from math import ceil, log2, prod, sqrt
from typing import Any

from ..geometry.validate import extent
from ..jobs.kernel.describe import residency
from ..jobs.kernel.launches import block_from_axes
from ..jobs.kernel.workload import Workload
from ..results.rows import GRID_KNOBS
from ..runtime.errors import Infeasible
from ..worker.kernel.requests import ResourcesOf
from ..worker.machine import Machine
from .queues import local_queue
from .session import Session

# Fitted on the OpenMP study's kernels, on an H100. Threads per CU are these times the root of items per CU.
THREADS_PER_ROOT, THREADS_PER_ROOT_SHARING = 16, 8
ITEMS_PER_ROUND, MOST_ROUNDS = 4, 8
BLOCK_SIZES: dict[int, list[Any]] = {
    1: [64, 128, 256, 512, 1024],
    2: [(16, 4), (32, 4), (32, 8), (32, 16)],
    3: [(16, 2, 2), (16, 4, 2), (16, 4, 4)],
}


def _fit(job: Workload, config: dict[str, Any], machine: Machine) -> tuple[float, bool]:
    """The blocks that a CU holds of this configuration, and whether they use LDS. None fit if it cannot launch."""
    device, planner = machine.gpu, job.planner
    if job.unmet_constraint(config, machine):
        return 0, False
    try:
        variant, step = planner.variant(config, device), planner.steps(config, device)[0][0]
        variant.wave.require(planner.source.uses_wave_header, prod(step.block))
        used = local_queue(job)(lambda _, worker, __: worker.call(ResourcesOf(variant))).result()
    except Infeasible:
        return 0, False
    threads, shared_bytes = prod(step.block), used.shared_bytes + step.shared_bytes
    if threads > used.max_block_size or shared_bytes > machine.max_shared_bytes:
        return 0, False
    found = residency(variant, used, threads, step.shared_bytes, device)
    # With no rules for the device, go by the 2048 threads that most CUs hold.
    return found.blocks_per_cu if found else 2048 // threads, shared_bytes > 0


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

    `knobs`, such as macros, are held fixed and returned with the rest. A kernel with no loop that strides
    over the grid gets a grid that covers `size`.
    """
    if not isinstance(job, Workload):
        raise TypeError(f"suggest takes a tk.Workload, not {type(job).__name__}")
    machine = Session(job).machine
    device, launch = machine.gpu, job.planner.launches[0]
    for name, value in knobs.items():
        job.check_knob(name, value)
    size = job.planner.size_of(job.with_defaults(knobs, machine), device)
    if size is None or launch.blocks is not None or launch.block_size is not None or set(knobs) & set(GRID_KNOBS):
        raise ValueError("suggest chooses the grid from size=, so it needs that, and a grid that is not set already")

    resident, shares, shapes = {}, False, {}
    given_block = knobs.get("block_size") or block_from_axes(knobs)
    sizes = [given_block] if given_block else BLOCK_SIZES[len(size)]
    for block in sizes:
        per_cu, uses_lds = _fit(job, job.with_defaults(knobs | {"block_size": block, "blocks": None}, machine), machine)
        if per_cu:
            threads = prod(extent("block_size", block))
            resident[threads], shapes[threads] = per_cu, block
            shares |= uses_lds
    if not resident:
        raise ValueError(f"{job.title} cannot launch on {device.name} with a block size of any of {sizes}")
    blocks, threads = launch_for(prod(size), device.count(), resident, shares)
    strides = len(size) == 1 and job.planner.habits(job.with_defaults(knobs, machine)).strides
    return knobs | {"block_size": shapes[threads], "blocks": blocks if strides else None}
