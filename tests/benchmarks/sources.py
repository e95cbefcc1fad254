"""What reading a whole file costs: once, and for each variant beside the same kernel cut out by hand."""

import tempfile
import uuid
from functools import partial
from pathlib import Path
from statistics import median

import toolkit as tk
from toolkit.runtime.compilers import rtc
from toolkit.runtime.compilers.toolchain import Toolchain
from toolkit.runtime.source.preprocess import Target
from toolkit.runtime.source.unit import unit_for
from toolkit.runtime.variant import Variant
from toolkit.runtime.waves import dispatch

from .common import report, seconds

PROGRAM = Path(tk.data_path("examples", "blur.hip")).read_text()
HOST_FUNCTION = (
    "static int helper_N(const std::vector<int>& v) {\n  int sum = N;\n  for (int x : v) sum += x;\n  return sum;\n}\n"
)


def compile_s(toolchain, arch, text, names):
    options = [f"--offload-arch={arch}" if toolchain.vendor == "amd" else f"-arch={arch}", "--std=c++17", "-w"]
    request = {"library": toolchain.library, "prefix": "hiprtc" if toolchain.vendor == "amd" else "nvrtc"}
    if toolchain.vendor == "nvidia":
        options += ["--device-as-default-execution-space", "--no-cache"]
    options += [f"-I{folder}" for folder in toolchain.folders]
    replies = []
    taken_s = seconds(lambda: replies.append(rtc.compile_request(**request, text=text, options=options, names=names)))
    assert replies[0]["status"] == 0, replies[0]["log"]
    return taken_s


def variant_ratio(job, macros, hand_cut, arch, repeats=7):
    """Each compile is of a text that no cache has seen. `hand_cut` gives the text, from the unit."""
    device = tk.spec(arch)
    toolchain, wave = Toolchain.find(device.vendor), dispatch(device)
    target = Target(device.vendor, arch, wave, toolchain.version)
    ours_s, theirs_s = [], []
    for _ in range(repeats):
        unique = f"\n__device__ int unique_{uuid.uuid4().hex};"
        variant, units = Variant(job.planner.source, (job.planner.launches[0].name,), wave, macros), []
        reading_s = seconds(partial(lambda *given: given[0].append(unit_for(*given[1:])), units, variant, target))
        ours_s.append(reading_s + compile_s(toolchain, arch, units[0].text + unique, list(units[0].names)))
        theirs_s.append(compile_s(toolchain, arch, hand_cut(units[0]) + unique, list(units[0].names)))
    return median(ours_s), median(theirs_s)


def main():
    cut = "typedef long long int64_t;\n" + PROGRAM[PROGRAM.index("#ifndef TILE") : PROGRAM.index("#define CHECK")]
    for lines in (0, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            host = "".join(HOST_FUNCTION.replace("N", str(number)) for number in range(lines // 5))
            Path(folder, "host.h").write_text(host)
            (path := Path(folder, "blur.hip")).write_text('#include "host.h"\n' + PROGRAM)
            report(f"reading blur.hip with {lines} more lines", seconds(partial(tk.kernels_in, path)), "s", 0.5)
            job = tk.Workload(path, "blur")
        for arch in ("gfx942", "sm_90"):
            try:
                ours_s, theirs_s = variant_ratio(job, (("TILE", "16"),), lambda unit: cut, arch)
            except FileNotFoundError as error:
                print(f"({error})")
            else:
                report(
                    f"a variant for {arch}, over its hand-cut kernel",
                    ours_s / theirs_s,
                    "x",
                    1.3,
                    ours_s=ours_s,
                    hand_cut_s=theirs_s,
                )
