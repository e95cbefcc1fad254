import dataclasses
import itertools
import pickle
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
        ("AMD Instinct MI300X VF", "MI300X", "gfx942", 304, 304),
        ("AMD Instinct MI300A Accelerator", "MI300A", "gfx942", 228, 228),
        ("AMD Instinct MI355 OAM", "MI355X", "gfx950", 256, 256),
        ("Aqua Vanjaram [Instinct MI300X VF]", "MI300X", "gfx942", 304, 304),
        ("AMD Radeon AI PRO R9700", "AI PRO R9700", "gfx1201", 64, 32),
        ("NVIDIA GH200 144G HBM3e", "GH200", "sm_90", 132, 132),
        ("GPU 0: Tesla V100-SXM2-16GB (UUID: GPU-0a1b)", "V100", "sm_70", 80, 80),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000 Blackwell", "sm_120", 188, 188),
        ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a", "gfx90a", None, None),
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


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("AMD Instinct MI250X/MI250", r"'MI250X' \(110 CUs\) and 'MI250' \(104 CUs\): choose one"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "not in the catalogue"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "not in the catalogue"),
        ("AMD Radeon Graphics", "not in the catalogue"),
    ],
)
def test_a_name_that_does_not_settle_the_cu_count_is_refused(typed, said):
    with pytest.raises(ValueError, match=said):
        tk.spec(typed)


@pytest.mark.parametrize(("arch", "blocks"), [("gfx900", 3), ("gfx90c", 3), ("gfx940", 7), ("gfx941", 7)])
def test_older_targets_have_their_familys_rules(arch, blocks):
    assert tk.occupancy(arch, 256, 72).blocks_per_unit == blocks


def test_a_changed_copy_of_a_spec_works_out_what_follows_from_the_change():
    replace, mi300, radeon = dataclasses.replace, tk.spec("MI300X"), tk.spec("RX 7900 XTX")
    assert replace(mi300, compute_units=96) == tk.DeviceSpec("MI300X", "gfx942", 96)
    assert replace(radeon, compute_units=40).multiprocessors == 20
    assert replace(radeon, compute_units=40, multiprocessors=40).multiprocessors == 40
    assert replace(tk.spec("gfx1100"), compute_units=40).multiprocessors == 20
    assert replace(mi300, arch="gfx1100") == tk.DeviceSpec("MI300X", "gfx1100", 304)
    assert replace(mi300, arch="sm_90") == tk.DeviceSpec("MI300X", "sm_90", 304)
    in_cu_mode = replace(radeon, multiprocessors=96, wave_size=64)
    assert replace(in_cu_mode, compute_units=40) == tk.DeviceSpec("RX 7900 XTX", "gfx1100", 40, 64, 40)
    assert pickle.loads(pickle.dumps(in_cu_mode)) == replace(in_cu_mode) == in_cu_mode


@pytest.mark.parametrize("values", [range(10**12), range(10**30), itertools.count()])
def test_tabulate_names_its_limit_for_a_range_of_any_length(values):
    with pytest.raises(ValueError, match="1 to 5000000 rows"):
        tk.tabulate(tk.occupancy, device="H100", block_size=values)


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
