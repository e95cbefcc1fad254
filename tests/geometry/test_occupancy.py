import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.geometry.targets import AMD_TARGETS, NVIDIA_TARGETS

kernels = st.fixed_dictionaries(
    {
        "device": st.sampled_from([*AMD_TARGETS, *NVIDIA_TARGETS]),
        "block_size": st.integers(1, 1024),
        "registers": st.integers(1, 255),
        "shared_bytes": st.integers(0, 70_000),
    }
)


@pytest.mark.parametrize(
    ("arch", "block_size", "registers", "extra", "blocks", "per_cu", "compiler"),
    [
        ("gfx942", 256, 65, {}, 7, 7, 7),
        ("gfx942", 1024, 72, {}, 1, 1, 7),
        ("gfx942", 64, 8, {"shared_bytes": 40000}, 1, 1, 1),
        ("gfx942", 64, 8, {"dynamic_shared_bytes": 40000}, 1, 1, 8),
        ("gfx906", 128, 8, {}, 16, 16, 8),
        ("gfx1100", 256, 97, {}, 6, 3, 12),
        ("gfx1100", 256, 97, {"wave_size": 64}, 7, 3.5, 7),
        ("gfx1100", 256, 8, {"shared_bytes": 32768}, 4, 2, 8),
        ("gfx1100", 256, 8, {"shared_bytes": 32768, "cu_mode": True}, 2, 2, 8),
    ],
)
def test_whole_blocks_beside_the_compilers_figure(arch, block_size, registers, extra, blocks, per_cu, compiler):
    found = tk.occupancy(arch, np.int64(block_size), np.uint8(registers), **extra)
    assert (found.blocks_per_unit, found.blocks_per_cu, found.compiler_waves_per_simd) == (blocks, per_cu, compiler)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "sm_75"])
@pytest.mark.parametrize("excess", [{"block_size": 1025}, {"registers": 257}, {"dynamic_shared_bytes": 65537}])
def test_a_kernel_that_does_not_fit_gives_no_blocks(arch, excess):
    assert tk.occupancy(arch, **{"block_size": 64, **excess}).blocks_per_unit == 0


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"block_size": 0}, "block_size=0.*at least 1"),
        ({"registers": -1}, "registers=-1.*at least 0"),
        ({"shared_bytes": 2.5}, "shared_bytes=2.5.*integer"),
        ({"block_size": True}, "block_size=True"),
        ({"wave_size": 32}, "gfx942 has waves of 64"),
        ({"device": "gfx1010"}, "No occupancy rules are known for gfx1010"),
        ({"device": "gfx1100", "agprs": 4}, "no accumulator registers"),
    ],
)
def test_malformed_input_is_named(bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tk.occupancy(**{"device": "gfx942", "block_size": 64, **bad})


def test_next_step_in_words():
    assert tk.occupancy("MI300X", 256, 72).next_step.startswith("8 fewer VGPRs gives 8 blocks (32 waves) per CU")
    assert "full" in tk.occupancy("MI300X", 256, 64).next_step
    assert "larger block size" in tk.occupancy("H100", 32, 16).next_step


@given(kernels, st.sampled_from(["block_size", "registers", "shared_bytes"]), st.integers(1, 500))
def test_asking_for_more_never_fits_more(kernel, name, extra):
    found = tk.occupancy(**kernel)
    assert 0 <= found.fraction <= 1
    assert tk.occupancy(**{**kernel, name: kernel[name] + extra}).blocks_per_unit <= found.blocks_per_unit


@given(kernels)
def test_the_next_step_is_enough_and_no_more(kernel):
    found = tk.occupancy(**kernel)
    cuts = {
        "shared_bytes" if noun == "bytes" else "registers": int(amount)
        for amount, noun in re.findall(r"(\d+) fewer (\w+)", found.next_step)
    }
    leaner = {**kernel, **{name: kernel[name] - amount for name, amount in cuts.items()}}
    assert (tk.occupancy(**leaner).blocks_per_unit > found.blocks_per_unit) == bool(cuts)
    for name in cuts:
        assert tk.occupancy(**{**leaner, name: leaner[name] + 1}).blocks_per_unit == found.blocks_per_unit


@given(kernels)
def test_no_block_size_beats_the_suggested_one(kernel):
    other = tk.occupancy(**kernel).waves_per_unit
    del kernel["block_size"]
    size = tk.suggest_block_size(**kernel)
    assert (tk.occupancy(block_size=size, **kernel).waves_per_unit if size else 0) >= other


def test_the_next_step_from_an_absurd_count_is_still_a_cut():
    assert str(10**30 - 256) in tk.occupancy("MI300X", 256, 10**30).next_step
