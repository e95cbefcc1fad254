"""A task's arguments as the parameters of a C++ function."""

import re
from collections.abc import Container, Mapping
from numbers import Number
from typing import Any

import numpy as np

from ...arrays.inputs import C_TYPES
from ...runtime.bfloat16 import is_bfloat16
from ...worker.data.config import value_for
from ...worker.data.snapshots import host_array, is_array
from ...worker.data.values import Scratch

_TYPES = C_TYPES | {
    np.dtype("float16"): "__half",
    np.dtype("complex64"): "float2",
    np.dtype("complex128"): "double2",
}
_TAKEN = ("task", "fiber", "width", "spawn")


def _type(name: str, dtype: np.dtype[Any]) -> str:
    if is_bfloat16(dtype):
        return "__nv_bfloat16"
    if dtype not in _TYPES:
        raise TypeError(f"{name} is of {dtype}, and a task takes only booleans, integers, floats and complex numbers")
    return _TYPES[dtype]


def _declaration(name: str, value: Any, is_const: bool) -> str:
    if not re.fullmatch(r"(?!tk_)[A-Za-z_]\w*", name, re.ASCII) or name in _TAKEN:
        raise ValueError(f"{name!r} cannot name a task's argument: use a C++ name other than {', '.join(_TAKEN)}, tk_*")
    if isinstance(value, Scratch):
        return f"{_type(name, np.dtype(value.dtype))}* {name}"
    if is_array(value):
        return f"{'const ' if is_const else ''}{_type(name, host_array(value).dtype)}* {name}"
    if not isinstance(value, Number | np.generic):
        raise TypeError(f"{name} must be a number, an array or a tk.Scratch, not {type(value).__name__}")
    return f"{_type(name, np.asarray(value).dtype)} {name}"


def parameters(args: Mapping[str, Any], read_only: Container[str], config: Mapping[str, Any]) -> str:
    """Each after a comma. An argument that is a function has the type of what it gives for `config`."""
    values = {name: value for name, value in args.items() if not callable(value)}
    for name, value in args.items():
        values[name] = value_for(value, {**values, **config})
    return "".join(f", {_declaration(name, values[name], name in read_only)}" for name in args)
