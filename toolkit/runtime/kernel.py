"""A compiled kernel: its parameters as the compiler reported them, and what it uses of the hardware."""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

Dim3 = tuple[int, ...]
# grid, block, arguments, and by keyword shared_mem: the call of a `cupy.RawKernel`.
Launcher = Callable[..., None]


class Resources(NamedTuple):
    registers: int | None  # per lane, AGPRs included; None on the emulator
    shared_bytes: int  # static, per block
    scratch_bytes: int | None  # per lane
    max_block_size: int


class Parameter(NamedTuple):
    access: str  # "v" by value, "r" a pointer to const, "w" any other pointer
    kind: str  # NumPy's letter; "V" for a type that is no number, "x" for void
    type_bytes: int
    item_bytes: int  # less than type_bytes for a vector type such as float4

    def _declared(self) -> str:
        return f"a {self.type_bytes}-byte type" if self.kind == "V" else np.dtype(f"{self.kind}{self.item_bytes}").name

    def check_array(self, name: str, dtype: np.dtype[Any]) -> None:
        if self.access == "v":
            raise TypeError(f"{name} is an array, but the kernel takes a single value there ({self._declared()})")
        if self.kind == "x" or (self.kind in "iu" and self.type_bytes == 1 and dtype.itemsize == 1):
            return
        if self.kind == "V" or dtype.kind in "Vc":
            # Nothing is known of a struct but its size, and for a complex number its parts must be floats.
            fits = self.type_bytes % dtype.itemsize == 0
            if dtype.kind == "c" and self.kind != "V":
                fits = (self.kind, self.item_bytes) == ("f", dtype.itemsize // 2)
        else:
            # Signedness may differ: atomicAdd exists only for unsigned 64-bit integers.
            fits = self.item_bytes == dtype.itemsize and (
                dtype.kind == self.kind or {dtype.kind, self.kind} == {"i", "u"}
            )
        if not fits:
            raise TypeError(f"{name} holds {dtype}, but the kernel takes a pointer to {self._declared()}: use astype")

    def convert(self, name: str, value: Any) -> np.generic:
        """A scalar as the declared type, provided that keeps its value."""
        if self.access != "v":
            raise TypeError(f"{name}={value!r} is a single value, but the kernel takes an array there")
        if self.kind == "V" or self.type_bytes != self.item_bytes:
            if isinstance(value, np.generic) and value.nbytes == self.type_bytes:
                return value
            raise TypeError(f"{name}={value!r} must be a NumPy scalar or record of {self.type_bytes} bytes")
        dtype = np.dtype(f"{self.kind}{self.item_bytes}")
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"{name}={value!r} must be a number: the kernel takes {dtype}")
        number: Any = value
        if self.kind == "f":
            if float(np.finfo(dtype).max) < abs(number) < np.inf:
                raise ValueError(f"{name}={value!r} is too large for the kernel's {dtype}")
            return dtype.type(value)
        if not isinstance(value, Integral) and not float(value).is_integer():
            raise TypeError(f"{name}={value!r} must be a whole number: the kernel takes {dtype}")
        least, most = (0, 1) if self.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not least <= int(number) <= most:
            raise ValueError(
                f"{name}={value} is outside the kernel's {dtype} ({least} to {most}): declare a wider type"
            )
        return dtype.type(int(number))


def read_parameters(words: Iterator[int]) -> tuple[Parameter, ...]:
    """One kernel's parameters, from what `signature.h` wrote."""
    return tuple(Parameter(chr(next(words)), chr(next(words)), next(words), next(words)) for _ in range(next(words)))


class Kernel(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    resources: Resources
    launch: Launcher

    def __call__(self, blocks: int, block_size: int, *arguments: Any) -> None:
        """Launch in one dimension on the library's own arrays, converting the scalars."""
        pairs = zip(self.parameters, arguments, strict=True)
        values = tuple(p.convert(self.name, value) if p.access == "v" else value for p, value in pairs)
        self.launch((blocks,), (block_size,), values)
