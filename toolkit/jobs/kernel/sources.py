"""A workload's source, from text, a file or a CuPy object, and the table of a source's kernels."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from ...runtime.source.files import Source
from ...runtime.source.kernels import KernelInfo, list_kernels, no_such_kernel, plain_name
from ...runtime.source.options import Options
from ...runtime.source.outline import declared_name, split_at_commas, top_level

GivenOptions = str | Iterable[str | os.PathLike[str]]


def read_source(source: Any, options: GivenOptions) -> Source:
    if hasattr(source, "code"):
        # CuPy flushes denormals in every kernel, so that is the user's own build, unless they say otherwise.
        own, given = Options.parse(source.options), Options.parse(options)
        says_otherwise = any("ftz" in word or "flush-denormals" in word for word in given.others)
        flush = () if says_otherwise else ("--ftz=true",)
        others = (*(word for word in own.others if "ftz" not in word), *flush, *given.others)
        merged = (own.folders + given.folders, own.headers + given.headers, own.macros + given.macros)
        return Source.of_text(source.code, Options(*merged, max(own.standard, given.standard), others))
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"source must be text, a path or a cupy.RawKernel, not {type(source).__name__}")
    if isinstance(source, str) and ("{" in source or "\n" in source):
        return Source.of_text(source, Options.parse(options))
    return Source.of_file(source, Options.parse(options))


def require_kernels(source: Source, names: Sequence[str]) -> None:
    """Refuse a name that cannot be a kernel's. One that a knob might bring about is left for the compile to find."""
    for name in names:
        plain = plain_name(name)
        if not source.mentions(plain):
            known = [kernel.name for kernel in list_kernels(source)]
            if not any(each.rpartition("::")[2] == plain for each in known):  # as a macro may have pasted it together
                raise ValueError(no_such_kernel(source, name, known))


def require_own_order(source: Source, kernel: str, names: Sequence[str]) -> None:
    """Arguments go by position, so the kernel's own names in another order are a slip that a run may not show."""
    heads = re.findall(rf"\b{plain_name(kernel)}\s*\(([^()]*)\)\s*\{{", source.code)
    orders = [[declared_name(tokens) or "" for tokens in split_at_commas(top_level(head))] for head in heads]
    alike = [order for order in orders if sorted(order) == sorted(names)]
    if alike and list(names) not in alike:
        raise ValueError(
            f"args are passed in order, and {kernel} takes {', '.join(alike[0])}, not {', '.join(names)}: reorder "
            "them, or if you mean that, say so with tk.Launch(name, args=[...])"
        )


def kernels_in(source: Any, options: GivenOptions = ()) -> pd.DataFrame:
    """A row for each kernel that a source defines, with the headers that it includes.

    Args:
        source: A path, the text, or a `cupy.RawKernel`.
        options: The compiler's options, of which `-I`, `-D`, `-U` and `-include` matter here.

    Returns:
        The columns `name`, `template` (its parameters, if it is one), `parameters` (as they are declared),
        `parameter_names`, `file` and `line`.

    Example:
        >>> tk.kernels_in("template <int N> __global__ void fill(float* x, int n) {}").loc[0, "parameters"]
        ('float* x', 'int n')
    """
    return pd.DataFrame(list_kernels(read_source(source, options)), columns=KernelInfo._fields)
