"""One kernel's part of a compiler's assembly, which also holds the toolkit's own kernels."""

import re

from ...geometry.device import DeviceSpec
from ..errors import CompileError

# Each finds a function, with its name as the first group.
_AMD_FUNCTION = re.compile(r"^([A-Za-z_$][\w$.]*):[ \t]*; @.*?(?=^\s*\.section\b|^\.Lfunc_end)", re.M | re.S)
_PTX_FUNCTION = re.compile(r"^(?:\.\w+ +)*\.(?:entry|func) +(?:\([^)]*\) *)?([\w$]+)[^;{]*\{.*?^\}\n", re.M | re.S)
_HEADINGS = {
    "amd": "; AMDGCN: the machine's instructions for {arch}",
    "nvidia": "// PTX for {arch}, not SASS: registers are yet to be assigned, and the instructions may still change",
}


def listing(assembly: str, linker_name: str, device: DeviceSpec) -> str:
    """A heading that says what the text is, the kernel, and any functions that it calls."""
    pattern = _AMD_FUNCTION if device.vendor == "amd" else _PTX_FUNCTION
    functions = {found[1]: found[0] for found in pattern.finditer(assembly)}
    if linker_name not in functions:
        raise CompileError(f"this version of the compiler gave no assembly for {linker_name}")
    reached = [linker_name]
    for name in reached:
        words = set(re.findall(r"[\w$]+", functions[name]))
        reached += [other for other in functions if other in words and other not in reached]
    return "\n".join([_HEADINGS[device.vendor].format(arch=device.arch), *(functions[name] for name in reached)])
