"""Expand a source's macros and choose its branches, as the compiler for a target would."""

import platform
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ...geometry.device import has_wgps
from ..compilers.host import preprocessor
from ..errors import CompileError
from ..waves import Wave
from .files import UNROLL_MARK, Source, shipped

TIMEOUT_S, MOST_BYTES = 10, 64 * 2**20
_NAME_MARK = "__tk_name"
_KNOWS_HIP = r"__HIP(CC)?_|<hip/"
_KNOWS_CUDA = r"__(CUDACC|NVCC)__"
_DEFINED_NAME = re.compile(r"^#define ([A-Z]\w*) ", re.MULTILINE)


class Target(NamedTuple):
    """What a source can learn of its compiler through macros."""

    vendor: str  # amd, nvidia or emulator
    arch: str
    wave: Wave
    version: tuple[int, int]  # of CUDA or HIP
    cu_mode: bool = False


class Preprocessed(NamedTuple):
    """The text, with the preprocessor's line markers, and the kernels' names with their macros expanded."""

    text: str
    names: tuple[str, ...]
    errors: str


def _nvidia_macros(target: Target) -> dict[str, object]:
    major, minor = target.version
    arch = 10 * int(target.arch.removeprefix("sm_"))
    return {
        **dict.fromkeys(("__NVCC__", "__CUDACC__", "__CUDACC_RTC__", "__HIP_PLATFORM_NVIDIA__"), 1),
        **dict.fromkeys(("__CUDA_ARCH__", "__CUDA_ARCH_LIST__"), arch),
        **dict.fromkeys(("CUDART_VERSION", "CUDA_VERSION"), 1000 * major + 10 * minor),
        "__CUDACC_VER_MAJOR__": major,
        "__CUDACC_VER_MINOR__": minor,
    }


def _amd_macros(target: Target) -> dict[str, object]:
    major, minor = target.version
    names = ["__HIP__", "__HIPCC__", "__HIPCC_RTC__", "__HIP_DEVICE_COMPILE__", "__HIP_PLATFORM_AMD__", "__clang__"]
    names += ["__AMDGCN__", "__AMDGPU__", f"__{target.arch.replace('-', '_')}__", f"__{target.arch[:-2].upper()}__"]
    macros: dict[str, object] = dict.fromkeys(names, 1)
    macros["__AMDGCN_CUMODE__"] = int(target.cu_mode or not has_wgps(target.arch))
    macros |= {"HIP_VERSION_MAJOR": major, "HIP_VERSION_MINOR": minor, "HIP_VERSION": 10**7 * major + 10**5 * minor}
    if major < 7:
        macros |= dict.fromkeys(("__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"), target.wave.hardware_size)
    return macros


def _emulator_macros(target: Target) -> dict[str, object]:
    return {"TK_EMULATOR": 1}


def knows_hip(source: Source) -> bool:
    return source.name.endswith(".hip") or source.holds(_KNOWS_HIP)


def _dialect_macros(source: Source, vendor: str) -> dict[str, object]:
    """A source that knows one dialect alone hides its device code from every other compiler, unless told otherwise."""
    if not knows_hip(source):
        return {"__CUDACC__": 1, "__CUDACC_VER_MAJOR__": 12, "CUDART_VERSION": 12000, "CUDA_VERSION": 12000}
    if vendor == "emulator" or not source.holds(_KNOWS_CUDA):
        return {"__HIPCC__": 1, "__HIP_DEVICE_COMPILE__": 1}
    return {}


def _target_macros(source: Source, target: Target) -> dict[str, object]:
    by_vendor = {"nvidia": _nvidia_macros, "amd": _amd_macros, "emulator": _emulator_macros}
    return {
        **dict.fromkeys(("__linux__", "__unix__", "__LP64__", f"__{platform.machine()}__"), 1),
        "__GNUC__": 12,
        "TK_WAVE_SIZE": target.wave.size,
        "TK_HARDWARE_WAVE_SIZE": target.wave.hardware_size,
        **_dialect_macros(source, target.vendor),
        **by_vendor[target.vendor](target),
    }


def _standard_macros(source: Source) -> str:
    """Those of the headers that are left out, less any that the source declares as a constant of its own."""
    text = shipped("runtime/headers/macros.h")
    mentioned = filter(source.mentions, _DEFINED_NAME.findall(text))
    own = (name for name in mentioned if source.holds(rf"\w\s+{name}\s*=[^=]"))
    return text + shipped("runtime/headers/assertions.h") + _directives((name, None) for name in own)


def _directives(macros: Iterable[tuple[str, object]]) -> str:
    lines = []
    for name, text in macros:
        lines.append(f"#undef {name.partition('(')[0]}\n")
        if text is not None:
            lines.append(f"#define {name} {text}\n")
    return "".join(lines)


def _run(files: Mapping[str, str], command: list[str]) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8", errors="replace")
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise CompileError(f"the source's macros and includes were still expanding after {TIMEOUT_S} s") from None
    if len(done.stdout) > MOST_BYTES:
        raise CompileError(f"the source expands to more than the limit of {MOST_BYTES // 2**20} MiB")
    errors = re.sub(r"(?m)^(In file included| +) from .*\n", "", done.stderr.decode(errors="replace")).strip()
    return done.stdout.decode(errors="replace"), errors if done.returncode else ""


def preprocess(
    source: Source, target: Target, macros: Iterable[tuple[str, str]] = (), names: Iterable[str] = ()
) -> Preprocessed:
    """`macros` are the knobs', which win over the options'. Whatever is expanded despite `errors` is returned."""
    main = "".join(
        [
            _directives(_target_macros(source, target).items()),
            _directives(source.options.macros),
            _standard_macros(source),
            _directives([*source.options.macros, *macros]),
            f'#include "{len(source.files) - 1}.h"\n',
            *(f"{_NAME_MARK} {name}\n" for name in names),
        ]
    )
    files = {f"{number}.h": text for number, text in enumerate(source.files)} | {"main.cpp": main}
    # Only a preprocessor that is told the chip knows which of AMD's built-ins it has.
    asks_for_builtins = target.vendor == "amd" and source.mentions("__has_builtin")
    command = preprocessor(target.arch if asks_for_builtins else None)
    text, errors = _run(files, [*command, f"-std=c++{source.options.standard}", "-undef", "-w", "main.cpp"])
    text, *expanded = text.replace(UNROLL_MARK, "#pragma unroll").split(_NAME_MARK)
    return Preprocessed(text, tuple(name.partition("\n")[0].strip() for name in expanded), errors)
