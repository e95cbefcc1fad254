"""Users' sources and options, where AMD's compilers take another path than NVIDIA's or the emulator's."""

from pathlib import Path

import numpy as np
import pytest

import toolkit as tk
from tests.rocm.rocm7 import compile_variant
from tests.runtime.source.test_dialects import CASES, THREADS, X, in_groups, job_of, source_of
from toolkit.runtime.compilers.offline import amd_metadata
from toolkit.runtime.source.files import Source
from toolkit.runtime.variant import Variant
from toolkit.runtime.waves import dispatch

# ROCm 7 has forms of its own for a mask of 64 bits, and the toolkit's headers stand in for them before that.
MASKED = (
    """const unsigned long long mine = 0xffffull << (__lane_id() & ~15);
    out = __popcll(__ballot_sync(mine, x > 25)) + __any_sync(mine, x == 7) + __all_sync(mine, x > 3)
    + __reduce_add_sync(mine, int(x)) + __reduce_max_sync(mine, int(x)) + __shfl_sync(mine, x, 2, 16);""",
    lambda wave: in_groups(
        16, lambda x: ((x > 25).sum(1) + (x == 7).any(1) + (x > 3).all(1) + x.sum(1) + x.max(1) + x[:, 2])[:, None]
    ),
)
WITH_MASKS = CASES | {"masks of part of a wave": MASKED}


def test_a_mask_of_part_of_a_wave_leaves_the_other_lanes_out():
    body, want = MASKED
    row = tk.measure(job_of(body, want(tk.device().wave_size)), block_size=THREADS)
    assert row.status == "ok", row.reason


@pytest.mark.parametrize("name", WITH_MASKS)
def test_what_rocm_7_compiles_gives_numpys_answer(name, arch, cupy):
    body, want = WITH_MASKS[name]
    path = compile_variant(tk.Workload(source_of(body), "k").planner.variant({}, tk.device()), arch)
    module, y = cupy.cuda.Module(), cupy.empty(THREADS, np.float32)
    module.load(Path(path).read_bytes())
    module.get_function("_Z1kPfPKf")((1,), (THREADS,), (y, cupy.asarray(X)))
    np.testing.assert_allclose(y.get(), want(tk.device().wave_size), rtol=1e-6)


@pytest.mark.parametrize(
    ("option", "is_fused"), [("--fmad=false", False), ("-ffp-contract=off", False), ("--use_fast_math", True)]
)
def test_an_option_in_either_vendors_spelling_acts(option, is_fused):
    x = np.float32([1 + 2**-12, -(1 + 2**-11), 9])  # the square's last bit is lost unless the sum is fused
    source = "__global__ void k(float* x) { x[2] = x[0] * x[0] + x[1]; }"
    want = np.float32([*x[:2], 2**-24 * is_fused])
    job = tk.Workload(source, "k", {"x": x}, size=1, expect={"x": want}, options=[option], rtol=0, atol=0)
    row = tk.measure(job, block_size=1)
    assert row.status == "ok", row.reason


def test_a_kernel_is_compiled_for_the_devices_own_features(arch, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path))
    backend.compile(Variant(Source.of_text("__global__ void features() {}"), ("features",), dispatch(backend.device)))
    (path,) = tmp_path.glob("*.bin")
    features = "" if arch.startswith("gfx1") else ":sramecc+:xnack-"
    assert amd_metadata(path)["amdhsa.target"] == f"amdgcn-amd-amdhsa--{arch}{features}"
