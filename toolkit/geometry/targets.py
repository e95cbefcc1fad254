"""What one CU, WGP or SM of each target holds. Sources: docs/rules.md."""

from typing import NamedTuple

MAX_BLOCK_SIZE = 1024


class AmdTarget(NamedTuple):
    """The wave slots, registers and LDS that the blocks on an AMD CU share, and the steps they are handed out in."""

    wave_slots_per_simd: int
    vgprs_per_simd: int  # per lane at wave64; wave32 has twice as many, in steps twice as large
    vgpr_step: int
    agprs: str = "none"  # or "own file", or "shared file"
    lds_bytes_per_cu: int = 64 * 1024
    lds_step_bytes: int = 512


class NvidiaTarget(NamedTuple):
    """The warp slots, block slots, shared memory and barriers that the blocks on an NVIDIA SM share."""

    warps_per_sm: int
    blocks_per_sm: int
    shared_kib_per_sm: int
    reserved_bytes_per_block: int = 1024
    shared_step_bytes: int = 128
    barriers_per_sm: int | None = None  # before sm_90, barriers never limit residency


_CDNA2 = AmdTarget(8, 512, 8, "shared file")
_VEGA_WITHOUT_ECC = ["gfx900", "gfx902", "gfx904", "gfx909", "gfx90c"]
_SMALL_RDNA = [*range(1030, 1037), 1102, 1103, 1150, 1152, 1153]
_LARGE_RDNA = [1100, 1101, 1151, 1200, 1201]

AMD_TARGETS = {
    **dict.fromkeys([*_VEGA_WITHOUT_ECC, "gfx906"], AmdTarget(10, 256, 4)),
    "gfx908": AmdTarget(10, 256, 4, "own file"),
    **dict.fromkeys(["gfx90a", "gfx940", "gfx941", "gfx942"], _CDNA2),
    "gfx950": _CDNA2._replace(lds_bytes_per_cu=160 * 1024, lds_step_bytes=1280),
    **{f"gfx{chip}": AmdTarget(16, 512, 8) for chip in _SMALL_RDNA},
    **{f"gfx{chip}": AmdTarget(16, 768, 12) for chip in _LARGE_RDNA},
}

NVIDIA_TARGETS = {
    "sm_70": NvidiaTarget(64, 32, 96, 0, 256),
    "sm_75": NvidiaTarget(32, 16, 64, 0, 256),
    "sm_80": NvidiaTarget(64, 32, 164),
    "sm_86": NvidiaTarget(48, 16, 100),
    "sm_89": NvidiaTarget(48, 24, 100),
    "sm_90": NvidiaTarget(64, 32, 228, barriers_per_sm=64),
    "sm_100": NvidiaTarget(64, 32, 228, barriers_per_sm=64),
    "sm_120": NvidiaTarget(48, 24, 100, barriers_per_sm=24),
}


def target_id(name: str) -> str:
    """An AMD target with every feature that its chip has. Any that `name` leaves out is as GPUs usually run.

    Code for a feature that is left out must work with it on and off, and so takes other registers than on a GPU.
    """
    arch, *given = name.split(":")
    if arch not in AMD_TARGETS:
        return name
    features = {"sramecc": "+", "xnack": "-"} if arch.startswith("gfx9") else {}
    if arch in _VEGA_WITHOUT_ECC:
        del features["sramecc"]
    for feature in given:
        if feature[:-1] not in features or feature[-1] not in "+-":
            choices = ", ".join(f"{each}{sign}" for each in features for sign in "+-") or "none"
            raise ValueError(f"{arch} has no feature {feature!r}: it has {choices}")
        features[feature[:-1]] = feature[-1]
    return ":".join([arch, *(feature + sign for feature, sign in features.items())])


def agpr_file(arch: str) -> str:
    """Where a target keeps accumulator registers: `"none"`, `"own file"` or `"shared file"`."""
    return AMD_TARGETS[arch].agprs if arch in AMD_TARGETS else "none"


def most_shared_bytes(arch: str) -> int:
    """The LDS that one block can have."""
    if arch in AMD_TARGETS:
        return AMD_TARGETS[arch].lds_bytes_per_cu
    target = NVIDIA_TARGETS[arch]
    return target.shared_kib_per_sm * 1024 - target.reserved_bytes_per_block


def has_occupancy_rules(arch: str) -> bool:
    return arch in AMD_TARGETS or arch in NVIDIA_TARGETS
