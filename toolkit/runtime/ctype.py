"""A C++ type as the compiler reported it, and which arrays and numbers fit it."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .bfloat16 import BFLOAT16, is_bfloat16, rounded_to

POINTER, ARRAY, VECTOR, STRUCT, VOID = "P", "A", "v", "S", "x"
DIM3 = "d"  # a vector whose sides default to 1
# A struct whose fields were not asked for is NumPy's "V", unless its first member is called x.
STARTS_WITH_X = "X"
BFLOAT = "E"


class Field(NamedTuple):
    """A member of a struct."""

    offset: int
    named_offset: int  # of the member that has the name which the user gave this one; -1 if none has
    type: "CType"


class CType(NamedTuple):
    """The type of a parameter, a variable or a part of one."""

    kind: str  # one of the letters above, or NumPy's for a number
    is_const: bool
    size_bytes: int
    length: int  # of an array, a vector or the fields
    item: "CType | None" = None  # what a pointer points to, or an array or a vector holds
    fields: tuple[Field, ...] = ()
    is_dim3: bool = False

    @classmethod
    def read(cls, words: Iterator[int]) -> "CType":
        """From what `signature.h` wrote."""
        head = cls(chr(next(words)), bool(next(words)), next(words), next(words))
        if head.kind == STRUCT:
            return head._replace(
                fields=tuple(Field(next(words), next(words), cls.read(words)) for _ in range(head.length))
            )
        if head.kind == DIM3:
            return head._replace(kind=VECTOR, item=cls.read(words), is_dim3=True)
        has_item = head.kind in (POINTER, ARRAY, VECTOR, STARTS_WITH_X)
        return head._replace(item=cls.read(words)) if has_item else head

    @property
    def is_number(self) -> bool:
        return self.kind in ("b", "i", "u", "f", BFLOAT)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of a number."""
        return BFLOAT16 if self.kind == BFLOAT else np.dtype(f"{self.kind}{self.size_bytes}")

    @property
    def element(self) -> "CType":
        """What an array of any depth, or a vector, is made of."""
        return self.item.element if self.item and self.kind != POINTER else self

    def __str__(self) -> str:
        if self.is_number:
            return "bfloat16" if self.kind == BFLOAT else self.dtype.name
        if self.kind == POINTER:
            return f"a pointer to {self.item}"
        if self.kind in (ARRAY, VECTOR):
            return f"{self.length} of {self.item}"
        return "void" if self.kind == VOID else f"a {self.size_bytes}-byte type"

    def holds(self, dtype: np.dtype[Any]) -> bool:
        """Whether an array of `dtype` can be the memory of objects of this type."""
        element = self.element
        is_bytes = element.kind in "iu" and element.size_bytes == dtype.itemsize == 1
        if element.kind == VOID or is_bytes:
            return True
        if element.kind == POINTER:
            return dtype.kind in "iu" and dtype.itemsize == 8
        if is_bfloat16(dtype) and element.kind in ("f", BFLOAT):
            return element.kind == BFLOAT
        if not element.is_number or dtype.kind == "V":  # nothing is known of a struct but its size
            return self._innermost_array_item().size_bytes % dtype.itemsize == 0
        if dtype.kind == "c":
            return (element.kind, element.size_bytes) == ("f", dtype.itemsize // 2)
        # Signedness may differ, since atomicAdd exists only for unsigned 64-bit integers, and the bits of a
        # 16-bit float may be held as an integer.
        takes_integers = element.kind in "iu" or element.size_bytes == 2
        same_kind = dtype.kind == element.kind or (dtype.kind in "iu" and takes_integers)
        return same_kind and element.size_bytes == dtype.itemsize

    def _innermost_array_item(self) -> "CType":
        return self.item._innermost_array_item() if self.item and self.kind == ARRAY else self

    def number(self, name: str, value: Any) -> np.generic:
        """A scalar as this type of number, provided that keeps its value."""
        if isinstance(value, np.generic) and is_bfloat16(value.dtype):
            value = float(value)
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"{name}={value!r} must be a number: the kernel takes {self}")
        number: Any = value
        if self.kind in ("f", BFLOAT):
            largest = float(np.finfo(np.float32 if self.kind == BFLOAT else self.dtype).max)
            if largest < abs(number) < np.inf:
                raise ValueError(f"{name}={value!r} is too large for the kernel's {self}")
            return rounded_to(np.array(float(number)), self.dtype).flat[0]
        if not isinstance(value, Integral) and not float(value).is_integer():
            raise TypeError(f"{name}={value!r} must be a whole number: the kernel takes {self}")
        least, most = (0, 1) if self.kind == "b" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        if not least <= int(number) <= most:
            raise ValueError(f"{name}={value} is outside the kernel's {self} ({least} to {most}): declare a wider type")
        return self.dtype.type(int(number))
