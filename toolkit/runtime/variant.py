"""One way to compile a source."""

from functools import cache
from typing import NamedTuple

from .source.files import Source, shipped
from .waves import Wave

# The keys of a dict that stands for a struct, each with those of its own value. None is any other value.
Keys = tuple[tuple[str, "Keys"], ...] | None


class Variant(NamedTuple):
    """All that needs a new compile when it changes. The grid is not part of it."""

    source: Source
    names: tuple[str, ...]  # of kernels, with any template arguments
    wave: Wave
    macros: tuple[tuple[str, str], ...] = ()
    launch_bounds: int = 0
    cu_mode: bool = False
    argument_keys: tuple[tuple[Keys, ...], ...] = ()  # for each kernel's arguments; empty if none is a struct
    symbols: tuple[tuple[str, Keys], ...] = ()  # the variables that are to be set
    watched: int | None = None  # which of the kernels logs where its blocks run


@cache
def shipped_source(*names: str) -> Source:
    """Files of the package, one after another, as a source."""
    return Source.of_text("".join(map(shipped, names)))
