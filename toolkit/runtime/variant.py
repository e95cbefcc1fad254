"""One way to compile a source, and the text that every compiler is given for it."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ..geometry.device import DeviceSpec, has_wgps
from .waves import Wave

SIGNATURE_KERNEL = "tk_signatures"
_WAVE_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]toolkit/wave\.h[>"]', re.MULTILINE)
# Run-time compilers have these built in, and fail to find them as files.
_RUNTIME_INCLUDE = re.compile(
    r'^[ \t]*#[ \t]*include[ \t]*[<"](hip/hip_runtime|cuda_runtime|cuda)\.h[>"]', re.MULTILINE
)
_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\\n])'|"(?:\\.|[^"\\\n])*\"""", re.DOTALL)


@cache
def shipped(name: str) -> str:
    """The text of a source file in the package, such as `runtime/headers/wave.h`."""
    return (Path(__file__).parents[1] / name).read_text(encoding="utf-8")


@lru_cache(maxsize=256)
def without_comments(source: str) -> str:
    return _COMMENT_OR_STRING.sub(
        lambda found: found[0] if found[0][0] != "/" else " " + "\n" * found[0].count("\n"), source
    )


@lru_cache(maxsize=256)
def uses_wave_header(source: str) -> bool:
    return bool(_WAVE_INCLUDE.search(without_comments(source)))


class Variant(NamedTuple):
    """All that needs a new compile when it changes. The grid is not part of it."""

    source: str
    names: tuple[str, ...]  # of kernels, with any template arguments
    wave: Wave
    macros: tuple[tuple[str, str], ...] = ()
    launch_bounds: int = 0
    cu_mode: bool = False
    options: tuple[str, ...] = ()

    def text(self, device: DeviceSpec) -> str:
        """The whole translation unit.

        Macros are written here and not passed as options, so that they cannot reach into our headers, and
        because CuPy starts the compiler once more for each new set of options.
        """
        wave = self.wave
        through_lds = wave.mode in ("paired", "experimental")
        body = _RUNTIME_INCLUDE.sub("", _WAVE_INCLUDE.sub("", self.source))
        if self.launch_bounds:
            body = re.sub(r"\b__global__\b", f"__global__ __launch_bounds__({self.launch_bounds})", body)
        describe = "".join(f"tk_signature::describe(tk_out, (decltype(&{name}))0);" for name in self.names)
        return "\n".join(
            [
                f"// {device.arch}",  # CuPy's cache on HIP does not tell gfx1100 from gfx1102
                f"#define TK_WAVE_SIZE {wave.size}",
                f"#define TK_HARDWARE_WAVE_SIZE {wave.hardware_size}",
                f"#define TK_SHUFFLE_THROUGH_LDS {int(through_lds)}",
                shipped("runtime/headers/signature.h"),
                shipped("runtime/headers/wave.h") if uses_wave_header(self.source) else "",
                *(f"#define {name} {value}" for name, value in self.macros),
                '#line 1 "kernel.cu"',
                body,
                '\n#line 1 "kernel name"',
                f'extern "C" __global__ void {SIGNATURE_KERNEL}(int* tk_out) {{ {describe} }}\n',
            ]
        )

    def gpu_options(self, device: DeviceSpec) -> tuple[str, ...]:
        standard = () if any("-std=" in option for option in self.options) else ("--std=c++17",)
        wave64 = ("-mwavefrontsize64",) if self.wave.mode == "experimental" else ()
        cu_mode = ("-mcumode",) if self.cu_mode and has_wgps(device.arch) else ()
        return (*standard, *wave64, *cu_mode, *self.options)

    def mangled_names(self) -> tuple[str, ...]:
        """The names that the compiler must look up. Asking for none keeps CuPy's disk cache working on HIP."""
        code = without_comments(self.source)
        return tuple(
            name for name in self.names if not re.search(rf'extern\s*"C"[^;{{}}]*\b{re.escape(name)}\s*\(', code)
        )
