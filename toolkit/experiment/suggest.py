"""A launch chosen from occupancy and size, with no timing. docs/searching.md says how it was fitted and scored."""

from math import ceil, log2, prod, sqrt
from typing import Any

from ..geometry.validate import ceil_div, extent
from ..jobs.kernel.describe import residency
from ..jobs.kernel.knob_rules import USUAL_VALUES
from ..jobs.kernel.launches import block_from_axes
from ..jobs.kernel.workload import Workload
from ..results.rows import GRID_KNOBS, Knobs
from ..runtime.errors import Infeasible
from ..worker.kernel.requests import ResourcesOf
from ..worker.machine import Machine
from .queues import local_queue
from .session import Session

# Fitted on the OpenMP study's kernels, on an H100. Threads per CU are these times the root of items per CU.
THREADS_PER_ROOT, LEAST_THREADS_PER_ROOT = 16, 8
SCALAR_SHARED_BYTES = 256  # the LDS of a block that combines one number from each wave
ITEMS_PER_ROUND, MOST_ROUNDS = 4, 8
BLOCK_SIZES: dict[int, list[int | tuple[int, ...]]] = {  # by the dimensions of a workload's size
    1: USUAL_VALUES["block_size"],
    2: [(16, 4), (32, 4), (32, 8), (32, 16)],
    3: [(16, 2, 2), (16, 4, 2), (16, 4, 4)],
}


def _fit(job: Workload, config: Knobs, machine: Machine) -> tuple[float, int]:
    """The blocks that a CU holds of this configuration, and each one's bytes of LDS. None fit if it cannot launch."""
    device, planner = machine.gpu, job.planner
    if job.unmet_constraint(config, machine):
        return 0, 0
    try:
        variant = planner.variant(config, device)
        steps, _ = planner.steps(config, device)
        step = steps[0]
        variant.wave.require(planner.source.uses_wave_header, prod(step.block))
        used = local_queue(job)(lambda _, worker, __: worker.call(ResourcesOf(variant))).result()
    except Infeasible:
        return 0, 0
    threads, shared_bytes = prod(step.block), used.shared_bytes + step.shared_bytes
    if threads > used.max_block_size or shared_bytes > machine.max_shared_bytes:
        return 0, 0
    found = residency(variant, used, threads, step.shared_bytes, device)
    # With no rules for the device, go by the 2048 threads that most CUs hold.
    blocks_per_cu = found.blocks_per_cu if found else 2048 // threads
    return blocks_per_cu, shared_bytes


def _threads_per_root(shared_bytes: int) -> float:
    """The more that a block combines in LDS, the more each thread costs. Eight numbers halve the best count."""
    scalars = max(shared_bytes / SCALAR_SHARED_BYTES, 1)
    return max(THREADS_PER_ROOT / scalars ** (1 / 3), LEAST_THREADS_PER_ROOT)


def launch_for(items: int, cus: int, resident: dict[int, float], shared_bytes: int) -> tuple[int, int]:
    """Blocks and block size, given the blocks per CU that fit at each block size.

    More threads shorten each one's loop, and each adds a fixed cost, so the best number grows with the square
    root of the items. A kernel that uses LDS is taken to end by combining its threads' results there.
    """
    items_per_cu, shares = items / cus, shared_bytes > 0
    wanted = min(_threads_per_root(shared_bytes) * sqrt(items_per_cu), items_per_cu)  # threads per CU
    preferred = min(max(wanted, 256), 1024) if shares else 256  # fewer blocks have fewer results to combine

    def merit(size: int) -> tuple[float, float]:
        """Enough threads first, then the size nearest the preferred one."""
        useful_threads = min(resident[size] * size, max(wanted, 1))
        return useful_threads, -abs(log2(size / preferred))

    size = max(resident, key=merit)
    per_cu = min(max(1, ceil(wanted / size)), resident[size])
    # Several rounds of blocks even out the CUs' finishing times, if a block costs little to start and end.
    rounds = 1
    if not shares:
        items_in_round = cus * resident[size] * size * ITEMS_PER_ROUND
        rounds = min(MOST_ROUNDS, max(1, int(items / items_in_round)))
    blocks = min(int(per_cu * rounds * cus), ceil_div(items, size))
    return max(1, blocks), size


def suggest(job: Workload, /, **knobs: Any) -> dict[str, Any]:
    """Launch knobs for `measure`, from the compiled kernel's occupancy and the workload's `size`, with no timing.

    The result is `knobs` with `block_size` and `blocks`. For a kernel with no loop that strides over the grid, and
    for a 2-D or 3-D size, `blocks` is None, which means a grid that covers `size`.

    Args:
        job: A `Workload` that has a `size`, and whose `Launch` sets neither the grid nor the block.
        **knobs: Values to hold fixed, such as macros, `wave_size` or `block_size`. None of them may set the grid.

    Example:
        >>> job = tk.reduction(1000)
        >>> tk.measure(job, **tk.suggest(job)).status
        'ok'
    """
    if not isinstance(job, Workload):
        raise TypeError(f"suggest takes a tk.Workload, not {type(job).__name__}")
    machine = Session(job).machine
    device, launch = machine.gpu, job.planner.launches[0]
    for name, value in knobs.items():
        job.check_knob(name, value)
    size = job.planner.size_of(job.with_defaults(knobs, machine), device)
    set_by_launch = launch.blocks is not None or launch.block_size is not None
    set_by_knobs = any(name in GRID_KNOBS for name in knobs)
    if set_by_launch or set_by_knobs:
        raise ValueError(f"{'the knobs set' if set_by_knobs else 'its Launch sets'} {job.title}'s launch already")
    if size is None:
        raise ValueError(f"suggest chooses the grid from the number of items: give {job.title} a size=")

    resident, shapes = {}, {}  # both by threads per block
    most_shared_bytes = 0
    given_block = knobs.get("block_size") or block_from_axes(knobs)
    sizes = [given_block] if given_block else BLOCK_SIZES[len(size)]
    for block in sizes:
        config = job.with_defaults(knobs | {"block_size": block, "blocks": None}, machine)
        per_cu, shared_bytes = _fit(job, config, machine)
        if per_cu:
            threads = prod(extent("block_size", block))
            resident[threads], shapes[threads] = per_cu, block
            most_shared_bytes = max(most_shared_bytes, shared_bytes)
    if not resident:
        raise ValueError(f"{job.title} cannot launch on {device.name} with a block size of any of {sizes}")
    blocks, threads = launch_for(prod(size), device.count(), resident, most_shared_bytes)
    strides = len(size) == 1 and job.planner.habits(job.with_defaults(knobs, machine)).strides
    return knobs | {"block_size": shapes[threads], "blocks": blocks if strides else None}
