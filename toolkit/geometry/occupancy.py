"""How many blocks of a kernel one CU, WGP or SM holds, what limits that, and what would raise it."""

from bisect import bisect_left
from typing import Any, NamedTuple

from .catalogue import spec
from .device import WAVE_SIZES, DeviceSpec, has_wgps
from .targets import AMD_TARGETS, MAX_BLOCK_SIZE, NVIDIA_TARGETS, agpr_file, has_occupancy_rules
from .validate import one_of, whole

# Up to this many SGPRs cost no waves.
_FREE_SGPRS = 80
_MORE_THAN_FITS = 2**24  # of any resource
_VENDORS_WAVE_SIZES = {"amd": (64,), "nvidia": (32,)}  # apart from RDNA, which has both


class Demand(NamedTuple):
    """What one block asks of a target."""

    arch: str
    block_size: int
    registers: int
    agprs: int
    sgprs: int
    shared_bytes: int
    dynamic_shared_bytes: int
    wave_size: int
    cu_mode: bool
    barriers: int


class Occupancy(NamedTuple):
    """How much of a kernel is resident at once, as `occupancy` models it. `next_step` says what would raise that.

    Attributes:
        blocks_per_unit: The whole blocks that one unit holds. With 0 the kernel cannot launch.
        unit: `"CU"`, `"WGP"` (two CUs) or `"SM"`.
        blocks_per_cu: The same for one CU or SM, so in a WGP it may end in a half.
        waves_per_unit: The waves of those blocks.
        fraction: The share of the unit's wave slots that they fill, from 0 to 1.
        compiler_waves_per_simd: The optimistic figure that AMD's compiler prints; None on NVIDIA.
        limiters: The resources that allow no more blocks, such as `"registers"` or `"shared_memory"`.
        limits: The blocks per unit that each resource would allow by itself.
        demand: The target and what one block asks of it, with defaults filled in.
    """

    blocks_per_unit: int
    unit: str
    blocks_per_cu: float
    waves_per_unit: int
    fraction: float
    compiler_waves_per_simd: int | None
    limiters: tuple[str, ...]
    limits: dict[str, int]
    demand: Demand

    def __repr__(self) -> str:
        return (
            f"Occupancy(blocks_per_unit={self.blocks_per_unit}, unit={self.unit!r}, "
            f"waves_per_unit={self.waves_per_unit}, fraction={self.fraction:.3g}, limiters={self.limiters})"
        )

    @property
    def next_step(self) -> str:
        """The smallest change that fits one more block, in words."""
        return _next_step(self)


def split_registers(total: int) -> dict[str, Any]:
    """`occupancy`'s `registers` and `agprs`, from one count of both. At most 256 of them can be VGPRs."""
    return {"registers": min(total, 256), "agprs": max(total - 256, 0)}


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _result(
    demand: Demand, limits: dict[str, int], unit: str, wave_slots: int, compiler_waves: int | None
) -> Occupancy:
    if demand.block_size > MAX_BLOCK_SIZE:
        limits = {"block_size": 0, **limits}
    blocks = min(limits.values())
    waves_per_block = -(-demand.block_size // demand.wave_size)
    waves = blocks * waves_per_block
    limiters = tuple([name for name, allowed in limits.items() if allowed == blocks])
    per_cu = blocks / (2 if unit == "WGP" else 1)
    return Occupancy(blocks, unit, per_cu, waves, waves / wave_slots, compiler_waves, limiters, limits, demand)


def _waves_by_sgprs(sgprs: int) -> int:
    """The waves per SIMD that a kernel with more than `_FREE_SGPRS` leaves room for."""
    if sgprs <= 88:
        return 9
    return 8 if sgprs <= 100 else 7


def _amd(demand: Demand) -> Occupancy:
    arch, block_size, vgprs, agprs, sgprs, static_bytes, dynamic_bytes, wave_size, cu_mode, _ = demand
    slots, file, step, agpr_place, cu_lds_bytes, lds_step_bytes = AMD_TARGETS[arch]
    rdna = has_wgps(arch)
    cus = 2 if rdna and not cu_mode else 1
    simds = 2 * cus if rdna else 4
    waves = -(-block_size // wave_size)

    agprs_follow_vgprs = agprs and agpr_place == "shared file"
    charged = _round_up(vgprs, 4) + agprs if agprs_follow_vgprs else max(vgprs, agprs, 1)
    scale = 64 // wave_size
    addressable = vgprs <= 256 and agprs <= 256
    by_vgprs = file * scale // _round_up(charged, step * scale) if addressable else 0
    by_sgprs = slots if rdna or sgprs <= _FREE_SGPRS else _waves_by_sgprs(sgprs)

    # Waves per SIMD beyond the slots buy nothing, so only a resource that cuts into them is a limit.
    limits = {"waves": slots * simds // waves}
    if by_vgprs < slots:
        limits["registers"] = by_vgprs * simds // waves
    if by_sgprs < slots:
        limits["sgprs"] = by_sgprs * simds // waves
    lds_bytes = static_bytes + dynamic_bytes
    if lds_bytes > cu_lds_bytes:
        limits["shared_memory"] = 0
    elif lds_bytes:
        limits["shared_memory"] = cus * cu_lds_bytes // _round_up(lds_bytes, lds_step_bytes)

    # The compiler knows nothing of dynamic LDS, of the step in which LDS is handed out, or that blocks are whole.
    compiler_blocks = limits["waves"]
    if waves > 1:
        limits["barriers"] = 16 * cus
        compiler_blocks = min(compiler_blocks, 16 * cus)
    if static_bytes:
        compiler_blocks = min(compiler_blocks, cus * cu_lds_bytes // static_bytes)
    by_blocks = -(-compiler_blocks * waves // simds)
    compiler_waves = max(1, min(slots, by_vgprs, by_sgprs, by_blocks))
    return _result(demand, limits, "WGP" if cus == 2 else "CU", slots * simds, compiler_waves)


def _nvidia(demand: Demand) -> Occupancy:
    target = NVIDIA_TARGETS[demand.arch]
    warps = -(-demand.block_size // 32)
    limits = {"warps": target.warps_per_sm // warps}
    if demand.registers:
        # A warp's registers all lie in one quarter of the SM's file.
        per_quarter = 16384 // _round_up(demand.registers * 32, 256) if demand.registers <= 255 else 0
        limits["registers"] = 4 * per_quarter // warps
    used = demand.shared_bytes + demand.dynamic_shared_bytes + target.reserved_bytes_per_block
    if used:
        limits["shared_memory"] = target.shared_kib_per_sm * 1024 // _round_up(used, target.shared_step_bytes)
    limits["blocks"] = target.blocks_per_sm
    if target.barriers_per_sm and demand.barriers > 1:
        limits["barriers"] = target.barriers_per_sm // demand.barriers
    return _result(demand, limits, "SM", target.warps_per_sm, None)


def _solve(demand: Demand) -> Occupancy:
    return _amd(demand) if demand.arch in AMD_TARGETS else _nvidia(demand)


def occupancy(
    device: DeviceSpec | str,
    block_size: int,
    registers: int = 0,
    *,
    agprs: int = 0,
    sgprs: int = 0,
    shared_bytes: int = 0,
    dynamic_shared_bytes: int = 0,
    wave_size: int | None = None,
    cu_mode: bool = False,
    barriers: int = 1,
) -> Occupancy:
    """How many whole blocks of a kernel one CU, WGP or SM holds, and what limits that, as an `Occupancy`.

    It is modelled, and needs no GPU. A kernel that does not fit gives 0 blocks.

    Args:
        device: A `DeviceSpec`, a product such as `"MI300X"`, or a target such as `"gfx942"`.
        block_size: Threads per block.
        registers: Registers per lane: on AMD the VGPRs, without AGPRs. The default of 0 sets no limit.
        agprs: Accumulator registers per lane, which only CDNA has; 0 by default.
        sgprs: Scalar registers per wave, which limit only AMD's targets before RDNA; 0 by default.
        shared_bytes: Static LDS (shared memory) per block, in bytes; 0 by default.
        dynamic_shared_bytes: The LDS per block that the launch adds, in bytes; 0 by default.
        wave_size: The lanes of a hardware wave; by default the device's. Only RDNA has a choice, of 32 or 64.
        cu_mode: On RDNA, whether a block keeps to one CU. By default it does not, and the unit is a WGP.
        barriers: Named barriers per block, which limit only NVIDIA's targets from sm_90; 1 by default.

    Example:
        >>> found = tk.occupancy("MI300X", block_size=256, registers=72)
        >>> found
        Occupancy(blocks_per_unit=7, unit='CU', waves_per_unit=28, fraction=0.875, limiters=('registers',))
        >>> found.next_step
        '8 fewer VGPRs gives 8 blocks (32 waves) per CU, up from 7 (28)'
    """
    device = spec(device)
    arch = device.arch
    if not has_occupancy_rules(arch):
        known = sorted(AMD_TARGETS if device.vendor == "amd" else NVIDIA_TARGETS, key=lambda name: (len(name), name))
        raise ValueError(f"No occupancy rules are known for {arch}, but only for {', '.join(known)}")
    if wave_size is None:
        wave_size = device.wave_size
    sizes = WAVE_SIZES if has_wgps(arch) else _VENDORS_WAVE_SIZES[device.vendor]
    if wave_size not in sizes:
        raise ValueError(f"wave_size={wave_size!r}: {arch} has waves of {' or '.join(map(str, sizes))} lanes")
    if agprs and agpr_file(arch) == "none":
        raise ValueError(f"agprs={agprs!r}: {arch} has no accumulator registers, so it must be 0")
    demand = Demand(
        arch,
        whole("block_size", block_size, 1),
        whole("registers", registers),
        whole("agprs", agprs),
        whole("sgprs", sgprs),
        whole("shared_bytes", shared_bytes),
        whole("dynamic_shared_bytes", dynamic_shared_bytes),
        int(wave_size),
        bool(one_of("cu_mode", cu_mode, (False, True))),
        whole("barriers", barriers),
    )
    return _solve(demand)


def _smallest_cut(demand: Demand, field: str, limiter: str, blocks: int) -> int | None:
    """By how much `field` must fall before `limiter` allows `blocks`; None if no cut is enough."""
    now = getattr(demand, field)

    def is_too_much(left: Any) -> bool:
        return _solve(demand._replace(**{field: left})).limits.get(limiter, blocks) < blocks

    least_too_much = bisect_left(range(min(now, _MORE_THAN_FITS) + 1), True, key=is_too_much)
    return now - (least_too_much - 1) if least_too_much else None


def _cut_down(found: Occupancy) -> tuple[Occupancy | None, str]:
    """The occupancy after the smallest cuts that fit one more block, and those cuts; or None, and why not."""
    demand = found.demand
    amd = demand.arch in AMD_TARGETS
    if "block_size" in found.limiters:
        return None, f"a block has at most {MAX_BLOCK_SIZE} threads"
    if found.fraction == 1:
        return None, f"every wave slot of the {found.unit} is full"
    demand = demand._replace(shared_bytes=demand.shared_bytes + demand.dynamic_shared_bytes, dynamic_shared_bytes=0)
    remedies = {
        "registers": ("registers", "VGPRs" if amd else "registers"),
        "sgprs": ("sgprs", "SGPRs"),
        "shared_memory": ("shared_bytes", "bytes of LDS" if amd else "bytes of shared memory"),
    }
    if demand.agprs >= max(demand.registers, 1):
        remedies["registers"] = ("agprs", "AGPRs")
    cuts = []
    for limiter in found.limiters:
        if limiter not in remedies:
            better = "another" if limiter in ("waves", "warps") else "a larger"
            return None, f"only {better} block size can help: the {found.unit} is at its limit on {limiter}"
        field, noun = remedies[limiter]
        cut = _smallest_cut(demand, field, limiter, found.blocks_per_unit + 1)
        if cut is None:
            return None, f"cutting {noun} alone cannot fit another block"
        demand = demand._replace(**{field: getattr(demand, field) - cut})
        cuts.append(f"{cut} fewer {noun}")
    return _solve(demand), " and ".join(cuts)


def with_one_more_block(found: Occupancy) -> Occupancy | None:
    """What `next_step` leads to, if it is a cut."""
    return _cut_down(found)[0]


def _next_step(found: Occupancy) -> str:
    after, cuts = _cut_down(found)
    if after is None:
        return cuts
    blocks = "1 block" if after.blocks_per_unit == 1 else f"{after.blocks_per_unit} blocks"
    return (
        f"{cuts} gives {blocks} ({after.waves_per_unit} waves) "
        f"per {found.unit}, up from {found.blocks_per_unit} ({found.waves_per_unit})"
    )


def suggest_block_size(
    device: DeviceSpec | str, registers: int = 0, *, max_block_size: int = MAX_BLOCK_SIZE, **resources: Any
) -> int:
    """The block size, in threads, that keeps the most waves resident; 0 if none can launch.

    It tries whole waves only. Among equals it prefers a power of two, then the size nearest 256.

    Args:
        device: A `DeviceSpec`, a product such as `"MI300X"`, or a target such as `"gfx942"`.
        registers: Registers per lane, as for `occupancy`; 0 by default.
        max_block_size: The most threads to consider, which must be at least a wave; 1024 by default.
        **resources: Any other keywords of `occupancy`, such as `shared_bytes`. They hold at every size.

    Example:
        >>> tk.suggest_block_size("MI300X", registers=32, shared_bytes=32 * 1024)
        1024
    """
    wave_size = occupancy(device, 1, registers, **resources).demand.wave_size
    largest = min(whole("max_block_size", max_block_size, wave_size), MAX_BLOCK_SIZE)
    merits = []
    for size in range(wave_size, largest + 1, wave_size):
        waves = occupancy(device, size, registers, **resources).waves_per_unit
        is_power_of_two = size.bit_count() == 1
        merits.append((waves, is_power_of_two, -abs(size - 256), size))
    most_waves, _, _, best_size = max(merits)
    return best_size if most_waves else 0
