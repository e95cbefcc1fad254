"""The grid that LLVM's OpenMP offload runtime picks, under five rule sets. Sources: docs/rules.md."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec
from .openmp_region import TargetRegion
from .targets import MAX_BLOCK_SIZE
from .validate import ceil_div, one_of, whole
from .variables import not_modelled

OPENMP_RULES = ("llvm", "rocm-before", "rocm-merged", "rocm-after", "llvm-converged")
OPENMP_MODES = ("spmd", "no-loop", "big-jump-loop", "generic", "generic-spmd", "bare")
SCALAR_REDUCTION_BYTES = 32
_JUMP_MAX_BLOCKS = 1048576
_AMDGPU = "LIBOMPTARGET_AMDGPU_"
_LOW_BLOCKS = "LIBOMPTARGET_BLOCKS_FOR_LOW_TRIP_COUNT"
# `rocm-before` has options whose grids depend on what only the compiler knows.
_NOT_MODELLED = (
    *(f"OMPX_{kind}_OCCUPANCY_BASED_OPT" for kind in ("SPMD", "GENERIC_SPMD", "BIGJUMPLOOP", "XTEAMREDUCTION")),
    "LIBOMPTARGET_TRAFFIC_AWARE_GRID",
)
_ONE_EACH = "one thread for each iteration"


class OpenmpGrid(NamedTuple):
    """The launch of one OpenMP `target` region, as `openmp_grid` models it.

    Attributes:
        blocks: The blocks in the grid, which OpenMP calls teams.
        block_size: Threads per block.
        inferred: Whether the rule set was reconstructed and not read from source, as `"rocm-merged"` was.
        steps: The decisions that led to this grid and the variables that were read, in words and in order.
    """

    blocks: int
    block_size: int
    inferred: bool
    steps: tuple[str, ...]


def _low_trip_blocks(region: TargetRegion) -> int:
    """`rocm-after`'s opt-in handling of short loops."""
    blocks = region.choose(region.covering(), _ONE_EACH)
    if region.mode == "no-loop":
        return blocks
    is_spmd = region.mode == "spmd"
    if region.num_teams:
        requested = region.num_teams if is_spmd else min(region.num_teams, blocks)
        blocks = region.choose(requested, "num_teams")
    elif requested := region.variable(_LOW_BLOCKS, 0):
        most_with_work = ceil_div(region.trip_count, region.min_threads())
        blocks = region.choose(min(requested, most_with_work), "set for low trip counts")
    if not is_spmd:
        blocks = region.cap(blocks, _JUMP_MAX_BLOCKS, "the big-jump limit")
    return region.limited(blocks)


def _reduction_blocks(region: TargetRegion, rules: str) -> int | None:
    """The converged rule for cross-team reductions, where it applies."""
    large = region.reduction_bytes > SCALAR_REDUCTION_BYTES
    is_spmd_reduction = region.mode == "spmd" and region.reduction_bytes
    if not (large or is_spmd_reduction):
        return None
    usual_waves = 16 if region.device.vendor == "amd" else 0
    waves = region.variable("LIBOMPTARGET_TEAMS_REDUCTION_WAVES_PER_CU", 0) or usual_waves
    if not waves:
        return None
    if region.with_work() < region.cus and rules != "rocm-merged":
        region.steps.append("too few iterations for a block on every CU, so the reduction rule is skipped")
        return None
    if large:
        blocks = region.choose(region.cus, "1 per CU for a large reduction")
    else:
        per_cu = max(1, waves // region.waves())
        blocks = region.choose(region.cus * per_cu, f"{waves} waves per CU for a scalar reduction")
    return region.limited(region.cap(blocks, region.with_work(), "the blocks that have work"))


def _covering_blocks(region: TargetRegion, rules: str) -> int:
    """The converged rule for no-loop and big-jump-loop kernels."""
    if rules == "rocm-after":
        region.spread()
    blocks = region.choose(region.covering(), _ONE_EACH)
    if region.mode == "no-loop":
        return blocks
    return region.limited(region.cap(blocks, _JUMP_MAX_BLOCKS, "the big-jump limit"))


def _generic_spmd_blocks(region: TargetRegion, rules: str) -> int:
    """The converged rule for generic-SPMD kernels."""
    per_cu = 0
    if region.device.vendor == "amd":
        fallback = 6 if rules == "llvm-converged" else region.variable(_AMDGPU + "GENERIC_SPMD_TEAMS_PER_CU", 6)
        per_cu = region.variable("LIBOMPTARGET_GENERIC_SPMD_TEAMS_PER_CU", fallback)
    blocks = region.reuse(region.wanted(), region.cus * per_cu or region.default_blocks())
    if not region.thread_limit:
        blocks = region.trade(blocks)
    return region.limited(blocks)


def _upstream_family(region: TargetRegion, rules: str) -> int:
    """`llvm`, and the three converged rule sets that grew from it."""
    region.start()
    if rules == "rocm-after":
        low_trip = region.variable(_AMDGPU + "LOW_TRIPCOUNT", 0)
        if region.is_low_trip_loop(low_trip):
            region.halve(low_trip)
            return _low_trip_blocks(region)
    if region.num_teams:
        return region.limited(region.choose(region.num_teams, "num_teams"))
    if region.mode in ("no-loop", "big-jump-loop"):
        return _covering_blocks(region, rules)
    if rules != "llvm":
        for_reduction = _reduction_blocks(region, rules)
        if for_reduction is not None:
            return for_reduction
        if region.mode == "generic-spmd":
            return _generic_spmd_blocks(region, rules)
    if region.mode == "spmd":
        region.spread()
    return region.limited(region.reuse(region.wanted(), region.default_blocks()))


def _before_threads(region: TargetRegion, reduction: bool, low_trip: int) -> None:
    most = region.max_threads
    if region.mode in ("no-loop", "big-jump-loop"):
        region.resize(min(most, region.env_threads or region.thread_limit or most), "the largest size allowed")
    elif reduction:
        for_product = 256 if "MI308X" in region.device.name.upper() else 512
        default = region.variable(_AMDGPU + "XTEAM_BLOCKSIZE", for_product)
        requests = (region.env_threads, region.thread_limit, default, most)
        region.resize(next(size for size in requests if 1 <= size <= most), "the reduction's block size")
    else:
        region.start()
    usual = 512 if reduction else 256
    if region.is_low_trip_loop(low_trip) and region.threads in (most, usual):
        region.halve(low_trip)


def _before_override(region: TargetRegion, low_trip: int) -> int:
    """The blocks that the environment sets for a short loop; 0 if it sets none."""
    if not 0 < region.trip_count <= low_trip:
        return 0
    if waves := region.variable("LIBOMPTARGET_WAVES_PER_CU_FOR_LOW_TRIP_COUNT", 0):
        blocks = region.cus * max(1, waves // ceil_div(region.min_threads(), 64))
    else:
        blocks = region.variable(_LOW_BLOCKS, 0)
    if not blocks:
        return 0
    return min(blocks, ceil_div(region.trip_count, region.min_threads()))


def _before_reduction_per_cu(region: TargetRegion) -> int:
    # The runtime goes by product name here, not by target.
    name = region.device.name.upper()
    unadjusted = "MI210" in name or "MI250" in name or "MI308X" in name
    adjust = region.variable(_AMDGPU + "ADJUST_XTEAM_RED_TEAMS", 0 if unadjusted else 1)
    if adjust != 1:
        return adjust or region.variable(_AMDGPU + "XTEAM_RED_TEAMS_PER_CU", 0) or 1
    if region.waves() > 16:
        raise ValueError(
            f"rocm-before would launch 0 blocks for a reduction with {region.threads} threads of wave "
            f"{region.device.wave_size}: use at most {16 * region.device.wave_size} threads"
        )
    return 16 // region.waves()


def _before_capped_covering(region: TargetRegion, reduction: bool) -> int:
    """A thread for each iteration, up to the usual limit of a reduction or a big-jump loop."""
    if reduction:
        per_cu = _before_reduction_per_cu(region)
    else:
        per_cu = region.variable(_AMDGPU + "BIG_JUMP_LOOP_TEAMS_PER_CU", 0)
    if per_cu:
        most, why = region.cus * per_cu, f"{per_cu} per CU"
    else:
        most = region.variable(_AMDGPU + "BIG_JUMP_LOOP_MAX_TOTAL_TEAMS", _JUMP_MAX_BLOCKS, least=1)
        why = "the big-jump limit"
    return region.cap(region.choose(region.covering(), _ONE_EACH), most, why)


def _before_reduction_or_jump(region: TargetRegion, reduction: bool, hardware: int, override: int) -> int:
    request = region.num_teams or region.env_teams
    if 0 < request <= hardware:
        granted = request if reduction else min(request, region.covering())
        blocks = region.choose(granted, "as requested")
    elif override:
        blocks = region.choose(override, "set for low trip counts")
    else:
        blocks = _before_capped_covering(region, reduction)
    if reduction:
        most_per_cu = min(32, 2048 // region.max_threads)
        return region.cap(blocks, region.cus * most_per_cu, "the reduction's ceiling")
    return region.cap(blocks, hardware, "the hardware's grid limit")


def _rocm_before(region: TargetRegion) -> int:
    reduction = region.mode == "spmd" and region.reduction_bytes > 0
    low_trip = region.variable(_AMDGPU + "LOW_TRIPCOUNT", 9000)
    _before_threads(region, reduction, low_trip)
    if region.mode == "no-loop":
        return region.choose(region.covering(), _ONE_EACH)
    hardware = region.hardware_limit(region.threads)
    override = _before_override(region, low_trip)
    if reduction or region.mode == "big-jump-loop":
        return _before_reduction_or_jump(region, reduction, hardware, override)
    if region.num_teams:
        return region.cap(region.choose(region.num_teams, "num_teams"), hardware, "the hardware's grid limit")
    if override:
        return region.choose(override, "set for low trip counts")
    generic_spmd = region.mode == "generic-spmd"
    per_cu = region.variable(_AMDGPU + "GENERIC_SPMD_TEAMS_PER_CU", 6) if generic_spmd else 0
    default = region.cus * per_cu or region.default_blocks()
    if region.variable(_AMDGPU + "ADJUST_TEAMS", 0):
        default = default * ceil_div(256, region.device.wave_size) // region.waves()
    blocks = region.reuse(region.wanted(), default)
    may_trade = generic_spmd and not (region.thread_limit or region.env_teams)
    if may_trade and region.variable(_AMDGPU + "GENERIC_SPMD_USE_SMALL_BLOCKSIZE", 1):
        blocks = region.trade(blocks)
    return region.limited(blocks)


def _check_kernel(device: DeviceSpec, rules: str, mode: str, reduction_bytes: int) -> None:
    if device.vendor == "emulator":
        raise ValueError("OpenMP's rules are for AMD and NVIDIA GPUs, not the emulator: try tk.spec('MI300X')")
    if mode == "big-jump-loop" and not (rules.startswith("rocm") and device.vendor == "amd"):
        raise ValueError(
            f"mode='big-jump-loop' exists only in ROCm on AMD, not in {rules} on {device.name}: use 'spmd'"
        )
    if reduction_bytes and mode not in ("spmd", "generic", "generic-spmd"):
        raise ValueError(f"reduction_bytes={reduction_bytes} needs mode 'spmd', 'generic' or 'generic-spmd'")


def _compiled_sizes(
    amd: bool, rules: str, mode: str, reduction_bytes: int, thread_limit: int, most: int | None, preferred: int | None
) -> tuple[int, int]:
    """The kernel's largest and preferred block sizes, with the compiler's usual choice for one that is not given."""
    rocm = amd and rules.startswith("rocm")
    if preferred is not None:
        usual = whole("preferred_threads", preferred, 1)
    elif rocm and reduction_bytes:
        usual = 512
    else:
        usual = 256 if amd else 128
    if most is not None:
        most = whole("max_threads", most, 1)
    elif thread_limit:
        most = MAX_BLOCK_SIZE
    else:
        most = usual
    if most > MAX_BLOCK_SIZE:
        raise ValueError(f"max_threads={most} is above the limit of {MAX_BLOCK_SIZE}")
    if preferred is not None or not rocm:
        return most, usual
    return most, 256 if mode == "generic-spmd" else most


def openmp_grid(
    device: DeviceSpec | str,
    rules: str = "rocm-after",
    mode: str = "spmd",
    trip_count: int = 0,
    *,
    reduction_bytes: int = 0,
    num_teams: int = 0,
    thread_limit: int = 0,
    max_threads: int | None = None,
    preferred_threads: int | None = None,
    env: Mapping[str, str] | None = None,
) -> OpenmpGrid:
    """The blocks and threads that OpenMP's offload runtime would give one `target` region, as an `OpenmpGrid`.

    Args:
        device: An AMD or NVIDIA GPU: a `DeviceSpec` with a CU count, or a product's name.
        rules: The runtime's version: `"llvm"`, `"rocm-before"`, `"rocm-merged"`, `"rocm-after"` (the default) or
            `"llvm-converged"`. docs/rules.md says what each is.
        mode: How the region was compiled: `"spmd"` (the default), `"no-loop"`, `"big-jump-loop"` (ROCm on AMD
            only), `"generic"`, `"generic-spmd"`, or `"bare"`, which needs both clauses and uses them as given.
        trip_count: The iterations of the loop that the teams share. The default of 0 means unknown.
        reduction_bytes: The size of a reduction across teams: scalar up to 32 bytes, and large above. The default
            of 0 means that there is none.
        num_teams: The `num_teams` clause, in blocks. The default of 0 means that it is absent.
        thread_limit: The `thread_limit` clause, in threads per block. The default of 0 means that it is absent.
        max_threads: The largest block that the kernel was compiled for, up to 1024. By default it is 1024 under a
            `thread_limit`, or else `preferred_threads` if that is given, or else the usual size: 256 on AMD,
            512 for a reduction in ROCm on AMD, and 128 on NVIDIA.
        preferred_threads: The block size that the compiler asks for. By default it is the usual size, but in ROCm
            on AMD it is `max_threads`, or 256 for `"generic-spmd"`.
        env: Where to read `OMP_NUM_TEAMS`, `OMP_TEAMS_THREAD_LIMIT` and the `LIBOMPTARGET_` variables;
            `os.environ` by default.

    Example:
        >>> grid = tk.openmp_grid("MI300X", trip_count=10**7, reduction_bytes=8, env={})
        >>> grid.blocks, grid.block_size
        (608, 512)
    """
    device = spec(device)
    one_of("rules", rules, OPENMP_RULES)
    one_of("mode", mode, OPENMP_MODES)
    reduction_bytes = whole("reduction_bytes", reduction_bytes)
    _check_kernel(device, rules, mode, reduction_bytes)
    if mode == "bare":
        clauses = whole("num_teams", num_teams, 1), whole("thread_limit", thread_limit, 1)
        return OpenmpGrid(*clauses, False, ("ompx_bare uses both clauses as given",))

    amd = device.vendor == "amd"
    max_threads, preferred_threads = _compiled_sizes(
        amd, rules, mode, reduction_bytes, thread_limit, max_threads, preferred_threads
    )
    region = TargetRegion(
        device,
        device.count(),
        mode,
        whole("trip_count", trip_count),
        reduction_bytes,
        whole("num_teams", num_teams),
        whole("thread_limit", thread_limit),
        max_threads,
        preferred_threads,
        device.max_grid_threads,
        os.environ if env is None else env,
        ["rocm-merged is inferred from a later commit's message"] if rules == "rocm-merged" else [],
    )
    region.env_teams = region.variable("OMP_NUM_TEAMS", 0, least=None)
    region.env_threads = region.variable("OMP_TEAMS_THREAD_LIMIT", 0, least=None)
    if rules != "rocm-before":
        blocks = _upstream_family(region, rules)
    elif amd:
        region.max_grid_threads -= region.max_grid_threads % 1024
        blocks = _rocm_before(region)
        region.steps += not_modelled(region.env, _NOT_MODELLED)
    else:
        region.steps.append("on NVIDIA, rocm-before is assumed to follow llvm")
        blocks = _upstream_family(region, "llvm")
    if not 0 < blocks < 2**32:
        raise ValueError(f"{rules} would ask for {blocks} blocks, but the runtime can count only 1 to {2**32 - 1}")
    return OpenmpGrid(blocks, region.threads, rules == "rocm-merged", tuple(dict.fromkeys(region.steps)))
