import numpy as np
import pytest

import toolkit as tk
from toolkit.runtime.choice import emulator
from toolkit.runtime.errors import Infeasible
from toolkit.runtime.source.files import Source
from toolkit.runtime.variant import Variant
from toolkit.runtime.waves import dispatch

SOURCE = """
#include <toolkit/wave.h>
template <int N> __device__ void exercise(long long* out, long long value) {
  typedef wave::group<N> group;
  __shared__ long long posted[512];
  out[0] = group::lane();
  out[1] = group::ballot(value & 1);
  out[2] = group::shuffle(value, group::lane() * 7 + 3);
  out[3] = group::sum(value);
  out[4] = group::scan(value);
  out[5] = group::reduce(value, [](long long a, long long b) { return a > b ? a : b; });
  posted[threadIdx.x] = value;
  group::sync();
  out[6] = posted[threadIdx.x ^ (N - 1)];
  group::sync();
}
extern "C" __global__ void waves(long long* out, const long long* values) {
  const long long value = values[threadIdx.x];
  out += threadIdx.x * 28;
  exercise<wave::size>(out, value);
  exercise<32>(out + 7, value);
  exercise<1>(out + 14, value);
  // Small groups may diverge from their neighbours, even in a pair of warps.
  for (int round = 0; round <= threadIdx.x / 4 % 3; round++) exercise<4>(out + 21, value);
}
"""


def reference(values, lanes):
    groups = values.reshape(-1, lanes)
    lane = np.arange(lanes)
    ballot = ((groups & 1) << lane).sum(1, keepdims=True)
    columns = (
        *(lane, ballot, groups[:, (lane * 7 + 3) % lanes], groups.sum(1, keepdims=True)),
        *(groups.cumsum(1), groups.max(1, keepdims=True), groups[:, ::-1]),
    )
    return np.stack([np.broadcast_to(column, groups.shape).ravel() for column in columns], 1)


def check_header(backend, wave, rng):
    (kernel,) = backend.compile(Variant(Source.of_text(SOURCE), ("waves",), wave))
    for threads in (64, 192, 512):
        values = rng.integers(-(2**50), 2**50, threads)
        out = backend.xp.zeros((threads, 28), np.int64)
        kernel(1, threads, out, backend.xp.asarray(values))
        expected = np.hstack([reference(values, lanes) for lanes in (wave.size, 32, 1, 4)])
        np.testing.assert_array_equal(backend.to_host(out), expected)


@pytest.mark.parametrize("wave_size", [32, 64])
def test_the_header_on_this_device(backend, wave_size, rng):
    check_header(backend, dispatch(backend.device, wave_size), rng)


@pytest.mark.parametrize(
    ("arch", "wave_size", "mode", "hardware_size"),
    [
        ("gfx942", 32, "split", 64),
        ("gfx942", None, "native", 64),
        ("gfx1100", None, "native", 32),
        ("gfx1100", 64, "experimental", 64),
        ("sm_90", None, "native", 32),
        ("sm_90", 64, "paired", 32),
    ],
)
@pytest.mark.emulator
def test_each_cell_of_the_wave_table_on_emulated_hardware_of_its_width(arch, wave_size, mode, hardware_size, rng):
    wave = dispatch(tk.spec(arch), wave_size)
    assert (wave.mode, wave.hardware_size) == (mode, hardware_size)
    check_header(emulator(), wave, rng)


def test_imitated_waves_need_the_header_and_pairs_need_whole_blocks():
    with pytest.raises(Infeasible, match="toolkit/wave"):
        dispatch(tk.spec("gfx942"), 32).require(uses_header=False)
    for threads in (96, 576):
        with pytest.raises(Infeasible, match=f"up to 512 threads, not {threads}"):
            dispatch(tk.spec("sm_90"), 64).require(True, threads)
    assert dispatch(tk.spec("gfx1100"), 64).require(uses_header=False) is None
    with pytest.raises(ValueError, match="wave_size=48"):
        dispatch(tk.spec("sm_90"), 48)
