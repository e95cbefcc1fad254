"""Guarded arrays on the device, and the kernels that reset and compare them there."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .backend import Backend
from .bfloat16 import is_bfloat16

SERVICE_KERNELS = ("reset", "guard", "compare", "read_through", "gate", "watch_clock", "empty")
GUARD_BYTES = 16 * 1024
_EXACT, _FLOAT, _BFLOAT16 = range(3)  # `Kind` in service.cu


class Tolerance(NamedTuple):
    """Floats match within `atol + rtol * |expected|`."""

    rtol: float
    atol: float
    allow_nan: bool = True
    # If values differ in scale, `atol` is for the smallest, and the host judges those that exceed it by these groups.
    groups: tuple[tuple[float, float], ...] = ()


class Part(NamedTuple):
    """A run of numbers within each element of an array: all of a plain element, or one field of a record."""

    name: str  # such as ".mass", or "" for a plain element
    offset: int
    dtype: np.dtype[Any]
    length: int
    tolerance: Tolerance = Tolerance(0.0, 0.0)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f" or is_bfloat16(self.dtype)

    @property
    def size_bytes(self) -> int:
        return self.length * self.dtype.itemsize


class Pair(NamedTuple):
    """Two arrays on the device, as bytes, and the part of their elements to compare."""

    got: Any
    want: Any
    item_bytes: int
    part: Part


class Guarded(NamedTuple):
    """An array between two bands, which show a write that misses it."""

    whole: Any  # bytes: a band, the data, a band
    data: Any


class Service:
    """The engine's own kernels on one back end."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        kernels = backend.shipped_kernels("runtime/service.cu", *SERVICE_KERNELS, trusted=True)
        self.kernels = {kernel.name: kernel.launch for kernel in kernels}
        self._most_blocks = 8 * backend.device.count()
        self._spare_results: dict[int, tuple[Any, list[Any]]] = {}  # by length, with their rows; all are still zero

    def bound(self, name: str, items: int, *arguments: Any) -> Callable[[], None]:
        """A grid-stride kernel, ready to launch. On the emulator one lane is fastest: it walks memory in order."""
        emulated = self.backend.name == "emulator"
        blocks, threads = (1, 1) if emulated else (min(items // 256 + 1, self._most_blocks), 256)
        return partial(self.kernels[name], (blocks,), (threads,), arguments)

    def run(self, name: str, items: int, *arguments: Any) -> None:
        self.bound(name, items, *arguments)()

    def allocate(self, data_bytes: int) -> Guarded:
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

    def _compare(self, pair: Pair, result: Any) -> None:
        part, count = pair.part, pair.got.nbytes // pair.item_bytes
        kind = _BFLOAT16 if is_bfloat16(part.dtype) else _FLOAT if part.is_real else _EXACT
        shape = map(np.int32, (pair.item_bytes, part.offset, part.length, part.dtype.itemsize, kind))
        rtol, atol, allow_nan, _ = part.tolerance
        tolerance = np.int32(allow_nan), np.float64(rtol), np.float64(atol)
        self.run("compare", count, pair.got, pair.want, np.int64(count), *shape, *tolerance, result)

    def inspect(self, guarded: list[Guarded], pairs: list[Pair]) -> tuple[list[bool], list[tuple[int, int]]]:
        """Whether each array's bands were written, and for each pair how many elements differ and one's index.

        Everything comes back in one transfer.
        """
        count = len(guarded) + len(pairs)
        results, places = self._spare_results.pop(count) if count in self._spare_results else self._new_results(count)
        for array, place in zip(guarded, places, strict=False):
            self._guard(array, 0, place)
        for pair, place in zip(pairs, places[len(guarded) :], strict=True):
            self._compare(pair, place)
        found = self.backend.to_host(results).tolist()
        if not any(map(any, found)):
            self._spare_results[count] = results, places
        return [changed > 0 for changed, _ in found[: len(guarded)]], found[len(guarded) :]

    def _new_results(self, count: int) -> tuple[Any, list[Any]]:
        results = self.backend.xp.zeros((count, 2), np.uint64)
        return results, list(results)
