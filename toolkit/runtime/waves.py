"""The one dispatch that decides how a wave size runs on a device."""

from typing import NamedTuple

from ..geometry.device import WAVE_SIZES, DeviceSpec, has_wgps
from ..geometry.targets import MAX_BLOCK_SIZE
from ..geometry.validate import one_of, whole
from .errors import Infeasible

# Each pair of warps takes one of the SM's few barriers; wave.h numbers them 1 to 8.
PAIRED_MAX_BLOCK_SIZE = 512


class Wave(NamedTuple):
    """How a wave size that a kernel asks for runs on one device: in hardware, or imitated by the wave header."""

    size: int  # the lanes that the kernel sees
    hardware_size: int
    mode: str  # native, split, paired, experimental or emulated

    @property
    def imitated(self) -> bool:
        """Whether the wave header stands in for hardware, at a cost that the time includes."""
        return self.size != self.hardware_size

    @property
    def barriers(self) -> int:
        return 1 + PAIRED_MAX_BLOCK_SIZE // 64 if self.mode == "paired" else 1

    @property
    def max_block_size(self) -> int:
        return PAIRED_MAX_BLOCK_SIZE if self.mode == "paired" else MAX_BLOCK_SIZE

    def require(self, uses_header: bool, threads: int | None = None) -> None:
        """Raise `Infeasible` if a kernel, or a block of `threads`, cannot run this way."""
        if self.imitated and not uses_header:
            raise Infeasible(
                f"this GPU has waves of {self.hardware_size}; a wave of {self.size} is imitated ({self.mode}) "
                "only in a kernel that includes <toolkit/wave.h>"
            )
        if self.mode != "paired" or not threads:
            return
        if threads % 64 or threads > PAIRED_MAX_BLOCK_SIZE:
            raise Infeasible(
                f"paired warps need a block of whole 64-thread pairs, up to {PAIRED_MAX_BLOCK_SIZE} threads, "
                f"not {threads}"
            )


def dispatch(device: DeviceSpec, wave_size: int | None = None) -> Wave:
    """How `wave_size`, by default the device's own, runs on `device`."""
    native = device.wave_size
    size = native if wave_size is None else one_of("wave_size", whole("wave_size", wave_size, 1), WAVE_SIZES)
    if device.vendor == "emulator":
        return Wave(size, size, "emulated")
    if size == native:
        return Wave(size, size, "native")
    if device.vendor == "nvidia":
        return Wave(size, native, "paired")
    if size < native:
        return Wave(size, native, "split")
    if not has_wgps(device.arch):
        raise Infeasible(f"{device.arch} is not known to run waves of 64")
    return Wave(size, size, "experimental")
