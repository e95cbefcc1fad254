import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk

products = st.sampled_from(tk.devices())


def grid(rules, trip_count, **more):
    return tk.openmp_grid("MI300X", rules, trip_count=trip_count, **{"env": {}, **more})[:2]


def test_the_old_cliff_at_9000_iterations():
    assert [grid("rocm-before", n) for n in (9000, 9001)] == [(282, 32), (36, 256)]
    assert [grid("rocm-after", n) for n in (9000, 9001)] == [(282, 32), (282, 32)]


def test_compiler_sizes_default_to_the_usual_ones():
    assert grid("rocm-after", 10**7, reduction_bytes=8) == (608, 512)
    assert grid("llvm", 10**7, reduction_bytes=8) == (1216, 256)
    assert grid("llvm", 10**7, thread_limit=640) == (1216, 640)
    assert tk.openmp_grid("H100", "rocm-before", trip_count=10**7, env={})[:2] == (3200, 128)


def test_rocm_merged_lacks_the_three_follow_up_changes_and_says_it_is_inferred():
    assert grid("rocm-merged", 20000, mode="big-jump-loop") == (79, 256)
    assert grid("rocm-merged", 16, reduction_bytes=8) == (1, 512)
    assert grid("rocm-merged", 50000, env={"LIBOMPTARGET_AMDGPU_LOW_TRIPCOUNT": "99999"}) == (782, 64)
    found = tk.openmp_grid("MI300X", "rocm-merged", env={})
    assert found.inferred
    assert "inferred" in found.steps[0]


def test_bare_uses_its_clauses():
    assert grid("llvm", 0, mode="bare", num_teams=7, thread_limit=33) == (7, 33)


def test_the_process_environment_is_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_TEAMS", "5")
    found = tk.openmp_grid("MI300X", trip_count=10**6)
    assert found.blocks == 5
    assert "OMP_NUM_TEAMS" in found.steps[-1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"env": {"LIBOMPTARGET_AMDGPU_TEAMS_PER_CU": "0"}}, "at least 1"),
        ({"env": {"OMP_NUM_TEAMS": "many"}}, "'many' must be an integer"),
        ({"rules": "llvm", "mode": "big-jump-loop"}, "only in ROCm"),
        ({"mode": "no-loop", "reduction_bytes": 8}, "needs mode"),
        ({"trip_count": -1}, "trip_count=-1"),
        ({"mode": "no-loop", "trip_count": 2**41}, "can count only"),
        ({"rules": "rocm-before", "reduction_bytes": 8, "thread_limit": 1024, "trip_count": 10**6}, "0 blocks"),
    ],
)
def test_launches_outside_the_model_are_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        tk.openmp_grid("RX 7900 XTX", **{"env": {}, **bad})


@given(
    products,
    st.sampled_from(tk.OPENMP_RULES),
    st.sampled_from(["spmd", "no-loop", "generic", "generic-spmd"]),
    st.integers(1, 10**9),
    st.integers(0, 1024),
)
def test_no_block_is_idle_and_no_loop_covers_the_loop(device, rules, mode, trip_count, thread_limit):
    found = tk.openmp_grid(device, rules, mode, trip_count, thread_limit=thread_limit, env={})
    assert 1 <= found.block_size <= 1024
    assert (found.blocks - 1) * (1 if "generic" in mode else found.block_size) < trip_count
    assert mode != "no-loop" or found.blocks * found.block_size >= trip_count
    assert any(str(found.blocks) in step for step in found.steps)


@pytest.mark.parametrize(
    ("device", "text", "warning"),
    [
        ("RX 7900 XTX", "20 ", "silently ignored"),
        ("RX 7900 XTX", "٢٠", "silently ignored"),
        ("RX 7900 XTX", "-1", "wraps to 4294967295"),
        ("RX 7900 XTX", "9" * 5000, "wraps to 4294967295"),
        ("RX 7900 XTX", "36", "risks a hang"),
        ("MI300X", "16", "risks a hang"),
    ],
    ids=lambda value: value[:12],
)
def test_hipthreads_says_what_the_library_would_not(device, text, warning):
    assert warning in tk.hipthreads_vcores(device, env={"HIPTHREADS_VCORES_PER_WGP": text}).warnings[0]


def test_hipthreads_counts_wgps_on_rdna():
    assert tk.hipthreads_vcores("RX 7900 XTX", env={}) == (16, 768, ())


@given(products, st.text(), st.integers(4, 64))
def test_the_clamped_pool_is_always_resident(device, text, resident):
    variables = {"HIPTHREADS_VCORES_PER_WGP": text}
    pool = tk.hipthreads_vcores(device, "clamped", max_blocks_per_multiprocessor=resident, env=variables)
    assert 1 <= pool.vcores <= min(8192, tk.spec(device).multiprocessors * resident // 2)


def test_current_rccl_limits_channels_by_cu_count():
    assert tk.rccl_tuning(tk.spec("MI300X", "QPX"), env={})[:2] == (4, 76)
    assert [tk.rccl_tuning("MI355X", nodes=nodes, env={})[:2] for nodes in (1, 2)] == [(1, 128), (2, 48)]
    assert tk.rccl_tuning("MI300X", env={"RCCL_UNROLL_FACTOR": "9" * 30}).unroll == 2
    with pytest.raises(ValueError, match="AMD"):
        tk.rccl_tuning("H100")


@pytest.mark.parametrize(
    ("env", "channels", "said"),
    [
        ({"NCCL_MAX_NCHANNELS": "4"}, 4, "NCCL_MAX_NCHANNELS='4'"),
        ({"NCCL_MAX_NRINGS": "0x10"}, 16, "NCCL_MAX_NRINGS"),
        ({"NCCL_MAX_NRINGS": "16", "NCCL_MAX_NCHANNELS": "8"}, 8, "NCCL_MAX_NCHANNELS"),
        ({"NCCL_MAX_NCHANNELS": "4", "NCCL_MIN_NCHANNELS": "32"}, 32, "NCCL_MIN_NCHANNELS='32' overrides"),
        ({"NCCL_MAX_NCHANNELS": "1"}, 2, "own minimum"),
        ({"NCCL_MAX_NCHANNELS": "1", "NCCL_MIN_NCHANNELS": "1"}, 1, "NCCL_MAX_NCHANNELS"),
        ({"NCCL_MAX_NCHANNELS": "256"}, 128, "not modelled"),
        ({"NCCL_MIN_NCHANNELS": "256"}, 128, "not modelled"),
        ({"NCCL_MAX_CTAS": "4"}, 128, "NCCL_MAX_CTAS='4' is not modelled"),
    ],
)
def test_rccl_follows_a_variable_or_says_that_it_does_not(env, channels, said):
    tuning = tk.rccl_tuning("MI300X", env=env)
    assert tuning.max_channels == channels
    assert said in " ".join(tuning.steps)


@pytest.mark.parametrize(("text", "vcores"), [("0", 1536), ("false", 1536), ("1", 768), ("true", 768)])
def test_without_wgp_mode_hipthreads_counts_cus_on_rdna_alone(text, vcores):
    env = {"GPU_ENABLE_WGP_MODE": text}
    pool = tk.hipthreads_vcores("RX 7900 XTX", env=env)
    assert (pool.vcores, bool(pool.warnings)) == (vcores, vcores == 1536)
    assert tk.hipthreads_vcores("MI300X", env=env) == tk.hipthreads_vcores("MI300X", env={})


def test_variables_outside_the_models_are_named():
    assert "HSA_CU_MASK" in tk.hipthreads_vcores("RX 7900 XTX", env={"HSA_CU_MASK": "0:0-7"}).warnings[0]
    grid = tk.openmp_grid("MI300X", "rocm-before", env={"OMPX_SPMD_OCCUPANCY_BASED_OPT": "1"})
    assert "OMPX_SPMD_OCCUPANCY_BASED_OPT='1' is not modelled" in grid.steps[-1]
