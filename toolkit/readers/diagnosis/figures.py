"""What a profiler's figures say of a kernel's occupancy. They are not the compiler's, and some are only bounds."""

from typing import NamedTuple

import pandas as pd

from ...geometry.device import WAVE_SIZES, DeviceSpec, has_wgps
from ...geometry.occupancy import Occupancy, occupancy, split_registers
from ...geometry.targets import agpr_file, has_occupancy_rules, most_shared_bytes
from ...results.rows import Row
from ..launches import DYNAMIC, EARLY_ROCPROF, OPENMP, ROCPROF, ROUNDED, STATIC

# Registers come in steps of this many on CDNA from gfx90a, and on RDNA with waves of 32.
_REGISTER_STEP = 8
_MOST_REGISTERS = 512
# Two figures, each to the nearest thousandth of a MB or MiB.
_ROUNDING_BYTES = 1050


class Range(NamedTuple):
    """What a figure is known to lie between, and why it is not known exactly."""

    least: int
    most: int | None  # None if it was not recorded
    doubt: str = ""


def _exactly(value: int) -> Range:
    return Range(value, value)


class Halving(NamedTuple):
    """What a whole trace shows of whether its profiler halved the registers."""

    is_shown: bool
    is_ruled_out: bool

    @classmethod
    def of(cls, shapes: pd.DataFrame) -> "Halving":
        """A true count is a multiple of 8, and a profiler that halves it never gives an AGPR."""
        counts = shapes.reindex(columns=["registers", "agprs"]).astype(float).fillna(0)
        is_odd = (counts["agprs"] == 0) & (counts["registers"] % _REGISTER_STEP != 0)
        return cls(bool(is_odd.any()), bool(counts["agprs"].any()))


class Figures(NamedTuple):
    """A launch's modelled occupancy. Where something is unknown, `found` is an upper bound."""

    found: Occupancy | None  # None on a target without rules
    resources: Row  # the keywords of `occupancy` that give it
    registers: Range  # VGPRs and AGPRs together
    wave_size: int
    is_split_known: bool  # between VGPRs and AGPRs
    doubts: list[str]  # why `found` is only a bound; none if it is exact


def _maybe_halved(count: int, halving: Halving) -> Range:
    if count % _REGISTER_STEP or (halving.is_shown and not halving.is_ruled_out):
        return _exactly(2 * count)
    if halving.is_ruled_out and not halving.is_shown:
        return _exactly(count)
    return Range(count, 2 * count, "this profiler may have halved its registers")


def _registers(launch: Row, arch: str, halving: Halving) -> Range:
    profiler, file = launch.get("profiler"), agpr_file(arch)
    vgprs, agprs = launch.get("registers"), launch.get("agprs")
    if vgprs is None or (profiler and not vgprs and not agprs):  # a tool writes 0 when it cannot tell
        return Range(0, None, "its registers are not recorded")
    if profiler == OPENMP:  # the reader took the AGPRs out of the code object's count
        return _exactly(vgprs + (agprs or 0))
    if file != "shared file":
        return _exactly(max(vgprs, agprs or 0))
    if profiler == EARLY_ROCPROF or (profiler == ROCPROF and arch == "gfx950" and not agprs):
        return _maybe_halved(vgprs, halving)
    if profiler == ROCPROF and agprs is None:
        return Range(vgprs, _MOST_REGISTERS, "only part of its registers are recorded")
    aligned_vgprs = -(-vgprs // 4) * 4 if agprs else vgprs
    return _exactly(aligned_vgprs + (agprs or 0))


def lds_noun(device: DeviceSpec) -> str:
    return "shared memory" if device.vendor == "nvidia" else "LDS"


def _shared_bytes(launch: Row, device: DeviceSpec) -> Range:
    noun = lds_noun(device)
    given, kind = launch.get("shared_bytes"), launch.get("shared_bytes_are")
    if given is None:
        return Range(0, None, f"its {noun} is not recorded")
    if kind in (STATIC, DYNAMIC):
        return Range(given, None, f"only its {kind} {noun} is recorded")
    if kind == ROUNDED:
        return Range(max(given - _ROUNDING_BYTES, 0), given + _ROUNDING_BYTES, f"its {noun} is rounded, near a cliff")
    return _exactly(given)


def _wave_size(launch: Row, device: DeviceSpec) -> int:
    if not has_wgps(device.arch):
        return device.wave_size
    if launch.get("wave_size") in WAVE_SIZES:
        return launch["wave_size"]
    is_in_wave64_steps = launch.get("profiler") == ROCPROF and launch.get("registers", 0) % _REGISTER_STEP
    return 64 if is_in_wave64_steps else device.wave_size


def as_register_keywords(total: int, arch: str) -> Row:
    """Only where AGPRs share the file can a kernel have more than 256."""
    return split_registers(total) if agpr_file(arch) == "shared file" else {"registers": total}


def figures_of(launch: Row, device: DeviceSpec, halving: Halving) -> Figures:
    """`launch` has only the values that are known, and they include the block size."""
    arch, threads = device.arch, launch["block_size"]
    registers, shared = _registers(launch, arch, halving), _shared_bytes(launch, device)
    wave_size = _wave_size(launch, device)
    if not has_occupancy_rules(arch):
        return Figures(None, {}, registers, wave_size, False, [f"no occupancy rules are known for {arch}"])

    fixed = {"sgprs": launch.get("sgprs", 0), "wave_size": wave_size}
    # rocprof reads where the AGPRs start from five bits of a field of six, so only the sum is true.
    is_split_known = agpr_file(arch) == "none" or (not launch.get("profiler") and registers.least <= 256)
    if is_split_known and launch.get("agprs") and "registers" in launch:
        least_registers = {"registers": launch["registers"], "agprs": launch["agprs"]}
    else:
        least_registers = as_register_keywords(registers.least, arch)
    least: Row = fixed | least_registers | {"shared_bytes": shared.least}
    found = occupancy(device, threads, **least)

    def could_cost_a_block(change: Row) -> bool:
        """The kernel did launch, so at least one block fits whatever is unknown."""
        return max(occupancy(device, threads, **least | change).blocks_per_unit, 1) < found.blocks_per_unit

    doubts = []
    if registers.doubt and (registers.most is None or could_cost_a_block(as_register_keywords(registers.most, arch))):
        doubts.append(registers.doubt)
    if shared.doubt and could_cost_a_block({"shared_bytes": shared.most or most_shared_bytes(arch)}):
        doubts.append(shared.doubt)
    if not doubts and shared.doubt and shared.most:  # the figure as it was given is then the best to advise by
        least["shared_bytes"] = min(launch["shared_bytes"], most_shared_bytes(arch))
        found = occupancy(device, threads, **least) if found.blocks_per_unit else found
    return Figures(found, least, registers, wave_size, is_split_known, doubts)
