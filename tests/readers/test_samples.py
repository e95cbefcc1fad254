"""Other people's files. The expected values were added up from the files with `csv` and `json` alone."""

import pytest

import toolkit as tk

# The launches, then the totals of blocks, block sizes, µs, registers with AGPRs, and LDS.
TRACES = {
    "rocprof-compute_pmc_perf_long_mi300x.csv": (3, 12288, 768, 22.073, 24, 0),
    "rocprof-compute_pmc_perf_mi210.csv": (3, 12288, 768, 52.48, 24, 0),
    "rocprof-compute_pmc_perf_mi350.csv": (3, 12288, 768, 55.5458, 12, 0),
    "rocprofv2_timestamps_mi300x.csv": (3, 12288, 768, 45.84, 24, 0),
    "rocprofv3_kernel_trace.csv": (9, 147456, 576, 96.16, 88, 0),
    "rocprofv3_kernel_trace_gfx1151_llama.csv": (144, 109695, 30304, 1857.381, 2624, 0),
    "rocprofv3_kernel_trace_openmp_mi300a.csv": (9, 6416, 2304, 501.08, 0, 13080),
    "rocprofv3_kernel_trace_rocpd.csv": (9, 6640, 1856, 551.28, 208, 25368),
    "rocprofv3_results_gfx950.json": (30, 26361, 6913, 127875.161, 988, 488186),
    "pytorch_trace_h100.json": (60, 9079, 8736, 307.197, 4696, 2237696),
    "pytorch_trace_mi300.json": (60, 9914, 15904, 388.344, 0, 0),  # its matrix products' grids count threads
}
# The rows, those that are ok, and their total in µs.
TUNINGS = {
    "kernel_tuner_convolution_mi250x_excerpt.json": (20, 20, 385387.833),
    "kernel_tuner_convolution_w7800_excerpt.json": (20, 16, 72224.927),
    "kernel_tuner_fp32_clocks_a100.json": (10, 10, 4816162.399),
    "kernel_tuner_gemm_a100_unclosed.json": (1, 1, 34469.408),
    "kernel_tuner_score_objective.json": (8, 8, 0),
    "kernel_tuner_time_energy.json": (15, 15, 46963.198),
    "kernel_tuner_vector_add_a4000.json": (15, 15, 604.023),
    "t4_pnpoly_rtx3090.json": (41, 38, 695561.696),
}


@pytest.mark.parametrize("name", TRACES)
def test_a_real_trace(shared, name):
    read = tk.read_pytorch_trace if name.startswith("pytorch") else tk.read_rocprof
    table = read(shared("samples", name))
    registers = table.registers.sum() + table.agprs.sum()
    totals = table.blocks.sum(), table.block_size.sum(), table.time_us.sum(), registers, table.shared_bytes.sum()
    assert (len(table), *totals) == pytest.approx(TRACES[name], rel=1e-9)


@pytest.mark.parametrize("name", TUNINGS)
def test_a_real_tuning(shared, name):
    table = tk.read_kernel_tuner(shared("samples", name))
    assert (len(table), sum(table.status == "ok"), table.time_us.sum()) == pytest.approx(TUNINGS[name])


def test_a_cache_with_no_times_ranks_by_its_own_objective(shared):
    table = tk.read_kernel_tuner(shared("samples", "kernel_tuner_score_objective.json"))
    assert tk.best(table, objective="score", goal="max")[["method", "score"]].tolist() == ["COBYLA", -0.234]


def test_the_main_kernel_on_gfx950_has_twice_the_registers_that_its_trace_says(shared):
    row = tk.diagnose(shared("samples", "rocprofv3_results_gfx950.json")).iloc[0]
    assert row[["registers", "total_registers", "occupancy", "idle_cus"]].tolist() == [92, 184, 0.25, 255]


def test_pytorch_names_its_gpu_and_on_rocm_has_no_registers(shared):
    nvidia, amd = (tk.diagnose(shared("samples", f"pytorch_trace_{gpu}.json")) for gpu in ("h100", "mi300"))
    # 80 blocks of 4 warps with 88 registers: 5 warps fit in each quarter of an SM.
    assert nvidia.loc[0, ["occupancy", "idle_cus"]].tolist() == [20 / 64, 132 - 80]
    assert amd.occupancy.isna().all()
    assert set(amd.modelled_for) == {"AMD Instinct MI300X VF, waves of 64"}


def test_an_rdna_trace_has_static_lds_alone_and_is_not_taken_for_cdna(shared):
    path = shared("samples", "rocprofv3_kernel_trace_gfx1151_llama.csv")
    assert "nothing found" not in set(tk.diagnose(path, "Strix Halo").verdict)
    with pytest.raises(ValueError, match="from another GPU"):
        tk.diagnose(path, "MI300X")
