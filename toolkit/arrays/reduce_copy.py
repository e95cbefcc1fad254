"""`reduce_copy`: RCCL's kernel that combines arrays element by element."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..geometry.validate import one_of, whole
from ..runtime.backend import Backend
from ..runtime.kernel import Launcher
from .inputs import C_TYPES, Array, backend_for, is_cupy

SOURCE = "arrays/reduce_copy.cu"
OPERATIONS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
MOST_ARRAYS = 16
# For the array helper, which may fill the GPU: with a wave for every hunk, unrolling has nothing left to hide.
_UNROLL, _BLOCK_SIZE = 1, 256


def kernel_name(unroll: int | str, op: str, dtype: np.dtype[Any], sources: int, destinations: int) -> str:
    if dtype not in C_TYPES or dtype.kind not in "iuf":
        raise TypeError(f"reduce_copy takes integers, float32 or float64, not {dtype}")
    if max(whole("sources", sources, 1), whole("destinations", destinations, 1)) > MOST_ARRAYS:
        raise ValueError(f"{sources} sources and {destinations} destinations: the limit is {MOST_ARRAYS} of each")
    item = C_TYPES[dtype]
    pointers = ", ".join([f"const {item}*"] * sources + [f"{item}*"] * destinations)
    return f"reduce_copy<{unroll}, op_{one_of('op', op, OPERATIONS)}, {sources}, {item}, {pointers}>"


@cache
def _launcher(
    backend: Backend, wave_size: int | None, unroll: int, op: str, dtype: np.dtype[Any], sources: int, destinations: int
) -> Launcher:
    name = kernel_name(one_of("unroll", unroll, (1, 2, 4, 8)), op, dtype, sources, destinations)
    return backend.shipped_kernels(SOURCE, name, wave_size=wave_size, trusted=True)[0].launch


def _usable_as_they_are(arrays: list[Array], first_destination: int) -> bool:
    """Whether CuPy arrays are contiguous and on one GPU, with no destination shifted over another array."""
    size_bytes, device = arrays[0].nbytes, arrays[0].data.device_id
    starts: list[int] = []
    for array in arrays:
        data = array.data
        if data.device_id != device or not array.flags.c_contiguous:
            return False
        if len(starts) >= first_destination:
            for start in starts:
                if 0 < abs(data.ptr - start) < size_bytes:
                    return False
        starts.append(data.ptr)
    return True


def reduce_copy(
    sources: Sequence[Array], out: Array = None, *, op: str = "sum", unroll: int = _UNROLL, wave_size: int | None = None
) -> Array:
    """Combine arrays element by element and in order, with RCCL's kernel. It returns `out`, or a new array.

    Args:
        sources: A list of 1 to 16 arrays, all NumPy's or all CuPy's, of one shape and one dtype: any integer,
            float32 or float64.
        out: An array like those, or a list of up to 16, each of which gets the result. It may be among the
            sources. By default the result is a new array.
        op: `"sum"`, the default, `"min"` or `"max"`.
        unroll: The 16-byte packs that a thread loads at once from each source: 1, the default, 2, 4 or 8. A plain
            copy, from one array to one, loads twice as many.
        wave_size: The lanes per wave to run with, 32 or 64; by default the device's own.

    Example:
        >>> tk.reduce_copy([np.array([1, 5, 3]), np.array([4, 2, 6])], op="max")
        array([4, 5, 6])
    """
    first: Array = sources[0] if isinstance(sources, (list, tuple)) and sources else None
    if not hasattr(first, "dtype"):
        raise TypeError("sources must be a list of arrays, as in reduce_copy([a, b], out=c)")
    outs: Sequence[Array] = ()
    if out is not None:
        outs = out if isinstance(out, (list, tuple)) else (out,)
    arrays = [*sources, *outs]
    on_gpu, dtype, shape = is_cupy(first), first.dtype, first.shape
    for array in arrays:
        if type(array) is not type(first) or array.dtype != dtype:
            raise TypeError("the sources and out must all be NumPy arrays or all CuPy arrays, of one dtype")
        if array.shape != shape:
            raise ValueError(f"the arrays must have one shape, not {shape} and {array.shape}")
    backend, model = backend_for(first)
    direct = on_gpu and outs and _usable_as_they_are(arrays, len(sources))
    if not direct:
        others = [backend_for(array)[1] for array in sources[1:]]
        arrays = [model, *others, backend.xp.empty(shape, model.dtype)]
    launch = _launcher(backend, wave_size, unroll, op, model.dtype, len(sources), len(arrays) - len(sources))
    blocks = min(model.nbytes // (16 * unroll * _BLOCK_SIZE) + 1, 2**23)
    launch((blocks,), (_BLOCK_SIZE,), (np.int64(model.size), *arrays))
    if direct:
        return out
    result = arrays[-1] if on_gpu else backend.to_host(arrays[-1])
    for array in outs:
        array[...] = result
    return out if outs else result
