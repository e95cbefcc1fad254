"""Every shipped kernel variant goes through the real AMD and NVIDIA compilers. None of this runs on a GPU."""

import re
from itertools import product
from pathlib import Path

import pytest

import toolkit as tk
from toolkit.runtime.compilers.offline import compile_offline
from toolkit.runtime.source.files import without_comments
from toolkit.studies.compiled import shipped_variants

PACKAGE = Path(tk.__file__).parent


@pytest.mark.compilers
@pytest.mark.parametrize(
    ("arch", "wave_size"), [*product(["gfx90a", "gfx942", "gfx1100", "gfx1201"], [32, 64]), ("sm_90", 64)]
)
def test_every_variant_compiles_at_the_wave_size_asked_for(arch, wave_size, compiler_for):
    target = compiler_for(arch)
    for label, variant in shipped_variants(target, wave_size).items():
        for kernel in compile_offline(variant, target):
            expected = wave_size if arch.startswith("gfx1") else target.wave_size
            assert kernel.hardware_wave_size == expected, label
            assert (kernel.barriers or 0) <= variant.wave.barriers, label


@pytest.mark.parametrize(
    "rejected",
    [
        r"__AMDGCN_WAVEFRONT_SIZE|\bwarpSize\b|__builtin_amdgcn_wavefrontsize",
        r"_sync\(\s*0[xX]",
        r"\bu?int(8|16|32|64)_t\b|\bINFINITY\b|\bFLT_MAX\b",
        r"#\s*include\s*(?!\s*<toolkit/)",
        r"#\s*if\s+(__HIP_PLATFORM_AMD__|HIP_VERSION)",
        r"__launch_bounds__\([^)]*,",
    ],
)
def test_sources_avoid_what_rocm_7_rejects_or_reads_otherwise(rejected):
    sources = [*PACKAGE.rglob("*.cu"), *PACKAGE.rglob("wave.h"), *PACKAGE.rglob("trace.h")]
    assert len(sources) > 8
    assert [path.name for path in sources if re.search(rejected, without_comments(path.read_text()))] == []
