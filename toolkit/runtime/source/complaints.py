"""What to tell a user whose source did not compile, or may not have compiled as their own build would."""

import re
from collections.abc import Iterable, Iterator

from .declarations import Declaration
from .dialect import FOREIGN_ASSEMBLY, ties
from .files import WAVE_HEADER
from .kernels import qualified_name
from .known_headers import is_for_host, is_vendors
from .reach import Reach
from .signatures import FIELDS_FILE, NAME_FILE

_UNKNOWN_NAME = re.compile(
    r"""(?:undeclared identifier|unknown type name|no template named) '(\w+)'|identifier "(\w+)" is undefined"""
)
_MOST_NAMED = 5


def missing_headers(reach: Reach) -> str:
    """A sentence on the headers that were not found and that could matter to a kernel, or nothing."""
    places: dict[str, str] = {}
    for include in reach.includes:
        name = include[1]
        if name != WAVE_HEADER and not is_vendors(name) and not is_for_host(name):
            places.setdefault(name, reach.document.place(include.start()))
    if not places:
        return ""
    listed = ", ".join(f"{name} ({place})" for name, place in places.items())
    return f"Compiled without {listed}, which could not be found: give its folder with options=['-I', folder]."


def _unportable(log: str, reach: Reach, vendor: str) -> Iterator[str]:
    document = reach.document
    for each in reach.kept:
        for offset, reason in ties(document.code[each.start : each.end], vendor):
            file, _ = document.where(each.start + offset)
            if re.search(rf"{re.escape(file)}[:(]|<inline asm>|ptxas|{FOREIGN_ASSEMBLY}", log):
                yield f"{document.place(each.start + offset)}: {reason}."


def _undeclared(log: str, reach: Reach) -> Iterator[str]:
    unknown = list(dict.fromkeys(by_clang or by_nvrtc for by_clang, by_nvrtc in _UNKNOWN_NAME.findall(log)))
    for name in unknown:
        for each in reach.by_name.get(name, ())[:1]:
            if each not in reach.kept:
                yield f"{name} ({reach.document.place(each.start)}) is host code: a kernel needs it marked __device__."
    if nowhere := [name for name in unknown if name not in reach.by_name]:
        yield (
            f"Nothing that was read declares {', '.join(nowhere[:_MOST_NAMED])}. If your build gives it as a macro, "
            "make it a knob or pass options=['-DNAME=value']. If this file relies on its includer for it, "
            "give the includer as the source, or pass options=['-include', header]."
        )


def _how_to_name(reach: Reach, kernel: Declaration) -> str:
    name, template = qualified_name(kernel), kernel.outline.template
    named = f"{name} ({reach.document.place(kernel.start)})"
    if template:
        return f"{named} is a template, and its name needs values for <{template}>."
    return f"{named} takes no template arguments, and can be named only if it has no overloads."


def advice_on(log: str, reach: Reach, kernels: Iterable[Declaration], vendor: str) -> Iterator[str]:
    """Sentences to follow a compiler's complaint."""
    unportable = list(_unportable(log, reach, vendor))
    yield from unportable[:_MOST_NAMED] or _undeclared(log, reach)
    first_error = next((line for line in log.splitlines() if "error" in line), "")
    if FIELDS_FILE in first_error:
        yield "A dict needs one entry for each field of its struct, in order, and the fields must be public."
    elif NAME_FILE in first_error:
        yield from (_how_to_name(reach, each) for each in kernels if each.body is not None)
    yield missing_headers(reach)
