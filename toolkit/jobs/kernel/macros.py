"""How a knob reaches a source: as a macro, as a template argument, or not at all."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Any

from ...geometry.validate import near_misses
from ...results.rows import LAUNCH_KNOBS
from ...runtime.source.files import Source
from ...runtime.source.kernels import overrides
from ..knobs import SWEEP_OPTIONS

_SHARED_DEFAULTS = re.compile(r"#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]*)(\w+)[ )]*((?:\s*#\s*define\b.*\n)+)")


def macro_text(name: str, value: Any) -> str:
    if not isinstance(value, int | float | str):
        raise TypeError(f"{name}={value!r} must be a number or text; to try several values, use tk.sweep")
    text = str(int(value) if isinstance(value, bool) else value)
    if re.search(r"[\r\n\0]|/[/*]|\\\s*$", text):
        raise ValueError(f"{name}={value!r} must be one line with no comment, since it becomes a macro")
    return text


def is_template_argument(name: str, kernel: str) -> bool:
    return bool(re.search(rf"<.*\b{name}\b", kernel))


def with_arguments(kernel: str, texts: dict[str, str]) -> str:
    """A kernel's name with the knobs' values in place of their names."""
    plain, bracket, arguments = kernel.partition("<")
    return plain + bracket + re.sub(r"(?<!::)\b\w+", lambda word: texts.get(word[0], word[0]), arguments)


def _without_default(name: str, code: str) -> str:
    """`#ifndef X`, `#define X 4` and `#endif` only give a default, and are no use of X."""
    test = rf"#\s*(?:ifndef\s+{name}\b|if\s*!\s*defined[\s(]*{name}\b[ )]*)"
    return re.sub(rf"{test}\s*#\s*define\s+{name}\b.*\s*#\s*endif", "", code)


@lru_cache(maxsize=1024)
def guard_of(name: str, source: Source) -> str | None:
    """The other macro that must be set for the source not to define `name`, as where defaults share one `#ifndef`."""
    for guard, definitions in _SHARED_DEFAULTS.findall(source.code):
        is_include_guard = re.search(rf"#\s*define\s+{guard}[ \t]*\n", definitions)
        if guard != name and not is_include_guard and re.search(rf"#\s*define\s+{name}\b", definitions):
            return guard
    return None


@lru_cache(maxsize=1024)
def defines_itself(name: str, source: Source, kernels: tuple[str, ...], with_guard: bool = True) -> bool:
    """Whether the source gives `name` a value of its own, whatever a knob says, and with or without its guard set."""
    code = _without_default(name, source.code)
    may = re.search(rf"#\s*(define|undef)\s+{name}\b|\b(const|constexpr|int|unsigned|auto|\w+_t)\s+{name}\b", code)
    guard = guard_of(name, source) if may and with_guard else None
    return bool(may) and overrides(source, kernels, name, ((guard, "1"),) if guard else ())


def acting(
    macros: Mapping[str, str], knobs: Container[str], source: Source, kernels: tuple[str, ...]
) -> dict[str, str]:
    """Without those that the source would define anew for want of their guard. A knob among them is refused."""
    kept = dict(macros)
    for name in macros:
        guard = guard_of(name, source)
        if guard and guard not in macros and defines_itself(name, source, kernels, with_guard=False):
            if name in knobs:
                raise ValueError(f"the source defines {name} itself unless {guard} is set: set that too")
            del kept[name]
    return kept


@lru_cache(maxsize=1024)
def follows_block(name: str, source: Source, kernels: tuple[str, ...]) -> bool:
    """Whether the source reads a macro that stands for the block's size."""
    return source.mentions(name) and not defines_itself(name, source, kernels)


def is_used(name: str, source: Source, kernels: tuple[str, ...]) -> bool:
    in_name = any(is_template_argument(name, kernel) for kernel in kernels)
    return in_name or bool(re.search(rf"\b{name}\b", _without_default(name, source.code)))


@lru_cache(maxsize=1024)
def is_macro(name: str, source: Source, kernels: tuple[str, ...]) -> bool:
    """True for a macro, and False for a template argument that only a kernel's name holds. Else it is refused."""
    in_name = any(is_template_argument(name, kernel) for kernel in kernels)
    if in_name and (not source.mentions(name) or source.holds(rf"template\s*<[^>]*\b{name}\b")):
        return False
    if not is_used(name, source, kernels):
        known = [*LAUNCH_KNOBS, *SWEEP_OPTIONS, *re.findall(r"\b[A-Z]\w+", source.code)]
        raise ValueError(
            f"{name} is no launch knob, and the source never uses it.{near_misses(name, known)} "
            "If only Python functions read it, declare it with tk.Knob(values, macro=False)."
        )
    if defines_itself(name, source, kernels):
        if in_name:
            return False
        raise ValueError(f"the source defines {name} itself, so the knob would do nothing: wrap that in #ifndef {name}")
    return True
