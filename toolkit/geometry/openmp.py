"""The grid that LLVM's OpenMP offload runtime picks, under five rule sets. Sources: docs/rules.md."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec
from .openmp_launch import Launch, ceil_div
from .targets import MAX_BLOCK_SIZE
from .validate import one_of, whole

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


def _low_trip_blocks(k: Launch) -> int:
    """`rocm-after`'s opt-in handling of short loops."""
    covering = k.choose(k.covering(), _ONE_EACH)
    if k.mode == "no-loop":
        return covering
    blocks = covering
    if k.num_teams:
        blocks = k.choose(k.num_teams if k.mode == "spmd" else min(k.num_teams, covering), "num_teams")
    elif low := k.variable(_LOW_BLOCKS, 0):
        blocks = k.choose(min(low, ceil_div(k.trip_count, k.min_threads())), "set for low trip counts")
    return k.limited(blocks if k.mode == "spmd" else k.cap(blocks, _JUMP_MAX_BLOCKS, "the big-jump limit"))


def _reduction_blocks(k: Launch, rules: str) -> int | None:
    """The converged rule for cross-team reductions, where it applies."""
    large = k.reduction_bytes > SCALAR_REDUCTION_BYTES
    if not (large or (k.mode == "spmd" and k.reduction_bytes)):
        return None
    waves = k.variable("LIBOMPTARGET_TEAMS_REDUCTION_WAVES_PER_CU", 0) or (16 if k.device.vendor == "amd" else 0)
    if not waves:
        return None
    if k.with_work() < k.cus and rules != "rocm-merged":
        k.steps.append("too few iterations for a block on every CU, so the reduction rule is skipped")
        return None
    if large:
        blocks = k.choose(k.cus, "1 per CU for a large reduction")
    else:
        blocks = k.choose(k.cus * max(1, waves // k.waves()), f"{waves} waves per CU for a scalar reduction")
    return k.limited(k.cap(blocks, k.with_work(), "the blocks that have work"))


def _upstream_family(k: Launch, rules: str) -> int:
    """`llvm`, and the three converged rule sets that grew from it."""
    k.start()
    if rules == "rocm-after" and k.is_low_trip_loop(low_trip := k.variable(_AMDGPU + "LOW_TRIPCOUNT", 0)):
        k.halve(low_trip)
        return _low_trip_blocks(k)
    if k.num_teams:
        return k.limited(k.choose(k.num_teams, "num_teams"))
    if k.mode in ("no-loop", "big-jump-loop"):
        if rules == "rocm-after":
            k.spread()
        blocks = k.choose(k.covering(), _ONE_EACH)
        return blocks if k.mode == "no-loop" else k.limited(k.cap(blocks, _JUMP_MAX_BLOCKS, "the big-jump limit"))
    if rules != "llvm" and (for_reduction := _reduction_blocks(k, rules)) is not None:
        return for_reduction
    if k.mode == "spmd":
        k.spread()
    if rules == "llvm" or k.mode != "generic-spmd":
        return k.limited(k.reuse(k.wanted(), k.default_blocks()))
    per_cu = 0
    if k.device.vendor == "amd":
        fallback = 6 if rules == "llvm-converged" else k.variable(_AMDGPU + "GENERIC_SPMD_TEAMS_PER_CU", 6)
        per_cu = k.variable("LIBOMPTARGET_GENERIC_SPMD_TEAMS_PER_CU", fallback)
    blocks = k.reuse(k.wanted(), k.cus * per_cu or k.default_blocks())
    return k.limited(blocks if k.thread_limit else k.trade(blocks))


def _before_threads(k: Launch, reduction: bool, low_trip: int) -> None:
    most = k.max_threads
    if k.mode in ("no-loop", "big-jump-loop"):
        k.resize(min(most, k.env_threads or k.thread_limit or most), "the largest size allowed")
    elif reduction:
        default = k.variable(_AMDGPU + "XTEAM_BLOCKSIZE", 256 if "MI308X" in k.device.name.upper() else 512)
        requests = (k.env_threads, k.thread_limit, default, most)
        k.resize(next(size for size in requests if 1 <= size <= most), "the reduction's block size")
    else:
        k.start()
    if k.is_low_trip_loop(low_trip) and k.threads in (most, 512 if reduction else 256):
        k.halve(low_trip)


def _before_override(k: Launch, low_trip: int) -> int:
    if not 0 < k.trip_count <= low_trip:
        return 0
    if waves := k.variable("LIBOMPTARGET_WAVES_PER_CU_FOR_LOW_TRIP_COUNT", 0):
        blocks = k.cus * max(1, waves // ceil_div(k.min_threads(), 64))
    else:
        blocks = k.variable(_LOW_BLOCKS, 0)
    return blocks and min(blocks, ceil_div(k.trip_count, k.min_threads()))


def _before_reduction_per_cu(k: Launch) -> int:
    # The runtime goes by product name here, not by target.
    name = k.device.name.upper()
    unadjusted = "MI210" in name or "MI250" in name or "MI308X" in name
    adjust = k.variable(_AMDGPU + "ADJUST_XTEAM_RED_TEAMS", 0 if unadjusted else 1)
    if adjust != 1:
        return adjust or k.variable(_AMDGPU + "XTEAM_RED_TEAMS_PER_CU", 0) or 1
    if k.waves() > 16:
        raise ValueError(
            f"rocm-before would launch 0 blocks for a reduction with {k.threads} threads of wave "
            f"{k.device.wave_size}: use at most {16 * k.device.wave_size} threads"
        )
    return 16 // k.waves()


def _rocm_before(k: Launch) -> int:
    reduction = k.mode == "spmd" and k.reduction_bytes > 0
    low_trip = k.variable(_AMDGPU + "LOW_TRIPCOUNT", 9000)
    _before_threads(k, reduction, low_trip)
    if k.mode == "no-loop":
        return k.choose(k.covering(), _ONE_EACH)
    hardware = k.hardware_limit(k.threads)
    override = _before_override(k, low_trip)
    if reduction or k.mode == "big-jump-loop":
        request = k.num_teams or k.env_teams
        if 0 < request <= hardware:
            blocks = k.choose(request if reduction else min(request, k.covering()), "as requested")
        elif override:
            blocks = k.choose(override, "set for low trip counts")
        else:
            per_cu = _before_reduction_per_cu(k) if reduction else k.variable(_AMDGPU + "BIG_JUMP_LOOP_TEAMS_PER_CU", 0)
            most = k.cus * per_cu or k.variable(_AMDGPU + "BIG_JUMP_LOOP_MAX_TOTAL_TEAMS", _JUMP_MAX_BLOCKS, least=1)
            blocks = k.cap(
                k.choose(k.covering(), _ONE_EACH), most, f"{per_cu} per CU" if per_cu else "the big-jump limit"
            )
        if reduction:
            return k.cap(blocks, k.cus * min(32, 2048 // k.max_threads), "the reduction's ceiling")
        return k.cap(blocks, hardware, "the hardware's grid limit")
    if k.num_teams:
        return k.cap(k.choose(k.num_teams, "num_teams"), hardware, "the hardware's grid limit")
    if override:
        return k.choose(override, "set for low trip counts")
    generic_spmd = k.mode == "generic-spmd"
    default = (generic_spmd and k.cus * k.variable(_AMDGPU + "GENERIC_SPMD_TEAMS_PER_CU", 6)) or k.default_blocks()
    if k.variable(_AMDGPU + "ADJUST_TEAMS", 0):
        default = default * ceil_div(256, k.device.wave_size) // k.waves()
    blocks = k.reuse(k.wanted(), default)
    may_trade = generic_spmd and not (k.thread_limit or k.env_teams)
    if may_trade and k.variable(_AMDGPU + "GENERIC_SPMD_USE_SMALL_BLOCKSIZE", 1):
        blocks = k.trade(blocks)
    return k.limited(blocks)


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
    k = Launch(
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
    k.env_teams = k.variable("OMP_NUM_TEAMS", 0, least=None)
    k.env_threads = k.variable("OMP_TEAMS_THREAD_LIMIT", 0, least=None)
    if rules != "rocm-before":
        blocks = _upstream_family(k, rules)
    elif amd:
        k.max_grid_threads -= k.max_grid_threads % 1024
        blocks = _rocm_before(k)
    else:
        k.steps.append("on NVIDIA, rocm-before is assumed to follow llvm")
        blocks = _upstream_family(k, "llvm")
    if not 0 < blocks < 2**32:
        raise ValueError(f"{rules} would ask for {blocks} blocks, but the runtime can count only 1 to {2**32 - 1}")
    return OpenmpGrid(blocks, k.threads, rules == "rocm-merged", tuple(dict.fromkeys(k.steps)))
