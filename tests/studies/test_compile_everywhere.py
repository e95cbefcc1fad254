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


def test_sources_avoid_what_every_compiler_takes_but_reads_otherwise():
    """On ROCm 7 the first is 0 in an #if, and on any ROCm a second launch bound counts waves and not blocks."""
    misread = r"__AMDGCN_WAVEFRONT_SIZE|__launch_bounds__\([^)]*,"
    sources = [*PACKAGE.rglob("*.cu"), *PACKAGE.rglob("wave.h"), *PACKAGE.rglob("trace.h")]
    assert len(sources) > 8
    assert [path.name for path in sources if re.search(misread, without_comments(path.read_text()))] == []
