"""The toolkit's headers that a kernel needs in order to compile anywhere, and why some kernels cannot."""

import re
from collections.abc import Collection, Iterator

from .files import shipped

# Types that the compilers or our headers declare. A source that declares one for itself gets it renamed.
TAKEN_NAMES = frozenset(
    "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t size_t ssize_t "
    "ptrdiff_t uchar ushort uint ulong ullong clock_t half half2 nv_bfloat16 nv_bfloat162 hip_bfloat16 dim3 "
    "warpSize".split()
)
_HALF = re.compile(r"half2?|_Float16|__\w*half\w*|make_half2")
_HALF_AS_VARIABLE = re.compile(r"\b(int|unsigned|long|auto|float|double|\w+_t)\s+half\s*[=,;)]")
_BFLOAT16 = re.compile(r"(__\w*|nv_|hip_|make_)bfloat16\w*")
_LACKING_ON_NVIDIA = re.compile(r"tk_\w+|__lane_id|abort|cuda[A-Z]\w+|__bitextract_u32|unsafeAtomicAdd")
# Declared in types.h and never defined, so that it stops a build only if the kernel can get there.
FOREIGN_ASSEMBLY = "tk_assembly_for_another_gpu"
_ASSEMBLY = re.compile(r'\b(?:asm|__asm__|__asm)\b[\s\w]*\(\s*"(?:\\.|[^"\\])*"(?:"(?:\\.|[^"\\])*"|[^;"])*\)(?=\s*;)')
_INSTRUCTIONS = {"nvidia": r"[a-z]\.[a-z]\w*[\s.;]", "amd": r"\b(v|s|ds|buffer|global|flat)_\w+[\s\"]"}
_COMPLEX = re.compile(r"(make_)?(cu|hip)(fft)?(Float|Double)?Complex|(cu|hip)fft(Double)?Real")
_VECTOR = re.compile(r"(make_)?(u?char|u?short|u?int|float|double)[234]")
# Code that ties a kernel to one vendor: a pattern, who can compile it, and what to tell everyone else.
_TIES = (
    (r"\b(asm|__asm__)\b", (), "inline assembly is for one vendor's GPUs alone"),
    (r"\b(wmma|nvcuda)\b", ("nvidia",), "NVIDIA's matrix cores need an NVIDIA GPU"),
    (r"\brocwmma\b|\b__builtin_amdgcn_\w+", ("amd",), "AMD's built-ins and matrix cores need an AMD GPU"),
    (
        r"\b(cub|thrust|cuda)\s*::|\bcurand\w+|\b__nv_fp[468]|\b__pipeline_",
        ("nvidia",),
        "CUDA's libraries need NVIDIA's headers and GPU",
    ),
    (r"\b(rocprim|hipcub)\s*::|\b(hip|roc)rand\w+", ("amd",), "ROCm's libraries need AMD's headers and GPU"),
    (r"\b(tex|surf)[123]D\w*|(Texture|Surface)Object_t", (), "textures and surfaces cannot be passed to a kernel here"),
    (r"<<<", (), "a kernel that launches another needs a device linker, which is not used here"),
    (r"\bcoalesced_(group|threads)\b", ("nvidia", "amd"), "the emulator cannot tell which lanes run together"),
)


def header(name: str) -> str:
    return f'#line 1 "toolkit/{name}"\n{shipped(f"runtime/headers/{name}")}'


def headers_for(names: Collection[str], code: str, vendor: str, knows_hip: bool) -> Iterator[str]:
    """For code that uses these names. Most are left out, since compiling them would slow every variant."""

    def uses(pattern: re.Pattern[str]) -> set[str]:
        return set(filter(pattern.fullmatch, names))

    yield header("types.h")
    yield header("signature.h")
    if vendor != "nvidia" or uses(_LACKING_ON_NVIDIA):
        yield header("intrinsics.h")
    halves = uses(_HALF) - ({"half"} if _HALF_AS_VARIABLE.search(code) else set())
    if halves or uses(_BFLOAT16):
        yield f"#define TK_BFLOAT16 {int(bool(uses(_BFLOAT16)))}\n" + header("small_floats.h")
    if uses(_COMPLEX):
        yield header("complex.h")
    if knows_hip and uses(_VECTOR) - {"uint3"}:
        yield header("vector_algebra.h")
    for name in ("__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"):  # which ROCm 7 no longer defines
        if name in names:
            yield f"constexpr int {name} = TK_HARDWARE_WAVE_SIZE;\n"
    if "std" in names:
        yield header("standard.h")
    if "cooperative_groups" in names:
        reduces = any(name in names for name in ("reduce", "reduce_update_async", "reduce_store_async"))
        scans = any(name in names for name in ("inclusive_scan", "exclusive_scan"))
        yield f"#define TK_GROUP_REDUCE {int(reduces)}\n#define TK_GROUP_SCAN {int(scans)}\n" + header("groups.h")


def without_foreign_assembly(text: str, vendor: str) -> str:
    """Another vendor's assembly is often in an overload that is never called, where it need be no error."""
    foreign = [pattern for owner, pattern in _INSTRUCTIONS.items() if owner != vendor]

    def replaced(statement: re.Match[str]) -> str:
        instructions = " ".join(re.findall(r'"(?:\\.|[^"\\])*"', re.sub(r"(?m)^#.*", "", statement[0])))
        is_own = vendor in _INSTRUCTIONS and re.search(_INSTRUCTIONS[vendor], instructions)
        if is_own or not any(re.search(pattern, instructions) for pattern in foreign):
            return statement[0]
        return f"{FOREIGN_ASSEMBLY}()" + re.sub(r"(?m)^(?!#line).*", "", statement[0])

    return _ASSEMBLY.sub(replaced, text)


def ties(code: str, vendor: str) -> Iterator[tuple[int, str]]:
    """Where the code uses something that `vendor` may not be able to compile, and why."""
    for pattern, able, reason in _TIES:
        if vendor not in able and (found := re.search(pattern, code)):
            yield found.start(), reason


def waits_for_the_grid(code: str) -> bool:
    """Whether the code has a barrier for all blocks, which only a cooperative launch can pass."""
    named = re.findall(r"\bgrid_group\b[\s&]*(\w+)|(\w+)\s*=\s*[\w:]*this_grid\b", code)
    grids = "|".join([r"this_grid\s*\(\s*\)", *(a or b for a, b in named)])
    return bool(re.search(rf"\b({grids})\s*\.\s*sync\s*\(|\bsync\s*\(\s*[\w:]*\b({grids})\s*\)", code))
