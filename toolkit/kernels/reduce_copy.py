"""RCCL's reduce-copy: as a study of its unroll rule, and as `reduce_copy`."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from ..geometry.device import DeviceSpec
from ..geometry.rccl import RCCL_RULES, rccl_tuning
from ..geometry.validate import one_of, whole
from ..jobs.knobs import USUAL_VALUES, Knob
from ..jobs.launches import Launch
from ..jobs.workload import Workload
from ..runtime.backend import Backend
from ..runtime.source.files import shipped
from ..worker.config import Config
from ..worker.values import Scratch
from .arrays import C_TYPES, backend_for, is_cupy

SOURCE = "kernels/reduce_copy.cu"
OPERATIONS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
CHANNELS = [20, 24, 32, 38, 64, 76, 80, 96, 128]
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


def rccl_reduce_copy(sources: int = 2, destinations: int = 1, op: str = "sum") -> Workload:
    """Float32 messages, with knobs for unroll, channels (blocks), threads, wave size and message size.

    On the emulator a message is at most 64 KiB.
    """
    name = kernel_name("UNROLL", op, np.dtype(np.float32), sources, destinations)
    inputs, outputs = [f"source{i}" for i in range(sources)], [f"destination{i}" for i in range(destinations)]

    def expected(c: Config) -> Any:
        return reduce(OPERATIONS[op], (c[name] for name in inputs))

    return Workload(
        shipped(SOURCE),
        Launch(name, blocks=lambda c: c.channels),
        {
            "n": lambda c: c.size,
            **{
                name: lambda c, seed=i: np.random.default_rng(seed).random(c.size, np.float32)
                for i, name in enumerate(inputs)
            },
            **{name: lambda c: Scratch(c.size) for name in outputs},
        },
        size=lambda c: 256 * (min(c.message_kib, 64) if c.device.vendor == "emulator" else c.message_kib),
        expect=dict.fromkeys(outputs, expected),
        outputs=outputs,
        rtol=0,
        knobs={
            "UNROLL": Knob([1, 2, 4, 8], 4),
            "channels": Knob(CHANNELS, 80, macro=False, problem=False),
            "block_size": Knob([128, 256, 512], 256),
            "message_kib": Knob([256, 4096, 65536], 65536, macro=False),
            "wave_size": USUAL_VALUES["wave_size"],
        },
        constraints={"a block must be whole waves": lambda c: c.block_size % c.wave_size == 0},
        metrics={"gb_per_s": lambda c: (sources + destinations) * 4e-3 * c.n / c.time_us},
        title="RCCL reduce-copy",
        recording="rccl" if (sources, destinations, op) == (2, 1, "sum") else None,
    )


def rccl_losses(table: pd.DataFrame) -> pd.DataFrame:
    """Each rule version's choice for a gfx942 with as many CUs as `channels`, and its loss against the best unroll.

    `table` is a sweep of `rccl_reduce_copy` over `UNROLL` and `channels` alone.
    """
    if table.duplicated(["UNROLL", "channels"]).any():
        raise ValueError("the table varies more than UNROLL and channels: select one message size, block and wave size")
    good, rows = table[table["status"] == "ok"], []
    for channels, group in good.groupby("channels"):
        times_us, part = group.set_index("UNROLL")["time_us"], DeviceSpec("part", "gfx942", channels)
        for rules in RCCL_RULES:
            unroll, most, _ = rccl_tuning(part, rules, env={})
            rows.append(
                (rules, channels, unroll, most, times_us.idxmin(), times_us.get(unroll, np.nan) / times_us.min() - 1)
            )
    return pd.DataFrame(rows, columns=["rules", "channels", "UNROLL", "max_channels", "best_unroll", "loss"])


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
