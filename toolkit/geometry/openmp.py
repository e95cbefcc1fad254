"""The grid that LLVM's OpenMP offload runtime picks, under five rule sets. Sources: docs/rules.md."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec
from .openmp_region import TargetRegion
from .targets import MAX_BLOCK_SIZE
from .validate import ceil_div, one_of, whole

OPENMP_RULES = ("llvm", "rocm-before", "rocm-merged", "rocm-after", "llvm-converged")
OPENMP_MODES = ("spmd", "no-loop", "big-jump-loop", "generic", "generic-spmd", "bare")
SCALAR_REDUCTION_BYTES = 32
_JUMP_MAX_BLOCKS = 1048576
_AMDGPU = "LIBOMPTARGET_AMDGPU_"
_LOW_BLOCKS = "LIBOMPTARGET_BLOCKS_FOR_LOW_TRIP_COUNT"
_ONE_EACH = "one thread for each iteration"


class OpenmpGrid(NamedTuple):
    blocks: int
    block_size: int
    inferred: bool  # the rule set was reconstructed, not read from source
    steps: tuple[str, ...]  # why, in words


def _low_trip_blocks(region: TargetRegion) -> int:
    """`rocm-after`'s opt-in handling of short loops."""
    covering = region.choose(region.covering(), _ONE_EACH)
    if region.mode == "no-loop":
        return covering
    blocks = covering
    if region.num_teams:
        blocks = region.choose(
            region.num_teams if region.mode == "spmd" else min(region.num_teams, covering), "num_teams"
        )
    elif low := region.variable(_LOW_BLOCKS, 0):
        blocks = region.choose(min(low, ceil_div(region.trip_count, region.min_threads())), "set for low trip counts")
    return region.limited(
        blocks if region.mode == "spmd" else region.cap(blocks, _JUMP_MAX_BLOCKS, "the big-jump limit")
    )


def _reduction_blocks(region: TargetRegion, rules: str) -> int | None:
    """The converged rule for cross-team reductions, where it applies."""
    large = region.reduction_bytes > SCALAR_REDUCTION_BYTES
    if not (large or (region.mode == "spmd" and region.reduction_bytes)):
        return None
    waves = region.variable("LIBOMPTARGET_TEAMS_REDUCTION_WAVES_PER_CU", 0) or (
        16 if region.device.vendor == "amd" else 0
    )
    if not waves:
        return None
    if region.with_work() < region.cus and rules != "rocm-merged":
        region.steps.append("too few iterations for a block on every CU, so the reduction rule is skipped")
        return None
    if large:
        blocks = region.choose(region.cus, "1 per CU for a large reduction")
    else:
        blocks = region.choose(
            region.cus * max(1, waves // region.waves()), f"{waves} waves per CU for a scalar reduction"
        )
    return region.limited(region.cap(blocks, region.with_work(), "the blocks that have work"))


def _upstream_family(region: TargetRegion, rules: str) -> int:
    """`llvm`, and the three converged rule sets that grew from it."""
    region.start()
    if rules == "rocm-after" and region.is_low_trip_loop(low_trip := region.variable(_AMDGPU + "LOW_TRIPCOUNT", 0)):
        region.halve(low_trip)
        return _low_trip_blocks(region)
    if region.num_teams:
        return region.limited(region.choose(region.num_teams, "num_teams"))
    if region.mode in ("no-loop", "big-jump-loop"):
        if rules == "rocm-after":
            region.spread()
        blocks = region.choose(region.covering(), _ONE_EACH)
        return (
            blocks
            if region.mode == "no-loop"
            else region.limited(region.cap(blocks, _JUMP_MAX_BLOCKS, "the big-jump limit"))
        )
    if rules != "llvm" and (for_reduction := _reduction_blocks(region, rules)) is not None:
        return for_reduction
    if region.mode == "spmd":
        region.spread()
    if rules == "llvm" or region.mode != "generic-spmd":
        return region.limited(region.reuse(region.wanted(), region.default_blocks()))
    per_cu = 0
    if region.device.vendor == "amd":
        fallback = 6 if rules == "llvm-converged" else region.variable(_AMDGPU + "GENERIC_SPMD_TEAMS_PER_CU", 6)
        per_cu = region.variable("LIBOMPTARGET_GENERIC_SPMD_TEAMS_PER_CU", fallback)
    blocks = region.reuse(region.wanted(), region.cus * per_cu or region.default_blocks())
    return region.limited(blocks if region.thread_limit else region.trade(blocks))


def _before_threads(region: TargetRegion, reduction: bool, low_trip: int) -> None:
    most = region.max_threads
    if region.mode in ("no-loop", "big-jump-loop"):
        region.resize(min(most, region.env_threads or region.thread_limit or most), "the largest size allowed")
    elif reduction:
        default = region.variable(_AMDGPU + "XTEAM_BLOCKSIZE", 256 if "MI308X" in region.device.name.upper() else 512)
        requests = (region.env_threads, region.thread_limit, default, most)
        region.resize(next(size for size in requests if 1 <= size <= most), "the reduction's block size")
    else:
        region.start()
    if region.is_low_trip_loop(low_trip) and region.threads in (most, 512 if reduction else 256):
        region.halve(low_trip)


def _before_override(region: TargetRegion, low_trip: int) -> int:
    if not 0 < region.trip_count <= low_trip:
        return 0
    if waves := region.variable("LIBOMPTARGET_WAVES_PER_CU_FOR_LOW_TRIP_COUNT", 0):
        blocks = region.cus * max(1, waves // ceil_div(region.min_threads(), 64))
    else:
        blocks = region.variable(_LOW_BLOCKS, 0)
    return blocks and min(blocks, ceil_div(region.trip_count, region.min_threads()))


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


def _rocm_before(region: TargetRegion) -> int:
    reduction = region.mode == "spmd" and region.reduction_bytes > 0
    low_trip = region.variable(_AMDGPU + "LOW_TRIPCOUNT", 9000)
    _before_threads(region, reduction, low_trip)
    if region.mode == "no-loop":
        return region.choose(region.covering(), _ONE_EACH)
    hardware = region.hardware_limit(region.threads)
    override = _before_override(region, low_trip)
    if reduction or region.mode == "big-jump-loop":
        request = region.num_teams or region.env_teams
        if 0 < request <= hardware:
            blocks = region.choose(request if reduction else min(request, region.covering()), "as requested")
        elif override:
            blocks = region.choose(override, "set for low trip counts")
        else:
            per_cu = (
                _before_reduction_per_cu(region)
                if reduction
                else region.variable(_AMDGPU + "BIG_JUMP_LOOP_TEAMS_PER_CU", 0)
            )
            most = region.cus * per_cu or region.variable(
                _AMDGPU + "BIG_JUMP_LOOP_MAX_TOTAL_TEAMS", _JUMP_MAX_BLOCKS, least=1
            )
            blocks = region.cap(
                region.choose(region.covering(), _ONE_EACH),
                most,
                f"{per_cu} per CU" if per_cu else "the big-jump limit",
            )
        if reduction:
            return region.cap(blocks, region.cus * min(32, 2048 // region.max_threads), "the reduction's ceiling")
        return region.cap(blocks, hardware, "the hardware's grid limit")
    if region.num_teams:
        return region.cap(region.choose(region.num_teams, "num_teams"), hardware, "the hardware's grid limit")
    if override:
        return region.choose(override, "set for low trip counts")
    generic_spmd = region.mode == "generic-spmd"
    default = (
        generic_spmd and region.cus * region.variable(_AMDGPU + "GENERIC_SPMD_TEAMS_PER_CU", 6)
    ) or region.default_blocks()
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
    """The blocks and threads of one `target` region. A clause or trip count of 0 is absent or unknown.

    `max_threads` and `preferred_threads` are fixed by the compiler. Left out, they take the usual values:
    256 on AMD (512 for a ROCm reduction), 128 on NVIDIA, and a maximum of 1024 under a `thread_limit`.
    """
    device = spec(device)
    one_of("rules", rules, OPENMP_RULES)
    one_of("mode", mode, OPENMP_MODES)
    _check_kernel(device, rules, mode, reduction_bytes := whole("reduction_bytes", reduction_bytes))
    if mode == "bare":
        clauses = whole("num_teams", num_teams, 1), whole("thread_limit", thread_limit, 1)
        return OpenmpGrid(*clauses, False, ("ompx_bare uses both clauses as given",))

    amd = device.vendor == "amd"
    rocm = amd and rules.startswith("rocm")
    usual = 512 if rocm and reduction_bytes else 256 if amd else 128
    if preferred_threads is not None:
        usual = preferred_threads = whole("preferred_threads", preferred_threads, 1)
    if max_threads is None:
        max_threads = MAX_BLOCK_SIZE if thread_limit else usual
    if (max_threads := whole("max_threads", max_threads, 1)) > MAX_BLOCK_SIZE:
        raise ValueError(f"max_threads={max_threads} is above the limit of {MAX_BLOCK_SIZE}")
    if preferred_threads is None:
        preferred_threads = (256 if mode == "generic-spmd" else max_threads) if rocm else usual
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
    else:
        region.steps.append("on NVIDIA, rocm-before is assumed to follow llvm")
        blocks = _upstream_family(region, "llvm")
    if not 0 < blocks < 2**32:
        raise ValueError(f"{rules} would ask for {blocks} blocks, but the runtime can count only 1 to {2**32 - 1}")
    return OpenmpGrid(blocks, region.threads, rules == "rocm-merged", tuple(dict.fromkeys(region.steps)))
