"""A sum reduction: as a study, and as `reduce_sum`."""

import threading
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ..jobs.knobs import Knob
from ..jobs.workload import Workload
from ..runtime.backend import Backend
from ..runtime.source.files import shipped
from ..worker.values import Scratch
from .arrays import C_TYPES, backend_for, is_cupy, size_for

_SOURCE = "kernels/reduction.cu"
_BLOCK_SIZE, _BLOCKS_PER_CU = 512, 4
# What a block loads at once.
_ONE_BLOCK_BYTES = 2**15


def reduction(n: int | None = None) -> Workload:
    """Sum `n` floats, with knobs for blocks/CU, block size and wave size."""
    recording, n = None if n else "reduction", size_for(n, gpu=2**24, emulator=2**15)
    # Small whole numbers add up exactly in any order, so a single lost element shows.
    x = np.random.default_rng(0).choice(np.array([-2, -1, 1, 2], np.float32), n)
    return Workload(
        shipped(_SOURCE),
        "reduce_sum",
        args={"total": Scratch(1), "x": x, "n": n, "partials": lambda c: Scratch(c.blocks, np.uint64)},
        size=n,
        expect={"total": x.sum(dtype=np.float64)},
        outputs=["total"],
        rtol=0,
        knobs={
            "blocks_per_cu": Knob([1, 2, 3, 4, 6, 8, 12, 16, 24, 32], 4),
            "block_size": Knob([64, 128, 256, 512, 1024], 128),
            "wave_size": [32, 64],
        },
        constraints={"a block must be whole waves": lambda c: c.block_size % c.wave_size == 0},
        metrics={"gb_per_s": lambda c: 4e-3 * c.n / c.time_us},
        title="sum reduction",
        recording=recording,
    )


def sum_macros(dtype: np.dtype[Any]) -> tuple[dict[str, str], np.dtype[Any]]:
    """How to compile for elements of `dtype`, and the result's dtype, which is NumPy's."""
    total = np.zeros(0, dtype).sum().dtype
    return {"ITEM": C_TYPES[dtype], "SUM": C_TYPES[total]}, total


@cache
def _summer(backend: Backend, dtype: np.dtype[Any], wave_size: int | None) -> tuple[Any, np.dtype[Any], int]:
    macros, total = sum_macros(dtype)
    (kernel,) = backend.shipped_kernels(_SOURCE, "reduce_sum", wave_size=wave_size, macros=macros, trusted=True)
    return kernel.launch, total, _BLOCKS_PER_CU * backend.device.count()


@lru_cache(maxsize=64)
def _partials(backend: Backend, stream: Any, thread: int) -> Any:
    """Launches on one stream run in turn and can share these. Each thread has a per-thread stream of its own."""
    return backend.xp.zeros(4 * _BLOCKS_PER_CU * backend.device.count(), np.uint64)


def reduce_sum(x: Any, *, wave_size: int | None = None) -> Any:
    """The sum of all elements, in NumPy's result dtype, and the same on every call with the same array.

    A NumPy array gives a NumPy scalar. A CuPy array gives a 0-d CuPy array, on the current stream.
    """
    backend, data = backend_for(x)
    if data.dtype == np.float16:
        total = reduce_sum(data.astype(np.float32), wave_size=wave_size).astype(np.float16)
    else:
        launch, dtype, most_blocks = _summer(backend, data.dtype, wave_size)
        blocks, total = 1, backend.xp.empty((), dtype)
        partials = total  # which one block never touches
        if data.nbytes > _ONE_BLOCK_BYTES:
            blocks = min(-(-data.nbytes // _ONE_BLOCK_BYTES), most_blocks)
            partials = _partials(backend, backend.current_stream(), threading.get_ident())
        launch((blocks,), (_BLOCK_SIZE,), (total, data, np.int64(data.size), partials))
    return total if is_cupy(x) else backend.to_host(total)[()]
