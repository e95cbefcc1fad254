"""Every shipped kernel variant goes through hipRTC itself, and not only those that the stand-in runs."""

import pytest

from toolkit.runtime.compilers.offline import compile_offline
from toolkit.studies.compiled import shipped_variants


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_every_variant_compiles_at_the_wave_size_asked_for(arch, wave_size, compiler_for):
    target = compiler_for(arch)
    lanes = wave_size if arch.startswith("gfx1") else 64
    for label, variant in shipped_variants(target, wave_size).items():
        assert {kernel.hardware_wave_size for kernel in compile_offline(variant, target)} == {lanes}, label
