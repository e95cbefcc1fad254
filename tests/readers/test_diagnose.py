import re
from math import nan

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from tests.readers import writers
from tests.readers.writers import Launch


def diagnosed(device="MI300X", **launch):
    usual = {"kernel": "k", "blocks": 304 * 80, "block_size": 256, "time_us": 1.0, "registers": 32, "shared_bytes": 0}
    return tk.diagnose(pd.DataFrame([usual | launch]), device).iloc[0]


@pytest.mark.parametrize(
    ("launch", "finding", "advice"),
    [
        ({}, "", "looks sound"),
        ({"blocks": 152}, "152 of 304 CUs get no block", "use blocks of 128 threads"),
        ({"blocks": 304}, "only 1 block per CU", "up to 2432 blocks"),
        ({"blocks": 2433}, "the last round has 1 of 2432 blocks", "launch 2432 blocks"),
        ({"block_size": 100}, "not whole waves of 64", "blocks of 128 threads"),
        ({"spills": 12}, "12 registers spill", "__launch_bounds__(256)"),
        ({"registers": 128, "agprs": 8}, "occupancy is 37.5%, limited by registers", "8 fewer VGPRs"),
        ({"shared_bytes": 40_000, "registers": None}, "occupancy is at most 12.5%", "7232 fewer bytes of LDS"),
        ({"shared_bytes": 70_000}, "cannot launch", "from this device"),
    ],
)
def test_each_finding_comes_with_something_to_try(launch, finding, advice):
    row = diagnosed(**launch)
    assert finding in row.findings
    assert bool(finding) == bool(row.findings)
    assert advice in row.advice


def test_what_is_not_recorded_is_unknown():
    row = diagnosed(registers=None)
    assert row[["occupancy", "last_round_fill"]].isna().all()
    assert (row.limiters, row.occupancy_at_most) == ("unknown", 1)


def test_kernels_rank_by_time_and_are_judged_by_their_costliest_launch():
    launches = pd.DataFrame(
        {"kernel": list("aaabb"), "blocks": [1, 1, 999, 5, 5], "block_size": 64, "time_us": [1, 1, 3, 10, 5]}
    )
    table = tk.diagnose(launches, "RX 7900 XTX")
    assert table[["kernel", "launches", "shapes", "time_share", "blocks", "idle_cus"]].values.tolist() == [
        ["b", 2, 1, 0.75, 5, 91],
        ["a", 3, 2, 0.25, 999, 0],
    ]
    assert tk.diagnose(launches[:0], "MI300X").empty
    with pytest.raises(ValueError, match="no CU count"):
        tk.diagnose(launches, "gfx942")


def test_an_openmp_log_says_what_an_upgrade_will_change():
    table = tk.diagnose(tk.read_openmp_log(tk.data_path("examples", "openmp.log")), "MI300X").set_index("trip_count")
    assert table.explained_by[9001] == "rocm-before"
    assert "rocm-after: 282 x 32" in table.others_would_launch[9001]
    assert table.explained_by[10**7].endswith("(as a scalar reduction)")
    assert table.time_us.isna().all()


@pytest.fixture
def traced(tmp_path):
    """Diagnoses launches as a profiler would have recorded them."""

    def diagnose(write, device, *launches):
        write(path := tmp_path / "trace", launches)
        return tk.diagnose(path, device).set_index("kernel")

    return diagnose


@pytest.mark.parametrize("device", ["MI300X", "MI210", "MI350X"])
@pytest.mark.parametrize(("vgprs", "agprs", "occupancy"), [(128, 384, 0.125), (4, 260, 0.125), (40, 128, 0.375)])
def test_of_rocprofs_registers_on_cdna_only_the_sum_is_true(traced, device, vgprs, agprs, occupancy):
    row = traced(writers.rocprof_v2, device, Launch("k", 10**5, vgprs=vgprs, agprs=agprs)).loc["k"]
    assert (row.occupancy, row.total_registers) == (occupancy, vgprs + agprs)
    assert "fewer registers" in row.advice


def test_on_gfx908_rocprof_repeats_the_count(traced):
    assert traced(writers.rocprof_v1, "MI100", Launch("k", vgprs=64, agprs=64)).occupancy["k"] == 0.4


@pytest.mark.parametrize(
    ("vgprs", "witness", "occupancy", "at_most"),
    [
        (92, (8, 0), 0.25, 0.25),
        (96, (4, 0), 0.25, 0.25),
        (96, (4, 4), 0.625, 0.625),
        (96, (8, 0), nan, 0.625),
        (32, (8, 0), 1, 1),
    ],
)
def test_on_gfx950_the_trace_as_a_whole_tells_whether_registers_were_halved(traced, vgprs, witness, occupancy, at_most):
    launches = Launch("k", 10**5, vgprs=vgprs, agprs=0), Launch("other", vgprs=witness[0], agprs=witness[1])
    row = traced(writers.rocprof_v2, "MI350X", *launches).loc["k"]
    assert [row.occupancy, row.occupancy_at_most] == pytest.approx([occupancy, at_most], nan_ok=True)
    assert ("halved" in row.unknown) == (occupancy is nan)


@pytest.mark.parametrize(
    ("columns", "values", "device", "occupancy", "at_most"),
    [
        ("vgpr", "92", "MI210", 0.25, 0.25),  # early rocprof v1 halved them
        ("vgpr", "40", "MI50", 0.6, 0.6),
        ("VGPR_Count", "64", "MI300X", nan, 1),  # with no Accum_VGPR_Count
        ("Arch_VGPR,SGPR,Wave_Size", "96,128,32", "RX 7900 XTX", 1, 1),
        ("Arch_VGPR,SGPR,Wave_Size", "96,128,64", "RX 7900 XTX", 0.5, 0.5),
        ("Arch_VGPR,SGPR", "92,128", "RX 7900 XTX", 0.5, 0.5),  # only waves of 64 come in steps of 4
    ],
)
def test_what_other_versions_and_targets_mean_by_registers(tmp_path, columns, values, device, occupancy, at_most):
    (path := tmp_path / "trace.csv").write_text(f"KernelName,grd,wgr,lds,{columns}\nk,25600000,256,0,{values}\n")
    row = tk.diagnose(path, device).iloc[0]
    assert [row.occupancy, row.occupancy_at_most] == pytest.approx([occupancy, at_most], nan_ok=True)


def test_without_dynamic_lds_occupancy_is_known_only_where_one_block_fills_the_cu(traced):
    table = traced(writers.rocprof_v3, "MI300X", Launch("light", 304 * 80), Launch("heavy", vgprs=128, agprs=384))
    assert table.occupancy.fillna(-1).to_dict() == {"light": -1, "heavy": 0.125}
    assert table.loc["light", ["verdict", "unknown"]].tolist() == ["unknown", "only its static LDS is recorded"]


def test_rounded_shared_memory_is_unknown_only_near_a_cliff(traced):
    table = traced(writers.nsys, None, Launch("near", lds=56 * 1024), Launch("far", lds=48 * 1024))
    assert table.occupancy.fillna(-1).to_dict() == {"near": -1, "far": 0.5}


@pytest.mark.parametrize(
    ("write", "agprs", "device"),
    [
        (writers.rocprof_v3, 8, "RX 7900 XTX"),
        (writers.rocprof_v3, 0, "RX 7900 XTX"),
        (writers.rocprof_v3, 8, "MI50"),
        (writers.rocprof_v1, 0, "H100"),
        (writers.rocpd, 8, "MI210"),
        (writers.nsys, 0, "MI300X"),
        (writers.pytorch_cuda, 0, "A100"),
    ],
)
def test_a_trace_from_another_gpu_is_named(traced, write, agprs, device):
    with pytest.raises(ValueError, match=f"this trace is from another GPU than {device}"):
        traced(write, device, Launch("k", agprs=agprs))


def test_a_files_own_cu_count_is_used_and_each_kind_of_gpu_has_its_own_row(tmp_path):
    parts = []
    for arch, cus in (("gfx942", 38), ("gfx1250", 10)):
        writers.rocprof_json(path := tmp_path / arch, [Launch("k", 8, agprs=0)], arch, "AMD Instinct MI300X", cus)
        parts.append(tk.read_rocprof(path))
    table = tk.diagnose(pd.concat(parts))
    assert table[["idle_cus", "unknown"]].values.tolist() == [[30, ""], [2, "no occupancy rules are known for gfx1250"]]


def test_a_no_loop_launch_that_is_too_small_is_wrong_and_not_short_of_work():
    row = diagnosed(blocks=1, block_size=64, mode="no-loop", trip_count=1e6)
    assert row.findings.startswith("its 64 threads do not cover the loop's 1000000 iterations")
    assert row.advice.startswith("launch at least 15625 blocks")
    assert "more work" not in row.advice + diagnosed(blocks=1, block_size=64, mode="spmd", trip_count=1e6).advice


def test_the_grid_that_is_advised_suits_the_kernel_that_is_advised():
    advice = diagnosed(blocks=700, shared_bytes=40_000).advice
    assert advice == (
        "7232 fewer bytes of LDS gives 2 blocks (8 waves) per CU, up from 1 (4); "
        "then launch 608 blocks, with a grid-stride loop"
    )
    assert "launch" not in diagnosed(blocks=400, shared_bytes=40_000).advice


@pytest.mark.parametrize(
    ("launch", "advice"),
    [
        ({"block_size": 1024, "registers": 128}, "use blocks of 512 threads and compile with __launch_bounds__(512)"),
        ({"registers": 128}, "compile with __launch_bounds__(256)"),
        ({"registers": 256, "agprs": 256}, "keep fewer values live"),
        ({"registers": 128, "mode": "spmd", "max_threads": 256}, "keep fewer values live"),
        ({"registers": 128, "device": "H100", "block_size": 256}, "keep fewer values live"),
    ],
)
def test_advice_on_spills_changes_something(launch, advice):
    assert diagnosed(spills=9, **launch).advice.startswith(advice)


def test_a_collective_is_not_told_to_change_its_blocks():
    row = diagnosed(kernel="ncclDevKernel_Generic_1(ncclDevKernelArgsStorage<4096ul>)", blocks=104)
    assert row.findings == "200 of 304 CUs get no block"
    assert "NCCL_MIN_NCHANNELS" in row.advice


@pytest.mark.parametrize(
    ("kernel", "is_librarys"),
    [
        ("Cijk_Alik_Bljk_B_BS_BH_MT16x16x128", True),
        ("void cutlass::Kernel2<cutlass_80_wmma_tensorop_bf16_s161616gemm>(Params)", True),
        ("sm90_xmma_gemm_bf16bf16_bf16f32", True),
        ("ampere_sgemm_128x64_nn", True),
        ("my_gemm", False),
        ("void cutlass::Kernel<MyGemm>(Params)", False),
    ],
)
def test_a_librarys_product_is_not_told_to_change_its_blocks(kernel, is_librarys):
    advice = diagnosed(kernel=kernel, blocks=288).advice
    assert ("a library chose" in advice, "use blocks of" in advice) == (is_librarys, not is_librarys)


@pytest.mark.parametrize("device", ["H100", "RX 7900 XTX", "MI50", "MI100"])
def test_too_many_registers_are_a_finding_on_any_target(device):
    assert "cannot launch" in diagnosed(device, registers=300).findings


def test_a_count_with_a_fraction_is_refused():
    with pytest.raises(ValueError, match=r"trip_count must hold whole numbers from 0, but has 2\.5"):
        diagnosed(mode="spmd", trip_count=2.5)


@settings(max_examples=250)
@given(
    device=st.sampled_from(["MI300X", "MI100", "MI350X", "RX 7900 XTX", "H100"]),
    blocks=st.integers(1, 5000),
    block_size=st.sampled_from([1, 32, 64, 100, 128, 256, 320, 512, 960, 1000, 1024]),
    registers=st.none() | st.integers(1, 256),
    shared_bytes=st.sampled_from([None, 0, 0, 5000, 20_000, 40_000]),
    spills=st.sampled_from([0, 0, 3]),
)
def test_advice_is_one_plan_that_changes_something(device, **launch):
    row = diagnosed(device, **launch)
    assert row.advice
    sizes = set(re.findall(r"(?:blocks of |__launch_bounds__\()(\d+)", row.advice))
    grids = re.findall(r"(?:launch|launch up to|grid, of up to|reach) (\d+) blocks", row.advice)
    assert len(sizes) <= 1
    assert len(grids) <= 1
    assert f"blocks of {launch['block_size']} threads" not in row.advice
    assert f"launch {launch['blocks']} blocks" not in row.advice
    assert "(1024)" not in row.advice
    assert not ("more registers" in row.advice and re.search(r"fewer (VGPRs|registers|values)", row.advice))
    assert (row.verdict == "nothing found") == (not row.findings and not row.unknown)
