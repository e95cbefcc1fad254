import subprocess
import sys

import numpy as np
import pytest

import toolkit as tk


@pytest.mark.parametrize(
    ("typed", "name", "arch", "cus", "multiprocessors"),
    [
        ("mi300x", "MI300X", "gfx942", 304, 304),
        (" AMD Instinct MI300X OAM\n", "MI300X", "gfx942", 304, 304),
        ("mi300x cpx", "MI300X CPX", "gfx942", 38, 38),
        ("MI-250X", "MI250X", "gfx90a", 110, 110),
        ("RX 7900 XTX", "RX 7900 XTX", "gfx1100", 96, 48),
        ("rx7900xt", "RX 7900 XT", "gfx1100", 84, 42),
        ("AMD Radeon PRO W7700", "PRO W7700", "gfx1101", 48, 24),
        ("Radeon 8060S Graphics", "Strix Halo", "gfx1151", 40, 20),
        ("NVIDIA H100 80GB HBM3", "H100", "sm_90", 132, 132),
        ("NVIDIA H100 PCIe", "H100 PCIe", "sm_90", 114, 114),
        ("NVIDIA A100-SXM4-40GB", "A100", "sm_80", 108, 108),
        ("rtxa4000", "RTX A4000", "sm_86", 48, 48),
        ("gfx942:sramecc+:xnack-", "gfx942", "gfx942", None, None),
        ("SM_90a", "sm_90", "sm_90", None, None),
    ],
)
def test_names_as_people_type_them(typed, name, arch, cus, multiprocessors):
    found = tk.spec(typed)
    assert (found.name, found.arch) == (name, arch)
    assert (found.compute_units, found.multiprocessors) == (cus, multiprocessors)


def test_every_product_finds_itself_and_has_occupancy_rules():
    for name in tk.devices():
        assert tk.spec(name).name == name
        assert tk.occupancy(name, 256, 32).blocks_per_unit >= 4


def test_partitions():
    assert [tk.spec("MI300X", mode).compute_units for mode in ("SPX", "dpx", "QPX", "CPX")] == [304, 152, 76, 38]
    with pytest.raises(ValueError, match="'TPX' is not one of 'SPX', 'DPX'"):
        tk.spec("MI300X", "TPX")
    with pytest.raises(ValueError, match="no partition modes"):
        tk.spec("MI210", "CPX")


@pytest.mark.parametrize(
    ("typed", "meant"), [("MI30X", "MI300X"), ("RX 7900 XXT", "RX 7900 XT"), ("gfx9422", "gfx942")]
)
def test_near_misses_are_suggested(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean.*{meant}"):
        tk.spec(typed)


@pytest.mark.parametrize("rule", [tk.openmp_grid, tk.hipthreads_vcores, tk.rccl_tuning])
def test_grid_rules_refuse_a_bare_target(rule):
    with pytest.raises(ValueError, match="no CU count"):
        rule(tk.spec("gfx942"))


def test_tabulate_sweeps_ranges_and_holds_the_rest():
    table = tk.tabulate(
        tk.occupancy, device=[tk.spec("MI300X"), "H100"], block_size=np.array([256, 1024]), registers=65
    )
    assert table.device.tolist() == ["MI300X", "MI300X", "H100", "H100"]
    assert table.blocks_per_unit.tolist() == [7, 1, 3, 0]
    assert set(table.limiters) == {"registers"}
    assert tk.tabulate(tk.suggest_block_size, device="H100", registers=[32]).value.tolist() == [256]
    with pytest.raises(ValueError, match="1000000000 rows"):
        tk.tabulate(tk.occupancy, device="H100", block_size=range(1000), registers=range(1000), sgprs=range(1000))


def test_helpers_load_no_heavy_library():
    script = (
        "import sys, toolkit as tk; tk.occupancy('MI300X', 256); tk.openmp_grid('H100');"
        "print({'cupy', 'pandas', 'numpy', 'IPython'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
