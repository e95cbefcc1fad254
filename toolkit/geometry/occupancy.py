"""How many blocks of a kernel one CU, WGP or SM holds, what limits that, and what would raise it."""

from bisect import bisect_left
from typing import Any, NamedTuple

from .catalogue import spec
from .device import WAVE_SIZES, DeviceSpec, has_wgps
from .targets import AMD_TARGETS, MAX_BLOCK_SIZE, NVIDIA_TARGETS, has_occupancy_rules
from .validate import near_misses, one_of, whole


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
    """Modelled residency. The `unit` is a CU, a WGP (two CUs) or an SM; 0 blocks cannot launch."""

    blocks_per_unit: int
    unit: str
    blocks_per_cu: float
    waves_per_unit: int
    fraction: float  # of the unit's wave slots
    compiler_waves_per_simd: int | None  # the AMD compiler's optimistic figure; None on NVIDIA
    limiters: tuple[str, ...]
    limits: dict[str, int]  # the blocks that each resource would allow by itself
    demand: Demand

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
    waves = blocks * -(-demand.block_size // demand.wave_size)
    limiters = tuple([name for name, allowed in limits.items() if allowed == blocks])
    per_cu = blocks / (2 if unit == "WGP" else 1)
    return Occupancy(blocks, unit, per_cu, waves, waves / wave_slots, compiler_waves, limiters, limits, demand)


def _amd(demand: Demand) -> Occupancy:
    arch, block_size, vgprs, agprs, sgprs, static_bytes, dynamic_bytes, wave_size, cu_mode, _ = demand
    slots, file, step, agpr_file, cu_lds_bytes, lds_step_bytes = AMD_TARGETS[arch]
    rdna = has_wgps(arch)
    cus = 2 if rdna and not cu_mode else 1
    simds = 2 * cus if rdna else 4
    waves = -(-block_size // wave_size)

    charged = _round_up(vgprs, 4) + agprs if agprs and agpr_file == "shared file" else max(vgprs, agprs, 1)
    scale = 64 // wave_size
    by_vgprs = file * scale // _round_up(charged, step * scale) if vgprs <= 256 and agprs <= 256 else 0
    by_sgprs = slots if rdna or sgprs <= 80 else 9 if sgprs <= 88 else 8 if sgprs <= 100 else 7

    # Waves per SIMD beyond the slots buy nothing, so only a resource that cuts into them is a limit.
    limits = {"waves": slots * simds // waves}
    if by_vgprs < slots:
        limits["registers"] = by_vgprs * simds // waves
    if by_sgprs < slots:
        limits["sgprs"] = by_sgprs * simds // waves
    if lds_bytes := static_bytes + dynamic_bytes:
        fits = lds_bytes <= cu_lds_bytes
        limits["shared_memory"] = cus * cu_lds_bytes // _round_up(lds_bytes, lds_step_bytes) if fits else 0
    compiler_blocks = limits["waves"]
    if waves > 1:
        limits["barriers"] = 16 * cus
        compiler_blocks = min(compiler_blocks, 16 * cus)
    if static_bytes:
        compiler_blocks = min(compiler_blocks, cus * cu_lds_bytes // static_bytes)
    compiler_waves = max(1, min(slots, by_vgprs, by_sgprs, -(-compiler_blocks * waves // simds)))
    return _result(demand, limits, "WGP" if cus == 2 else "CU", slots * simds, compiler_waves)


def _nvidia(demand: Demand) -> Occupancy:
    target = NVIDIA_TARGETS[demand.arch]
    warps = -(-demand.block_size // 32)
    limits = {"warps": target.warps_per_sm // warps}
    if demand.registers:
        # A warp's registers all lie in one quarter of the SM's file.
        per_quarter = 16384 // _round_up(demand.registers * 32, 256) if demand.registers <= 255 else 0
        limits["registers"] = 4 * per_quarter // warps
    if used := demand.shared_bytes + demand.dynamic_shared_bytes + target.reserved_bytes_per_block:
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
    """The whole blocks that one unit of `device` holds.

    `registers` counts VGPRs per lane without AGPRs. `wave_size` is the hardware's, so only RDNA has a
    choice, as it has of `cu_mode`. `barriers` counts NVIDIA's named barriers per block.
    """
    device = spec(device)
    arch = device.arch
    if not has_occupancy_rules(arch):
        known = [*AMD_TARGETS, *NVIDIA_TARGETS]
        raise ValueError(f"No occupancy rules are known for {arch}.{near_misses(arch, known)} Known: {known}")
    if wave_size is None:
        wave_size = device.wave_size
    sizes = WAVE_SIZES if has_wgps(arch) else (64,) if device.vendor == "amd" else (32,)
    if wave_size not in sizes:
        raise ValueError(f"wave_size={wave_size!r}: {arch} has waves of {' or '.join(map(str, sizes))} lanes")
    if agprs and (device.vendor != "amd" or AMD_TARGETS[arch].agprs == "none"):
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

    def enough(cut: int) -> bool:
        return _solve(demand._replace(**{field: now - cut})).limits.get(limiter, blocks) >= blocks

    cut = bisect_left(range(now + 1), True, key=enough)
    return cut if cut <= now else None


def _next_step(found: Occupancy) -> str:
    demand = found.demand
    amd = demand.arch in AMD_TARGETS
    if "block_size" in found.limiters:
        return f"a block has at most {MAX_BLOCK_SIZE} threads"
    if found.fraction == 1:
        return f"every wave slot of the {found.unit} is full"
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
            return f"only {better} block size can help: the {found.unit} is at its limit on {limiter}"
        field, noun = remedies[limiter]
        cut = _smallest_cut(demand, field, limiter, found.blocks_per_unit + 1)
        if cut is None:
            return f"cutting {noun} alone cannot fit another block"
        demand = demand._replace(**{field: getattr(demand, field) - cut})
        cuts.append(f"{cut} fewer {noun}")
    after = _solve(demand)
    return (
        f"{' and '.join(cuts)} gives {after.blocks_per_unit} blocks ({after.waves_per_unit} waves) "
        f"per {found.unit}, up from {found.blocks_per_unit} ({found.waves_per_unit})"
    )


def suggest_block_size(
    device: DeviceSpec | str, registers: int = 0, *, max_block_size: int = MAX_BLOCK_SIZE, **resources: Any
) -> int:
    """The block size, in whole waves, that keeps the most waves resident; 0 if none can launch.

    Among equals it prefers a power of two, then the one nearest 256. `resources` are `occupancy`'s.
    """
    wave_size = occupancy(device, 1, registers, **resources).demand.wave_size
    largest = min(whole("max_block_size", max_block_size, wave_size), MAX_BLOCK_SIZE)
    waves, _, _, size = max(
        (occupancy(device, size, registers, **resources).waves_per_unit, size.bit_count() == 1, -abs(size - 256), size)
        for size in range(wave_size, largest + 1, wave_size)
    )
    return size if waves else 0
