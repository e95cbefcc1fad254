import sys

import pytest

import toolkit as tk
from toolkit.runtime import choice, detect
from toolkit.runtime.gpu import last_level_cache_bytes, spec_from_properties


@pytest.mark.parametrize(
    ("arch", "count", "more", "expected"),
    [
        (b"gfx90a:sramecc+:xnack-", 110, {"warpSize": 64, "major": 9, "minor": 0}, ("gfx90a", 110, 110, 64)),
        (b"gfx1100", 48, {"warpSize": 32, "maxThreadsPerMultiProcessor": 2048}, ("gfx1100", 96, 48, 32)),
        (b"gfx1100", 96, {"warpSize": 32, "maxThreadsPerMultiProcessor": 1024}, ("gfx1100", 96, 96, 32)),
        (b"gfx1201", 32, {}, ("gfx1201", 64, 32, 32)),
    ],
)
def test_hip_shaped_properties(arch, count, more, expected):
    found = spec_from_properties({"name": b"", "gcnArchName": arch, "multiProcessorCount": count, **more}, True)
    assert (found.arch, found.compute_units, found.multiprocessors, found.wave_size) == expected
    assert (found.name, found.vendor) == (found.arch, "amd")


def test_cuda_shaped_properties():
    properties = {"name": b"H100", "major": 9, "minor": 0, "multiProcessorCount": 132, "warpSize": 32}
    assert spec_from_properties(properties, False) == tk.spec("H100")


def test_the_cache_to_flush_includes_the_infinity_cache():
    sizes = [last_level_cache_bytes(tk.spec(name), 4 * 2**20) >> 20 for name in ("MI300X", "RX 6800", "MI210", "T4")]
    assert sizes == [256, 128, 8, 4]


@pytest.mark.emulator
def test_the_emulated_device_says_what_it_is(monkeypatch):
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    assert (tk.device().name, tk.device().vendor) == ("CPU emulator", "emulator")
    monkeypatch.setenv("TOOLKIT_BACKEND", "tpu")
    with pytest.raises(ValueError, match="'tpu' is not one of 'cpu', 'gpu'"):
        tk.device()


def test_an_unusable_gpu_is_an_error_that_names_the_fix(monkeypatch):
    monkeypatch.delenv("TOOLKIT_BACKEND", raising=False)
    for module in (detect, choice):
        monkeypatch.setattr(module, "gpu_vendor", lambda: "amd")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"\.\[rocm\].*TOOLKIT_BACKEND=cpu"):
        tk.device()
