"""Build a kernel's source, and the scheduler that runs it, as libraries for this machine."""

import platform
import re
from dataclasses import dataclass, field

from ..compilers.compiler import Compiler
from ..compilers.host import build, compiler_version
from ..compilers.toolchain import Binary
from ..errors import CompileError
from ..source.files import shipped
from ..source.signatures import SIGNATURE_KERNEL
from ..source.unit import LENIENT_CLANG, Unit
from .instrument import checks

_HEADERS = ("builtins.h", "arithmetic.h")
_LIBRARY_FILES = ("system.h", "ordering.h", "history.h", "races.h", "scheduler.cpp", "checks.h")
_FLAGS = "-std=c++17 -fPIC -shared -nostdlib -fno-exceptions -fno-rtti -fno-strict-aliasing -w"
# Hidden and collected, so that only the LDS of the kernels asked for is counted. A loop that never ends stays.
_KERNEL_FLAGS = "-fvisibility=hidden -fdata-sections -ffunction-sections -Wl,--gc-sections -fno-finite-loops -fwrapv"
_DYNAMIC_SHARED = re.compile(r"(\bextern\b[^;(){}]*\b__shared__\b[^;{}]*\[\s*\](?:\[[^\]]*\])*)")


def _own_file(name: str) -> str:
    return f'#line 1 "toolkit/{name}"\n{shipped(f"runtime/emulator/{name}")}'


def scheduler_library() -> str:
    return build("\n".join(map(_own_file, _LIBRARY_FILES)), "emulator.cpp", *_FLAGS.split(), "-fomit-frame-pointer")


@dataclass(frozen=True)
class EmulatorCompiler(Compiler):
    """A library exports `tk_entry_N` for the signature kernel and then each kernel, and `tk_variable_N`."""

    has_checks: bool
    # A cluster's nodes share one cache.
    host: str = field(default_factory=lambda: f"{compiler_version()} {platform.machine()}")

    def is_checked(self, trusted: bool) -> bool:
        return self.has_checks and not trusted

    def _compile(self, unit: Unit, trusted: bool) -> Binary:
        variant = unit.variant
        text = "\n".join(
            [
                f"#define TK_HARDWARE_WAVE_SIZE {variant.wave.hardware_size}",
                *map(_own_file, _HEADERS),
                _DYNAMIC_SHARED.sub(r'\1 __asm__("tk_dynamic_shared")', unit.text),
                *(
                    f"TK_EXPORT void tk_entry_{i}(void** tk_values) {{ tk_emulator::call(&{name}, tk_values); }}"
                    for i, name in enumerate((SIGNATURE_KERNEL, *unit.names))
                ),
                *(
                    f"TK_EXPORT const volatile void* tk_variable_{i} = &{variable.name};"
                    for i, variable in enumerate(unit.variables.values())
                ),
            ]
        )
        flags = f"{_FLAGS} -std=c++{variant.source.options.standard} {_KERNEL_FLAGS}"
        rewrite = checks() if self.is_checked(trusted) else None
        try:
            return Binary(build(text, "kernel.cpp", *flags.split(), *LENIENT_CLANG, rewrite=rewrite), list(unit.names))
        except CompileError as error:
            raise unit.explain(str(error)) from None
