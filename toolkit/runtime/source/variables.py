"""A source's `__constant__` and `__device__` variables: finding those to set, and those that nothing sets."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...geometry.validate import near_misses
from ..errors import CompileError
from .declarations import Declaration, Document
from .files import Source
from .outline import Kind, top_level
from .reach import Reach

UNNAMED = "tk_unnamed"  # stands for a namespace with no name, whose variables could not be looked up


class Variable(NamedTuple):
    """One that is to be set."""

    name: str  # with its namespaces
    linker_name: str
    initialised: bool
    is_constant: bool
    declarations: tuple[Declaration, ...]


def _space(document: Document, declaration: Declaration) -> str | None:
    """`__constant__` or `__device__`, for a variable in the GPU's memory."""
    if declaration.outline.kind not in (Kind.VARIABLE, Kind.TYPE):
        return None
    marks = top_level(document.code[declaration.start : declaration.end])
    return next((space for space in ("__constant__", "__device__") if space in marks), None)


def find_variable(source: Source, reach: Reach, name: str) -> Variable | None:
    """None if the source has it only in a branch that was not taken. Raises `CompileError` if it has not at all."""
    document = reach.document
    namespace, _, last = name.rpartition("::")
    found = [
        each
        for each in reach.by_name.get(last, ())
        if _space(document, each) and "::".join(filter(None, each.namespace)).endswith(namespace)
    ]
    if not found:
        if source.holds(rf"\b__(constant|device|managed)__\b[^;(){{}}]*\b{re.escape(last)}\s*[\[;=,{{]"):
            return None
        known = [name for each in document.declarations if _space(document, each) for name in each.outline.names]
        raise CompileError(
            f"symbols names {name}, which is no __constant__ or __device__ variable of {source.name}."
            f"{near_misses(last, known)}"
        )
    if len({each.namespace for each in found}) > 1:
        raise CompileError(f"symbols names {name}, which several namespaces have: give its namespace")
    path = [*(each or UNNAMED for each in found[0].namespace), last]
    mangled = "_ZN" + "".join(f"{len(each)}{each}" for each in path) + "E"
    return Variable(
        name="::".join(["", *path]),
        linker_name=mangled if len(path) > 1 else last,
        initialised=any(last in each.outline.initialised for each in found),
        is_constant=_space(document, found[0]) == "__constant__",
        declarations=tuple(found),
    )


def visible(variable: Variable, text: str) -> str:
    """A declaration that the driver can find, and whose value the compiler cannot take for granted."""
    hidden_by = r"\b(static|extern)\b" if len(variable.declarations) == 1 else r"\bstatic\b"
    return re.sub(hidden_by, "", text, count=1)


def unset_constants(reach: Reach, given: Iterable[str]) -> list[str]:
    """The `__constant__` variables that the kernels use and that nothing gives a value, each with its place."""
    document = reach.document
    marked = [each for each, text in reach.kept.items() if "__constant__" in text]
    constants = [each for each in marked if _space(document, each) == "__constant__"]
    have_values = {name.rpartition("::")[2] for name in given}
    have_values |= {name for each in constants for name in each.outline.initialised}
    wanted = reach.used_outside(constants) - have_values
    return [
        f"{name} ({document.place(each.start)})"
        for each in constants
        for name in each.outline.names[each.outline.kind is Kind.TYPE :]  # a type's own name comes first
        if name in wanted
    ]
