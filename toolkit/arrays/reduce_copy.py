"""`reduce_copy`: RCCL's kernel that combines arrays element by element."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..geometry.validate import one_of, whole
from ..runtime.backend import Backend
from .inputs import C_TYPES, backend_for, is_cupy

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
def _launcher(backend: Backend, wave_size: int | None, unroll: int, *shape: Any) -> Any:
    name = kernel_name(one_of("unroll", unroll, (1, 2, 4, 8)), *shape)
    return backend.shipped_kernels(SOURCE, name, wave_size=wave_size, trusted=True)[0].launch


def _usable_as_they_are(arrays: list[Any], first_destination: int) -> bool:
    """Whether CuPy arrays are contiguous and on one GPU, with no destination shifted over another array."""
    size_bytes, device, starts = arrays[0].nbytes, arrays[0].data.device_id, list[int]()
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
    sources: Sequence[Any], out: Any = None, *, op: str = "sum", unroll: int = _UNROLL, wave_size: int | None = None
) -> Any:
    """Combine arrays of one shape and dtype, element by element and in order, with `sum`, `min` or `max`.

    `out` is an array or a list of them, and may be among the sources. It is returned; left out, a new array is.
    """
    if not isinstance(sources, (list, tuple)) or not sources or not hasattr(first := sources[0], "dtype"):
        raise TypeError("sources must be a list of arrays, as in reduce_copy([a, b], out=c)")
    outs = () if out is None else out if isinstance(out, (list, tuple)) else (out,)
    arrays, on_gpu, dtype, shape = [*sources, *outs], is_cupy(first), first.dtype, first.shape
    for array in arrays:
        if type(array) is not type(first) or array.dtype != dtype:
            raise TypeError("the sources and out must all be NumPy arrays or all CuPy arrays, of one dtype")
        if array.shape != shape:
            raise ValueError(f"the arrays must have one shape, not {shape} and {array.shape}")
    backend, model = backend_for(first)
    direct = on_gpu and outs and _usable_as_they_are(arrays, len(sources))
    if not direct:
        arrays = [model, *(backend_for(array)[1] for array in sources[1:]), backend.xp.empty(shape, model.dtype)]
    launch = _launcher(backend, wave_size, unroll, op, model.dtype, len(sources), len(arrays) - len(sources))
    blocks = min(model.nbytes // (16 * unroll * _BLOCK_SIZE) + 1, 2**23)
    launch((blocks,), (_BLOCK_SIZE,), (np.int64(model.size), *arrays))
    if direct:
        return out
    result = arrays[-1] if on_gpu else backend.to_host(arrays[-1])
    for array in outs:
        array[...] = result
    return out if outs else result
