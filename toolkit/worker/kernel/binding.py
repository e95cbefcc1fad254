"""A plan's values in the form that the compiler's types call for: bytes, with pointers to arrays on the device."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...runtime.ctype import ARRAY, POINTER, STRUCT, VECTOR, CType
from ...runtime.kernel import Kernel, Symbol
from ..data.layout import Array
from ..data.snapshots import Snapshot
from ..data.values import Buffer, is_sequence


class Binder:
    """Packs values, and notes which arrays a kernel is thereby allowed to write."""

    def __init__(
        self,
        address_of: Callable[[str], int],
        memory_of: Callable[[Snapshot], Array],
        place: Callable[[str, bytes, bool], int],
    ) -> None:
        """`place(path, data, writable)` puts bytes on the device, and gives their address."""
        self._address_of, self._memory_of, self._place = address_of, memory_of, place
        self.writable: dict[str, None] = {}

    def arguments(self, kernel: Kernel, names: tuple[str, ...], values: Mapping[str, Any]) -> list[np.generic]:
        if len(names) != len(kernel.parameters):
            raise TypeError(
                f"{kernel.name} takes {len(kernel.parameters)} arguments, but {len(names)} were given: "
                f"{', '.join(names)}. tk.kernels_in lists a kernel's parameters, and each needs a value."
            )
        return [self._scalar(name, ctype, values[name]) for name, ctype in zip(names, kernel.parameters, strict=True)]

    def _scalar(self, path: str, ctype: CType, value: Any) -> np.generic:
        packed = self._packed(path, ctype, value)
        # Only its bytes reach the kernel, and CuPy is quickest with NumPy's plain types.
        return np.frombuffer(packed, f"{'u' if len(packed) in (1, 2, 4, 8) else 'V'}{len(packed)}")[0]

    def symbol_source(self, name: str, symbol: Symbol, value: Any) -> tuple[int, int]:
        """The address and the size of the bytes that a variable is to be set from."""
        ctype = symbol.type
        if ctype.is_const:
            raise TypeError(f"{name} is const, so the compiler has built its value in, and symbols= cannot set it")
        if not isinstance(value, Buffer) or ctype.kind == POINTER:
            return self._place(name, self._packed(name, ctype, value), False), ctype.size_bytes
        size_bytes = self._fitting_bytes(name, ctype, value)
        if size_bytes < ctype.size_bytes and symbol.initialised:
            raise ValueError(f"{name} has an initialiser, so it needs all {ctype.size_bytes} bytes, not {size_bytes}")
        if not symbol.is_constant:
            self.writable[name] = None
        return self._address_of(name), size_bytes

    def _fitting_bytes(self, path: str, ctype: CType, array: Buffer) -> int:
        """The size of an array that is to be copied into an object of `ctype`."""
        layout = array.layout
        if not ctype.holds(layout.dtype):
            raise TypeError(f"{path} holds {_dtype_name(array)}, but the kernel declares {ctype}: use astype")
        if layout.size_bytes > ctype.size_bytes:
            raise ValueError(
                f"{path} has {layout.size_bytes} bytes, and there is room for {ctype.size_bytes} ({ctype})"
            )
        return layout.size_bytes

    def _packed(self, path: str, ctype: CType, value: Any) -> bytes:
        if ctype.kind == POINTER:
            return np.uint64(self._pointer(path, ctype, value)).tobytes()
        if isinstance(value, Buffer):
            if ctype.kind not in (ARRAY, VECTOR):
                raise TypeError(f"{path} is an array, but the kernel takes a single value there ({ctype})")
            self._fitting_bytes(path, ctype, value)
            data = self._memory_of(value).tobytes() if isinstance(value, Snapshot) else b""
            return data.ljust(ctype.size_bytes, b"\0")
        if ctype.is_number:
            return ctype.number(path, value).tobytes()
        if ctype.kind == STRUCT and isinstance(value, Mapping):
            return self._struct(path, ctype, value)
        if ctype.kind in (ARRAY, VECTOR) and is_sequence(value):
            return self._items(path, ctype, value)
        if isinstance(value, np.generic) and value.nbytes == ctype.size_bytes:
            return value.tobytes()
        form = f"a tuple of {ctype}" if ctype.kind in (ARRAY, VECTOR) else "a dict of the struct's fields, in order"
        raise TypeError(f"{path}={value!r} must be {form}, or a NumPy scalar or record of {ctype.size_bytes} bytes")

    def _pointer(self, path: str, ctype: CType, value: Any) -> int:
        target = ctype.item
        assert target
        if value is None:
            return 0
        if isinstance(value, Buffer):
            if not target.holds(value.layout.dtype):
                raise TypeError(f"{path} holds {_dtype_name(value)}, but the kernel takes {ctype}: use astype")
            if not target.is_const:
                self.writable[path] = None
            return self._address_of(path)
        if isinstance(value, Mapping) and target.kind == STRUCT:
            return self._place(path, self._struct(path, target, value), not target.is_const)
        if is_sequence(value) and target.kind in (POINTER, STRUCT):
            table = b"".join(self._packed(f"{path}.{number}", target, part) for number, part in enumerate(value))
            return self._place(path, table, not target.is_const)
        if is_sequence(value) or isinstance(value, Mapping):
            raise TypeError(f"{path} must be an array, such as NumPy's, since the kernel takes {ctype}")
        raise TypeError(f"{path}={value!r} is a single value, but the kernel takes an array there (or None, for null)")

    def _items(self, path: str, ctype: CType, values: Any) -> bytes:
        assert ctype.item
        if ctype.is_dim3 and 0 < len(values) < 3:
            values = (*values, 1, 1)[:3]
        too_few = ctype.kind == VECTOR and len(values) < ctype.length
        if too_few or len(values) > ctype.length:
            raise ValueError(f"{path} has {len(values)} values, but the kernel takes {ctype}")
        data = b"".join(self._packed(f"{path}.{number}", ctype.item, part) for number, part in enumerate(values))
        return data.ljust(ctype.size_bytes, b"\0")

    def _struct(self, path: str, ctype: CType, values: Mapping[str, Any]) -> bytes:
        if len(values) != len(ctype.fields):
            raise ValueError(f"{path} has {len(values)} entries, but the struct has {len(ctype.fields)} fields")
        data = bytearray(ctype.size_bytes)
        for (key, value), field in zip(values.items(), ctype.fields, strict=True):
            if field.named_offset not in (-1, field.offset):
                raise ValueError(f"{path} has {key} out of its place: give the fields in the struct's own order")
            data[field.offset : field.offset + field.type.size_bytes] = self._packed(f"{path}.{key}", field.type, value)
        return bytes(data)


def _dtype_name(array: Buffer) -> str:
    dtype = array.layout.dtype
    return "bfloat16" if dtype.names == ("bfloat16",) else str(dtype)
