"""A data race as races.h reports it, and the words for it."""

import ctypes
from collections.abc import Callable, Sequence

_KINDS = ("a read", "a write", "a write", "an atomic")  # `Kind` in history.h
_SPACES = ("global memory", "LDS (shared memory)")  # `Space` in races.h
_READ, _ATOMIC = 0, 3


class _Access(ctypes.Structure):
    """`Race::Access` in races.h."""

    _fields_ = tuple((name, ctypes.c_uint) for name in ("kind", "thread", "site"))

    def described(self, block: Sequence[int], place: Callable[[int], str]) -> str:
        rest, x = divmod(self.thread, block[0])
        z, y = divmod(rest, block[1])
        return f"{_KINDS[self.kind]} by thread {x},{y},{z} at {place(self.site)}"


class Race(ctypes.Structure):
    """`Race` in races.h."""

    _fields_ = (("earlier", _Access), ("later", _Access), ("space", ctypes.c_uint), ("block", ctypes.c_uint * 3))

    def reason(self, block: Sequence[int], place: Callable[[int], str]) -> str:
        """For a block of this shape. `place` gives the file and line of a site."""
        earlier, later = (access.described(block, place) for access in (self.earlier, self.later))
        where = f"in {_SPACES[self.space]}, in block {','.join(map(str, self.block))}"
        return f"a data race {where}: {earlier} and {later} touch the same bytes in no fixed order. {self._advice()}"

    def _advice(self) -> str:
        kinds = {self.earlier.kind, self.later.kind}
        if _ATOMIC in kinds:
            return "Put __syncthreads() between them, or make the write atomic too."
        if self.earlier.kind == _READ:
            return "Put __syncthreads() between them; in a loop, that may be a second one, at the end of its body."
        if _READ in kinds:
            return "Put __syncthreads() between them, or use an atomic such as atomicAdd if threads update one value."
        return "Give each thread a place of its own, let one thread write, or put __syncthreads() between them."
