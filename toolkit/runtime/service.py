"""Guarded arrays on the device, and the kernels that reset and compare them there."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .backend import Backend

SERVICE_KERNELS = ("reset", "guard", "compare", "read_through", "gate", "empty")
GUARD_BYTES = 16 * 1024


class Tolerance(NamedTuple):
    """Floats match within `atol + rtol * |expected|`."""

    rtol: float
    atol: float
    allow_nan: bool = True


class Guarded(NamedTuple):
    whole: Any  # bytes: a band, the data, a band
    data: Any


class Service:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        kernels = backend.shipped_kernels("runtime/service.cu", *SERVICE_KERNELS, trusted=True)
        self.kernels = {kernel.name: kernel.launch for kernel in kernels}
        self._most_blocks = 8 * backend.device.count()

    def bound(self, name: str, items: int, *arguments: Any) -> Callable[[], None]:
        """A grid-stride kernel, ready to launch. On the emulator one lane is fastest: it walks memory in order."""
        emulated = self.backend.name == "emulator"
        blocks, threads = (1, 1) if emulated else (min(items // 256 + 1, self._most_blocks), 256)
        return partial(self.kernels[name], (blocks,), (threads,), arguments)

    def run(self, name: str, items: int, *arguments: Any) -> None:
        self.bound(name, items, *arguments)()

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Guarded:
        data_bytes = prod(shape) * dtype.itemsize
        whole = self.backend.allocate(data_bytes + 2 * GUARD_BYTES)
        array = Guarded(whole, whole[GUARD_BYTES : GUARD_BYTES + data_bytes])
        self._guard(array, 1, whole)
        return array

    def _guard(self, array: Guarded, paint: int, changed: Any) -> None:
        sizes = np.int64(array.data.nbytes), np.int32(GUARD_BYTES)
        self.run("guard", 2 * GUARD_BYTES, array.whole, *sizes, np.int32(paint), changed)

    def resetter(self, data: Any, source: Any) -> Callable[[], None]:
        """What copies `source` to `data`, or fills `data` if `source` is a byte's value."""
        fill, source = (source, data) if isinstance(source, int) else (-1, source)
        return self.bound("reset", data.nbytes // 16, data, np.int64(data.nbytes), source, np.int32(fill))

    def reader(self, data: Any, passes: int) -> Callable[[], None]:
        packs = data.nbytes // 16
        return self.bound("read_through", packs, data, np.int64(packs), np.int32(passes), np.uint32(0))

    def inspect(
        self, guarded: list[Guarded], pairs: list[tuple[Any, Any, np.dtype[Any], Tolerance]]
    ) -> tuple[list[bool], list[tuple[int, int]]]:
        """Whether each array's bands were written, and for each pair how many elements differ and one's index.

        Everything comes back in one transfer.
        """
        results = self.backend.xp.zeros((len(guarded) + len(pairs), 2), np.uint64)
        for i, array in enumerate(guarded):
            self._guard(array, 0, results[i])
        parts = []
        for i, (got, want, dtype, tolerance) in enumerate(pairs, len(guarded)):
            item_bytes = {"c": dtype.itemsize // 2, "V": 1}.get(dtype.kind, dtype.itemsize)
            parts.append(dtype.itemsize // item_bytes)
            count = got.nbytes // item_bytes
            flags = map(np.int32, (item_bytes, dtype.kind in "fc", tolerance.allow_nan))
            self.run("compare", count, got, want, np.int64(count), *flags, *map(np.float64, tolerance[:2]), results[i])
        found = self.backend.to_host(results).tolist()
        differing = [(-(-n // each), at // each) for (n, at), each in zip(found[len(guarded) :], parts, strict=True)]
        return [changed > 0 for changed, _ in found[: len(guarded)]], differing
