"""Every shipped kernel variant goes through NVRTC, with no GPU. tests/rocm puts them through AMD's compilers."""

import re
from pathlib import Path

import pytest

import toolkit as tk
from toolkit.runtime.compilers.offline import compile_offline
from toolkit.runtime.source.files import without_comments
from toolkit.studies.compiled import shipped_variants

PACKAGE = Path(tk.__file__).parent


@pytest.mark.compilers
def test_every_variant_compiles_for_nvidia_with_paired_warps(compiler_for):
    target = compiler_for("sm_90")
    for label, variant in shipped_variants(target, 64).items():
        for kernel in compile_offline(variant, target):
            assert kernel.hardware_wave_size == 32, label
            assert kernel.barriers <= variant.wave.barriers, label


def test_sources_avoid_what_every_compiler_takes_but_reads_otherwise():
    """On ROCm 7 the first is 0 in an #if, and on any ROCm a second launch bound counts waves and not blocks."""
    misread = r"__AMDGCN_WAVEFRONT_SIZE|__launch_bounds__\([^)]*,"
    sources = [*PACKAGE.rglob("*.cu"), *PACKAGE.rglob("wave.h"), *PACKAGE.rglob("trace.h")]
    assert len(sources) > 8
    assert [path.name for path in sources if re.search(misread, without_comments(path.read_text()))] == []
