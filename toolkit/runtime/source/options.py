"""A user's compiler options, sorted by who acts on them, in the spelling that each compiler takes."""

import re
import shlex
from collections.abc import Iterable
from os import PathLike
from typing import NamedTuple

# Each flag takes its value joined to it, after `=`, or as the next word.
_WITH_VALUE = re.compile(
    r"(?P<folder>-I|-isystem|-iquote|--include-path)=?(?P<a>.*)"
    r"|(?P<header>-include|--pre-include)=?(?P<b>.*)"
    r"|(?P<define>-D|--define-macro)=?(?P<c>.*)"
    r"|(?P<undefine>-U|--undefine-macro)=?(?P<d>.*)",
    re.DOTALL,
)
# The vendors' own headers read macros like these, and those headers are not preprocessed with the user's files.
_VENDOR_MACRO = re.compile(r"_|NDEBUG|(CUB|CCCL|THRUST|CUDA|HIP|HIPCUB|ROCPRIM|ROCWMMA)_")
# By what an option means, in either compiler's spelling: what NVRTC and hipRTC are given for it.
_SPELLINGS = {
    r"--?use_fast_math|-ffast-math": ("--use_fast_math", "-ffast-math"),
    r"--?ftz=true|-f(gpu|cuda)-flush-denormals-to-zero": ("--ftz=true", "-fgpu-flush-denormals-to-zero"),
    r"--?ftz=false|-fno-(gpu|cuda)-flush-denormals-to-zero": ("--ftz=false", "-fno-gpu-flush-denormals-to-zero"),
    r"--?fmad=false|-ffp-contract=off": ("--fmad=false", "-ffp-contract=off"),
    r"--?expt-relaxed-constexpr|--?(expt-)?extended-lambda": (None, None),  # both allow these already
}
_STANDARD = re.compile(r"--?std=(?:c|gnu)\+\+(\w\w)")


class Options(NamedTuple):
    """What a list of options asks for."""

    folders: tuple[str, ...] = ()  # to look for headers in
    headers: tuple[str, ...] = ()  # to read before the source
    macros: tuple[tuple[str, str | None], ...] = ()  # None undefines one
    standard: str = "17"
    others: tuple[str, ...] = ()

    @classmethod
    def parse(cls, given: str | Iterable[str | PathLike[str]]) -> "Options":
        """From a list of words, or from one line as a shell would split it."""
        words = iter(shlex.split(given) if isinstance(given, str) else map(str, given))
        folders, headers, others = list[str](), list[str](), list[str]()
        macros: list[tuple[str, str | None]] = []
        standard = "17"
        for word in words:
            if found := _STANDARD.fullmatch(word):
                standard = "17" if found[1] < "17" else found[1]  # the toolkit's own headers need C++17
            elif found := _WITH_VALUE.fullmatch(word):
                value = "".join(filter(None, found.group("a", "b", "c", "d"))).strip() or next(words, "")
                if not value or "\n" in value:
                    raise ValueError(f"the option {word!r} needs a value of one line, as in ['-I', 'include']")
                if found["folder"]:
                    folders.append(value)
                elif found["header"]:
                    headers.append(value)
                else:
                    name, has_value, text = value.partition("=")
                    macros.append((name, None if found["undefine"] else text if has_value else "1"))
            else:
                others.append(word)
        return cls(tuple(folders), tuple(headers), tuple(macros), standard, tuple(others))

    def for_compiler(self, vendor: str) -> list[str]:
        """What is left for NVRTC or hipRTC once the source has been preprocessed."""
        words = [f"--std=c++{self.standard}"]
        words += [f"-D{name}={text}" for name, text in self.macros if text is not None and _VENDOR_MACRO.match(name)]
        return words + list(filter(None, (_spelling(word, vendor) for word in self.others)))


def _spelling(word: str, vendor: str) -> str | None:
    if vendor == "nvidia" and re.fullmatch(r"-O[0-3]", word):
        return None  # nvcc gives it to the host's compiler alone, and NVRTC refuses it
    for pattern, (nvidia, amd) in _SPELLINGS.items():
        if re.fullmatch(pattern, word):
            return amd if vendor == "amd" else nvidia
    return word
