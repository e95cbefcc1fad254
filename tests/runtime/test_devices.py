import os
import shutil
import sys

import pytest

import toolkit as tk
from toolkit.runtime import choice, detect, installation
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


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Makes this a machine with just these devices, and these files under /opt."""
    for name in ("TOOLKIT_BACKEND", "ROCM_HOME", "ROCM_PATH", "LD_LIBRARY_PATH", *detect.VISIBILITY_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(detect, "OPT", tmp_path)
    monkeypatch.setattr(installation, "_hipcc_off_path", installation._hipcc_off_path.__wrapped__)
    exists = os.path.exists

    def make(devices, *files):
        def is_there(path):
            return path in devices if str(path).startswith(("/dev/", "/usr/lib/wsl")) else exists(path)

        monkeypatch.setattr(os.path, "exists", is_there)
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch(0o755)
        return tmp_path

    return make


HIP_7 = "rocm/lib/libamdhip64.so.7"


@pytest.mark.parametrize(
    ("devices", "files", "vendor"),
    [
        (["/dev/kfd"], [], "amd"),
        (["/dev/dxg"], [HIP_7], "amd"),
        (["/dev/dxg"], [], None),
        (["/dev/dxg", "/usr/lib/wsl/lib/libcuda.so.1"], [HIP_7], "nvidia"),
        ([], [HIP_7], None),
    ],
)
def test_an_amd_gpu_is_found_on_linux_and_under_wsl(devices, files, vendor, machine, monkeypatch):
    machine(devices, *files)
    assert detect.gpu_vendor() == vendor
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert detect.gpu_vendor() is None


def test_an_unusable_gpu_is_an_error_that_names_the_fix(machine, monkeypatch):
    machine(["/dev/kfd"])
    monkeypatch.setattr(installation, "ROCM_WHEEL", "a-wheel-that-is-not-installed")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"(?s)\.\[rocm\].*TOOLKIT_BACKEND=cpu"):
        choice.device()


@pytest.mark.parametrize(
    ("library", "files", "remedy"),
    [
        ("libamdhip64.so.7", ["rocm-6.4.1/lib/libamdhip64.so.6"], r"is ROCm 6 \(in .*rocm-6.4.1\).* needs ROCm 7"),
        ("librocfft.so.0", ["rocm/lib/libamdhip64.so.6", "rocm/lib/librocfft.so.0"], "is ROCm 6"),
        ("libamdhip64.so.7", [], "HIP's runtime is missing.* ROCm 7"),
        ("libamdhip64.so.7", ["rocm/lib/libamdhip64.so.6", "rocm-7.2/lib/libamdhip64.so.7"], "Add .*rocm-7.2/lib to"),
        ("librocfft.so.0", [HIP_7], "rocFFT is missing.* package rocfft"),
        ("libroctracer64.so.4", [HIP_7], "roctracer is missing"),
        ("libhiprtc.so.7", [HIP_7], "hipRTC is missing"),
    ],
)
def test_a_failed_import_names_the_missing_part_or_the_wrong_version(library, files, remedy, machine, monkeypatch):
    opt = machine(["/dev/kfd"], *files)
    cause = f"{library}: cannot open shared object file: No such file or directory"
    (opt / "cupy.py").write_text(f"raise ImportError('a page of advice') from ImportError({cause!r})")
    monkeypatch.syspath_prepend(opt)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(RuntimeError, match=remedy) as raised:
        choice.device()
    assert "pip install" not in str(raised.value)
    assert "a page of advice" not in str(raised.value)


@pytest.mark.parametrize(("device", "remedy"), [("/dev/kfd", "render"), ("/dev/dxg", "Windows driver")])
def test_with_the_wheel_installed_the_remedy_is_about_the_device(device, remedy, machine, monkeypatch):
    machine([device], HIP_7)
    monkeypatch.setattr(installation, "ROCM_WHEEL", "numpy")
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert remedy in installation.remedy_for_gpu("hipErrorNoDevice: no ROCm-capable device is detected")


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({}, "rocm-7.2"),
        ({"ROCM_HOME": "mine"}, "mine"),
        ({"ROCM_PATH": "mine"}, "mine"),
        ({"LD_LIBRARY_PATH": "mine/lib"}, "mine"),
        ({"PATH": "rocm-7.0/bin", "ROCM_HOME": "mine"}, "rocm-7.0"),
    ],
)
def test_rocms_bin_is_found_without_being_on_the_path(variables, found, machine, monkeypatch):
    opt = machine([], "rocm-7.0/bin/hipcc", "rocm-7.2/bin/hipcc", "mine/bin/hipcc", "mine/lib/libamdhip64.so.7")
    for name, folder in variables.items():
        monkeypatch.setenv(name, str(opt / folder))
    installation.put_hipcc_on_path()
    assert shutil.which("hipcc") == str(opt / found / "bin" / "hipcc")
