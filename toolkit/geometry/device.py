"""What the launch rules need to know about one GPU."""

import re
from dataclasses import InitVar, dataclass, field

from .validate import one_of, whole

EMULATOR_ARCH = "emulator"
WAVE_SIZES = (32, 64)
MOST_SMALL_CUS = 4
_ITSELF = property(lambda instance: instance)


def plain_arch(arch: str) -> str:
    """A target without its features: `gfx942:xnack-` gives `gfx942`, and `sm_90a` gives `sm_90`."""
    text = arch.strip().lower().partition(":")[0] if isinstance(arch, str) else ""
    if nvidia := re.fullmatch(r"sm_?(\d+)[af]?", text):
        return f"sm_{nvidia[1]}"
    if re.fullmatch(r"gfx[0-9a-z-]+", text) or text == EMULATOR_ARCH:
        return text
    raise ValueError(f"arch={arch!r} is not a target name such as 'gfx942' or 'sm_90'")


def has_wgps(arch: str) -> bool:
    """Whether the target is RDNA, which pairs its CUs into workgroup processors. gfx125x does not."""
    return len(arch) == 7 and arch.startswith(("gfx10", "gfx11", "gfx120"))


def _vendor(arch: str) -> str:
    if arch.startswith("gfx"):
        return "amd"
    return "nvidia" if arch.startswith("sm_") else "emulator"


@dataclass(frozen=True, init=False)
class DeviceSpec:
    """One GPU, or one partition of it. `spec` gives those in the catalogue, and this describes any other.

    Each argument becomes the field of its name, with its default filled in.

    Args:
        name: What tables and messages call it.
        arch: The compiler's target, such as `"gfx942"` or `"sm_90"`. Features such as `:xnack-` are dropped.
        compute_units: CUs as `rocminfo` counts them; SMs on NVIDIA. By default None, which makes a bare target.
        wave_size: The lanes of a native wave, 32 or 64. By default 64 on AMD before gfx10, and otherwise 32.
        multiprocessors: What HIP or CUDA reports. By default half the CUs on RDNA, and otherwise all of them.
        max_grid_threads: AMD's limit on the threads of a launch along x. By default 2**32 - 1, or off AMD 0.
        original: The spec that `dataclasses.replace` is copying, so that fields can follow those that it changes.

    Attributes:
        vendor: `"amd"`, `"nvidia"` or `"emulator"`, which follows from `arch`.

    Example:
        >>> mine = tk.DeviceSpec("mine", "gfx1100", compute_units=96)
        >>> mine.multiprocessors, mine.wave_size
        (48, 32)
    """

    name: str
    arch: str
    compute_units: int | None
    wave_size: int
    multiprocessors: int | None
    max_grid_threads: int
    vendor: str = field(init=False)
    # `dataclasses.replace` passes each field's present value on, and for this one that is the spec itself.
    original: InitVar[object] = _ITSELF

    def __init__(
        self,
        name: str,
        arch: str,
        compute_units: int | None = None,
        wave_size: int | None = None,
        multiprocessors: int | None = None,
        max_grid_threads: int | None = None,
        *,
        original: "DeviceSpec | None" = None,
    ) -> None:
        arch = plain_arch(arch)
        if original is not None:
            wave_size, multiprocessors, max_grid_threads = original._following(
                arch, compute_units, wave_size, multiprocessors, max_grid_threads
            )
        vendor = _vendor(arch)
        is_amd = vendor == "amd"
        if compute_units is not None:
            compute_units = whole("compute_units", compute_units, 1)
        if multiprocessors is not None:
            multiprocessors = whole("multiprocessors", multiprocessors, 1)
        elif compute_units is not None:
            multiprocessors = max(1, compute_units // 2) if has_wgps(arch) else compute_units
        if wave_size is None:
            wave_size = 64 if is_amd and not arch.startswith("gfx1") else 32
        if max_grid_threads is None:
            max_grid_threads = 2**32 - 1 if is_amd else 0
        vars(self).update(
            name=name,
            arch=arch,
            compute_units=compute_units,
            wave_size=one_of("wave_size", whole("wave_size", wave_size, 1), WAVE_SIZES),
            multiprocessors=multiprocessors,
            max_grid_threads=whole("max_grid_threads", max_grid_threads, 1 if is_amd else 0),
            vendor=vendor,
        )

    def _following(
        self, arch: str, cus: int | None, wave_size: int | None, multiprocessors: int | None, threads: int | None
    ) -> tuple[int | None, int | None, int | None]:
        """A copy's last three fields, with None for each that was carried over and must be worked out afresh."""
        is_count_carried = multiprocessors == self.multiprocessors
        if arch != self.arch:
            return (
                None if wave_size == self.wave_size else wave_size,
                None if is_count_carried else multiprocessors,
                None if threads == self.max_grid_threads else threads,
            )
        if cus != self.compute_units and is_count_carried:
            counts_cus = self.compute_units is not None and self.multiprocessors == self.compute_units
            multiprocessors = cus if counts_cus else None
        return wave_size, multiprocessors, threads

    @property
    def is_small(self) -> bool:
        """Whether it has at most 4 CUs, as the emulator has. The studies give such a device small problems."""
        return self.compute_units is not None and self.compute_units <= MOST_SMALL_CUS

    def count(self, wgps: bool = False) -> int:
        """The number of CUs. A bare target has none, and raises `ValueError`.

        Args:
            wgps: Whether to count multiprocessors instead, which on RDNA are WGPs. False by default.
        """
        units = self.multiprocessors if wgps else self.compute_units
        if units is None:
            raise ValueError(
                f"{self.name} has no CU count, which this rule needs. Name a product, as in "
                f"tk.spec('MI300X'), or use tk.DeviceSpec(name='mine', arch={self.arch!r}, compute_units=96)."
            )
        return units
